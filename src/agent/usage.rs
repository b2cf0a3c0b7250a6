//! What a model call used, and what it cost.

use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Tokens used, and their price. They count against the run's caps.
///
/// Fields will be added: end a literal with `..Usage::default()`, or use [`Usage::new`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Usage {
    /// Sent to the model, cached ones included.
    pub input_tokens: u64,
    /// Written by the model, its reasoning included.
    pub output_tokens: u64,
    /// The part of `input_tokens` that was read from the provider's cache.
    pub cache_read_tokens: u64,
    /// The part of `input_tokens` that was written to the provider's cache.
    pub cache_write_tokens: u64,
    /// None if the price of any of the tokens is unknown.
    pub cost_usd: Option<Dollars>,
}

impl Usage {
    /// Tokens that were not cached, at an unknown price.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// Input and output together.
    pub fn total(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// What is left once `part` is taken away.
    #[must_use]
    pub fn saturating_sub(self, part: Self) -> Self {
        let cost = self.cost_usd.map(|cost| cost.saturating_sub(part.cost_usd.unwrap_or_default()));
        Self {
            input_tokens: self.input_tokens.saturating_sub(part.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(part.output_tokens),
            cache_read_tokens: self.cache_read_tokens.saturating_sub(part.cache_read_tokens),
            cache_write_tokens: self.cache_write_tokens.saturating_sub(part.cache_write_tokens),
            cost_usd: cost.filter(|_| self != part),
        }
    }

    /// What it cost, if that is known. No tokens cost nothing at any price.
    pub fn cost(self) -> Option<Dollars> {
        self.cost_usd.or((self.total() == 0).then_some(Dollars::ZERO))
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.cost_usd = match (self.cost_usd, other.cost_usd) {
            (None, None) => None,
            _ => self.cost().zip(other.cost()).map(|(one, other)| one.saturating_add(other)),
        };
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(other.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
    }
}

/// An amount of US dollars. It is kept in billionths, so a sum does not depend on its order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(from = "f64", into = "f64")]
pub struct Dollars(u64);

impl Dollars {
    /// Nothing.
    pub const ZERO: Self = Self(0);

    /// The sum.
    #[must_use]
    pub fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// The difference, or nothing if `other` is more.
    #[must_use]
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl From<f64> for Dollars {
    fn from(dollars: f64) -> Self {
        Self((dollars * 1e9).round() as u64)
    }
}

impl From<Dollars> for f64 {
    fn from(dollars: Dollars) -> Self {
        dollars.0 as Self / 1e9
    }
}

/// `$12.30`, with four decimals below ten cents.
impl fmt::Display for Dollars {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = f64::from(*self);
        let decimals = if dollars > 0.0 && dollars < 0.1 { 4 } else { 2 };
        formatter.pad(&format!("${dollars:.decimals$}"))
    }
}
