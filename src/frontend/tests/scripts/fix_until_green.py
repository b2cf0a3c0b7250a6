STATUS = {
    "type": "object",
    "properties": {"passed": {"type": "boolean"}, "failures": {"type": "array", "items": {"type": "string"}}},
    "required": ["passed", "failures"],
}


async def main():
    attempts = 0
    while attempts < 4:
        status = await agent("Run the tests and report.", {"agentType": "coder", "schema": STATUS})
        if status["passed"]:
            return f"Green after {attempts} fixes."
        attempts += 1
        failing = ", ".join(status["failures"][:5])
        await agent(f"Fix these tests: {failing}", {"agentType": "coder", "label": f"fix {attempts}"})
    return "Still failing."
