# An agent answers its prompt in angle brackets, unless that begins with "fail: ", "refuse: " or "json: ".
# The latest call is answered first.


async def error_of(awaitable):
    try:
        await awaitable
    except Exception as error:
        return error
    assert False, "nothing was raised"


async def test_any_callable_is_a_thunk_and_so_is_a_call():
    async def twice():
        return await agent(await agent("c"))

    same(await parallel([lambda: agent("a"), agent("b"), twice, twice(), lambda: 5, list]), ["<a>", "<b>", "<<c>>", "<<c>>", 5, []])
    same((await parallel([]), await parallel(agent(p) for p in "xy")), ([], ["<x>", "<y>"]))


async def test_results_keep_their_places_whatever_the_order_of_answers():
    finished = []

    async def branch(name):
        finished.append(await agent(name))
        return name

    same(await parallel([branch(name) for name in "abc"]), ["a", "b", "c"])
    same(finished, ["<c>", "<b>", "<a>"])


async def test_a_stage_gets_as_many_arguments_as_it_requires():
    async def third(previous, item, index):
        return previous, item, index

    stages = [lambda x: agent(x), lambda x, item, index=None: [x, item, index], third, lambda *all: all]
    same(await pipeline(["a"], *stages), [((["<a>", "a", None], "a", 0),)])
    same(await pipeline("ab", str.upper, agent), ["<A>", "<B>"])


async def test_none_is_passed_on():
    same(await pipeline([1], lambda x: None, lambda x: [x]), [[None]])


async def test_a_failure_is_a_text_until_a_branch_returns_it():
    same(await agent("fail: a"), "error: fail: a")

    async def wrapped():
        return "got " + await agent("fail: c")

    same(await parallel([agent("fail: b"), wrapped, lambda: "error: my own"]), [None, "got error: fail: c", "error: my own"])


async def test_later_stages_are_skipped():
    seen = []
    same(await pipeline(["fail: a", "b", 0], lambda x: agent(x) if x else 1 / x, seen.append, lambda _: 1), [None, 1, None])
    same(seen, ["<b>"])


async def test_using_a_failure_as_a_dict_names_its_cause():
    failed = await agent("fail: no quota", {"schema": {"type": "object"}})
    for use in (lambda: failed["issues"], lambda: failed.get("issues"), lambda: failed.items()):
        assert "no quota" in str(raises(WorkflowError, use))


async def test_check_and_an_unmet_schema_raise():
    same(await error_of(agent("fail: a", check=True)), WorkflowError("error: fail: a"))
    same(await error_of(agent("refuse: no match", schema={"type": "object"})), WorkflowError("no match"))


async def test_a_schema_value_is_whole_and_prose_is_cut():
    long = "x" * 40_000
    same(await agent(f'json: {{"n": 1.0, "big": {2**70}, "text": "{long}"}}', schema={"type": "object"}), {"n": 1.0, "big": 2**70, "text": long})
    assert 32_000 < len(await agent(long)) < 33_000


async def test_wrong_options_raise():
    for options in [json.loads('{"lable": "x"}'), {"publish": "a.md", "isolation": "worktree"}, {"retries": -1}]:
        assert isinstance(await error_of(agent("a", hidden(options))), (WorkflowError, TypeError, ValueError))


async def test_artifacts():
    same(await agent("a", publish="notes.md"), {"ref": "artifacts/notes.md", "summary": "<a>"})
    same((publish("data.json", {"a": 1}), ref("notes.md")), ("artifacts/data.json", "artifacts/notes.md"))
    raises(WorkflowError, lambda: ref(hidden("absent.md")))


def test_what_a_run_is_given():
    same((args, MAX_AGENTS), ("the args", 64))


async def test_a_failure_is_the_agents_own_string_and_no_other_with_its_text():
    async def kept(change):
        return change(await agent("fail: a"))

    same(await parallel([kept(str), kept(str.strip), kept(lambda text: f"{text}"), kept(lambda text: text[:99])]), [None] * 4)
    failed = await agent("fail: a")
    same(await parallel([agent("say: " + failed), lambda: failed]), ["error: fail: a", None])


async def test_a_command_gives_its_code_and_output_and_a_refusal_raises():
    same(await shell("make  test"), {"code": 3, "output": "<make  test>"})
    same((await shell(["grep", args, *"ab"], once=True))["output"], "<grep 'the args' a b>")
    same(await error_of(shell("fail: timed out")), WorkflowError("fail: timed out"))
    assert isinstance(await error_of(shell(["head", hidden(1) if args else "1"])), TypeError)
    assert isinstance(await error_of(shell(["cat", args + "\0"])), ValueError)


async def test_a_command_that_the_text_does_not_show_is_refused():
    def replace(words, position, word):
        words[position] = word

    words = ["git", "status"]
    replace(words, 0, args)
    commands = {"test": "make"}
    replace(commands, "test", args)
    for call in (shell(words), shell(commands["test"]), shell(["bash", *hidden(["-c", args])]), shell(["env", *args.replace("the", "sh -ec").split()])):
        assert "does not show" in str(await error_of(call))


async def test_a_question_gives_its_answer():
    same([await ask("Name?"), await ask("Which?", (c for c in "ab")), await ask("Which?", choices={"k": 1})], ["<Name?>", "b", "k"])
    same(await error_of(ask("refuse: nobody answered")), WorkflowError("nobody answered"))
    assert isinstance(await error_of(ask("Which?", [])), ValueError)


async def test_each_call_of_a_workflow_has_its_own_args_and_variables():
    first, second = await parallel([workflow("count", "a"), lambda: workflow("count", args="b", step=2, scale=3, tags=("t",))])
    same(first, {"seen": ["a"], "step": 1, "scale": 1.0, "tags": []})
    same(second, {"seen": ["b"], "step": 2, "scale": 3.0, "tags": ["t"]})
    same([args, (await workflow("check", command="make"))["output"], (await workflow("check"))["output"]], ["the args", "<make>", "<true>"])


async def test_a_called_workflow_raises_in_its_caller():
    assert isinstance(await error_of(workflow("nested")), ZeroDivisionError)
    same(await parallel([workflow("nested"), workflow("nested", "x")]), [None, "1"])
    for parameters in json.loads('[{"step": "2"}, {"step": true}, {"steps": 2}]'):
        raises(TypeError, lambda: workflow("count", **parameters))
