//! Source beside its IR. Review a change with `cargo insta review`.

mod common;

use common::Sandbox;

fn dump(source: &str) -> String {
    let sandbox = Sandbox::new();
    let dumped = sandbox.kinflow(&["ir", sandbox.script(source)]);
    assert_eq!(dumped.code, Some(0), "{}", dumped.stderr);
    dumped.stdout
}

fn beside_its_ir(source: &str) -> String {
    format!("{}\n\n--- IR ---\n\n{}", source.trim(), dump(source))
}

macro_rules! snapshots {
    ($($name:ident: $source:literal,)*) => {$(
        #[test]
        fn $name() {
            let source = $source;
            insta::assert_snapshot!(beside_its_ir(source));
        }
    )*};
}

snapshots! {
    call_paths_nest_with_the_primitives: r#"
async def verify(claim):
    return await parallel([lambda n=n: agent(f"Vote {n} on {claim}") for n in range(3)])

async def main():
    phase("check")
    checked = await pipeline(
        args.splitlines(),
        lambda line: agent(f"Restate: {line}", {"label": line}),
        lambda claim: parallel([lambda: agent(f"For: {claim}"), lambda: verify(claim)]),
    )
    return await agent(f"Sum up {checked}", model="small")
"#,
    generator_expressions_run_in_place_when_consumed_at_once: r#"
async def main():
    words = args.split()
    later = (word.upper() for word in words)
    if any(word.isdigit() for word in words):
        return str(sum(len(word) for word in words))
    return ", ".join(word for word in later if word)
"#,
    loops_over_range_enumerate_zip_and_items_make_no_objects: r#"
async def main():
    seen, words = {}, args.split()
    for number, (word, following) in enumerate(zip(words, words[1:]), 1):
        seen[word] = number, following
    for word, place in seen.items():
        for i in range(1, len(word)):
            log(word[i - 1], place[0])
    return ""
"#,
    closures_share_cells_and_only_doubtful_variables_are_checked: r#"
async def main():
    count = 0
    def bump(step=1, *, by):
        nonlocal count
        count += step * by
    if args:
        name = args
    bump(by=2)
    return f"{name!r:>{count}}"
"#,
    finally_is_written_once: r#"
async def main():
    for attempt in range(3):
        try:
            return await agent("Try.", check=True)
        except WorkflowError as error:
            log(error)
            continue
        finally:
            log("attempt over")
    return "gave up"
"#,
    classes_generators_and_match: r#"
class Lane:
    def __init__(self, name):
        self.name = name

def names(node):
    match node:
        case Lane(name=name) | {"name": name}:
            yield name
        case [first, *rest]:
            yield from names(first)
            yield from names(rest)

async def main():
    return " ".join(names([Lane("a"), {"name": "b"}]))
"#,
    commands_questions_and_parameters: r#"
async def main(check, rounds=2):
    done = await shell(check, timeout=60)
    if done["code"] and await ask("Go on?", choices=["yes", "no"]) == "no":
        fail("the check is red")
    return await parallel([lambda: shell(["git", "log", f"-{rounds}"])])
"#,
}

#[test]
fn a_called_workflow_follows_its_caller() {
    let sandbox = Sandbox::new();
    let callee =
        "GREETING = 'Greet '\nasync def main(times=1):\n    return await agent(GREETING * times + args)\n";
    sandbox.write(".kin/commands/greet.md", format!("---\nkind: workflow\n---\n{callee}"));
    let source = "async def main():\n    return await workflow('greet', args, times=2)\n";
    let dumped = sandbox.kinflow(&["ir", sandbox.script(source)]);
    assert_eq!(dumped.code, Some(0), "{}", dumped.stderr);
    insta::assert_snapshot!(format!("{source}\n{callee}\n--- IR ---\n\n{}", dumped.stdout));
}

#[test]
fn examples() {
    insta::glob!("../examples", "*.py", |path| {
        insta::assert_snapshot!(beside_its_ir(&std::fs::read_to_string(path).unwrap()));
    });
}

#[test]
fn the_way_a_file_was_saved_does_not_change_its_ir() {
    let clean =
        "async def main():\n    if args:\n        return f\"{args!r}\"\n    return \"\"\"a\nb\"\"\"\n";
    let from_windows = format!("\u{feff}{}", clean.replace('\n', "\r\n").replace("    ", "\t"));
    assert_eq!(dump(&from_windows), dump(clean));
}
