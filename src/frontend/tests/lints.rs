//! Each rule: what it finds, how severe that is, and what it leaves alone.

use crate::agent::Profiles;
use crate::frontend::{self, Environment, RULES, Source, lints::READ_ONLY_PROFILES};

use super::script;
use super::{correct_scripts, diagnostics, environment, expect_marked, fixed, rendered, snapshot};

#[test]
fn each_rules_example_gets_its_diagnostic_and_the_mended_one_none() {
    for (rule, (wrong, mended)) in RULES.iter().filter_map(|rule| Some((rule, rule.example?))) {
        let codes: Vec<_> = diagnostics(wrong).iter().map(|found| found.code).collect();
        assert_eq!(codes, [rule.code], "{}", rendered(wrong));
        assert_eq!(rendered(mended), "");
        snapshot(rule.code, [wrong.to_owned()]);
    }
}

#[test]
fn correct_scripts_are_silent() {
    for (name, text) in correct_scripts() {
        assert_eq!(rendered(&text), "", "{name}");
    }
}

#[test]
fn the_read_only_profiles_cannot_write() {
    for name in READ_ONLY_PROFILES {
        assert!(!Profiles::bundled().get(Some(name)).unwrap().may_write(), "{name}");
    }
}

#[test]
fn a_mistake_is_an_error_only_where_every_run_meets_it() {
    expect_marked(
        r#"
        def shout(text):
            return text.uper()  #! error unknown-method
        def never_called():
            return "a".uper()  #! warning unknown-method
        for word in ["a", "b"]:
            len(word, 1)  #! error bad-call
        for word in args.split():
            word.uper()  #! warning unknown-method
        try:
            len()  #! warning bad-call
        except TypeError:
            pass
        shout(args)
        args and args.uper()  #! warning unknown-method
        lazy = (args.uper() for _ in [1])  #! warning unknown-method
        if not args:
            return ""
        return args.uper()  #! warning unknown-method
        ---
        if False:
            args.uper()
            json.load(args)  #! error unknown-method
        return ""
        "#,
    );
}

#[test]
fn unknown_method() {
    expect_marked(
        r#"
        data = json.loads(args)
        data.itmes()  #! error unknown-method
        words = args.split().sort()  #! warning bad-operation
        words.append("a")  #! error unknown-method
        return data.strip()
        ---
        def name_of(thing, table=None):
            has_table = bool(table)
            if has_table:
                return table.get(thing)
            if thing is None or isinstance(thing, dict):
                return thing and thing.get("name")
            return thing
        return name_of(args)
        ---
        value = None
        def fill():
            nonlocal value
            value = "text"
        fill()
        first = second = third = None
        for word in args.split():
            third = second
            second = first
            first = word
        rows = [[]]
        rows[0] = "text"
        box = {"held": 1}
        class Filler:
            def fill(self):
                box["held"] = self.own = "text"
        Filler().fill()
        return value.strip() + third.strip() + rows[0].strip() + box["held"].strip() + Filler().own
        "#,
    );
}

#[test]
fn options_and_profiles() {
    expect_marked(
        r#"
        base = {"lable": "a"}  #! error unknown-option
        await agent("a", {**base, "model": "m"})
        await agent("b", profile="explorer")  #! error unknown-option
        await agent("c", {"isolation": "sandbox"})  #! error bad-call
        await agent("d", dict(timeout=0))  #! error bad-call
        await agent("e", {"agentType": args, args: 1, "schema": None})
        for profile in ["coder", "codr"]:
            await agent("f", {"agentType": profile})  #! warning unknown-profile
        options = {"note": 1}
        if args:
            del options["note"]
            options["other"] = 1  #! error unknown-option
        return await agent("g", options)
        ---
        options = {"agentType": "draft", "note": 1}
        options["agentType"] = "coder"
        options.pop("note")
        return await agent("a", options)
        "#,
    );
}

