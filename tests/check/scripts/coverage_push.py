GAPS = {"type": "object", "properties": {"percent": {"type": "integer", "minimum": 0, "maximum": 100}, "uncovered": {"type": "array", "minItems": 1, "maxItems": 3, "items": {"type": "string"}}}, "required": ["percent", "uncovered"]}


class Progress:
    def __init__(self, target):
        self.target = target
        self.samples = []

    def record(self, path, before, added):
        self.samples.append({"path": path, "before": before, "added": added, "below": before < self.target})

    def table(self):
        for row, sample in enumerate(self.samples, start=1):
            yield "{:>2} {:<12} {:>3}% +{}".format(row, sample["path"], sample["before"], len(sample["added"]))

    def __str__(self):
        low = [s for s in self.samples if s["below"]]
        return "%d of %d files were below %d%%" % (len(low), len(self.samples), self.target)


async def main(target=80):
    progress = Progress(target)

    async def measure(path):
        return path, await agent("Measure the coverage of " + path, {"schema": GAPS, "agentType": "coder", "check": True})

    async def write_tests(pair):
        path, gaps = pair
        written = await parallel([lambda fn=fn: agent(f"Write a test for {fn} in {path}.", agentType="coder") for fn in gaps["uncovered"]])
        progress.record(path, gaps["percent"], [w for w in written if w])
        return len(written)

    counts = await pipeline(args.split(), measure, write_tests)
    asked = sum(c for c in counts if c is not None)
    return "\n".join([*progress.table(), str(progress), "Tests asked for: " + str(asked)])
