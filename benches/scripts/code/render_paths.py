"""Nested dicts, built with setdefault and printed by recursion."""


def insert(tree, path):
    for part in path.split("/"):
        tree = tree.setdefault(part, {})


def render(tree, depth=0):
    lines = []
    for name in sorted(tree):
        lines.append("  " * depth + name + ("/" if tree[name] else ""))
        lines += render(tree[name], depth + 1)
    return lines


async def main():
    paths = [f"src/pkg{i % 9}/mod{i % 31}/file{i % 17}.py" for i in range(3000)]
    for _ in range(50):
        tree = {}
        for p in paths:
            insert(tree, p)
        text = "\n".join(render(tree))
    return str(len(text))
