//! A pattern's text to a tree, with Python's errors. Flags are applied here; the tree has none.

use std::collections::HashMap;

use super::{
    RegexError, Result,
    class::{Class, Member},
    escape::Numeric,
    flag,
    reader::{Reader, check_group_name, error, group_number},
};
use crate::exec::text::unicode;

/// Of groups in each other. Parsing, compiling and dropping the tree recurse.
const MAX_NESTING: usize = 100;
pub(super) const UNBOUNDED: u32 = u32::MAX;
const CHARSETS: i64 = flag::ASCII | flag::UNICODE;

pub(super) enum Node {
    Literal(char),
    Class(Class),
    Anchor(Anchor),
    Sequence(Vec<Node>),
    Alternatives(Vec<Node>),
    Capture(usize, Box<Node>),
    Atomic(Box<Node>),
    Repeat {
        body: Box<Node>,
        count: Count,
        greed: Greed,
        may_be_empty: bool,
    },
    /// A look-behind goes `back` so many characters first.
    Look {
        body: Box<Node>,
        back: u32,
        is_negated: bool,
    },
    Backreference(usize, Case),
    IfCaptured(usize, Box<[Node; 2]>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Anchor {
    TextStart,
    LineStart,
    TextEnd,
    /// The end, or just before a final newline.
    LastLineEnd,
    LineEnd,
    Boundary {
        is_wanted: bool,
        only_ascii: bool,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Count {
    pub min: u32,
    pub max: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Greed {
    Greedy,
    Lazy,
    Possessive,
}

#[derive(Clone, Copy)]
pub(super) enum Case {
    Exact,
    IgnoredInAscii,
    Ignored,
}

/// The fewest and the most characters that something matches.
type Width = (u64, u64);
type Measured = (Node, Width);

pub(super) struct Parsed {
    pub tree: Node,
    pub flags: i64,
    pub groups: Vec<Option<Box<str>>>,
    pub numbers: HashMap<Box<str>, usize>,
}

struct Parser<'a> {
    reader: Reader<'a>,
    /// Those in force here.
    flags: i64,
    groups: Vec<Option<Box<str>>>,
    numbers: HashMap<Box<str>, usize>,
    /// Of each group that has been closed, by its number.
    widths: Vec<Option<Width>>,
    /// Inside a look-behind, the number of the first group that it could define.
    first_group_behind: Option<usize>,
    /// A condition may name a later group, so each is checked at the end. With its place.
    conditions: Vec<(usize, usize)>,
    /// Python reports these only once all of the syntax is right.
    late_error: Option<&'static str>,
    depth: usize,
    may_set_global_flags: bool,
}

pub(super) fn parse(pattern: &str, flags: i64) -> Result<Parsed> {
    let mut parser = Parser {
        reader: Reader::new(pattern)?,
        flags,
        groups: Vec::new(),
        numbers: HashMap::new(),
        widths: vec![None],
        first_group_behind: None,
        conditions: Vec::new(),
        late_error: None,
        depth: 0,
        may_set_global_flags: true,
    };
    let (tree, _) = parser.alternatives()?;
    let Parser { reader, flags, groups, numbers, conditions, late_error, .. } = parser;
    if flags & flag::LOCALE != 0 {
        return Err(RegexError::Flags("cannot use LOCALE flag with a str pattern"));
    }
    if flags & CHARSETS == CHARSETS {
        return Err(RegexError::Flags("ASCII and UNICODE flags are incompatible"));
    }
    if !reader.rest().is_empty() {
        return error(reader.at, "unbalanced parenthesis");
    }
    if let Some(&(group, at)) = conditions.iter().find(|&&(group, _)| group > groups.len()) {
        return error(at, format!("invalid group reference {group}"));
    }
    if let Some(message) = late_error {
        return Err(RegexError::Syntax(message.into(), None));
    }
    let flags = if flags & flag::ASCII == 0 { flags | flag::UNICODE } else { flags };
    Ok(Parsed { tree, flags, groups, numbers })
}

impl<'a> Parser<'a> {
    fn has(&self, flag: i64) -> bool {
        self.flags & flag != 0
    }

    fn alternatives(&mut self) -> Result<Measured> {
        let (first, mut width) = self.sequence()?;
        if !self.reader.rest().starts_with('|') {
            return Ok((first, width));
        }
        self.may_set_global_flags = false;
        let mut all = vec![first];
        while self.reader.take('|')? {
            let (next, (least, most)) = self.sequence()?;
            all.push(next);
            width = (width.0.min(least), width.1.max(most));
        }
        Ok((Node::Alternatives(all), width))
    }

    fn sequence(&mut self) -> Result<Measured> {
        let mut items: Vec<Measured> = Vec::new();
        let mut cannot_repeat = Some("nothing to repeat");
        while !matches!(self.reader.rest().bytes().next(), None | Some(b'|' | b')')) {
            let (start, token) = (self.reader.at, self.reader.token()?);
            if self.has(flag::VERBOSE) && self.skip_layout(token)? {
                continue;
            }
            if let Some(count) = self.count(token)? {
                let (None, Some(body)) = (cannot_repeat, items.pop()) else {
                    return error(start, cannot_repeat.unwrap_or_default());
                };
                items.push(self.repeat(body, count)?);
                cannot_repeat = Some("multiple repeat");
            } else if let Some(item) = self.item(token, start)? {
                cannot_repeat =
                    (matches!(item.0, Node::Anchor(_)) && token != "(").then_some("nothing to repeat");
                items.push(item);
                self.may_set_global_flags = false;
            }
        }
        let add = |sum: Width, (_, width): &Measured| {
            (sum.0.saturating_add(width.0), sum.1.saturating_add(width.1))
        };
        let width = items.iter().fold((0, 0), add);
        Ok(match <[Measured; 1]>::try_from(items) {
            Ok([only]) => only,
            Err(items) => (Node::Sequence(items.into_iter().map(|(node, _)| node).collect()), width),
        })
    }

    /// Whether the token is white space or begins a comment, which is skipped.
    fn skip_layout(&mut self, token: &str) -> Result<bool> {
        while token == "#" && !matches!(self.reader.token()?, "" | "\n") {}
        Ok(matches!(token, "#" | " " | "\t" | "\n" | "\r" | "\x0b" | "\x0c"))
    }

    /// The count of a quantifier that begins with this token. A `{` that begins none is a literal.
    fn count(&mut self, token: &str) -> Result<Option<Count>> {
        let (min, max) = match token {
            "?" => (0, 1),
            "*" => (0, UNBOUNDED),
            "+" => (1, UNBOUNDED),
            "{" if !self.reader.rest().starts_with('}') => {
                let start = self.reader.at;
                let low = self.reader.digits(10, usize::MAX)?;
                let high = if self.reader.take(',')? { self.reader.digits(10, usize::MAX)? } else { low };
                if !self.reader.take('}')? {
                    self.reader.at = start;
                    return Ok(None);
                }
                let bound = |digits: &str, default| match digits.parse() {
                    _ if digits.is_empty() => Ok(default),
                    Ok(bound) if bound < UNBOUNDED => Ok(bound),
                    _ => Err(RegexError::TooLarge("the repetition number is too large".into())),
                };
                match (bound(low, 0)?, bound(high, UNBOUNDED)?) {
                    (min, max) if min > max => return error(start, "min repeat greater than max repeat"),
                    bounds => bounds,
                }
            }
            _ => return Ok(None),
        };
        Ok(Some(Count { min, max }))
    }

    fn repeat(&mut self, (body, (least, most)): Measured, count: Count) -> Result<Measured> {
        let greed = match () {
            _ if self.reader.take('?')? => Greed::Lazy,
            _ if self.reader.take('+')? => Greed::Possessive,
            _ => Greed::Greedy,
        };
        let width = (least.saturating_mul(count.min.into()), most.saturating_mul(count.max.into()));
        Ok((Node::Repeat { body: Box::new(body), count, greed, may_be_empty: least == 0 }, width))
    }

    /// None for a comment or for global flags.
    fn item(&mut self, token: &str, start: usize) -> Result<Option<Measured>> {
        let anchor = |anchor| (Node::Anchor(anchor), (0, 0));
        let mut chars = token.chars();
        Ok(Some(match (chars.next().unwrap_or_default(), chars.next()) {
            ('(', _) => return self.group(start),
            ('[', _) => (Node::Class(self.class(start)?), (1, 1)),
            ('.', _) => {
                let newline = [Member::Code('\n'.into())];
                (
                    Node::Class(Class::new(if self.has(flag::DOT_ALL) { &[] } else { &newline }, true, 0)),
                    (1, 1),
                )
            }
            ('^', _) if self.has(flag::MULTILINE) => anchor(Anchor::LineStart),
            ('$', _) if self.has(flag::MULTILINE) => anchor(Anchor::LineEnd),
            ('^', _) | (_, Some('A')) => anchor(Anchor::TextStart),
            ('$', _) => anchor(Anchor::LastLineEnd),
            (_, Some('Z')) => anchor(Anchor::TextEnd),
            (_, Some(letter @ ('b' | 'B'))) => {
                anchor(Anchor::Boundary { is_wanted: letter == 'b', only_ascii: self.has(flag::ASCII) })
            }
            (_, Some('0'..='9')) => match self.reader.numeric_escape()? {
                Numeric::Octal(code) => self.single(Member::Code(code.into())),
                Numeric::Group(group) if group > self.groups.len() => {
                    return error(start + 1, format!("invalid group reference {group}"));
                }
                Numeric::Group(group) => self.backreference(group, start)?,
            },
            (_, Some(letter)) => self.reader.escaped_member(letter).map(|member| self.single(member))?,
            (c, None) => self.single(Member::Code(c.into())),
        }))
    }

    fn single(&self, member: Member) -> Measured {
        let node = match member {
            Member::Code(code)
                if let Some(c) = char::from_u32(code)
                    && !(self.has(flag::IGNORE_CASE) && unicode::is_cased(c)) =>
            {
                Node::Literal(c)
            }
            _ => Node::Class(Class::new(&[member], false, self.flags)),
        };
        (node, (1, 1))
    }

    fn class(&mut self, opening: usize) -> Result<Class> {
        let (is_negated, mut members) = (self.reader.take('^')?, Vec::new());
        while members.is_empty() || !self.reader.take(']')? {
            let start = self.reader.at;
            let (low_token, low) = self.class_member(opening)?;
            if self.reader.rest().starts_with("-]") || !self.reader.take('-')? {
                members.push(low);
                continue;
            }
            match (low, self.class_member(opening)?) {
                (Member::Code(low), (_, Member::Code(high))) if low <= high => {
                    members.push(Member::Range(low, high))
                }
                (_, (high_token, _)) => {
                    let shown = format!("{low_token}-{high_token}");
                    let from_end =
                        self.reader.since(start).char_indices().nth_back(shown.chars().count() - 1);
                    return error(
                        start + from_end.map_or(0, |(at, _)| at),
                        format!("bad character range {shown}"),
                    );
                }
            }
        }
        Ok(Class::new(&members, is_negated, self.flags))
    }

    /// A member of a class, with its first token.
    fn class_member(&mut self, opening: usize) -> Result<(&'a str, Member)> {
        let token = self.reader.token()?;
        let mut chars = token.chars();
        match (chars.next(), chars.next()) {
            (None, _) => error(opening, "unterminated character set"),
            (Some(c), None) => Ok((token, Member::Code(c.into()))),
            (_, Some(letter)) => Ok((token, self.reader.escaped_member(letter)?)),
        }
    }

    fn extension_token(&mut self) -> Result<&'a str> {
        match self.reader.token()? {
            "" => error(self.reader.at, "unexpected end of pattern"),
            token => Ok(token),
        }
    }

    fn group_name(&mut self, terminator: &str) -> Result<&'a str> {
        let (at, name) = (self.reader.at, self.reader.group_label(terminator)?);
        check_group_name(name, at).map(|()| name)
    }

    fn named_group(&self, name: &str, at: usize) -> Result<usize> {
        check_group_name(name, at)?;
        self.numbers
            .get(name)
            .map_or_else(|| error(at, format!("unknown group name '{name}'")), |&group| Ok(group))
    }

    fn group(&mut self, opening: usize) -> Result<Option<Measured>> {
        if !self.reader.take('?')? {
            return self.capture(None, opening).map(Some);
        }
        let first = self.extension_token()?;
        let second = if matches!(first, "P" | "<") { self.extension_token()? } else { "" };
        Ok(Some(match (first, second) {
            (":", _) => self.body(opening, Self::alternatives)?,
            (">", _) => {
                let (body, width) = self.body(opening, Self::alternatives)?;
                (Node::Atomic(Box::new(body)), width)
            }
            ("P", "<") => self.group_name(">").and_then(|name| self.capture(Some(name), opening))?,
            ("P", "=") => {
                let group =
                    self.reader.group_label(")").and_then(|name| self.named_group(name, opening + 4))?;
                self.backreference(group, opening + 4)?
            }
            (sign @ ("=" | "!"), _) | ("<", sign @ ("=" | "!")) => {
                self.look(opening, first == "<", sign == "!")?
            }
            ("(", _) => self.body(opening, Self::conditional)?,
            ("#", _) => loop {
                match self.reader.token()? {
                    "" => return error(opening, "missing ), unterminated comment"),
                    ")" => return Ok(None),
                    _ => {}
                }
            },
            _ if first == "-" || flag_of(first).is_some() => return self.inline_flags(first, opening),
            _ => return error(opening + 1, format!("unknown extension ?{first}{second}")),
        }))
    }

    /// What is inside a group, and its closing parenthesis.
    fn body(&mut self, opening: usize, inside: fn(&mut Self) -> Result<Measured>) -> Result<Measured> {
        if self.depth >= MAX_NESTING {
            return error(opening, format!("groups are nested more than {MAX_NESTING} levels deep"));
        }
        (self.depth, self.may_set_global_flags) = (self.depth + 1, false);
        let body = inside(self)?;
        self.depth -= 1;
        if self.reader.take(')')? { Ok(body) } else { error(opening, "missing ), unterminated subpattern") }
    }

    fn capture(&mut self, name: Option<&str>, opening: usize) -> Result<Measured> {
        let number = self.widths.len();
        if let Some(name) = name
            && let Some(earlier) = self.numbers.insert(name.into(), number)
        {
            let message =
                format!("redefinition of group name '{name}' as group {number}; was group {earlier}");
            return error(opening + 4, message);
        }
        self.groups.push(name.map(Box::from));
        self.widths.push(None);
        let (body, width) = self.body(opening, Self::alternatives)?;
        self.widths[number] = Some(width);
        Ok((Node::Capture(number, Box::new(body)), width))
    }

    fn look(&mut self, opening: usize, is_behind: bool, is_negated: bool) -> Result<Measured> {
        let outer = self.first_group_behind;
        self.first_group_behind = outer.or(is_behind.then_some(self.widths.len()));
        let (body, (least, most)) = self.body(opening, Self::alternatives)?;
        self.first_group_behind = outer;
        let back = u32::try_from(if is_behind { least } else { 0 }).unwrap_or(UNBOUNDED);
        if is_behind && least != most {
            self.late_error = Some("look-behind requires fixed-width pattern");
        }
        Ok((Node::Look { body: Box::new(body), back, is_negated }, (0, 0)))
    }

    fn check_reference_behind(&self, group: usize) -> Result<()> {
        match self.first_group_behind {
            Some(_) if !matches!(self.widths.get(group), Some(Some(_))) => {
                error(self.reader.at, "cannot refer to an open group")
            }
            Some(first) if group >= first => {
                error(self.reader.at, "cannot refer to group defined in the same lookbehind subpattern")
            }
            _ => Ok(()),
        }
    }

    fn backreference(&self, group: usize, at: usize) -> Result<Measured> {
        let Some(width) = self.widths[group] else { return error(at, "cannot refer to an open group") };
        self.check_reference_behind(group)?;
        let case = match () {
            _ if !self.has(flag::IGNORE_CASE) => Case::Exact,
            _ if self.has(flag::ASCII) => Case::IgnoredInAscii,
            _ => Case::Ignored,
        };
        Ok((Node::Backreference(group, case), width))
    }

    fn conditional(&mut self) -> Result<Measured> {
        let (at, label) = (self.reader.at, self.reader.group_label(")")?);
        let group = group_number(label).map_or_else(|| self.named_group(label, at), Ok)?;
        if group == 0 {
            return error(at, "bad group number");
        }
        self.conditions.push((group, at));
        self.check_reference_behind(group)?;
        let (yes, yes_width) = self.sequence()?;
        let (no, no_width) =
            if self.reader.take('|')? { self.sequence()? } else { (Node::Sequence(Vec::new()), (0, 0)) };
        if self.reader.rest().starts_with('|') {
            return error(self.reader.at, "conditional backref with more than two branches");
        }
        let width = (yes_width.0.min(no_width.0), yes_width.1.max(no_width.1));
        Ok((Node::IfCaptured(group, Box::new([yes, no])), width))
    }

    /// `(?flags)` or `(?flags-flags:...)`, from its first token on.
    fn inline_flags(&mut self, mut token: &'a str, opening: usize) -> Result<Option<Measured>> {
        let (mut added, mut removed) = (0, 0);
        let bad = |at, reason| error(at, format!("bad inline flags: {reason}"));
        while let Some(flag) = flag_of(token) {
            added |= flag;
            if flag == flag::LOCALE {
                return bad(self.reader.at, "cannot use 'L' flag with a str pattern");
            }
            if added & CHARSETS == CHARSETS {
                return bad(self.reader.at, "flags 'a', 'u' and 'L' are incompatible");
            }
            token = self.flag_token(&["-", ":", ")"], "missing -, : or )")?;
        }
        if token == ")" {
            self.flags |= added;
            return match self.may_set_global_flags {
                true => Ok(None),
                false => error(opening, "global flags not at the start of the expression"),
            };
        }
        if token == "-" {
            token = self.flag_token(&[], "missing flag")?;
        }
        while let Some(flag) = flag_of(token) {
            if flag & (CHARSETS | flag::LOCALE) != 0 {
                return bad(self.reader.at, "cannot turn off flags 'a', 'u' and 'L'");
            }
            removed |= flag;
            token = self.flag_token(&[":"], "missing :")?;
        }
        if added & removed != 0 {
            return bad(self.reader.at - 1, "flag turned on and off");
        }
        let outer = self.flags;
        self.flags = (outer & !if added & CHARSETS != 0 { CHARSETS } else { 0 } | added) & !removed;
        let body = self.body(opening, Self::alternatives)?;
        self.flags = outer;
        Ok(Some(body))
    }

    /// A flag's letter or one of `ends`.
    fn flag_token(&mut self, ends: &[&str], complaint: &str) -> Result<&'a str> {
        match (self.reader.at, self.reader.token()?) {
            (_, token) if flag_of(token).is_some() || ends.contains(&token) => Ok(token),
            (at, token) => {
                error(at, if token.starts_with(unicode::is_alpha) { "unknown flag" } else { complaint })
            }
        }
    }
}

fn flag_of(letter: &str) -> Option<i64> {
    match letter {
        "a" => Some(flag::ASCII),
        "i" => Some(flag::IGNORE_CASE),
        "L" => Some(flag::LOCALE),
        "m" => Some(flag::MULTILINE),
        "s" => Some(flag::DOT_ALL),
        "u" => Some(flag::UNICODE),
        "x" => Some(flag::VERBOSE),
        _ => None,
    }
}