#[test]
fn late_binding() {
    expect_marked(
        r#"
        thunks = []
        for name in ["a", "b"]:
            prompt = f"Review {name}"
            thunks.append(lambda: agent(prompt))  #! error late-binding
        calls = []
        for name in args.split():
            async def review():
                return await agent(name)  #! warning late-binding
            calls.append(review())
        getters = [lambda: i for i in range(3)]  #! warning late-binding
        return str([await parallel(thunks), await parallel(calls), [get() for get in getters]])
        ---
        def thunk_for(name):
            return lambda: agent(name)
        results = await parallel([thunk_for(name) for name in args.split()])
        for name in args.split():
            results += await parallel([lambda: agent(name), lambda n=1: agent(name * n)])
            results.sort(key=lambda result: name in str(result))
        only = await parallel([lambda: agent(name) for name in ["a"]])
        return str(results + only)
        ---
        thunks = []
        for name in ["a", "b"]:
            prompt = "The same for all"
            options = {"agentType": "explorer"}
            thunks.append(lambda: agent(prompt))
            thunks.append(lambda name=name: agent(name, options))  #! warning late-binding
        return str(await parallel(thunks))
        "#,
    );
}

#[test]
fn missing_await() {
    expect_marked(
        r#"
        def ask(prompt):
            return agent(prompt)
        async def twice(prompt):
            return prompt * 2
        first = ask("a")  #! error missing-await
        log(f"{first}")
        twice("b")  #! warning missing-await
        for result in parallel([ask("c")]):  #! error missing-await #! warning missing-await
            pass
        return agent("d")  #! error missing-await
        ---
        async def forgets(prompt):
            return agent(prompt)  #! error missing-await
        return (await forgets("a")).strip()
        ---
        first = agent("a")
        return await first if first else ""
        ---
        call = agent("a") if args else None
        calls = {name: agent(name) for name in args.split()}
        previous = None
        for word in args.split():
            if previous:
                await previous
            previous = agent(word)
        return str([await call if call else "", await parallel(calls.values())])
        "#,
    );
}

#[test]
fn invalid_schema() {
    expect_marked(
        r##"
        schema = {
            "type": "object",
            "properties": {
                "a": {"type": str},  #! error invalid-schema
                "b": "string",  #! error invalid-schema
                "c": {"type": "array", "items": [{"type": "string"}]},  #! error invalid-schema
                "d": {"type": "string", "required": True},  #! error invalid-schema
                "e": {"enum": "yes"},  #! error invalid-schema
                "f": {"type": "array", "maxitems": 3},  #! warning invalid-schema
                "g": {"$ref": "#/$defs/itme"},  #! error invalid-schema
                "h": {"$ref": "#/definitions/item"},  #! error invalid-schema
                "i": {"oneOf": [], "pattern": "(["},  #! error invalid-schema #! warning invalid-schema
                "type": {"anyOf": [{"type": ["string", "null"]}, True], "x-note": 1},
            },
            "$defs": {"item": {}},
            "required": ["a", "z"],  #! warning invalid-schema
        }
        await agent("a", schema=schema)
        await agent("a", schema={"score": int})  #! error invalid-schema
        return str(await agent("b", schema={"verdict": "string"}))  #! warning invalid-schema
        "##,
    );
}

#[test]
fn unknown_key() {
    expect_marked(
        r#"
        item = {"type": "object", "properties": {"title": {"type": "string"}}, "additionalProperties": False}
        schema = {"type": "object", "properties": {"best": item, "all": {"type": "array", "items": item}}}
        answer = await agent("a", schema=schema)
        log(answer["best"]["name"])  #! error unknown-key
        log(answer.get("other"))  #! warning unknown-key
        log(sorted(answer["all"], key=lambda entry: entry["titel"]))  #! warning unknown-key
        await pipeline([answer], lambda a: agent(str(a), schema=item), lambda found: found["x"])  #! error unknown-key
        handle = await agent(str(answer), schema=item, publish="b")
        log(handle["title"])  #! error unknown-key
        return (await agent(handle["ref"]))["title"]  #! error unknown-key
        ---
        schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n", "n"]}
        def tag(answer):
            answer["source"] = "a"
        answer = await agent("a", schema=schema)
        tag(answer)
        free = await agent(str(answer), schema={"type": "object"})
        if "extra" in answer:
            log(answer["extra"])
        return answer["source"] + {**answer, "more": ""}["more"] + free["anything"]
        "#,
    );
}

