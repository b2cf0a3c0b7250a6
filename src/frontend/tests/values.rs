//! The rules about what plain Python does with values, and values that pass through classes.

use super::expect_marked;

#[test]
fn unbound_variable() {
    expect_marked(
        r#"
        total = 0
        max = max(1, 2)
        def count():
            total += 1  #! error unbound-variable
        async def main():
            count()
            args = args.strip()  #! error unbound-variable
            for word in ["a"]:
                seen += 1  #! error unbound-variable
            if args:
                later()  #! warning unbound-variable
            def later():
                pass
            return ""
        ---
        def fill():
            nonlocal filled
            filled = 1
        def read():
            return last
        fill()
        log(filled)
        for word in args.split():
            if word == "again":
                log(last)
            last = word
        log([(kept := word) for word in args.split()], kept, found if (found := args) else "")
        filled = 2
        return read()
        "#,
    );
}

#[test]
fn unknown_choice() {
    expect_marked(
        r#"
        level = {"type": "string", "enum": ["low", "med", "high"]}
        schema = {"type": "object", "properties": {"all": {"type": "array", "items": {"properties": {"level": level}}}}}
        for item in (await agent("a", schema=schema))["all"]:
            log(item["level"] == "HIGH")  #! warning unknown-choice
            log(item.get("level") in ("medium", "high"))  #! warning unknown-choice
            log(item["level"] != "low", item["level"].upper() == "HIGH", item.get("level", "none") == "none")
        return str(await agent("b", schema={"type": "boolean"}, agentType="coder") == "true")  #! warning unknown-choice
        "#,
    );
}

#[test]
fn bad_operation() {
    expect_marked(
        r#"
        score = await agent("a")
        results = await parallel([agent(score), agent(score), agent(score)])
        first, second = results  #! error bad-operation
        results["key"]  #! error bad-operation
        log(score >= 7)  #! error bad-operation
        log(score / 10)  #! error bad-operation
        {"a": 1}.keys()[0]  #! error bad-operation
        {"a": 1}[:200]  #! error bad-operation
        for n in len(score):  #! error bad-operation
            pass
        for name, task in {"lint": "a", "test": "b"}:  #! error bad-operation
            pass
        for index, word in args.split():  #! warning bad-operation
            pass
        {} + {}  #! error bad-operation
        log(["yes"] in score, round(score))  #! error bad-operation #! error bad-operation
        {}[results] = 1  #! error bad-operation
        score.strip()  #! warning bad-operation
        lines = ["Report"]
        lines += score  #! warning bad-operation
        await parallel([lambda path=path: agent(path) for path in args])  #! warning bad-operation
        await pipeline(score, agent)  #! warning bad-operation
        raise "failed"  #! error bad-operation
        ---
        def size(value):
            return value if isinstance(value, int) else len(value)
        first, *others = await parallel([agent(letter) for letter in "abc"])
        await parallel([agent(letter) for letter in "abc"[:len(args)]])
        a, b = "ab"
        rows = [(1, 2), (1, 2, 3)]
        x, y = rows[0]
        try:
            p, q = rows[1]
        except Exception:
            pass
        log(size(1) < size("a"), [1] - {1: 2}.keys(), list[str], sorted(c for c in args if c < "n"), range(3)[1:])
        return ""
        "#,
    );
}

#[test]
fn bad_format() {
    expect_marked(
        r#"
        text = await agent("a")
        log(f'Answer as in {"ok": true}')  #! error bad-format
        log(f'Answer as in {"a": {text}}')  #! error bad-format
        log(f"{text:.1f}")  #! error bad-format
        log(f"{[1]:>5}")  #! error bad-format
        log('{path}, as in {"ok": true}'.format(path=text))  #! error bad-format
        log("{path} {focus}".format(path=text))  #! error bad-format
        log("{} {}".format(text))  #! error bad-format
        log("a }".format())  #! error bad-format
        return await agent(f"Take {text}, " "and then {args}.")  #! warning bad-format
        ---
        path, width = await agent("a"), 5
        log(f"{path:*^10.3s} {path:{width}} {path:<{width}} {[1]!s:>5} {width:.1f} {path: >4}")
        log("{0} {0[0]} {{a}} {b!r:>{c}}".format(path, b=1, c=2), "{a}".format(**json.loads(path)))
        a = await agent("Review {path}.".format(path=path))
        b = await agent(f"{a} Name the field {{path}}.")
        return await agent(b + "Check /files/{path}, and report as {path}:{line}.")
        "#,
    );
}

#[test]
fn bad_pattern() {
    expect_marked(
        r#"
        re.compile("(a")  #! error bad-pattern
        re.sub("[a", "", args, flags=re.I)  #! error bad-pattern
        re.compile("a  # (a note", re.X), re.escape("("), re.findall(f"({args}", args)
        return ""
        "#,
    );
}

#[test]
fn values_are_followed_through_classes() {
    expect_marked(
        r#"
        class Job:
            schema = {"type": "object", "properties": {"summary": {"type": "string"}}, "additionalProperties": False}
            def __init__(self, path):
                self.path = path
            @classmethod
            def each(cls, paths):
                return [cls(path) for path in paths]
            @staticmethod
            def joined(answers):
                return "".join(answers)  #! warning unchecked-none
            @property
            def prompt(self):
                return self.path.trim()  #! error unknown-method
            async def run(self):
                answer = await agent(self.prompt, schema=self.schema)  #! error too-many-agents
                return answer["sumary"]  #! error unknown-key
        log(Job("a").run())  #! error missing-await
        return Job.joined(await parallel([job.run for job in Job.each([str(n) for n in range(65)])]))
        ---
        class Job:
            def __init__(self, path):
                self.path = path
            def describe(path):
                return path
        Job()  #! error bad-call
        Job("a").describe("b")  #! error bad-call
        return Job("a").pth  #! error unknown-method
        ---
        class Box:
            made = 0
            def __init__(self):
                self.content = self._name = None
                type(self).made = "some"
            def fill(self):
                self.content = ["a"]
                return self
            def drain(self):
                self.content = "drained"
                yield self
            @property
            def name(self):
                return self._name
            @name.setter
            def name(self, name):
                self._name = name
            async def stage(self, previous, item):
                return previous + item
        filled, drained, named, boxes = Box().fill(), Box(), Box(), defaultdict(Box)
        list(drained.drain())
        named.name = "a"
        boxes["a"].fill()
        await pipeline(["a"], filled.stage)
        return filled.content[0].upper() + drained.content.upper() + named._name.upper() + Box.made + boxes["a"].content[0]
        "#,
    );
}
