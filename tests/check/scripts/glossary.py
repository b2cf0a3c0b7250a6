TERMS = {"type": "object", "properties": {"terms": {"type": "array", "minItems": 1, "maxItems": 3, "items": {"type": "string"}}}, "required": ["terms"]}
ENTRY = {"type": "object", "properties": {"definition": {"type": "string"}, "related": {"type": "array", "items": {"type": "string"}}}, "required": ["definition", "related"]}


def options(label, schema):
    return {"label": label, "schema": schema, "agentType": "explorer"}


async def main():
    docs = args.split()
    lists = await parallel([agent("List the jargon in " + doc, options(doc, TERMS)) for doc in docs])
    index = {}
    for position, listed in enumerate(lists):
        if isinstance(listed, dict):
            for term in listed["terms"]:
                slot = index.get(term.lower())
                if slot is None:
                    slot = index[term.lower()] = {"spelling": term, "seen_in": []}
                slot["seen_in"].append(docs[position])
    keys = sorted(index)[: MAX_AGENTS - len(docs)]
    entries = await parallel([agent("Define " + index[k]["spelling"], schema=ENTRY) for k in keys])
    for k, entry in zip(keys, entries):
        index[k]["definition"] = entry["definition"] if entry else "?"
        index[k]["links"] = len(entry["related"]) if entry else 0
    width = max([len(k) for k in keys] + [4])
    rows = [index[k]["spelling"].ljust(width) + " | " + index[k]["definition"] + " | " + str(len(index[k]["seen_in"]) + index[k]["links"]) for k in keys]
    publish("glossary.json", json.dumps(index, indent=2))
    return "\n".join(rows + [f"({len(rows)} terms)"])
