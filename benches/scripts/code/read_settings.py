"""Parses sections of settings, and lays one file over another."""


def convert(text):
    if text.isdigit():
        return int(text)
    if text in ("true", "false"):
        return text == "true"
    return text.strip('"')


def parse(text):
    sections, current = {}, None
    for raw in text.split("\n"):
        line = raw.strip()
        if not line or line[0] == "#":
            continue
        if line.startswith("[") and line.endswith("]"):
            current = sections.setdefault(line[1:-1], {})
        else:
            key, value = line.split("=", 1)
            current[key.rstrip()] = convert(value.lstrip())
    return sections


async def main():
    values = ["8080", "true", '"Zürich"', '"warn"', "false"]
    texts = [
        "\n".join(f"[service.{s}]\n# owner: team {s}\n" + "\n".join(f"  option_{k + n} = {values[(s + k) % 5]}" for k in range(8)) for s in range(40))
        for n in range(3)
    ]
    for _ in range(200):
        result = {}
        for text in texts:
            for name, section in parse(text).items():
                result[name] = {**result.get(name, {}), **section}
    return json.dumps(result["service.7"])
