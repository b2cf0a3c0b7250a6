"""A table filled backwards."""


def common(a, b):
    table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(len(a) - 1, -1, -1):
        row, below = table[i], table[i + 1]
        for j in range(len(b) - 1, -1, -1):
            row[j] = below[j + 1] + 1 if a[i] == b[j] else max(below[j], row[j + 1])
    return table[0][0]


async def main():
    old = [f"line {i % 40}" for i in range(200)]
    return str(sum(common(old, [l for k, l in enumerate(old) if (k + n) % 7]) for n in range(50)))
