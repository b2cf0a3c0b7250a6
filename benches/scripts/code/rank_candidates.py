"""Float arithmetic, keyword arguments, and sorting with keys."""


def score(row, *, recency=0.3, votes=0.7):
    return recency * math.exp(-row["age"] / 30) + votes * math.log(1 + row["votes"])


async def main():
    rows = [{"id": f"c{i * 7919 % 5000:04d}", "age": i * 37 % 90, "votes": i * i % 53} for i in range(5000)]
    picks = []
    for turn in range(50):
        ranked = sorted(rows, key=lambda row: score(row, recency=turn / 50), reverse=True)
        oldest = max(ranked[:500], key=lambda row: (row["age"], row["id"]))
        names = sorted(row["id"] for row in ranked if row["votes"] > 20)
        picks.append("%s/%s" % (oldest["id"], names[turn]))
    return " ".join(picks[-3:])
