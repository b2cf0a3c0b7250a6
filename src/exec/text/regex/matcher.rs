//! Runs a compiled pattern, trying its choices in the order that Python does.

use std::ops::Range;

use super::{
    Regex,
    class::{ByteSet, Category, Class, END},
    compile::{Instruction, Label, Program, Slot, Start},
    parse::{Anchor, Case, Count, Greed, UNBOUNDED},
};
use crate::exec::text::{Window, find, unicode};

/// How many steps go by between two reports to the meter.
const STEPS_PER_REPORT: usize = 4096;
/// A stack up to this many entries is kept for the next search.
const KEPT_STACK: usize = 1024;
const UNSET: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// `search`
    Anywhere,
    /// `match`
    Prefix,
    /// `fullmatch`
    Whole,
}

/// Positions are in bytes, and the text must be shorter than 4 GiB.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub text: &'a str,
    pub from: usize,
    pub extent: Extent,
    /// An empty match at `from` does not count, since the match before this one was that.
    pub must_advance: bool,
}

/// The groups of the last match, and the buffers that the next search will use.
#[derive(Default)]
pub struct Registers {
    values: Vec<u32>,
    stack: Vec<Choice>,
    last_group: Slot,
}

impl Registers {
    #[inline]
    pub fn span(&self, group: usize) -> Option<Range<usize>> {
        let (start, end) = (self.values[2 * group], self.values[2 * group + 1]);
        (end != UNSET && start <= end).then_some(start as usize..end as usize)
    }

    /// The group that was closed last.
    pub fn last_group(&self) -> Option<usize> {
        Some(self.values[self.last_group as usize])
            .filter(|&slot| slot != UNSET)
            .map(|slot| slot as usize / 2)
    }
}

/// What backtracking finds on the stack.
#[derive(Clone, Copy)]
enum Choice {
    Restore {
        slot: Slot,
        value: u32,
    },
    Resume {
        label: Label,
        at: u32,
    },
    /// The greedy run at `label` ends at `at`, and may shrink to `floor`.
    Shrink {
        label: Label,
        at: u32,
        floor: u32,
    },
    /// The lazy run at `label` ends at `at`, and may take `room` more characters.
    Grow {
        label: Label,
        at: u32,
        room: u32,
    },
    /// The lazy loop at `label` may go another round.
    Round {
        label: Label,
        at: u32,
    },
}

impl Regex {
    /// `meter` is told the steps since its last call and the bytes in use. Its error ends the search.
    pub fn find<E>(
        &self,
        search: Search<'_>,
        registers: &mut Registers,
        meter: impl Fn(usize, usize) -> Result<(), E>,
    ) -> Result<bool, E> {
        let program = &self.program;
        registers.values.clear();
        registers.values.resize(program.registers as usize, UNSET);
        registers.last_group = program.last_group;
        let steps = registers.values.len() / 8;
        let mut matcher = Matcher { program, search, bytes: search.text.as_bytes(), registers, steps, meter };
        let found = matcher.search().and_then(|found| matcher.report().map(|()| found));
        registers.stack.clear();
        registers.stack.shrink_to(KEPT_STACK);
        found
    }
}

struct Matcher<'a, M> {
    program: &'a Program,
    search: Search<'a>,
    bytes: &'a [u8],
    registers: &'a mut Registers,
    steps: usize,
    meter: M,
}

impl<'a, E, M: Fn(usize, usize) -> Result<(), E>> Matcher<'a, M> {
    fn report(&mut self) -> Result<(), E> {
        (self.meter)(std::mem::take(&mut self.steps), size_of_val(&self.registers.stack[..]))
    }

    #[inline(always)]
    fn spend(&mut self, steps: usize) -> Result<(), E> {
        self.steps += steps;
        if self.steps > STEPS_PER_REPORT { self.report() } else { Ok(()) }
    }

    fn search(&mut self) -> Result<bool, E> {
        let mut from = self.search.from;
        if self.search.extent != Extent::Anywhere {
            return Ok(from <= self.bytes.len() && self.attempt(from)?);
        }
        while from <= self.bytes.len() {
            let candidate = self.candidate(from);
            self.steps += (candidate.unwrap_or(self.bytes.len()) - from) / 16;
            let Some(start) = candidate else { break };
            if self.attempt(start)? {
                return Ok(true);
            }
            let failed_to = match self.program.leading_run.map(|label| self.instruction(label)) {
                Some(Instruction::Run(class, ..)) => self.scan(class, start)?,
                _ => start,
            };
            from = failed_to + self.width_at(failed_to);
        }
        Ok(false)
    }

