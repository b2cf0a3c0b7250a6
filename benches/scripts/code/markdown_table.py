"""str.format, %, padding and joins."""


async def main():
    rows = [(f"check_{i}", i * 13 % 1000, i % 7 / 7, "pass" if i % 4 else "FAIL") for i in range(1500)]
    size = 0
    for _ in range(60):
        widths = [max(len(str(row[column])) for row in rows) for column in range(4)]
        lines = ["| " + " | ".join(str(cell).ljust(width) for cell, width in zip(row, widths)) + " |" for row in rows]
        lines += ["{}: {:,} ({:.0%})".format(name, count, share) for name, count, share, _ in rows]
        lines += ["%-12s %5d %s" % (name, count, verdict.title()) for name, count, _, verdict in rows]
        size += len("\n".join(lines))
    return str(size)
