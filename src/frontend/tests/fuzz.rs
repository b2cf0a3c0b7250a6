//! Seeded mutations of correct scripts. `KINFLOW_TEST_CASES=100000` runs more of them.

use crate::frontend::{self, Source};
use fastrand::Rng;

use super::{check, correct_scripts, fixed};

const PIECES: &[&str] = &[
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "{{",
    "\"",
    "'",
    "\"\"\"",
    "f\"",
    "rb'",
    "\\",
    "\n",
    "\n    ",
    "\t",
    "#",
    ":",
    ":=",
    "=",
    ",",
    "*",
    "**",
    "!r",
    ".",
    "é",
    "😀",
    "\u{202e}",
    "ﬁ",
    "\0",
    "0",
    "1e",
    "-1",
    "await ",
    "lambda ",
    "yield ",
    " for x in args ",
    " if ",
    " else ",
    " or ",
    "not ",
    "None",
    "return ",
    "match x:",
    "case ",
    "global x",
    "del ",
    "class C: ",
    "[::-1]",
    ".pop()",
    "parallel",
    "args",
    "main",
    " * 9999999999999999999",
];

pub fn cases(usual: u64) -> u64 {
    std::env::var("KINFLOW_TEST_CASES").map_or(usual, |cases| cases.parse().unwrap())
}

fn mutate(text: &mut String, rng: &mut Rng) {
    let boundaries: Vec<_> = text
        .char_indices()
        .filter(|(_, c)| !c.is_alphanumeric())
        .flat_map(|(at, c)| [at, at + c.len_utf8()])
        .collect();
    let stretch = |rng: &mut Rng| {
        let first = rng.usize(..boundaries.len());
        boundaries[first]..boundaries[(first + rng.usize(..4)).min(boundaries.len() - 1)]
    };
    let (place, other) = (stretch(rng), stretch(rng));
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    let (a, b) = (rng.usize(..lines.len()), rng.usize(..lines.len()));
    match rng.u8(..6) {
        0 => text.replace_range(place, ""),
        1 => text.insert_str(place.start, PIECES[rng.usize(..PIECES.len())]),
        2 => text.replace_range(place, PIECES[rng.usize(..PIECES.len())]),
        3 => text.replace_range(place, &String::from(&text[other])),
        4 => {
            lines.swap(a, b);
            *text = lines.concat();
        }
        _ => {
            lines.insert(a, lines[b]);
            *text = lines.concat();
        }
    }
}

fn exercise(text: &str) {
    let source = Source::new("flow.py", text);
    let checked = check(&source);
    for found in &checked.diagnostics {
        assert!(source.text().get(found.span.start as usize..found.span.end as usize).is_some(), "{found:?}");
        assert!(found.help.is_some(), "{found:?}");
    }
    assert_eq!(
        frontend::render(&source, &checked.diagnostics, false).is_empty(),
        checked.diagnostics.is_empty()
    );
    if checked.diagnostics.iter().any(|found| !found.fix.is_empty()) {
        assert_eq!(fixed(text).and_then(|once| fixed(&once)), None);
    }
    if checked.module.is_some() {
        let agents = super::compile(text).outline.agents;
        assert_eq!(agents.cause.is_none(), agents.exact().is_some());
    }
}

#[test]
fn spans_fall_between_characters() {
    exercise("async def main():\n    return await agent('a', checkﬁ=True)\n");
    exercise("async def main():\n    x = 1\n é = 2\n");
}

#[test]
fn no_mutation_panics_and_every_fix_settles() {
    let scripts = correct_scripts();
    for seed in 0..cases(1000) {
        let mut rng = Rng::with_seed(seed);
        let mut text = scripts[rng.usize(..scripts.len())].1.clone();
        (0..rng.usize(1..3)).for_each(|_| mutate(&mut text, &mut rng));
        assert!(std::panic::catch_unwind(|| exercise(&text)).is_ok(), "seed {seed}:\n{text}");
    }
}
