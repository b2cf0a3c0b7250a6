"""Generators, map, filter and zip, chained."""


def numbered(count):
    for i in range(count):
        yield i, f"item-{i % 101}"


def batches(items, size):
    batch = []
    for item in items:
        batch.append(item)
        if len(batch) == size:
            yield batch
            batch = []
    if batch:
        yield batch


async def main():
    total = 0
    for _ in range(40):
        kept = (name for i, name in numbered(20000) if i % 3)
        for batch in batches(map(str.upper, filter(lambda name: name[-1] != "7", kept)), 16):
            total += sum(map(len, batch)) + len(dict(zip(batch, range(16))))
    return str(total)
