"""Adds up the cost of many calls by model, and formats a bill."""

PRICES = {"small": (0.25, 1.25), "medium": (3.0, 15.0), "large": (15.0, 75.0)}


async def main():
    calls = [{"model": list(PRICES)[i % 3], "input": i * 37 % 9000, "output": i * 11 % 700} for i in range(4000)]
    size = 0
    for turn in range(70):
        bill = defaultdict(lambda: {"calls": 0, "cost": 0.0, "dearest": 0.0})
        for call in calls:
            read, written = PRICES[call["model"]]
            cost = (call["input"] * read + call["output"] * written) / 1e6
            row = bill[call["model"]]
            row["calls"] += 1
            row["cost"] += cost
            row["dearest"] = max(row["dearest"], cost)
        size += len("".join(f"{name:<8}{row['calls']:>6}{row['cost'] + turn:>10.2f}\n" for name, row in bill.items()))
    return str(size)
