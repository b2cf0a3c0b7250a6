"""Recursion, isinstance and match over nested data."""


def grow(depth):
    if depth == 0:
        return ["leaf", depth, None, 1.5]
    return {"name": f"n{depth}", "children": [grow(depth - 1) for _ in range(3)]}


def size(node):
    if isinstance(node, dict):
        return 1 + sum(size(child) for child in node.values())
    if isinstance(node, (list, tuple)):
        return sum(size(child) for child in node)
    return 1


def names(node):
    match node:
        case {"name": name, "children": children}:
            yield name
            for child in children:
                yield from names(child)
        case [str(kind), *_]:
            yield kind


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


async def main():
    tree = grow(7)
    return str(sum(size(tree) + len(list(names(tree))) for _ in range(40)) + fibonacci(28))
