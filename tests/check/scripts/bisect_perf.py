GUESS = {"type": "object", "properties": {"hypotheses": {"type": "array", "minItems": 2, "maxItems": 3, "items": {"type": "object", "properties": {"claim": {"type": "string"}, "experiment": {"type": "string"}}, "required": ["claim", "experiment"]}}}, "required": ["hypotheses"]}
RESULT = {"type": "object", "properties": {"supported": {"type": "boolean"}, "speedup": {"type": "number"}}, "required": ["supported", "speedup"]}


async def run_experiment(hypothesis, round_number):
    try:
        outcome = await agent(hypothesis["experiment"], agentType="coder", schema=RESULT, check=True)
    except WorkflowError as exc:
        return dict(claim=hypothesis["claim"], round=round_number, gain=0.0, problem=str(exc).splitlines()[0])
    return dict(claim=hypothesis["claim"], round=round_number, gain=outcome["speedup"] if outcome["supported"] else 0.0, problem=None)


async def main(rounds=2):
    history = []
    best = {"claim": "none", "gain": 0.0}
    for r in range(rounds):
        tried = json.dumps([h["claim"] for h in history])
        ideas = await agent(f"Why is {args} slow? Already tried: {tried}", schema=GUESS, check=True)
        results = await parallel([lambda h=h, r=r: run_experiment(h, r) for h in ideas["hypotheses"]])
        history += [x for x in results if x]
        for x in history:
            if x["gain"] > best["gain"]:
                best = x
        log("round " + str(r) + ": " + str(len(history)) + " experiments")
    broken = [h for h in history if h["problem"]]
    per_round = Counter(h["round"] for h in history)
    return f"Best: {best['claim']} ({best['gain']:.2f}). Broken: {len(broken)}/{len(history)}. " + ", ".join(str(n) for n in per_round.values())
