use super::{Agent, Config, Control, Outcome, Request, Running};
use std::time::Duration;
#[derive(Clone, Debug, Default)]
pub struct ModelFlags {
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub idle_timeout: Option<Duration>,
}
#[derive(Clone)]
pub struct Router(ModelFlags);
impl Router {
    pub fn new(flags: ModelFlags, _config: &Config) -> Result<Self, String> {
        Ok(Self(flags))
    }
    pub fn model(&self) -> Option<&str> {
        self.0.model.as_deref()
    }
    pub fn base_url(&self) -> Option<&str> {
        self.0.base_url.as_deref()
    }
}
impl Agent for Router {
    fn run<'a>(&'a self, _: &'a Request, _: &'a Control) -> Running<'a> {
        Box::pin(async { Outcome::failed("the model wires are not built yet") })
    }
}
