"""A generator that packs files into batches, and prompts built with join."""


def chunks(files, limit):
    batch, size = [], 0
    for f in sorted(files, key=lambda f: -f["tokens"]):
        if batch and size + f["tokens"] > limit:
            yield batch
            batch, size = [], 0
        batch.append(f)
        size += f["tokens"]
    yield batch


async def main():
    files = [{"path": f"a/b{i}.py", "tokens": i * 7919 % 3000 + 10} for i in range(2000)]
    n = 0
    for limit in range(4000, 16000, 100):
        prompts = ["Review:\n" + "\n".join(f"- {f['path']} ({f['tokens']:,})" for f in b) for b in chunks(files, limit)]
        n += sum(map(len, prompts))
    return str(n)