#[test]
fn unchecked_none() {
    expect_marked(
        r#"
        results = await parallel([agent(word) for word in args.split()])
        lengths = [len(result) for result in results]  #! warning unchecked-none
        for word, answer in zip(args.split(), results):
            log(answer.strip())  #! warning unchecked-none
        first, second = await pipeline(["a", "b"], agent)
        if first:
            log(first + second)  #! warning unchecked-none
        return results[0]  #! warning unchecked-none
        ---
        def is_good(result):
            return result is not None
        results = await parallel([agent(word) for word in args.split()])
        log([r.strip() for r in results if is_good(r)], [r and r.strip() for r in results], [f"{r}" for r in results])
        log([r.strip() for r in results if r not in (None, "")], [(r or "").strip() for r in results])
        for result in results:
            try:
                log(result.strip())
            except Exception:
                pass
            if result is None:
                result = ""
            log(result.strip())
        if None in results:
            return "incomplete"
        return "".join(results)
        ---
        results = await parallel([agent(word) for word in args.split()])
        failed = sum(result is None for result in results)
        log("".join(results))  #! warning unchecked-none
        if failed:
            raise WorkflowError("incomplete")
        a, b = await parallel([agent(text.strip()) for text in results[:2]])
        if not a and not b:
            return "nothing"
        return a if a else b
        ---
        results = await parallel([agent(word) for word in args.split()])
        good = [result for result in results if result]
        if not good:
            return "nothing"
        return "".join(results)  #! warning unchecked-none
        "#,
    );
}

#[test]
fn main_return() {
    expect_marked(
        r#"
        async def main():  #! error main-return
            await agent("a")
        ---
        async def main():  #! warning main-return
            if args == "a":
                return  #! warning main-return
            if args == "b":
                return args, args  #! warning main-return
            for word in args.split():
                return word
        ---
        answer = await agent("a", schema={"type": "object"})
        if str(answer).startswith("error:"):
            return answer
        while True:
            try:
                return await agent("a", check=True)
            except WorkflowError:
                if args:
                    raise
        ---
        match args:
            case "a":
                return "a"
            case _:
                raise ValueError(args)
        "#,
    );
}

#[test]
fn too_many_agents() {
    expect_marked(
        r#"
        found = await pipeline(range(22), lambda n: agent(str(n)), agent, agent)  #! error too-many-agents
        return str(found)
        ---
        if not args:
            return ""
        return str(await parallel([agent("a") for _ in range(5) for _ in range(13)]))  #! warning too-many-agents
        ---
        return str(await parallel([agent(str(n)) for n in range(1000)][:64]))
        ---
        async def first_ten(n):
            if n >= 10:
                raise ValueError("skipped")
            return await agent(str(n))
        return str(await parallel([first_ten(n) for n in range(100)]))
        ---
        for _ in range(1000):
            if await agent("a") == "done":
                break
        return str(await parallel([agent(word) for word in args.split()]))
        "#,
    );
    let source = Source::new("flow.py", &script("return str(await parallel([lambda: agent('a')] * 65))"));
    let resumed = frontend::check(&source, &Environment { resuming: true, ..environment() }, &super::resolve);
    assert!(resumed.module.is_some() && resumed.diagnostics[0].code == "too-many-agents");
}

#[test]
fn bad_artifact() {
    expect_marked(
        r#"
        ref("late.md")  #! error bad-artifact
        publish("late.md", "")
        publish(f"notes/{args}", "")  #! error bad-artifact
        publish({"a": 1}, "name")  #! error bad-artifact
        for path in ["src/a.py", "b.py"]:
            publish(f"on-{path}", "")  #! warning bad-artifact
        await agent("a", publish="b", isolation="worktree")  #! error bad-artifact
        return ref("never.md")  #! error bad-artifact
        ---
        for n in range(3):
            if n:
                log(ref("draft"))
            publish("draft", publish(f"lane-{n}.md", ""))
        await agent("a", publish="answer")
        return ref("lane-2.md") + ref("answer") + ref(args)
        "#,
    );
}

