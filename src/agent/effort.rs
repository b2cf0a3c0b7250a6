//! How hard a model is asked to think.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// How hard a model is asked to think.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    /// The quickest and cheapest.
    Low,
    /// More than `Low`.
    Medium,
    /// More than `Medium`.
    High,
    /// More than `High`.
    XHigh,
    /// The most that the model offers.
    Max,
}

impl Effort {
    pub(crate) const ALL: [Self; 5] = [Self::Low, Self::Medium, Self::High, Self::XHigh, Self::Max];

    /// As a script, a flag and the providers spell it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::XHigh => "xhigh",
            Self::Max => "max",
        }
    }
}

impl FromStr for Effort {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|effort| effort.as_str() == text);
        found.ok_or_else(|| format!("{text:?} is no effort; write low, medium, high, xhigh or max"))
    }
}