    #[inline(always)]
    fn candidate(&self, from: usize) -> Option<usize> {
        let (rest, first) = (&self.bytes[from..], &self.program.steps[0].first);
        let at_end = || first.has(END).then_some(rest.len());
        let skipped = match self.program.start {
            Start::OfText => (from == 0).then_some(0),
            Start::OfLine if self.holds(Anchor::LineStart, from) => Some(0),
            Start::OfLine => memchr::memchr(b'\n', rest).map(|newline| newline + 1),
            Start::Literal(ref text) => find(Window::new(rest, 0..rest.len()), text.as_bytes()),
            Start::FewBytes([a, b, c]) => memchr::memchr3(a, b, c, rest).or_else(at_end),
            Start::FirstBytes => rest.iter().position(|&byte| first.has(byte)).or_else(at_end),
        };
        skipped.map(|skipped| from + skipped)
    }

    #[inline(always)]
    fn instruction(&self, label: Label) -> &'a Instruction {
        &self.program.steps[label as usize].instruction
    }

    #[inline(always)]
    fn first(&self, label: Label) -> &'a ByteSet {
        &self.program.steps[label as usize].first
    }

    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.bytes.get(at).copied().unwrap_or(END)
    }

    #[inline(always)]
    fn width_at(&self, at: usize) -> usize {
        self.bytes.get(at).map_or(1, |byte| byte.leading_ones().max(1) as usize)
    }

    #[inline(always)]
    fn push(&mut self, choice: Choice) {
        self.registers.stack.push(choice);
    }

    #[inline(always)]
    fn get(&self, slot: Slot) -> u32 {
        self.registers.values[slot as usize]
    }

    /// Changes a register until the matcher backtracks past this step.
    #[inline(always)]
    fn set(&mut self, slot: Slot, value: u32) {
        let value = std::mem::replace(&mut self.registers.values[slot as usize], value);
        self.push(Choice::Restore { slot, value });
    }

    /// Tries to match from one place.
    fn attempt(&mut self, start: usize) -> Result<bool, E> {
        let (mut label, mut at) = (0, start);
        loop {
            self.spend(1)?;
            let mut next = label + 1;
            let reached = match *self.instruction(label) {
                Instruction::Literal(ref text) => self.literal(text.as_bytes(), at),
                Instruction::One(ref class) => self.member(class, at),
                Instruction::Run(ref class, count, greed) => self.run(label, class, count, greed, at)?,
                Instruction::Anchor(anchor) => self.holds(anchor, at).then_some(at),
                Instruction::Fork(first, second) => {
                    next = self.fork(first, second, at);
                    Some(at)
                }
                Instruction::Jump(target) => {
                    next = target;
                    Some(at)
                }
                Instruction::Open(slot) => {
                    self.set(slot, at as u32);
                    Some(at)
                }
                Instruction::Close(slot) => {
                    self.set(slot + 1, at as u32);
                    self.set(self.program.last_group, slot);
                    Some(at)
                }
                Instruction::ResetLoop(slot) => {
                    self.set(slot, 0);
                    self.set(slot + 1, UNSET);
                    Some(at)
                }
                Instruction::Loop { slot, count, is_lazy, exit } => {
                    next = self.round_or_exit(label, slot, count, is_lazy, exit, at);
                    Some(at)
                }
                // Nothing can come back to a mark before its commit, so these need no undoing.
                Instruction::Mark { slot, .. } => {
                    let noted = [self.registers.stack.len() as u32, at as u32];
                    self.registers.values[slot as usize..][..2].copy_from_slice(&noted);
                    Some(at)
                }
                Instruction::Commit { slot, rewinds } => {
                    self.commit(self.get(slot) as usize);
                    Some(if rewinds { self.get(slot + 1) as usize } else { at })
                }
                Instruction::Back(characters) => {
                    self.steps += at.min(characters as usize) / 4;
                    self.search.text[..at].char_indices().nth_back(characters as usize - 1).map(|(at, _)| at)
                }
                Instruction::Backreference(slot, case) => self.backreference(slot, case, at),
                Instruction::UnlessCaptured(slot, otherwise) => {
                    if self.registers.span(slot as usize / 2).is_none() {
                        next = otherwise;
                    }
                    Some(at)
                }
                Instruction::Accept if self.may_end(at) => {
                    self.registers.values[..2].copy_from_slice(&[start as u32, at as u32]);
                    return Ok(true);
                }
                Instruction::Accept | Instruction::Fail => None,
            };
            (label, at) = match reached {
                Some(at) => (next, at),
                None if let Some(resumed) = self.backtrack()? => resumed,
                None => return Ok(false),
            };
        }
    }

    #[inline(always)]
    fn may_end(&self, at: usize) -> bool {
        let Search { from, extent, must_advance, .. } = self.search;
        (extent != Extent::Whole || at == self.bytes.len()) && !(must_advance && at == from)
    }

    #[inline(always)]
    fn backtrack(&mut self) -> Result<Option<(Label, usize)>, E> {
        while let Some(choice) = self.registers.stack.pop() {
            match choice {
                Choice::Restore { slot, value } => self.registers.values[slot as usize] = value,
                Choice::Resume { label, at } => return Ok(Some((label, at as usize))),
                Choice::Shrink { label, at, floor } => {
                    if let Some(at) = self.shrink(label, floor as usize, at as usize - 1) {
                        return Ok(Some((label + 1, at)));
                    }
                }
                Choice::Grow { label, at, room } => {
                    if let Instruction::Run(class, ..) = self.instruction(label)
                        && let Some(after) = self.member(class, at as usize)
                        && let Some(at) = self.grow(label, class, after, room - 1)?
                    {
                        return Ok(Some((label + 1, at)));
                    }
                }
                Choice::Round { label, at } => {
                    if let Instruction::Loop { slot, .. } = *self.instruction(label) {
                        self.begin_optional_round(slot, at);
                    }
                    return Ok(Some((label + 1, at as usize)));
                }
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn fork(&mut self, first: Label, second: Label, at: usize) -> Label {
        let byte = self.byte(at);
        if !self.first(first).has(byte) {
            return second;
        }
        if self.first(second).has(byte) {
            self.push(Choice::Resume { label: second, at: at as u32 });
        }
        first
    }

    fn round_or_exit(
        &mut self,
        head: Label,
        slot: Slot,
        count: Count,
        is_lazy: bool,
        exit: Label,
        at: usize,
    ) -> Label {
        let (rounds, at) = (self.get(slot), at as u32);
        if rounds < count.min {
            self.set(slot, rounds + 1);
            return head + 1;
        }
        // A round that matched nothing is the last.
        if rounds >= count.max || self.get(slot + 1) == at {
            return exit;
        }
        if is_lazy {
            self.push(Choice::Round { label: head, at });
            return exit;
        }
        self.push(Choice::Resume { label: exit, at });
        self.begin_optional_round(slot, at);
        head + 1
    }

    fn begin_optional_round(&mut self, slot: Slot, at: u32) {
        self.set(slot, self.get(slot) + 1);
        self.set(slot + 1, at);
    }

    fn commit(&mut self, height: usize) {
        let stack = &mut self.registers.stack;
        self.steps += stack.len() - height;
        stack.extract_if(height.., |choice| !matches!(choice, Choice::Restore { .. })).for_each(drop);
    }

    #[inline(always)]
    fn literal(&mut self, text: &[u8], at: usize) -> Option<usize> {
        let found = self.bytes.get(at..at + text.len())?;
        self.steps += text.len() / 32;
        (text.first() == found.first() && (text.len() == 1 || text == found)).then_some(at + text.len())
    }

    /// The position after the character at `at`, if that is in the class.
    #[inline(always)]
    fn member(&mut self, class: &Class, at: usize) -> Option<usize> {
        match self.byte(at) {
            byte @ ..0x80 => class.certain.has(byte).then_some(at + 1),
            END => None,
            byte => {
                self.steps += 1;
                let is_member = class.certain.has(byte)
                    || class.beyond_ascii.as_ref()?.has(self.search.text[at..].chars().next()?);
                is_member.then_some(at + byte.leading_ones() as usize)
            }
        }
    }

    /// The end of the characters of a class from `at` on.
    #[inline(always)]
    fn scan(&mut self, class: &Class, mut at: usize) -> Result<usize, E> {
        loop {
            let rest = &self.bytes[at..];
            let stop = match class.only_exception {
                Some(exception) => memchr::memchr(exception, rest),
                None => rest.iter().position(|&byte| !class.certain.has(byte)),
            };
            let length = stop.unwrap_or(rest.len());
            at += length;
            self.spend(length / 8)?;
            match self.member(class, at) {
                Some(after) => at = after,
                None => return Ok(at),
            }
        }
    }

    /// Takes up to `most` characters of a class, and says how many are left to take.
    #[inline(always)]
    fn take(&mut self, class: &Class, mut at: usize, mut most: u32) -> Result<(usize, u32), E> {
        while most > 0
            && let Some(after) = self.member(class, at)
        {
            (at, most) = (after, most - 1);
            self.spend(1)?;
        }
        Ok((at, most))
    }

    #[inline(always)]
    fn run(
        &mut self,
        label: Label,
        class: &Class,
        count: Count,
        greed: Greed,
        at: usize,
    ) -> Result<Option<usize>, E> {
        let (floor, 0) = self.take(class, at, count.min)? else { return Ok(None) };
        let room = count.max - count.min;
        if greed == Greed::Lazy {
            return self.grow(label, class, floor, room);
        }
        let end =
            if count.max == UNBOUNDED { self.scan(class, floor)? } else { self.take(class, floor, room)?.0 };
        Ok(if greed == Greed::Possessive { Some(end) } else { self.shrink(label, floor, end) })
    }

    /// The last place in `floor..=end` from which the instruction after a run may succeed.
    #[inline(always)]
    fn shrink(&mut self, label: Label, floor: usize, end: usize) -> Option<usize> {
        let follows = self.first(label + 1);
        let found = (floor..end + 1).rev().find(|&at| follows.has(self.byte(at)));
        self.steps += (end - found.unwrap_or(floor)) / 8;
        let at = found?;
        if at > floor {
            self.push(Choice::Shrink { label, at: at as u32, floor: floor as u32 });
        }
        Some(at)
    }

    /// The first such place from `at` on.
    #[inline(always)]
    fn grow(
        &mut self,
        label: Label,
        class: &Class,
        mut at: usize,
        mut room: u32,
    ) -> Result<Option<usize>, E> {
        let follows = self.first(label + 1);
        let passed = class.certain.without(*follows).ascii_part();
        loop {
            let skipped =
                self.bytes[at..].iter().take(room as usize).take_while(|&&byte| passed.has(byte)).count();
            (at, room) = (at + skipped, room - skipped as u32);
            self.spend(1 + skipped / 8)?;
            if follows.has(self.byte(at)) {
                break;
            }
            let Some(after) = self.member(class, at).filter(|_| room > 0) else { return Ok(None) };
            (at, room) = (after, room - 1);
        }
        if room > 0 {
            self.push(Choice::Grow { label, at: at as u32, room });
        }
        Ok(Some(at))
    }

    #[inline(always)]
    fn holds(&self, anchor: Anchor, at: usize) -> bool {
        match anchor {
            Anchor::TextStart => at == 0,
            Anchor::LineStart => at == 0 || self.bytes[at - 1] == b'\n',
            Anchor::TextEnd => at == self.bytes.len(),
            Anchor::LastLineEnd => matches!(self.bytes[at..], [] | [b'\n']),
            Anchor::LineEnd => matches!(self.byte(at), END | b'\n'),
            // In Python neither `\b` nor `\B` matches in an empty text.
            Anchor::Boundary { is_wanted, only_ascii } => {
                let is_word = |c: char| match c.is_ascii() {
                    true => c.is_ascii_alphanumeric() || c == '_',
                    false => !only_ascii && Category::Word.has(c),
                };
                let (before, after) = self.search.text.split_at(at);
                !self.bytes.is_empty()
                    && (before.ends_with(is_word) != after.starts_with(is_word)) == is_wanted
            }
        }
    }

    fn backreference(&mut self, slot: Slot, case: Case, at: usize) -> Option<usize> {
        let captured = &self.search.text[self.registers.span(slot as usize / 2)?];
        let lower = match case {
            Case::Exact => return self.literal(captured.as_bytes(), at),
            Case::IgnoredInAscii => |c: char| c.to_ascii_lowercase(),
            Case::Ignored => unicode::simple_lower,
        };
        let mut rest = self.search.text[at..].chars();
        let is_same = captured.chars().all(|c| {
            self.steps += 1;
            rest.next().map(lower) == Some(lower(c))
        });
        is_same.then(|| self.bytes.len() - rest.as_str().len())
    }
}
