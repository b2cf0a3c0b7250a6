//! Strings for a schema: by pattern, by format, or plain.

use std::ops::Range;

use fancy_regex::Expr;
use fastrand::Rng;
use regex_syntax::hir::{Class, HirKind};

/// Past this, a pattern's repetitions are cut short.
const LONGEST: usize = 1 << 20;

/// Text that `pattern` matches, with open repetitions of about `stretch`.
pub(super) fn matching(pattern: &str, stretch: u32, dice: &mut Rng) -> Option<String> {
    let mut writer = Writer { text: String::new(), groups: Vec::new(), stretch: stretch as usize, dice };
    writer.write(&Expr::parse_tree(pattern).ok()?.expr);
    Some(writer.text)
}

struct Writer<'a> {
    text: String,
    /// What each group has matched, for a back-reference.
    groups: Vec<Range<usize>>,
    stretch: usize,
    dice: &'a mut Rng,
}

impl Writer<'_> {
    /// A look-around writes nothing: it comes to be met as the caller validates and tries again.
    fn write(&mut self, expression: &Expr) {
        match expression {
            Expr::Any { .. } => self.text.push(self.dice.lowercase()),
            Expr::Literal { val, .. } => self.text.push_str(val),
            Expr::Delegate { inner, .. } => match regex_syntax::parse(inner).map(|hir| hir.into_kind()) {
                Ok(HirKind::Class(class)) => self.text.extend(member(&class, self.dice)),
                Ok(HirKind::Literal(literal)) => self.text.push_str(&String::from_utf8_lossy(&literal.0)),
                _ => {}
            },
            Expr::Concat(parts) => parts.iter().for_each(|part| self.write(part)),
            Expr::Alt(choices) => self.dice.choice(choices).into_iter().for_each(|choice| self.write(choice)),
            Expr::Group(inner) => {
                let index = self.groups.len();
                self.groups.push(self.text.len()..self.text.len());
                self.write(inner);
                self.groups[index].end = self.text.len();
            }
            Expr::Backref { group, .. } => {
                if let Some(range) =
                    self.groups.get(group.wrapping_sub(1)).filter(|_| self.text.len() < LONGEST)
                {
                    self.text.extend_from_within(range.clone());
                }
            }
            Expr::Repeat { child, lo, hi, .. } => {
                for _ in 0..self.dice.usize(*lo..=lo.saturating_add(self.stretch).min(*hi).max(*lo)) {
                    let before = self.text.len();
                    self.write(child);
                    if self.text.len() > LONGEST || self.text.len() == before {
                        break;
                    }
                }
            }
            _ => {}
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