#[test]
fn bad_call() {
    expect_marked(
        r#"
        def helper(a, /, b, *, c=1):
            return a
        helper(1)  #! error bad-call
        helper(1, 2, 3)  #! error bad-call
        helper(1, 2, b=2)  #! error bad-call
        helper(1, 2, d=2)  #! error bad-call
        helper(*[1, 2], **{"c": 3}), helper(*args), helper(1, **json.loads(args))
        sorted([], reversed=True)  #! error bad-call
        await log("a")  #! error bad-call
        await agent(["a"])  #! error bad-call
        await agent("a", "explorer")  #! error bad-call
        await parallel(lambda: agent("a"))  #! error bad-call
        await parallel([await agent("a")])  #! error bad-call
        await pipeline(["a"], [agent])  #! error bad-call
        await pipeline(["a"], lambda a, b, c, d: a)  #! error bad-call
        await pipeline(["a"], lambda a, b, c, d=1: a, str.upper, len)
        log("count: " + len(args))  #! error bad-call
        args.startswith(["a"]), args.endswith(("a", "b"))  #! error bad-call
        json.loads({})  #! error bad-call
        json.dumps({"a": [{1}]})  #! error bad-call
        json.dumps({"a": {1}}, default=sorted)
        re.findall("a", ["a"])  #! error bad-call
        len(filter(None, [1])), len({}.keys())  #! error bad-call
        range(len(args) / 2)  #! error bad-call
        sum(args.split())  #! warning bad-call
        sorted([{}, {}]), sorted([{}]), max([{}, {}], key=len)  #! error bad-call
        set([{}]), {(1, 2)}  #! error bad-call
        return ", ".join([1, 2])  #! error bad-call
        "#,
    );
}

#[test]
fn sequential_agents() {
    expect_marked(
        r#"
        first = await agent("What is a?")
        second = await agent("What is b?")  #! warning sequential-agents
        third = await agent(first + second)
        return str([await agent(third + word) for word in args.split()])  #! warning sequential-agents
        ---
        edited = await agent("Fix the parser.")
        checked = await agent("Does the parser work?")
        phase("next")
        draft = await agent("What is a?")
        for _ in range(3):
            draft = await agent(f"Improve {draft}")
        history = []
        for word in args.split():
            history.append(await agent(f"{word} after {history}"))
        for word in args.split():
            if await agent(word) == "found":
                break
        edits = [await agent(word, agentType="coder") for word in args.split()]
        return str([edited, checked, draft, edits])
        "#,
    );
}

#[test]
fn unused_result() {
    expect_marked(
        r#"
        await agent("a", agentType="explorer")  #! warning unused-result
        await parallel([agent(word, agentType="critic") for word in args.split()])  #! warning unused-result
        return ""
        ---
        seen = []
        async def note(word):
            answer = await agent(word, agentType="critic")
            seen.append(answer)
            return answer
        await parallel([note(word) for word in args.split()])
        await agent("a", agentType="explorer", publish="a")
        await agent("b", agentType="coder")
        _warm = await agent("c", agentType="explorer")
        return str(seen)
        "#,
    );
}

#[test]
fn noqa_silences_only_the_warnings_that_it_names() {
    expect_marked(
        r##"
        agent("a")  # noqa
        agent("b")  # why  # noqa: late-binding, missing-await
        agent(
            "c"
        )  # noqa: missing-await
        agent("d")  # noqa: late-binding  #! warning missing-await
        agent("# noqa")  #! warning missing-await
        return nothing  # noqa  #! error unknown-name
        "##,
    );
}

