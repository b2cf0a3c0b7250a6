//! Strings for a schema: by pattern, by format, or plain.

use fancy_regex::Expr;
use fastrand::Rng;
use regex_syntax::hir::{Class, HirKind};

/// Past this, a pattern's repetitions are cut short.
const LONGEST: usize = 1 << 20;

/// Text that `pattern` matches, with open repetitions of about `stretch`.
pub(super) fn matching(pattern: &str, stretch: u32, dice: &mut Rng) -> Option<String> {
    let hir =
        regex_syntax::parse(pattern).or_else(|_| regex_syntax::parse(&without_lookaround(pattern))).ok()?;
    let mut text = String::new();
    write(&hir, stretch, dice, &mut text);
    Some(text)
}

/// The caller validates and tries again, which is how a look-around comes to be met.
fn without_lookaround(pattern: &str) -> String {
    let (mut kept, mut depth, mut escaped) = (String::new(), 0, false);
    for (index, each) in pattern.char_indices() {
        let opens = !escaped
            && ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|start| pattern[index..].starts_with(start));
        match each {
            '(' if opens || (depth > 0 && !escaped) => depth += 1,
            ')' if depth > 0 && !escaped => depth -= 1,
            _ if depth == 0 => kept.push(each),
            _ => {}
        }
        escaped = each == '\\' && !escaped;
    }
    kept
}

fn write(hir: &Hir, stretch: u32, dice: &mut Rng, text: &mut String) {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(literal) => text.push_str(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(class) => text.extend(member(class, dice)),
        HirKind::Capture(capture) => write(&capture.sub, stretch, dice, text),
        HirKind::Concat(parts) => parts.iter().for_each(|part| write(part, stretch, dice, text)),
        HirKind::Alternation(choices) => write(&choices[dice.usize(..choices.len())], stretch, dice, text),
        HirKind::Repetition(repetition) => {
            let most = repetition.max.unwrap_or(u32::MAX).min(repetition.min.saturating_add(stretch));
            for _ in 0..dice.u32(repetition.min..=most) {
                let before = text.len();
                write(&repetition.sub, stretch, dice, text);
                if text.len() > LONGEST || text.len() == before {
                    break;
                }
            }
        }
    }
}

/// Readable where the class allows it. `\d` and `\w` are ASCII in JSON Schema but not here.
fn member(class: &Class, dice: &mut Rng) -> Option<char> {
    let ranges: Vec<_> = match class {
        Class::Unicode(class) => class.iter().map(|range| range.start()..=range.end()).collect(),
        Class::Bytes(class) => {
            class.iter().map(|range| char::from(range.start())..=char::from(range.end())).collect()
        }
    };
    let printable: Vec<_> =
        (' '..='~').filter(|each| ranges.iter().any(|range| range.contains(each))).collect();
    let plain: Vec<_> = printable.iter().copied().filter(char::is_ascii_alphanumeric).collect();
    dice.choice(plain)
        .or_else(|| dice.choice(printable))
        .or_else(|| dice.choice(ranges).map(|range| dice.char(range)))
}

pub(super) fn of_format(format: &str, dice: &mut Rng) -> Option<String> {
    let number = dice.u32(10..29);
    Some(match format {
        "date-time" => format!("2024-01-{number}T12:00:00Z"),
        "date" => format!("2024-01-{number}"),
        "time" => format!("12:{number}:00Z"),
        "duration" => format!("P{number}D"),
        "email" | "idn-email" => format!("simulated{number}@example.com"),
        "hostname" | "idn-hostname" => format!("simulated{number}.example.com"),
        "ipv4" => format!("192.0.2.{number}"),
        "ipv6" => format!("2001:db8::{number}"),
        "uri" | "url" | "iri" | "uri-reference" | "iri-reference" => format!("https://example.com/{number}"),
        "uuid" => format!("{:08x}-0000-4000-8000-000000000000", dice.u32(..)),
        "json-pointer" => format!("/simulated/{number}"),
        _ => return None,
    })
}

/// `simulated NAME 123`, made to fit. The number comes last to be cut, since it keeps items apart.
pub(super) fn plain(name: &str, shortest: usize, longest: usize, dice: &mut Rng) -> String {
    let text = format!("simulated {name} {}", dice.u32(100..1000));
    let length = text.chars().count();
    if length > longest {
        return (0..longest).map(|_| dice.lowercase()).collect();
    }
    text.chars().chain((length..shortest.min(LONGEST)).map(|_| dice.lowercase())).collect()
}
