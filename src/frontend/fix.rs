//! Applying the diagnostics' fixes.

use super::{Diagnostic, Edit, Source};

/// One fix may reveal the need for another, and a script reports only so many at once.
const MAX_ROUNDS: usize = 20;

/// A file's text with every safe fix applied, or None if there is none. `diagnose` checks a source.
pub fn fix(text: &str, diagnose: impl Fn(&Source) -> Vec<Diagnostic>) -> Option<String> {
    let original = Source::new("", text);
    let mut source = original.clone();
    let mut diagnostics = diagnose(&source);
    let syntax_errors =
        |diagnostics: &[Diagnostic]| diagnostics.iter().filter(|found| found.code == "syntax").count();
    for _ in 0..MAX_ROUNDS {
        let Some(edited) = apply(&source, &diagnostics) else { break };
        let remaining = diagnose(&edited);
        if syntax_errors(&remaining) > syntax_errors(&diagnostics) {
            break;
        }
        (source, diagnostics) = (edited, remaining);
    }
    let mark = if text.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    let line_end = if text.split_inclusive('\n').next().is_some_and(|line| line.ends_with("\r\n")) {
        "\r\n"
    } else {
        "\n"
    };
    (source.text() != original.text()).then(|| [mark, &source.text().replace('\n', line_end)].concat())
}

/// Applies the fixes that do not reach into one another. The others wait for the next round.
fn apply(source: &Source, diagnostics: &[Diagnostic]) -> Option<Source> {
    let mut fixes: Vec<&[Edit]> =
        diagnostics.iter().map(|found| &found.fix[..]).filter(|fix| !fix.is_empty()).collect();
    fixes.sort();
    let (mut text, mut done) = (String::new(), None);
    for fix in fixes {
        if done.is_some_and(|(start, end)| fix[0].span.start == start || fix[0].span.start < end) {
            continue;
        }
        for Edit { span, replacement } in fix {
            text.push_str(source.text().get(done.map_or(0, |(_, end)| end) as usize..span.start as usize)?);
            text.push_str(replacement);
            done = Some((span.start, span.end));
        }
    }
    text.push_str(source.text().get(done?.1 as usize..)?);
    Some(Source::new("", &text))
}
