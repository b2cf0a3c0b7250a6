//! Where the prompts of one run part, which is where a provider's cache is worth marking.

use super::Request;

#[derive(Debug, Default)]
pub struct PromptForecast {}

impl PromptForecast {
    /// Notes a call that is queued, or that a rehearsal made. It replaces what was noted for its path.
    pub fn add(&self, _request: &Request) {}
}
