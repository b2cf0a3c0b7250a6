//! An agent that needs no model.

mod answers;
mod generate;
mod text;

use super::{Agent, Control, Outcome, Reply, Request, Running};

pub use answers::Answers;

const PREFIX: &str = "[simulated] ";

/// An agent that needs no model. A prose call gets `[simulated] ` and its prompt, and a call with a
/// schema gets a generated value. Answers depend on the seed and the request, never on timing.
#[derive(Debug, Default)]
pub struct Simulator {
    pub(crate) seed: u64,
    pub(crate) fail_rate: f64,
    pub(crate) answers: Answers,
}

impl Simulator {
    /// Another seed gives other values and other failures.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Makes this share of the calls fail, from 0 to 1. A call with a fixed answer never does.
    #[must_use]
    pub fn with_fail_rate(self, share: f64) -> Self {
        Self { fail_rate: share, ..self }
    }

    /// Takes fixed answers from a JSON object of labels, as `--answers` does.
    pub fn with_answers(self, json: &str) -> Result<Self, String> {
        Ok(Self { answers: Answers::parse(json)?, ..self })
    }

    pub(crate) fn reply(&self, request: &Request) -> Reply {
        if let Some(fixed) = self.answers.reply(request) {
            return fixed;
        }
        if self.fail_rate > 0.0 && self.dice(request, u64::from(request.attempt) + 1).f64() < self.fail_rate {
            return Reply::Failed(format!("subagent {} failed: simulated by --fail-rate", request.name()));
        }
        let Some(schema) = &request.setup.schema else {
            return Reply::Text([PREFIX, &request.prompt].concat());
        };
        match generate::value_for(schema, &mut self.dice(request, 0)) {
            Ok(value) => Reply::Json(value.to_string()),
            Err(raw) => {
                let problem = schema.validate(&raw).err().unwrap_or_default();
                let cause =
                    format!("no value could be simulated for it ({problem}); give one with --answers");
                Reply::SchemaUnmet { cause, raw }
            }
        }
    }

    /// FNV-1a over the path: unlike the hashers of tables, it is the same in every build.
    fn dice(&self, request: &Request, stream: u64) -> fastrand::Rng {
        let bytes =
            self.seed.to_le_bytes().into_iter().chain(stream.to_le_bytes()).chain(request.path.bytes());
        let hash = bytes.fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        fastrand::Rng::with_seed(hash)
    }
}

impl Agent for Simulator {
    fn run<'a>(&'a self, request: &'a Request, _: &'a Control) -> Running<'a> {
        Box::pin(async move { self.reply(request).into() })
    }

    fn can_continue(&self, _model: Option<&str>) -> bool {
        true
    }

    fn fixed_answer(&self, label: &str) -> Option<&str> {
        self.answers.json_for(label)
    }

    fn is_simulated(&self) -> bool {
        true
    }

    fn answer_at_once(&self, request: &Request) -> Option<Outcome> {
        Some(self.reply(request).into())
    }
}
