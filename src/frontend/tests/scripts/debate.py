async def speak(side, transcript):
    history = "\n\n".join(transcript)
    return await agent(f"Argue {side} this motion: {args}\n\nSo far:\n{history}", {"label": side, "timeout": 120})


async def main():
    transcript = []
    for turn in range(3):
        phase(f"round {turn + 1}")
        for side in ("for", "against"):
            speech = await speak(side, transcript)
            transcript.append(f"{side.upper()}: {speech.strip()}")
    publish("debate.md", "\n\n".join(transcript))
    ruling = await agent(f"Read {ref('debate.md')} and say who won.", {"agentType": "critic"})
    return ruling
