CAPITAL = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 30}},
    "required": ["city"],
    "additionalProperties": False,
}


async def main():
    countries = ["France", "Japan", "Italy"]

    phase("ask")
    answers = await parallel([
        lambda country=country: agent(
            f"Which city is the capital of {country}?",
            {"agentType": "brief", "schema": CAPITAL, "label": country},
        )
        for country in countries
    ])
    capitals = {country: answer["city"] for country, answer in zip(countries, answers) if answer}
    if not capitals:
        return "No agent answered."

    phase("describe")
    city = min(capitals.values())
    fact = await agent(f"What is {city} famous for?", {"agentType": "brief", "label": city})

    return "\n".join([f"{country}: {capital}" for country, capital in capitals.items()] + [fact.strip()])
