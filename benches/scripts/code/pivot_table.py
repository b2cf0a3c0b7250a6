"""Reads rows of comma-separated text, and sums them by two columns."""


def rows_of(text):
    lines = iter(text.splitlines())
    header = next(lines).split(",")
    for line in lines:
        yield dict(zip(header, line.split(",")))


async def main():
    teams = ["Köln", "Oslo", "São Paulo", "Lagos", "Kyōto"]
    text = "team,day,tokens,cost\n" + "\n".join(f"{teams[i % 5]},2027-03-{i % 28 + 1:02},{i * 17 % 9000},{i % 400 / 100}" for i in range(5000))
    for _ in range(30):
        table = {}
        for row in rows_of(text):
            cell = table.setdefault((row["team"], int(row["day"][-2:]) // 7), {"tokens": 0, "cost": 0.0})
            cell["tokens"] += int(row["tokens"])
            cell["cost"] += float(row["cost"])
        lines = [f"{team:<10} week {week} {cell['tokens']:>9,} ${cell['cost']:.2f}" for (team, week), cell in sorted(table.items())]
    return "\n".join(lines)
