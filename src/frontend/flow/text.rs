//! What is known of a string.

use std::rc::Rc;

use super::value::Taint;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Text {
    Unknown,
    /// With a [`Text::GAP`] for each part that is not known.
    Pattern(Rc<str>),
    /// An answer that a schema's `enum` holds to these. For all but comparisons it is unknown.
    OneOf(Rc<[Rc<str>]>),
    /// The answer of an agent without a schema. `is_shared` unless the call is in a loop.
    Prose {
        is_shared: bool,
    },
}

impl Text {
    pub const GAP: &str = "\0";
    /// A gap that is the same in every turn of a loop. To all but `varying-prefix` it is two gaps.
    pub const SHARED: &str = "\0\u{1}\0";
    /// The same, where an answer has a say in it.
    pub const SHARED_ANSWER: &str = "\0\u{2}\0";
    pub const LONGEST: usize = 4096;

    pub fn new(pattern: &str) -> Self {
        if pattern.len() <= Self::LONGEST {
            return Self::Pattern(pattern.into());
        }
        Self::Pattern([&pattern[..pattern.floor_char_boundary(Self::LONGEST)], Self::GAP].concat().into())
    }

    pub fn shared_gap(taint: Taint) -> &'static str {
        if taint > 0 { Self::SHARED_ANSWER } else { Self::SHARED }
    }

    /// The same text, known to be the same in every turn of a loop.
    pub fn shared(&self, taint: Taint) -> Self {
        match self {
            Self::Unknown => Self::new(Self::shared_gap(taint)),
            Self::Prose { .. } => Self::Prose { is_shared: true },
            Self::Pattern(pattern) if pattern.contains(Self::GAP) => {
                Self::new(&self.filled(Self::shared_gap(taint)))
            }
            Self::Pattern(_) | Self::OneOf(_) => self.clone(),
        }
    }

    pub fn pattern(&self) -> &str {
        match self {
            Self::Pattern(pattern) => pattern,
            Self::Prose { is_shared: true } => Self::SHARED_ANSWER,
            Self::Unknown | Self::OneOf(_) | Self::Prose { .. } => Self::GAP,
        }
    }

    /// The pattern, with `filling` for each gap.
    pub fn filled(&self, filling: &str) -> String {
        let plain = self.pattern().replace(Self::SHARED, Self::GAP).replace(Self::SHARED_ANSWER, Self::GAP);
        plain.replace(Self::GAP, filling)
    }

    pub fn exact(&self) -> Option<&str> {
        Some(self.pattern()).filter(|text| !text.contains(Self::GAP))
    }

    /// False only if the two are certain to differ.
    pub fn may_equal(&self, other: &Self) -> bool {
        let (a, b) = (self.pattern(), other.pattern());
        let fits =
            |pattern: &str, text: &str| match (pattern.split_once(Self::GAP), pattern.rsplit_once(Self::GAP))
            {
                (Some((start, _)), Some((_, end))) => text.starts_with(start) && text.ends_with(end),
                _ => pattern == text,
            };
        match (a.split_once(Self::GAP), b.split_once(Self::GAP)) {
            (Some((a, _)), Some((b, _))) => a.starts_with(b) || b.starts_with(a),
            (_, None) => fits(a, b),
            (None, _) => fits(b, a),
        }
    }
}
