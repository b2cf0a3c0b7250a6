"""Many short-lived dicts."""


async def main():
    events = [{"type": ["start", "tool", "text", "tool", "end"][i % 5], "id": i // 5 % 40, "n": i % 9} for i in range(5000)]
    for _ in range(120):
        open_, done = {}, []
        for e in events:
            kind = e["type"]
            if kind == "start":
                open_[e["id"]] = {"tools": 0, "chars": 0}
            elif kind in ("tool", "text"):
                open_[e["id"]]["tools" if kind == "tool" else "chars"] += e["n"]
            else:
                done.append(dict(open_.pop(e["id"]), id=e["id"]))
    return json.dumps(done[-1])
