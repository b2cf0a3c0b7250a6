"""Counts the changes in a diff whose lines are partly not ASCII."""


async def main():
    words = ["größe", "count", "naïve", "résumé", "total", "index", "名前"]
    diff = "\n".join(
        f"+++ b/src/{words[i % 7]}.py" if i % 40 == 0 else f"{'+- '[i % 3]}    {words[i % 5]} = load({i})  # {words[i % 7]}"
        for i in range(3000)
    )
    total = 0
    for _ in range(100):
        files, current = {}, {"plus": 0, "minus": 0, "comments": 0}
        for line in diff.splitlines():
            if line.startswith("+++ "):
                current = files.setdefault(line[6:], {"plus": 0, "minus": 0, "comments": 0})
            elif line[0] in "+-":
                current["plus" if line[0] == "+" else "minus"] += 1
                code, _, comment = line[1:].partition("#")
                if comment and "load" in code:
                    current["comments"] += len(comment.strip())
        total += sum(entry["plus"] + entry["comments"] for entry in files.values())
    return str(total)
