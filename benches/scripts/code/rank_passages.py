"""Scores passages for a query by how rare their words are."""


def words(text):
    return [word.strip(".,;").lower() for word in text.split() if len(word) > 2]


async def main():
    vocabulary = ["Cache", "résumé", "agent,", "token", "of", "Journal.", "retry", "Größe", "prompt;", "limit", "a", "worker", "queue"]
    passages = [" ".join(vocabulary[(i * j + j // 3) % 13] + ("s" * (i % 3) if j % 5 == 0 else "") for j in range(40)) for i in range(400)]
    for _ in range(30):
        counts = [Counter(words(passage)) for passage in passages]
        spread = Counter(word for count in counts for word in count)
        weight = {word: math.log(len(passages) / n) + 1 for word, n in spread.items()}
        scores = [sum(count[word] * weight[word] for word in ("cache", "größe", "queues")) for count in counts]
        best = sorted(range(len(scores)), key=lambda i: -scores[i])[:5]
    return ", ".join(map(str, best))