#[test]
fn fixes_mend_the_script_and_settle() {
    let before = r#"import json, re
from collections import Counter
from typing import Any

async def main():
    import math
    thunks = []
    for i, name in enumerate(args.split()):
        async def review() -> str:
            return await agent(f"{i} {name}")
        thunks += [review, lambda n=(1): (agent(name * n)), lambda: agent(name)]
    results = parallel(thunks)
    if results:
        import json
    results = await agent(str(results)).strip()
    return agent(json.dumps(results)).strip()
"#;
    let after = r#"
async def main():
    thunks = []
    for i, name in enumerate(args.split()):
        async def review(i=i, name=name) -> str:
            return await agent(f"{i} {name}")
        thunks += [review, lambda n=(1), name=name: (agent(name * n)), lambda name=name: agent(name)]
    results = await parallel(thunks)
    if results:
        pass
    results = (await agent(str(results))).strip()
    return (await agent(json.dumps(results))).strip()
"#;
    assert_eq!(fixed(before).as_deref(), Some(after));
    assert_eq!((fixed(after), rendered(after)), (None, String::new()));
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(fixed(&windows(before)), Some(windows(after)));
}

#[test]
fn what_cannot_be_fixed_safely_is_left() {
    let bodies = [
        "import json as j\nreturn j.dumps(1)",
        "call = agent('a')\nlog(f'{call}')\nreturn await call",
        "def shout():\n    return agent('a').upper()\nreturn shout()",
        "thunks = []\nfor word in args.split():\n    thunks.append(lambda: agent(late))\n    late = word\nreturn str(await parallel(thunks))",
        "return str(await parallel([lambda *extra: agent(word) for word in args.split()]))",
    ];
    for text in bodies.map(script) {
        assert!(!diagnostics(&text).is_empty() && fixed(&text).is_none(), "{text}");
    }
}

#[test]
fn an_unknown_option_is_an_error_anywhere() {
    expect_marked(
        r#"
        def never_called():
            return agent("a", lable="x")  #! error unknown-option
        options = {"label": "x"}
        if args:
            options["efort"] = "low"  #! error unknown-option
            await agent("b", options)
        if False:
            await agent("c", {"tool": []})  #! error unknown-option
            await shell("make", cwd="src")  #! error unknown-option
        own = {"weight": 2}
        if args != "keep":
            del own["weight"]
        return await agent("d", own, once=True)  #! error unknown-option
        ---
        await agent("a", effort="extreme")  #! error bad-call
        await agent("b", tools="read_file")  #! error bad-call
        await agent("c", tools=["read_file", 1], thread="t")  #! error bad-call
        await shell("make", once="yes")  #! error bad-call
        return await agent("d", tools=(), effort="max", thread=args)
        "#,
    );
}

#[test]
fn the_results_of_commands_and_questions_have_a_shape() {
    expect_marked(
        r#"
        done = await shell("make")
        log(done["stdout"])  #! error unknown-key
        log("code " + done["code"])  #! error bad-call
        log(done.returncode)  #! error unknown-method
        await shell(["head", "-n", 5])  #! error bad-call
        choice = await ask("Go on?", choices=["yes", "no"])
        if choice == "Yes":  #! warning unknown-choice
            await fail("stopped")  #! warning bad-call
        await ask("Which?", choices="ab")  #! error bad-call
        shell("make")  #! warning missing-await
        return {"lines": set(done["output"].split())}  #! error bad-call
        "#,
    );
}

#[test]
fn a_name_that_sounds_like_a_primitive_gets_a_hint() {
    for (name, hint) in [("input", "ask("), ("run", "shell("), ("sh", "shell("), ("budget", "--max-cost")] {
        assert!(rendered(&script(&format!("return {name}('x')"))).contains(hint), "{name}");
    }
}

