"""Small helpers over lists of dicts: normalise, deduplicate, group and rank."""

WEIGHTS = {"critical": 8, "major": 3, "minor": 1}


def normalise(title):
    return " ".join(word.strip(".,:").lower() for word in title.split() if len(word) > 2)


def merge(kept, other):
    kept["lanes"] = sorted(set(kept["lanes"]) | set(other["lanes"]))
    kept["weight"] = max(kept["weight"], other["weight"])


async def main():
    levels = list(WEIGHTS)
    reports = json.loads(json.dumps([
        {"title": f"The Cache in module {i * i % 211}, is STALE: case {i % 3}.", "level": levels[i % 3], "lane": i % 9}
        for i in range(2500)
    ]))
    lines = []
    for _ in range(40):
        unique = {}
        for report in reports:
            entry = dict(title=normalise(report["title"]), weight=WEIGHTS.get(report["level"], 0), lanes=[report["lane"]])
            if entry["title"] in unique:
                merge(unique[entry["title"]], entry)
            else:
                unique[entry["title"]] = entry
        ranked = sorted(unique.values(), key=lambda entry: (-entry["weight"] * len(entry["lanes"]), entry["title"]))
        lines = [f"{place}. {entry['title']} {entry['lanes']}" for place, entry in enumerate(ranked[:50], 1)]
    return lines[7]
