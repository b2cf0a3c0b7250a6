"""Groups titles by the words that they share, with a union-find."""


async def main():
    titles = [f"Fix {['Crash', 'Leak', 'Race'][i % 3]} in module{i % 60} near handler{i * 7 % 90}" for i in range(240)]
    clusters = 0
    for _ in range(12):
        words = [set(title.lower().split()) for title in titles]
        parent = list(range(len(titles)))

        def find(i):
            while parent[i] != i:
                i = parent[i]
            return i

        for i, own in enumerate(words):
            for j in range(i):
                if len(own & words[j]) / len(own | words[j]) > 0.7:
                    parent[find(i)] = find(j)
        clusters += len({find(i) for i in range(len(titles))})
    return str(clusters)
