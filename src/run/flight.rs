//! Names that the ledger still uses.

pub use super::call::{FinishedCall as Landing, cause_of};

pub fn first_line_of_failure(text: &str) -> &str {
    text.strip_prefix("error: ").unwrap_or(text).lines().next().unwrap_or_default()
}
