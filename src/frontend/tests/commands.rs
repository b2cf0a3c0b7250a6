//! Which commands a script may run, and how the plan shows them.

use super::{compile, diagnostics, script};
use crate::frontend::{Command, GivenParameters};

const HEAD: &str = "async def main(check='make', files=[]):\n";

fn with_head(body: &str) -> String {
    body.lines().fold(HEAD.to_owned(), |text, line| text + "    " + line + "\n") + "    return ''\n"
}

#[test]
fn every_command_is_shown_with_what_the_text_tells_of_it() {
    let cases: &[(&str, &[&str])] = &[
        ("await shell('a | b' ' c')", &["a | b c"]),
        ("await shell(command=check)", &["pytest -x"]),
        ("await shell(check or f'make')", &["pytest -x", "make"]),
        ("if False:\n    await shell('never')", &["never"]),
        ("for c in ['a', 'b']:\n    await shell(c)", &["a", "b"]),
        ("await parallel([lambda c=c: shell(c) for _, c in {'x': 'a', 'y': 'b'}.items()])", &["a", "b"]),
        ("await pipeline(('a', 'b'), lambda c: shell(c))", &["a", "b"]),
        ("all = {'x': 'a', 'y': 'b'}\nawait shell(all['y'])", &["b"]),
        (
            "async def sh(c, wait=1):\n    return await shell(c)\nawait sh('a')\nawait sh(c=check)",
            &["a", "pytest -x"],
        ),
        ("await shell(['git', 'log', args, 'a b', check, *files])", &["git log … 'a b' 'pytest -x' …"]),
        ("await shell(['git', 'diff'] + files)", &["git diff …"]),
        ("words = ['git', 'diff']\nwords.append(args)\nawait shell(words)", &["git diff …"]),
        ("words = ['git', 'diff']\nwords.insert(1, args)\nawait shell(words)", &["git …"]),
        ("def test(f):\n    return ['pytest', f]\nawait shell(test(args))", &["pytest …"]),
        ("await shell(['bash', '-ec', check])", &["bash -ec 'pytest -x'"]),
        ("await shell(['sh', '-c', 'cat \"$1\"', 'sh', args])", &["sh -c 'cat \"$1\"' sh …"]),
        ("await shell(['bash', 'run.sh', '-c', args])", &["bash run.sh -c …"]),
        ("await shell(['grep', '-c', args])", &["grep -c …"]),
        ("await workflow('fix', check='a', path=args)", &["git diff …", "a"]),
        (
            "await workflow('fix-docs')\nawait workflow('fix-docs', check=check)",
            &["git diff .", "make docs", "git diff .", "pytest -x"],
        ),
        ("def shell(text):\n    return text\nlog(shell(args))", &[]),
    ];
    for (body, expected) in cases {
        let commands = compile(&with_head(body)).outline.uses.commands;
        let shown: Vec<_> =
            commands.iter().map(|command| command.shown(r#"{"check": "pytest -x"}"#)).collect();
        assert_eq!(shown, *expected, "{body}");
    }
}

#[test]
fn a_computed_command_is_an_error_anywhere() {
    let bodies = [
        "await shell(args)",
        "await shell(f'echo {args}')",
        "await shell('echo ' + 'a')",
        "await shell('echo %s' % args)",
        "await shell(check.strip())",
        "await shell(await agent('What next?'))",
        "check += ' -v'\nawait shell(check)",
        "if args:\n    check = args\nawait shell(check)",
        "def change():\n    nonlocal check\n    check = args\nawait shell(check)",
        "await main(args)\nawait shell(check)",
        "await shell(files)",
        "await shell(files[0])",
        "await shell([check])",
        "await shell([*files, 'a'])",
        "await shell([])",
        "await shell(*files)",
        "if False:\n    await shell(args)",
        "all = ['a']\nall.append(args)\nfor c in all:\n    await shell(c)",
        "async def sh(c):\n    return await shell(c)\nawait sh('a')\nawait sh(args)",
        "async def sh(c):\n    return await shell(c)\nawait pipeline(files, sh)",
        "await pipeline(files, shell)",
        "await shell(['bash', '-c', args])",
        "await shell(['/bin/sh', '-ec', f'echo {args}'])",
        "await shell(['bash', '-o', 'pipefail', '-c', '--', args])",
        "await shell(['timeout', '5', 'zsh', '-lc', args])",
        "await shell(['bash', '-c'] + files)",
        "await shell(['bash', '-c', *files])",
        "flag = '-c'\nawait shell(['bash', flag, args])",
        "await workflow('fix', check=args)",
        "await workflow('fix-docs', check='make ' + args)",
        "await workflow('fix', **json.loads(args))",
    ];
    for text in bodies.map(with_head) {
        let errors: Vec<_> =
            diagnostics(&text).iter().filter(|found| found.is_error()).map(|found| found.code).collect();
        assert_eq!(errors, ["computed-command"], "{text}");
    }
}

#[test]
fn a_pattern_covers_only_what_it_shows() {
    let text = script(
        "async def main(check):\n    await shell(['git', 'log', args])\n    return await shell(check)",
    );
    let commands = compile(&text).outline.uses.commands;
    let given: GivenParameters = serde_json::from_str(r#"{"check": "make"}"#).unwrap();
    let is_covered = |command: Command| commands.iter().any(|known| known.pattern.covers(&command, &given));
    let program = |words: &str| Command::Program(words.split(' ').map(str::to_owned).collect());
    assert!(is_covered(program("git log a")) && is_covered(Command::Bash("make".into())));
    assert!(!is_covered(program("git push a")) && !is_covered(program("make")));
    assert!(!is_covered(program("git log sh -c a")) && !is_covered(Command::Bash("make ".into())));
}
