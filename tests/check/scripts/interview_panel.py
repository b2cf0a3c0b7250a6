RUBRIC = [{"skill": "design", "weight": 2}, {"skill": "testing", "weight": 1}]
MARK = {"type": "object", "properties": {"mark": {"type": "number", "minimum": 0, "maximum": 10}, "evidence": {"type": "string"}}, "required": ["mark", "evidence"]}


def median(values):
    ordered = sorted(values)
    return ordered[len(ordered) // 2] if ordered else 0


async def assess(candidate):
    card = {"candidate": candidate, "skills": {}}
    for item in RUBRIC:
        marks = await parallel([agent(f"Read {candidate}. Mark {item['skill']}, as marker {m}.", schema=MARK) for m in range(3)])
        given = [mark for mark in marks if mark is not None]
        card["skills"][item["skill"]] = {"median": median([g["mark"] for g in given]), "weight": item["weight"], "quotes": [g["evidence"] for g in given]}
    card["overall"] = sum(s["median"] * s["weight"] for s in card["skills"].values())
    return card


async def main():
    cards = [card for card in await pipeline(args.split(), assess) if card]
    cards.sort(key=lambda card: card["overall"], reverse=True)
    out = ""
    for place, card in enumerate(cards):
        out += "## " + str(place + 1) + ". " + card["candidate"] + f" ({card['overall']:.1f})\n"
        for skill, detail in card["skills"].items():
            out += "- " + skill + ": " + str(detail["median"]) + " from " + str(len(detail["quotes"])) + " markers\n"
    return out + f"\nAssessed {len(cards)}."
