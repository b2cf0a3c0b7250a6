"""Regular expressions over agents' prose."""

FINDING = re.compile(r"^\s*[-*]\s+(?P<path>[\w/.]+):(?P<line>\d+)\s+\[(\w+)\]\s*(.*)$", re.MULTILINE)


async def main():
    report = "\n".join(
        f"- src/mod_{i % 41}/x{i % 7}.py:{i * 3 % 997} [{('low', 'high')[i % 2]}]  Value   {i} isn't `checked`"
        if i % 5 else "Some prose in between, with no finding in it."
        for i in range(1500)
    )
    total = 0
    for _ in range(40):
        for found in FINDING.finditer(report):
            message = re.sub(r"\s+", " ", found.group(4))
            total += int(found["line"]) + len(re.findall(r"[a-z]+", message))
            if re.search(r"`\w+`", message):
                total += 1
    return str(total)
