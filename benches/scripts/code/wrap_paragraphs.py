"""Wraps prose through a chain of generators."""


def words_of(paragraphs):
    for paragraph in paragraphs:
        yield from paragraph.split()


def lines_of(words, width=60):
    line, length = [], 0
    for word in words:
        if length + len(word) > width:
            yield " ".join(line)
            line, length = [], 0
        line.append(word)
        length += len(word) + 1
    yield " ".join(line)


async def main():
    paragraphs = [" ".join("déjà-vu"[: 2 + (i * j) % 6] + "word"[: j % 5] for j in range(80)) for i in range(100)]
    total = 0
    for width in range(20, 120):
        total += sum(len(line) for line in lines_of(words_of(paragraphs), width=width))
    return str(total)
