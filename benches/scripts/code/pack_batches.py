"""Lists of numbers: slices, nested indexing, a knapsack and running statistics."""


def best_fit(sizes, capacity):
    table = [[0] * (capacity + 1) for _ in range(len(sizes) + 1)]
    for row, size in enumerate(sizes, 1):
        for room in range(capacity + 1):
            table[row][room] = table[row - 1][room]
            if size <= room:
                table[row][room] = max(table[row][room], table[row - 1][room - size] + size)
    return table[-1][-1]


def spread(values):
    mean = sum(values) / len(values)
    return (sum((value - mean) ** 2 for value in values) / len(values)) ** 0.5


async def main():
    sizes = [(i * 7919) % 83 + 5 for i in range(4000)]
    packed = sum(best_fit(sizes[start:start + 20], 300) for start in range(0, len(sizes), 20))
    noise = max(spread(sizes[start:start + 50]) for start in range(len(sizes) - 50))
    return f"{packed} {noise:.3f}"
