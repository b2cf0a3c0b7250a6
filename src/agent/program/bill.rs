//! What one CLI process has used, and what that cost.

use super::Route;
use crate::agent::{Dollars, Progress, Supervisor, Usage};

/// Usage is reported reply by reply, for the caps. A CLI that adds up its own cost does so only at
/// the end, so the last reply is held back to carry the difference.
pub(super) struct Bill<'a> {
    route: &'a Route<'a>,
    supervisor: &'a dyn Supervisor,
    model: Option<String>,
    reported: Usage,
    held_back: Usage,
}

impl<'a> Bill<'a> {
    pub fn new(route: &'a Route<'a>, supervisor: &'a dyn Supervisor) -> Self {
        Self {
            route,
            supervisor,
            model: route.model.clone(),
            reported: Usage::default(),
            held_back: Usage::default(),
        }
    }

    pub fn set_model(&mut self, name: Option<&str>) {
        self.model = name.map(String::from).or(self.model.take());
    }

    /// For a reply whose figures are final. Its own cost goes before the price table's.
    pub fn add(&mut self, usage: Usage) {
        self.report(Usage { cost_usd: usage.cost_usd.or_else(|| self.price_of(usage)), ..usage });
    }

    /// For a reply whose figures may still grow.
    pub fn begin_reply(&mut self, usage: Usage) {
        let earlier = std::mem::replace(&mut self.held_back, usage);
        // With no price, the last report has the whole cost, or else makes the sum unknown.
        self.report(Usage { cost_usd: self.price_of(earlier).or(Some(Dollars::ZERO)), ..earlier });
    }

    pub fn end_reply(&mut self, usage: Usage, is_last: bool) {
        self.held_back = larger_of(self.held_back, usage);
        if !is_last && self.price_of(self.held_back).is_some() {
            self.begin_reply(Usage::default());
        }
    }

    /// Reports what is held back, and what the process's own `total` has beyond its replies.
    pub fn settle(&mut self, total: Usage) {
        let rest = larger_of(std::mem::take(&mut self.held_back), total.saturating_sub(self.reported));
        let so_far = self.reported.cost_usd.unwrap_or_default();
        self.add(Usage { cost_usd: total.cost_usd.map(|cost| cost.saturating_sub(so_far)), ..rest });
    }

    fn price_of(&self, usage: Usage) -> Option<Dollars> {
        self.route.cost(self.model.as_deref().filter(|_| usage.total() > 0)?, usage)
    }

    fn report(&mut self, usage: Usage) {
        if usage.total() == 0 && usage.cost_usd.is_none_or(|cost| cost == Dollars::ZERO) {
            return;
        }
        let provider = self.route.program.provider;
        let model = self.model.as_ref().map_or(provider.to_owned(), |name| format!("{provider}:{name}"));
        self.reported += usage;
        self.supervisor.report(Progress::Model(&model));
        self.supervisor.report(Progress::Usage(usage));
    }
}

fn larger_of(one: Usage, other: Usage) -> Usage {
    Usage {
        input_tokens: one.input_tokens.max(other.input_tokens),
        output_tokens: one.output_tokens.max(other.output_tokens),
        cache_read_tokens: one.cache_read_tokens.max(other.cache_read_tokens),
        cache_write_tokens: one.cache_write_tokens.max(other.cache_write_tokens),
        cost_usd: None,
    }
}

/// Reads a CLI's counts. Each is the sum of the numbers at its JSON pointers.
pub(super) fn usage_in(counts: &serde_json::Value, [input, read, written, output]: [&[&str]; 4]) -> Usage {
    let sum = |pointers: &[&str]| {
        pointers.iter().filter_map(|pointer| counts.pointer(pointer)?.as_u64()).fold(0, u64::saturating_add)
    };
    Usage {
        cache_read_tokens: sum(read),
        cache_write_tokens: sum(written),
        ..Usage::new(sum(input), sum(output))
    }
}
