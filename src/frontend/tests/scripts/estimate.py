GUESS = {"type": "object", "properties": {"days": {"type": "number", "minimum": 0}}, "required": ["days"]}


def median(numbers):
    ordered = sorted(numbers)
    middle = len(ordered) // 2
    return ordered[middle] if len(ordered) % 2 else (ordered[middle - 1] + ordered[middle]) / 2


async def main():
    guesses = await parallel([
        lambda n=n: agent(f"Estimate in days: {args}", {"agentType": "explorer", "schema": GUESS, "label": f"guess {n}"})
        for n in range(7)
    ])
    days = [guess["days"] for guess in guesses if isinstance(guess, dict)]
    if len(days) < 3:
        return "Too few estimates came back."
    spread = math.sqrt(sum((d - median(days)) ** 2 for d in days) / len(days))
    return f"{median(days):.1f} days, give or take {spread:.1f}"
