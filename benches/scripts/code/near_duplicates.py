"""Set algebra and Counter."""


def shingles(text):
    words = text.split()
    return {tuple(words[i:i + 2]) for i in range(len(words) - 1)}


async def main():
    vocabulary = [f"w{i}" for i in range(23)]
    findings = [" ".join(vocabulary[(i * k + k * k // 3 + i // 7) % 23] for k in range(18)) for i in range(420)]
    sets, close = [shingles(finding) for finding in findings], Counter()
    for i, a in enumerate(sets):
        for b in sets[:i]:
            close[round(len(a & b) / len(a | b), 1)] += 1
    words = Counter(word for _ in range(40) for finding in findings for word in finding.split())
    return f"{sorted(close.items())} {words.most_common(2)}"
