"""Runs a package's nodes in the documented order. It is compiled into the program of every package.

A node is a dict of:

    name
    after      the positions of the nodes that it waits for
    exclusive  whether nothing may run beside it
    prepare    a function of those nodes' results. It gives None to skip the node, and else the call to await.
    output     what the result looks like: True for an approval, or the start of an agent's envelope.
               None for the end of a loop, whose `prepare` gives the result itself.
"""

LONGEST_EXCERPT = 8192


async def run_graph(nodes):
    results = [None] * len(nodes)
    waits_for = [set(node["after"]) for node in nodes]
    ready = [index for index, earlier in enumerate(waits_for) if not earlier]
    calls, running, causes, blocked = {}, set(), {}, set()

    def note_failure(index, error):
        causes[index] = str(error).partition("\n")[0]
        package.report_dropped(f"graph[{nodes[index]['name']}]", error)

    def settle(index):
        for later, earlier in enumerate(waits_for):
            if index in earlier:
                earlier.remove(index)
                if index in causes or index in blocked:
                    blocked.add(later)
                if not earlier:
                    ready.append(later)

    def prepare(index):
        node = nodes[index]
        try:
            outcome = None if index in blocked else node["prepare"](*[results[at] for at in node["after"]])
        except Exception as error:
            outcome = None
            note_failure(index, error)
        if outcome is None and index not in causes:
            package.report_skipped(node["name"])
        if outcome is None or node["output"] is None:
            results[index] = outcome
            settle(index)
        else:
            calls[index] = outcome

    async def finish(index, call):
        output = nodes[index]["output"]
        try:
            answer = await call
            results[index] = output if output is True or "path" in output else {**output, "value": answer}
        except Exception as error:
            note_failure(index, error)
        running.remove(index)
        settle(index)
        await start_next()

    async def start_next():
        while ready:
            prepare(ready.pop(0))
        started = []
        # A node that cannot start yet is not overtaken, so readers never starve a writer.
        for index in sorted(calls):
            is_shared = not any(nodes[other]["exclusive"] for other in (index, *running))
            if running and not (is_shared and len(running) < package.max_parallel()):
                break
            running.add(index)
            started.append(finish(index, calls.pop(index)))
        await parallel(started)

    await start_next()
    lines = [f"the node `{nodes[index]['name']}` failed: {causes[index]}" for index in sorted(causes)]
    if blocked:
        lines.append("skipped because of that: " + ", ".join(nodes[index]["name"] for index in sorted(blocked)))
    if lines:
        raise WorkflowError("\n".join(lines))
    return last_outputs(nodes, results)


def last_outputs(nodes, results):
    """The outputs after which no other was produced, each under its name if there are several."""
    outputs = [index for index, result in enumerate(results) if isinstance(result, dict)]
    followed, trail = set(), list(outputs)
    while trail:
        earlier = set(nodes[trail.pop()]["after"]) - followed
        followed |= earlier
        trail += earlier
    last = [index for index in outputs if index not in followed]
    if len(last) == 1:
        return text_of(results[last[0]])
    return "\n\n".join(f"## {nodes[index]['name']}\n\n{text_of(results[index])}" for index in last)


def excerpt(output, heading):
    """What a person is shown of an output that they are to approve."""
    if not isinstance(output, dict):
        return ""
    text = text_of(output)
    rest = "\n[`kinflow runs show` has the rest]" if len(text) > LONGEST_EXCERPT else ""
    return f"{heading}:\n{text[:LONGEST_EXCERPT].rstrip()}{rest}\n\n"


def text_of(output):
    if "path" in output:
        return output["path"]
    return str(output["value"]) if output["type"] == "text" else json.dumps(output["value"], ensure_ascii=False)
