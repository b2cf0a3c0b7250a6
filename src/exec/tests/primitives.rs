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
