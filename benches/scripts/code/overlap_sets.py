"""Intersections and unions of small sets."""


async def main():
    texts = [" ".join(f"w{(i * 3 + j * j) % 60}" for j in range(14)) for i in range(500)]
    for _ in range(4):
        sets = [frozenset(t.split()) for t in texts]
        kept = []
        for s in sets:
            best = max((len(s & k) / len(s | k) for k in sets[:70]), default=0)
            if best < 1.5:
                kept.append(round(best, 2))
    return str(sum(kept))
