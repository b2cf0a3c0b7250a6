//! Random input never makes a builtin or one of the interpreter's parsers panic. `LANGUAGE_SEED` and
//! `LANGUAGE_SCALE` apply here too.

use crate::{exec::Builtins, frontend::Library};

use super::{
    differential::setting,
    script::{self, Limits, PLAIN},
};

/// `attempt()` must be defined after this.
const DRIVER: &str = r#"
state = int(args)

def pick(items):
    global state
    state = (state * 1103515245 + 12345) % 2**31
    return items[(state >> 8) % len(items)]

async def main():
    for _ in range(50):
        try:
            repr(attempt())
        except BaseException:
            pass
    return "survived"
"#;

/// A run may also end at a limit, but most must not.
fn fuzz(definitions: &str, runs: usize) {
    let program =
        script::compile(&format!("{DRIVER}\n{definitions}")).unwrap_or_else(|errors| panic!("{errors}"));
    let (runs, mut survivors) = (runs * setting("LANGUAGE_SCALE"), 0);
    for run in 0..runs {
        let seed = ((setting("LANGUAGE_SEED") << 20) + run * 7919).to_string();
        println!("args: {seed}");
        let limits = Limits { memory: 4 << 20, polls: 10, ..PLAIN };
        survivors += usize::from(script::run_with_args(&program, limits, &seed).result.is_ok());
    }
    assert!(survivors > runs / 4, "only {survivors} of {runs} runs reached their end");
}

#[test]
fn parsers() {
    let definitions = r#"
PIECES = [*r"""{ } {} {0 [ ] ! : . , _ % %( ( ) (? (?P< (?<= > = < ^ $ * + - ? # | \ \u \ud800 \g< \1 " ' 0 1 9 00
    e E f g d s c x n z r a i p 0x é 日 😀 ٣ null 4294967295 9223372036854775807 99999999999999999999""".split(), " ", "\n"]
VALUES = [0, -1, 2**63, -0.0, 1e308, 5e-324, math.nan, "é", "", {"a": 1}, (1, 2.5, "é"), None]
PARSERS = [
    lambda text: format(pick(VALUES), text),
    lambda text: ("%" + text) % pick(VALUES),
    lambda text: ("{" + text).format(pick(VALUES), a=pick(VALUES)),
    lambda text: json.loads(pick(["", '"', "[", '{"a":']) + text),
    lambda text: re.findall(text, "a日é\n" + text, pick([0, 2, 64, 256, -1])),
    lambda text: re.sub("(?P<a>é)|", text, "é日"),
    lambda text: pick([int, float, float.fromhex, bytes.fromhex, lambda text: int(text, 0)])(text),
]

def attempt():
    return pick(PARSERS)("".join(pick(PIECES) for _ in range(pick([1, 2, 3, 5, 8]))))
"#;
    fuzz(definitions, 100);
}

#[test]
fn builtins_and_operators() {
    let mut callables = String::new();
    for owner in Builtins.owners() {
        for name in Builtins
            .names(owner)
            .into_iter()
            .filter(|&name| !["__init__", "encode", "decode", "shell", "workflow"].contains(&name))
        {
            callables += &match owner {
                "" => format!("(None, lambda _: {name}),"),
                "json" | "math" | "re" => format!("(None, lambda _: {owner}.{name}),"),
                _ => format!("('{owner}', lambda x: x.{name}),"),
            };
        }
    }
    let definitions = r#"
OPERATORS = [
    lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: a / b, lambda a, b: a // b,
    lambda a, b: a % b, lambda a, b: a ** b, lambda a, b: a << b, lambda a, b: a >> b, lambda a, b: a & b,
    lambda a, b: a | b, lambda a, b: a ^ b, lambda a, b: a < b, lambda a, b: a == b, lambda a, b: a in b,
    lambda a, b: a[b], lambda a, b: a[b:], lambda a, b: a[::b], lambda a, b: a[b:b:b], lambda a, b: (-a, ~b),
    lambda a, b: {a: b}, lambda a, b: list(zip(a, "ab", b)), lambda a, b: next(reversed(a), b),
]

def values():
    return [
        None, True, 0, 1, -1, 3, 2**63 - 1, -2**63, 2**64, -0.0, 2.5, 1e308, math.inf, math.nan, "", "a", "é日 \n", "a" * 40,
        b"", b"\xff a", [], [2, 1], ["a", []], (), (1, "a"), {}, {"a": 1}, {1}, frozenset("a"), Counter("ab"), defaultdict(list),
        {1: 2}.keys(), {1: 2}.items(), range(3), range(-2**63, 2**63 - 1, 2**62), range(2**63 - 1, -2**63, -2**63), slice(-2**63, None, -1),
        iter([1]), (x for x in "ab"), len, int, KeyError, KeyError(1), StopIteration(), property(len), lambda *x: x,
        re.compile("(?P<a>.)(b)?"), re.search("(?P<a>.)(b)?", "日é"),
    ]

def attempt():
    all_values = values()
    if pick(range(4)) == 0:
        return pick(OPERATORS)(pick(all_values), pick(all_values))
    owner, member = pick(CALLABLES)
    receiver = pick([value for value in all_values if type(value).__name__ == owner] or all_values)
    # Taken from the type, a method gets a receiver of any type.
    function = member(pick([receiver, receiver, receiver, type(receiver)]))
    return function(*[pick(all_values) for _ in range(pick([0, 1, 1, 2, 2, 3]))])
"#;
    fuzz(&format!("CALLABLES = [{callables}]\n{definitions}"), 100);
}
