CLAIMS = {"type": "object", "properties": {"claims": {"type": "array", "minItems": 2, "maxItems": 4, "items": {"type": "object", "properties": {"quote": {"type": "string"}, "url": {"type": "string"}}, "required": ["quote", "url"]}}}, "required": ["claims"]}
SUPPORT = {"type": "object", "properties": {"support": {"enum": ["full", "partial", "none"]}, "passage": {"type": "string"}}, "required": ["support", "passage"]}
POINTS = {"full": 2, "partial": 1, "none": 0}


async def fetch(item):
    page = await agent("Fetch and excerpt " + item["claim"]["url"], agentType="researcher", publish="page-" + str(item["seq"]) + ".md")
    return {**item, "page": page["ref"]}


async def compare(item):
    verdict = await agent(f"Does {item['page']} support: {item['claim']['quote']}", schema=SUPPORT, agentType="critic")
    return {"seq": item["seq"], "url": item["claim"]["url"], "points": POINTS[verdict["support"]], "passage": verdict.get("passage", "")}


async def main():
    extracted = await agent("List the cited claims in " + args, schema=CLAIMS, check=True)
    items = [{"seq": i, "claim": c} for i, c in enumerate(extracted["claims"])]
    rated = list(filter(lambda r: r is not None, await pipeline(items, fetch, compare)))
    hosts = {}
    for r in rated:
        stats = hosts.setdefault(r["url"].split("/")[0], {"cited": 0, "earned": 0, "weak": []})
        stats["cited"] += 1
        stats["earned"] += r["points"]
        if r["points"] < 2:
            stats["weak"].append(r["seq"])
    lines = [f"{host}: {s['earned']}/{2 * s['cited']}; weak: " + ",".join(str(w) for w in s["weak"]) for host, s in hosts.items()]
    longest = max((len(r["passage"]) for r in rated), default=0)
    if len(rated) != len(items):
        lines.append(str(len(items) - len(rated)) + " unchecked")
    return "\n".join(lines) + "\nlongest passage " + str(longest)
