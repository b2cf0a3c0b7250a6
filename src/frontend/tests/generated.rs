//! Holds the analysis to its word on generated scripts, by running them: every count lies in the
//! outline's range, and every error is a run that fails.

use std::sync::Arc;

use crate::exec::{Answer, Effect, Machine, Settings, Step};
use crate::frontend::Source;
use fastrand::Rng;

use super::{check, rendered};

const LISTS: &[&str] = &[
    "xs",
    "xs",
    "ys",
    "[]",
    "['a', 'b']",
    "args.split()",
    "s.split()",
    "xs + ys",
    "xs[:2]",
    "ys[1:]",
    "[x for x in xs if x != s]",
    "list(d)",
    "[s] * n",
    "sorted(set(ys))",
    "[str(i) for i in range(n)]",
    "[a for a, b in zip(xs, ys)]",
    "d.get('k', ys)",
    "list(it)",
    "[*xs, s]",
    "(xs or ys)",
    "box.items",
    "other.shared",
];
const TESTS: &[&str] = &[
    "xs",
    "not ys",
    "n > 1",
    "s == 'a'",
    "args",
    "len(xs) == 2",
    "'k' in d",
    "v is None",
    "await agent('t') == 'a'",
    "n and s",
];
const STATEMENTS: &[&str] = &[
    "xs = LIST",
    "ys = LIST",
    "xs.append(s)",
    "ys.extend(LIST)",
    "xs += ['c']",
    "ys = xs",
    "xs.clear()",
    "n += 1",
    "n = len(LIST)",
    "n = 2",
    "s = await agent('s')",
    "s = 'a'",
    "d['k'] = LIST",
    "d[s] = xs",
    "d.pop('k', None)",
    "d.setdefault('k', []).append(s)",
    "it = iter(LIST[:])",
    "await agent('x')",
    "await parallel([lambda x=x: agent(x) for x in LIST])",
    "await pipeline(LIST, agent, step)",
    "await step(s)",
    "grow(LIST)",
    "ys = await pipeline(LIST, step)",
    "TEST and await agent('y')",
    "v = s",
    "v = xs",
    "v = None",
    "v, w = w, v",
    "w = d",
    "Box().fill(ys)",
    "box.fill(LIST)",
    "box = Box()",
    "other = box",
    "box.held = v",
    "v = other.held",
    "other.items = LIST",
    "box.items += [s]",
    "box.count += 1",
    "n = other.size",
    "Box.shared = LIST",
    "await box.ask()",
    "await parallel([box.ask, other.ask])",
    "list(other.lazily())",
    "other = [box, Box()][n % 2]",
    "w = (s, n)",
];
const RISKS: &[&str] = &[
    "d['k']",
    "v.strip()",
    "w.append('a')",
    "await agent(v)",
    "','.join([w])",
    "box.held.strip()",
    "a, b = LIST",
    "a, b = w",
    "len(v)",
    "v < 1",
    "w['k']",
    "v[:1]",
    "sorted(LIST)",
    "set([w])",
    "json.dumps([v, it])",
    "assert TEST",
];
const PRELUDE: &str = "
    xs, ys, d, n, s, v, w, it = ['a'], [], {}, 1, 'b', 'a', [], iter('')
    async def step(previous):
        nonlocal n
        if previous == 'a':
            n = 0
            return previous
        return await agent(previous)
    def grow(items):
        items.append('g')
    class Box:
        shared = []
        def __init__(self):
            self.items, self.held, self.count = [], None, 0
        def fill(self, items):
            items.append(s)
        @property
        def size(self):
            return self.count + len(self.items)
        async def ask(self):
            for item in list(self.items):
                self.held = await agent(str(item))
        def lazily(self):
            self.items = ['l']
            yield self
    box, other = Box(), Box()
";

