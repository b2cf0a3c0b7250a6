"""Patterns, with a function as the replacement."""


async def main():
    answers = [f"Claim {i} holds [{i % 20}] (see https://site{i % 13}.org/p/{i % 50}?ref=x). But [{i % 7}] disagrees." for i in range(1500)]
    for _ in range(30):
        hosts, numbered = {}, []
        for a in answers:
            for url in re.findall(r"https?://[^\s)]+", a):
                hosts.setdefault(url.split("/")[2], set()).add(url.split("?")[0])
            numbered.append(re.sub(r"\[(\d+)\]", lambda m: f"[^{int(m.group(1)) + 1}]", a))
    return numbered[9] + str(sorted((h, len(u)) for h, u in hosts.items())[0])
