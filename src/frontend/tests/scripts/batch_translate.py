def batches(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


def translate(batch, language):
    numbered = "\n".join(f"{n}. {line}" for n, line in enumerate(batch, start=1))
    return agent(f"Translate into {language}, one line each:\n{numbered}", {"label": language, "retries": 2})


async def main():
    language, _, text = args.partition(":")
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    parts = await parallel([lambda batch=batch: translate(batch, language) for batch in batches(lines, 20)])
    missing = sum(1 for part in parts if part is None)
    if missing:
        log(f"{missing} batches failed")
    translated = [part.strip() for part in parts if part]
    return "\n".join(translated)