fn block(rng: &mut Rng, depth: usize, in_loop: bool, text: &mut String) {
    let pick = |rng: &mut Rng, choices: &[&'static str]| choices[rng.usize(..choices.len())];
    let write = |rng: &mut Rng, text: &mut String, line: &str| {
        let line = line.replace("LIST", &format!("({})", pick(rng, LISTS))).replace("TEST", pick(rng, TESTS));
        *text += &format!("{}{line}\n", "    ".repeat(depth));
    };
    for _ in 0..rng.usize(1..if depth == 1 { 9 } else { 4 }) {
        let headers: &[&str] = match rng.u8(..if depth < 4 { 20 } else { 13 }) {
            0 if depth > 1 => {
                return write(
                    rng,
                    text,
                    if in_loop { ["break", "continue"][text.len() % 2] } else { "return ''" },
                );
            }
            1 => {
                let risk = pick(rng, RISKS);
                write(rng, text, risk);
                continue;
            }
            13 => &["if TEST:"],
            14 => &["if TEST:", "elif TEST:", "else:"],
            15 => &["for s in list(LIST):"],
            16 => &["for _ in range(2):", "else:"],
            17 => &["for _ in range(n):"],
            18 => &["while (n := n + 1) < 4:"],
            19 => &["try:", "except (KeyError, AssertionError):"],
            _ => {
                let statement = pick(rng, STATEMENTS);
                write(rng, text, statement);
                continue;
            }
        };
        for header in headers {
            write(rng, text, header);
            block(rng, depth + 1, in_loop || header.starts_with(['f', 'w']), text);
        }
    }
}

/// How many agents a run makes on random answers, or None if anything in it fails.
fn run(program: &Arc<crate::ir::Program>, args: &str, rng: &mut Rng) -> Option<u64> {
    let mut asked = 0;
    let keep_going = Box::new(move || {
        asked += 1;
        asked < 5
    });
    let settings = Settings {
        args: args.into(),
        max_agents: 64,
        max_memory: 1 << 20,
        artifact_folder: String::new(),
        keep_going,
    };
    let (mut machine, mut effects, mut agents) = (Machine::new(program.clone(), settings), Vec::new(), 0);
    while agents < 200 {
        let step = machine.run();
        machine.take_effects(&mut effects);
        for effect in effects.drain(..) {
            match effect {
                Effect::Call(call) => {
                    machine.resolve(call.id, Answer::Text(["a", "", "a b c"][rng.usize(..3)]))
                }
                _ => return None,
            }
            agents += 1;
        }
        match step {
            Step::Finished(_) => return Some(agents),
            Step::Stopped(_) => return None,
            _ => {}
        }
    }
    None
}

#[test]
fn counts_and_errors_are_true_of_every_run() {
    let (mut counted, mut refused) = (0, 0);
    for seed in 0..super::fuzz::cases(150) {
        let mut rng = Rng::with_seed(seed);
        let mut body = PRELUDE.to_owned();
        block(&mut rng, 1, false, &mut body);
        let text = format!("async def main():{body}    return ''\n");
        let checked = check(&Source::new("flow.py", &text));
        let expected = checked.module.map(|_| checked.outline.agents);
        if checked.diagnostics.iter().any(|found| found.code == "too-many-agents") {
            continue;
        }
        // Under a condition the errors are warnings, so that the script can be run.
        let wrapped = format!(
            "async def body():{body}    return ''\nasync def main():\n    return await body() if args != '?' else ''\n"
        );
        let program = Arc::new(super::compile(&wrapped).program);
        for args in ["", "a", "a b c"] {
            let runs: Vec<_> = (0..4).filter_map(|_| run(&program, args, &mut rng)).collect();
            let context = || {
                format!("seed {seed}, args {args:?}: {runs:?} for {expected:?}\n{text}{}", rendered(&text))
            };
            let Some(count) = expected else {
                assert!(runs.is_empty(), "{}", context());
                refused += 1;
                continue;
            };
            assert!(
                runs.iter().all(|&agents| count.min <= agents && count.max.is_none_or(|max| agents <= max)),
                "{}",
                context()
            );
            assert!(
                count.cause.is_some_and(|cause| cause.by_answer)
                    || runs.windows(2).all(|pair| pair[0] == pair[1]),
                "{}",
                context()
            );
            counted += runs.len();
        }
    }
    assert!(counted > 500 && refused > 0, "{counted} runs counted, {refused} refused");
}
