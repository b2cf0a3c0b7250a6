# args: login fails\nslow search\nwrong total\nadd export
ROUTE = {"type": "object", "properties": {"team": {"type": "string", "enum": ["auth", "data", "web"]}, "urgent": {"type": "boolean"}}, "required": ["team", "urgent"]}
TEAMS = {"auth": {"lead": "security-auditor", "cap": 2}, "data": {"lead": "critic-code", "cap": 3}, "web": {"lead": "explorer", "cap": 1}}


async def main():
    tickets = [{"id": 100 + n, "body": line.strip()} for n, line in enumerate(args.splitlines()) if line.strip()]
    routes = await parallel([lambda t=t: agent("Route: " + t["body"], {"schema": ROUTE, "label": "#" + str(t["id"])}) for t in tickets])
    queues = defaultdict(list)
    for ticket, route in zip(tickets, routes):
        if not route:
            continue
        ticket["urgent"] = route["urgent"]
        queues[route["team"]].append(ticket)
    thunks, meta = [], []
    for team, queue in queues.items():
        queue.sort(key=lambda t: (not t["urgent"], t["id"]))
        taken = queue[: TEAMS[team]["cap"]]
        meta.append({"team": team, "taken": len(taken), "waiting": len(queue) - len(taken)})
        thunks.append(lambda team=team, taken=taken: agent("Handle:\n" + "\n".join(t["body"] for t in taken), agentType=TEAMS[team]["lead"]))
    replies = await parallel(thunks)
    lines = []
    for i, info in enumerate(meta):
        lines.append(f"{info['team']}: {info['taken']} handled, {info['waiting']} waiting: {(replies[i] or 'failed')[:40]}")
    lines.append("Routed " + str(sum(len(q) for q in queues.values())) + " of " + str(len(tickets)))
    return "\n".join(lines)
