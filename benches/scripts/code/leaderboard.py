"""Sorts records by several keys, and prints them with `%` and `map`."""


async def main():
    runs = [("model-%d" % (i % 23), i * 17 % 101, i * 29 % 1000 / 10) for i in range(2500)]
    size = 0
    for turn in range(80):
        best = sorted(runs, key=lambda run: (run[1] - turn) % 101 * 1000 - run[2])
        rows = map(lambda run: "%s scored %d in %.1f s" % run, best)
        size += len("\n".join(rows)) + max(map(len, sorted({run[0] for run in best}, key=str.upper)))
    return str(size)
