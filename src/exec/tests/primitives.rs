//! What the host sees of a script: effects, call paths and tracebacks. `cases/primitives.py` has
//! what the script sees.

use crate::exec::{Effect, StopReason};

use super::script::{Limits, PLAIN, STRESSED, run_main};

/// One line for each effect, which the collector must not change.
fn effects(body: &str) -> Vec<String> {
    let describe = |effect: &Effect| match effect {
        Effect::Call(call) => format!("{} {} (line {})", call.path, call.prompt, call.line),
        Effect::Dropped { path, cause, .. } => format!("{path} dropped: {cause}"),
        other => format!("{other:?}"),
    };
    let [plain, stressed] =
        [PLAIN, STRESSED].map(|limits| Vec::from_iter(run_main(body, limits).effects.iter().map(describe)));
    assert_eq!(plain, stressed);
    plain
}

#[test]
fn paths_follow_the_structure_of_the_calls() {
    let body = "
        await agent('a')
        await parallel([lambda: agent('b'), lambda: pipeline('cd', agent, agent)])
        await agent('e')";
    let expected = [
        "agent#0 a (line 2)",
        "parallel#0[0]/agent#0 b (line 3)",
        "parallel#0[1]/pipeline#0[0:0]/agent#0 c (line 3)",
        "parallel#0[1]/pipeline#0[1:0]/agent#0 d (line 3)",
        "parallel#0[1]/pipeline#0[1:1]/agent#0 <d> (line 3)",
        "parallel#0[1]/pipeline#0[0:1]/agent#0 <c> (line 3)",
        "agent#1 e (line 4)",
    ];
    assert_eq!(effects(body), expected);
}

#[test]
fn nothing_starts_until_it_is_awaited() {
    let body = "
        calls = [agent('never'), agent('later')]
        print('first', 1, sep='-')
        await calls[1]";
    assert_eq!(effects(body), ["Log(\"first-1\")", "agent#0 later (line 2)"]);
}

#[test]
fn a_dropped_branch_is_reported_unless_the_host_knows_its_cause() {
    let body = "await parallel([lambda: json.loads('{}')['k'], lambda: agent('fail: a', check=True)])";
    assert_eq!(
        effects(body),
        ["parallel#0[0] dropped: KeyError: 'k'", "parallel#0[1]/agent#0 fail: a (line 2)"]
    );
}

#[test]
fn keywords_mean_the_same_as_opts() {
    let body = "
        await agent('a', {'model': 'm', 'retries': 2, 'schema': {'type': 'object'}})
        await agent('b', model='m', retries=2, schema={'type': 'object'})";
    let [Effect::Call(first), Effect::Call(second)] = &run_main(body, PLAIN).effects[..] else { panic!() };
    assert_eq!((&first.options, first.options.retries), (&second.options, 2));
}

#[test]
fn no_handler_or_branch_swallows_a_limit() {
    let body = "
        async def spin():
            try:
                while args:
                    pass
            except BaseException:
                log('caught')
            finally:
                log('finally')
        await parallel([spin])";
    let run = run_main(body, Limits { polls: 5, ..PLAIN });
    assert!(run.effects.is_empty());
    assert_eq!(run.result.unwrap_err().reason, StopReason::Interrupted);
}

#[test]
fn a_traceback_goes_through_builtins_and_generators() {
    let body = "
        def rows():
            yield from sorted([{}], key=lambda row:
                row['rank'])
        await agent('a')
        list(rows())";
    let stop = run_main(body, STRESSED).result.unwrap_err();
    let expected = r#"Traceback (most recent call last):
  File "case.py", line 6, in main
    list(rows())
  File "case.py", line 3, in rows
    yield from sorted([{}], key=lambda row:
  File "case.py", line 4, in <lambda>
    row['rank'])
"#;
    assert_eq!((stop.traceback.as_str(), stop.line), (expected, 4));
    assert_eq!(stop.reason, StopReason::Raised("KeyError: 'rank'".into()));
}

#[test]
fn each_primitive_counts_its_own_awaits_and_a_callees_calls_have_the_callers_line() {
    let body = "
        await shell(['ls', args])
        await ask('Which?')
        await agent('a')
        await parallel([workflow('nested', 'b')])
        fail(['red'])
        await workflow('check')";
    let expected = [
        "shell#0 ls 'the args' (line 2)",
        "ask#0 Which? (line 3)",
        "agent#0 a (line 4)",
        "parallel#0[0]/workflow#0/parallel#0[0]/workflow#0/agent#0 b (line 5)",
        "Fail(\"['red']\")",
        "workflow#0/shell#0 true (line 7)",
    ];
    assert_eq!(effects(body), expected);
}

#[test]
fn a_traceback_goes_through_a_called_workflow() {
    let stop = run_main("await workflow('nested')", STRESSED).result.unwrap_err();
    let expected = r#"Traceback (most recent call last):
  File "case.py", line 2, in main
    await workflow('nested')
  File "nested.py", line 3, in main
    return str(1 // len(args))
"#;
    assert_eq!((stop.traceback.as_str(), stop.line), (expected, 2));
}

#[test]
fn only_the_options_that_change_the_question_add_to_the_hash() {
    let body = "
        await agent('a', label='l', model='m', worktree='w', phase='p', timeout=1, retries=1, check=True)
        await agent('b', tools=[], thread='t', effort='low')";
    let [Effect::Call(old), Effect::Call(new)] = &run_main(body, PLAIN).effects[..] else { panic!() };
    assert_eq!(old.options.hashed(), []);
    let expected = [("effort", "low"), ("tools", "[]"), ("thread", "t")];
    assert_eq!(new.options.hashed(), expected.map(|(name, value)| (name, value.to_owned())));
}

#[test]
fn a_dict_or_list_is_returned_as_json() {
    assert_eq!(run_main("return {'é': (1.0, None)}", STRESSED).outcome(), r#"{"é": [1.0, null]}"#);
    assert_eq!(run_main("return args.split()", STRESSED).outcome(), r#"["the", "args"]"#);
}

#[test]
fn a_classs_own_text_reaches_the_host() {
    let body = "
        class Named(Exception):
            def __str__(self):
                return 'na' + 'med'
        def drop():
            raise Named()
        log(Named(), [Named()], Named())
        await parallel([drop, agent('a', label=Named())])
        drop()";
    let run = run_main(body, STRESSED);
    let [Effect::Log(logged), Effect::Dropped { cause, .. }, Effect::Call(call)] = &run.effects[..] else {
        panic!()
    };
    assert_eq!(
        [logged, cause, call.label.as_ref().unwrap()],
        ["named [Named()] named", "Named: named", "named"]
    );
    assert_eq!(run.outcome(), "Named: named");
}
