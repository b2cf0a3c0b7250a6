"""Joins overlapping line ranges, and measures how much of each file they cover."""


def merged(ranges):
    result = []
    for start, end in sorted(ranges):
        if result and start <= result[-1][1] + 1:
            result[-1][1] = max(result[-1][1], end)
        else:
            result.append([start, end])
    return result


async def main():
    files = {f"src/part_{f}.c": [((i * 131 + f) % 900, (i * 131 + f) % 900 + i % 9) for i in range(120)] for f in range(60)}
    for _ in range(50):
        covered = {path: sum(end - start + 1 for start, end in merged(ranges)) for path, ranges in files.items()}
    worst = min(covered, key=covered.get)
    return f"{worst}: {covered[worst] / 900:.1%}"