#[test]
fn a_prompt_should_vary_after_what_it_shares() {
    expect_marked(
        r#"
        BRIEF = """
        Judge by these rules. """ * 300
        TEMPLATE = "Item {item}.\n" + "Mind this. " * 100
        def prompt(item, rules):
            return "Item " + item + rules
        async def main(topic):
            items, notes = args.split(), await agent("Take notes.")
            await parallel([agent(f"Item {item}. {BRIEF.strip()}") for item in items])  #! warning varying-prefix
            await parallel([agent(prompt(item, BRIEF)) for item in items])  #! warning varying-prefix
            await pipeline(items, lambda item: agent(TEMPLATE.format(item=item)))  #! warning varying-prefix
            await parallel([agent("\n".join([role, notes])) for role in ("a", "b")])  #! warning varying-prefix
            await parallel([agent("As a lawyer:" + BRIEF), agent("As a buyer:" + BRIEF)])  #! warning varying-prefix
            await parallel([agent(f"{BRIEF} Item {item}.") for item in items])
            await parallel([agent(f"{topic} {len(items)} {args.strip()} {BRIEF[:9]} {'x' * 2000} {n}") for n in range(3)])
            await parallel([agent(f"{notes}\nItem {item}. Be brief, and mind {topic}.\n{args}") for item in items])
            await pipeline(items, agent, lambda own, item: agent(f"Check {item}:\n{own}"))
            return await agent(f"{items[0]} {BRIEF}")
        "#,
    );
}

#[test]
fn a_left_out_len_str_or_enumerate_is_found() {
    expect_marked(
        r#"
        files = args.split()
        rows = [{"file": file, "count": files} for file in files]  #! warning bad-operation
        log(f"{files} files, {len(files)} of {rows}")  #! warning bad-operation  #! warning bad-operation
        log("Total: " + str(files), f"Read {files} for bugs, {files} as well")  #! warning bad-operation
        log(100 * files // 3)  #! error bad-operation
        log(len(rows) + files)  #! error bad-operation
        log(files[: min(files, 3)])  #! error bad-operation
        log("%s: %d" % (args, files))  #! error bad-format
        log("%s %s 100%%" % args)  #! error bad-format
        log(files == 0)  #! warning bad-operation
        log("mean " + round(sum(len(file) / 2 for file in files)))  #! error bad-call
        for i, row in rows:  #! warning bad-operation
            log(i, row)
        for index, pair in zip(files, files):  #! warning bad-operation
            log(index, pair)
        log([name for name in args], [char for char in args])  #! warning bad-operation
        try:
            return await agent("a", check=True)
        except WorkflowError as error:
            log(error.args, str(error), f"{error}")
            return "failed: " + error  #! warning bad-call
        "#,
    );
}

#[test]
fn a_key_that_the_scripts_own_dict_never_gets_is_found() {
    expect_marked(
        r#"
        def walk(node):
            yield node
            for child in node["children"]:
                yield from walk(child)
        def describe(event):
            return event["to"] if event["kind"] == "move" else ""
        async def main():
            jobs = await pipeline(args.split(), lambda f: {"file": f}, lambda job: {**job, "size": 1})
            by_file = {job["file"]: job for job in jobs if job}
            for job in by_file.values():
                log(job["children"])  #! warning unknown-key
                log(job.get("sise"))  #! warning unknown-key
                log(job.get("kind"), "extra" in job and job["extra"])
            log([node["title"] for node in walk({"name": "a", "children": []})])  #! warning unknown-key
            return describe({"kind": "stop"}) + describe({"kind": "move", "to": "b"})
        ---
        def first(items):
            return first(items[1:]) if items[1:] else items[0]
        return first(json.loads(args))["title"]
        "#,
    );
}

#[test]
fn an_answer_that_lacks_its_schema_is_found_behind_a_guard() {
    expect_marked(
        r#"
        def text_of(answer):
            return answer["text"] if isinstance(answer, dict) else answer
        async def main():
            answers = await parallel([agent(word) for word in args.split()])
            log([a["n"] for a in answers if isinstance(a, dict)])  #! warning unknown-key
            log([(a or {"n": 0})["n"] for a in answers])  #! warning unknown-key
            log([(a or {}).get("n") for a in answers])  #! warning unknown-method
            log([{**a} for a in answers if a])  #! warning bad-operation
            return [text_of(answers[0]), text_of({"text": "b"})]
        "#,
    );
}
