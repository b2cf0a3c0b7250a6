ENDPOINTS = {
    "type": "object",
    "properties": {
        "endpoints": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {"method": {"type": "string"}, "path": {"type": "string"}, "auth": {"type": "boolean"}},
                "required": ["method", "path", "auth"],
                "additionalProperties": False,
            },
        }
    },
    "required": ["endpoints"],
}


async def main():
    services = ["billing", "accounts", "search"]
    thunks = []
    for service in services:
        prompt = f"List the HTTP endpoints of services/{service}."
        thunks.append(lambda prompt=prompt: agent(prompt, {"agentType": "explorer", "schema": ENDPOINTS}))
    answers = await parallel(thunks)
    rows = ["| service | endpoint | auth |", "|---|---|---|"]
    for service, answer in zip(services, answers):
        if answer is None:
            continue
        for endpoint in answer["endpoints"]:
            auth = "yes" if endpoint["auth"] else "NO"
            rows.append(f"| {service} | {endpoint['method'].upper()} {endpoint['path']} | {auth} |")
    return "\n".join(rows)
