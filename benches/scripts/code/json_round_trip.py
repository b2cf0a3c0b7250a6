"""Agents' JSON answers: parsed, reshaped and written again."""


async def main():
    answers = [
        json.dumps({"file": f"src/m{i}.py", "score": i % 17 / 4, "ok": i % 3 == 0,
                    "notes": [{"line": i + k, "text": f'value "{k}" is unchecked\n'} for k in range(i % 5)]})
        for i in range(1000)
    ]
    size = 0
    for _ in range(60):
        parsed = [json.loads(answer) for answer in answers]
        flagged = [{**row, "count": len(row["notes"])} for row in parsed if not row["ok"]]
        size += len(json.dumps(flagged, sort_keys=True))
    return str(size)
