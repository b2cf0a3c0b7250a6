SUSPECTS = {
    "type": "object",
    "properties": {"symbols": {"type": "array", "items": {"type": "string"}, "maxItems": 10}},
    "required": ["symbols"],
}
USED = {"type": "object", "properties": {"used": {"type": "boolean"}, "where": {"type": "string"}}, "required": ["used"]}


async def confirm(symbol):
    verdict = await agent(f"Is {symbol} used anywhere?", {"agentType": "explorer", "schema": USED, "label": symbol})
    return {"symbol": symbol, "dead": not verdict["used"], "note": verdict.get("where", "")}


async def scan(folder):
    suspects = await agent(f"Which functions in {folder} look unused?", {"agentType": "explorer", "schema": SUSPECTS})
    checked = await parallel([confirm(symbol) for symbol in suspects["symbols"]])
    return [result["symbol"] for result in checked if result and result["dead"]]


async def main():
    folders = args.split() or ["src"]
    per_folder = await parallel([lambda folder=folder: scan(folder) for folder in folders])
    dead = sorted({symbol for symbols in per_folder if symbols for symbol in symbols})
    return ", ".join(dead) if dead else "Nothing is unused."
