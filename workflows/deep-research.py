"""Research a question on the web, check the citations, and write a cited report.

The text after the name is the question. Up to five researchers search, a critic finds gaps, two are followed up, and
each cited page is checked: about 7 to 12 agents. Claims from dead pages are dropped, and pages that could not be
checked are marked. On a slow model it needs more than the default `--timeout`.
"""

MOST_LANES = 5
MOST_FOLLOW_UPS = 2
PAGES_PER_CHECK = 20

LANES = {
    "type": "object",
    "properties": {
        "lanes": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {
                    "title": {"type": "string", "description": "A few words"},
                    "brief": {"type": "string", "description": "What to find out, and from what kind of source"},
                },
                "required": ["title", "brief"],
            },
        },
    },
    "required": ["lanes"],
}

CLAIMS = {
    "type": "object",
    "properties": {
        "claims": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {
                    "claim": {"type": "string", "description": "One fact, with its figures and dates"},
                    "url": {"type": "string", "description": "The page that you read it on"},
                },
                "required": ["claim", "url"],
            },
        },
        "obstacles": {"type": "string", "description": "What you could not find or reach; empty if nothing"},
    },
    "required": ["claims", "obstacles"],
}

VERDICTS = {
    "type": "object",
    "properties": {
        "pages": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {
                    "url": {"type": "string", "description": "Exactly as it was given"},
                    "verdict": {"type": "string", "enum": ["live", "dead", "not verified"]},
                },
                "required": ["url", "verdict"],
            },
        },
    },
    "required": ["pages"],
}


async def plan(question, caveats):
    prompt = f"""Plan web research for this question, without answering it: {question}

Split it into 2 to {MOST_LANES} lanes that do not overlap. Let one look for evidence against the likely answer.
A researcher sees only the question and its own brief."""
    lanes = []
    try:
        lanes = (await agent(prompt, agentType="researcher", schema=LANES, label="plan", check=True))["lanes"]
    except WorkflowError:
        caveats.append("Planning failed, so one researcher took the whole question.")
    return lanes or [{"title": "the whole question", "brief": "Answer all of it."}]


async def investigate(question, lanes, limit, kind, caveats):
    """The claims that the first `limit` lanes found."""
    caveats.extend(f"Not researched, past the limit of {limit} lanes: {lane['title']}" for lane in lanes[limit:])
    results = await parallel([
        agent(
            f"The question: {question}\n\nYour part of it, {lane['title']}: {lane['brief']}\n\n"
            "Report only what you read on a page that you opened, and nothing from memory.",
            agentType="researcher",
            schema=CLAIMS,
            label=f"{kind} {number}: {lane['title']}",
        )
        for number, lane in enumerate(lanes[:limit], 1)
    ])
    claims = []
    for lane, result in zip(lanes, results):
        if result is None:
            caveats.append(f"Not researched, because its researcher failed: {lane['title']}")
            continue
        sourced = [(each["claim"], each["url"].strip()) for each in result["claims"] if each["url"].strip()]
        if not sourced:
            caveats.append(f"Nothing was found for: {lane['title']}. {result['obstacles']}".strip())
        claims += sourced
    return claims


async def find_gaps(question, claims, caveats):
    found = "\n".join(f"- {claim} ({url})" for claim, url in claims)
    prompt = f"""A report on this question is about to be written from the claims below: {question}

Attack them. What is missing, rests on one weak source, is out of date or contradicts another claim?
Give up to {MOST_FOLLOW_UPS} lanes of further research, only for gaps that could change the answer, or none.

{found}"""
    try:
        return (await agent(prompt, agentType="critic", schema=LANES, label="gaps", check=True))["lanes"]
    except WorkflowError:
        caveats.append("The review for gaps failed, so nobody challenged the findings.")
        return []


async def check_pages(urls, caveats):
    """Each address with its verdict. A page that no checker vouched for is not verified."""
    batches = [urls[start : start + PAGES_PER_CHECK] for start in range(0, len(urls), PAGES_PER_CHECK)]
    results = await parallel([
        agent(
            "Check these pages with the cite_check tool, and report its verdict on each. "
            "If you cannot check one, it is not verified.\n\n" + "\n".join(batch),
            agentType="researcher",
            schema=VERDICTS,
            label=f"citations {number}",
        )
        for number, batch in enumerate(batches, 1)
    ])
    verdicts = {}
    for batch, result in zip(batches, results):
        if result is None:
            caveats.append(f"The check of {len(batch)} of the sources failed.")
        else:
            verdicts.update({page["url"].strip(): page["verdict"] for page in result["pages"]})
    return {url: verdicts.get(url, "not verified") for url in urls}


async def write(question, claims, verdicts, caveats):
    numbers = {url: number for number, url in enumerate(verdicts, 1)}
    marks = {url: "" if verdict == "live" else " (not verified)" for url, verdict in verdicts.items()}
    text = "\n".join(f"- {claim} [{numbers[url]}]{marks[url]}" for claim, url in claims)
    sources = "\n".join(f"- [{number}] {url}{marks[url]}" for url, number in numbers.items())
    prompt = f"""Write a report that answers this question: {question}

Use only the claims below, and do no more research. Lead with the answer and how sure it is. After each fact put
the number of its source, as in [1]. Show where sources disagree and what is unknown. Write no list of sources.

{text}

{sources}

{"\n".join(caveats)}"""
    try:
        text = await agent(prompt.strip(), agentType="researcher", label="report", check=True)
    except WorkflowError:
        caveats.append("The writer failed, so these are the claims as they were found.")
    cited = {int(number) for number in re.findall(r"(?<!\w)\[(\d{1,3})\]", text)}
    for number in sorted(cited - set(numbers.values())):
        caveats.append(f"The report cites [{number}], and there is no such source.")
    return f"{text}\n\n## Sources\n\n{sources}"


async def main():
    question = args.strip()
    if not question:
        raise WorkflowError("give a question, as in: deep-research how do heat pumps fare below -20 C?")
    caveats = []

    phase("plan")
    lanes = await plan(question, caveats)

    phase("research")
    claims = await investigate(question, lanes, MOST_LANES, "lane", caveats)

    phase("gaps")
    if claims:
        gaps = await find_gaps(question, claims, caveats)
        claims += await investigate(question, gaps, MOST_FOLLOW_UPS, "follow-up", caveats)

    phase("citations")
    verdicts = await check_pages(list(dict.fromkeys(url for _, url in claims)), caveats)
    for url in [url for url, verdict in verdicts.items() if verdict == "dead"]:
        caveats.append(f"Claims from {url} were left out: the page is gone.")
        del verdicts[url]
    claims = [(claim, url) for claim, url in dict.fromkeys(claims) if url in verdicts]

    phase("report")
    report = "There is no report: no claim with a usable source was found."
    if claims:
        report = await write(question, claims, verdicts, caveats)
    if caveats:
        return "**Incomplete:**\n" + "".join(f"- {caveat}\n" for caveat in caveats) + "\n" + report
    return report
