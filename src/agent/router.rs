//! Turns flags, the environment and the config into one agent that routes each call by its model.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use super::conversation::{Conversation, Surroundings};
use super::meter::{Meter, looks_secret};
use super::prices::Prices;
use super::program::{PROGRAMS, Route};
use super::tools::Tool;
use super::wire::Endpoint;
use super::{
    Agent, Config, Control, Dollars, EndpointConfig, ModelSettings, Outcome, Reply, Request, Running, Usage,
    Wire,
};

const NO_MODEL: &str = "no model is chosen: give --model PROVIDER:NAME (openai:NAME, anthropic:NAME, claude-code, codex or \
    opencode), or set `model` in ~/.config/kinflow/config.toml. `kinflow run --simulate` needs none";

/// What the command line says about models. What it leaves out comes from the environment, then
/// from the config.
#[derive(Clone, Debug, Default)]
pub struct ModelFlags {
    pub model: Option<String>,
    /// For the provider of `model` alone.
    pub base_url: Option<String>,
    pub idle_timeout: Option<Duration>,
}

/// Makes one agent's extra tools, such as `task`. Whatever they spend is to be reported to the
/// control's supervisor, which also admits their subagents.
pub type ExtraTools = Arc<dyn Fn(&Router, &Request, &Control) -> Vec<Arc<dyn Tool>> + Send + Sync>;

/// The real agent. Clones share connections and backoff. It connects to nothing until the first call.
#[derive(Clone)]
pub struct Router {
    shared: Arc<Shared>,
    extra_tools: Option<ExtraTools>,
}

struct Shared {
    model: Option<String>,
    base_url: Option<String>,
    /// A provider that is set up wrongly troubles only the calls that use it.
    endpoints: BTreeMap<String, Result<Endpoint, String>>,
    prices: Prices,
    keys: Arc<[String]>,
    idle_timeout: Duration,
    /// For each of [`PROGRAMS`].
    failures_in_a_row: [AtomicU32; 3],
}

pub(super) enum Target<'a> {
    /// With the model's name.
    Api(&'a Endpoint, String),
    Program(Route<'a>),
}

impl Router {
    /// Fails on a malformed flag. A missing model or key is for [`Agent::check_model`] to report,
    /// since a script may need neither.
    pub fn new(flags: ModelFlags, config: &Config) -> Result<Self, String> {
        Self::with_variables(flags, config, &|name| std::env::var(name).ok())
    }

    /// As [`Self::new`], with `variables` in place of the process's environment.
    pub fn with_variables(
        flags: ModelFlags,
        config: &Config,
        variables: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        let endpoint = |(name, old): (&String, &super::config::EndpointConfig)| {
            let is_messages = |wire| wire == super::config::Wire::Anthropic;
            let endpoint = EndpointConfig {
                wire: old.wire.map(|wire| if is_messages(wire) { Wire::Messages } else { Wire::Chat }),
                base_url: old.base_url.clone(),
                key_variable: old.key_variable.clone(),
                max_output_tokens: old.max_output_tokens.and_then(std::num::NonZeroU64::new),
                retry_delay: old.retry_delay.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
                ..EndpointConfig::default()
            };
            (name.clone(), endpoint)
        };
        let defaults = ModelSettings::default();
        let idle_timeout =
            flags.idle_timeout.or_else(|| Duration::try_from_secs_f64(config.idle_timeout?).ok());
        let from_variable = || variables("KINFLOW_MODEL").filter(|model| !model.trim().is_empty());
        let settings = ModelSettings {
            model: flags.model.or_else(from_variable).or_else(|| config.model.clone()),
            base_url: flags.base_url,
            idle_timeout: idle_timeout.unwrap_or(defaults.idle_timeout),
            endpoints: config.endpoints.iter().map(endpoint).collect(),
            ..defaults
        };
        Self::from_settings(settings, variables)
    }

    /// Fails on a malformed model or address. A missing model or key is for [`Agent::check_model`] to
    /// report, since a script may need neither. `variables` gives the providers' keys and addresses.
    pub fn from_settings(
        settings: ModelSettings,
        variables: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        let variable = |name: &str| {
            variables(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let (flags, config, idle_timeout) = (&settings, &settings, settings.idle_timeout);
        let model = settings.model.clone();
        // Otherwise a call's own `openai:NAME` would go to the hosted API, and not where the user pointed.
        if model.is_none() && flags.base_url.is_some() {
            return Err("--base-url is the address of the run's provider, so give --model PROVIDER:NAME too"
                .to_owned());
        }
        let own_provider = model.as_deref().map(|model| split(model).0);
        let unconfigured = EndpointConfig::default();
        let usual = ["openai", "anthropic"].map(|provider| (provider, &unconfigured));
        let configured = config.endpoints.iter().map(|(provider, each)| (provider.as_str(), each));
        let endpoint = |(provider, config): (&str, _)| {
            let flag = flags.base_url.as_deref().filter(|_| own_provider == Some(provider));
            (provider.to_owned(), Endpoint::new(provider, config, flag, idle_timeout, &variable))
        };
        let endpoints: BTreeMap<_, _> = usual.into_iter().chain(configured).map(endpoint).collect();
        let keys = endpoints.values().flatten().filter_map(|endpoint| endpoint.key.clone());
        let keys = keys.filter(|key| looks_secret(key)).collect();
        let own_endpoint = own_provider.and_then(|provider| endpoints.get(provider)?.as_ref().ok());
        let base_url =
            own_endpoint.filter(|endpoint| !endpoint.is_hosted).map(|endpoint| endpoint.base_url.to_string());
        let shared = Shared {
            model,
            base_url: flags.base_url.clone().or(base_url),
            prices: Prices::new(settings.prices.clone()),
            endpoints,
            keys,
            idle_timeout,
            failures_in_a_row: Default::default(),
        };
        let router = Self { shared: Arc::new(shared), extra_tools: None };
        if router.model().is_some() {
            router.route(None)?;
        }
        Ok(router)
    }

    pub fn with_extra_tools(self, extra_tools: ExtraTools) -> Self {
        Self { extra_tools: Some(extra_tools), ..self }
    }

    /// The run's own model, wherever it was named.
    pub fn model(&self) -> Option<&str> {
        self.shared.model.as_deref()
    }

    /// The address of the run's own provider, if that is not the usual one.
    pub fn base_url(&self) -> Option<&str> {
        self.shared.base_url.as_deref()
    }

    /// What these tokens cost on this model (None: the run's own), if its price is known.
    pub fn cost_of(&self, model: Option<&str>, usage: Usage) -> Option<Dollars> {
        match self.route(model).ok()? {
            Target::Api(endpoint, name) => {
                self.shared.prices.cost(&endpoint.provider, Some(&endpoint.base_url), &name, usage, 0)
            }
            Target::Program(route) => {
                self.shared.prices.cost(route.program.provider, None, route.model.as_deref()?, usage, 0)
            }
        }
    }

    /// Whether this model is reached over an API, and so can hold a [`Conversation`].
    pub fn converses(&self, model: Option<&str>) -> bool {
        !matches!(self.route(model), Ok(Target::Program(_)))
    }

    pub(super) fn meter<Caller>(&self, caller: Caller) -> Meter<Caller> {
        Meter::new(caller, self.shared.keys.clone())
    }

    fn is_provider(&self, name: &str) -> bool {
        self.shared.endpoints.contains_key(name) || PROGRAMS.iter().any(|program| program.provider == name)
    }

    /// A name whose start is no provider is a bare name, so `qwen3:8b` needs no quoting.
    pub(super) fn route(&self, model: Option<&str>) -> Result<Target<'_>, String> {
        let own = || self.model().map(split).ok_or(NO_MODEL);
        let (provider, name) = match model {
            None => own()?,
            Some(model) if self.is_provider(split(model).0) => split(model),
            Some(bare) => (own()?.0, bare),
        };
        let mut programs = PROGRAMS.iter().zip(&self.shared.failures_in_a_row);
        if let Some((program, failures_in_a_row)) = programs.find(|(program, _)| program.provider == provider)
        {
            return Ok(Target::Program(Route {
                program,
                model: (!name.is_empty()).then(|| name.to_owned()),
                base_url: self.base_url().filter(|_| own().is_ok_and(|(own, _)| own == provider)),
                idle_timeout: self.shared.idle_timeout,
                failures_in_a_row,
            }));
        }
        let Some(endpoint) = self.shared.endpoints.get(provider) else {
            let known: Vec<_> = self.shared.endpoints.keys().map(|name| format!("{name}:NAME")).collect();
            let given = self.model().unwrap_or_default();
            return Err(format!(
                "the model {given:?} names no provider: write {}, claude-code, codex or opencode",
                known.join(", ")
            ));
        };
        if name.is_empty() {
            return Err(format!("the model has no name: write {provider}:NAME"));
        }
        Ok(Target::Api(endpoint.as_ref()?, name.to_owned()))
    }

    pub(super) fn endpoint_for(&self, model: Option<&str>) -> Result<(&Endpoint, String), String> {
        match self.route(model)? {
            Target::Api(endpoint, name) => endpoint.check_key().map(|()| (endpoint, name)),
            Target::Program(route) => Err(format!(
                "{} runs a workflow's agents but holds no conversation: use openai:NAME or anthropic:NAME",
                route.program.provider
            )),
        }
    }

    async fn run_built_in(&self, request: &Request, control: &Control) -> Outcome {
        let setup = &request.setup;
        let context = control.tool_context(request.name());
        let extra_tools =
            self.extra_tools.as_ref().map(|make| make(self, request, control)).unwrap_or_default();
        let surroundings = Surroundings {
            router: self,
            context: &context,
            extra_tools: &extra_tools,
            supervisor: control.supervisor.as_ref(),
        };
        let mut conversation = Conversation::new(setup.profile.clone(), setup.model.clone());
        let turn =
            conversation.turn_with_schema(&request.prompt, setup.schema.as_deref(), surroundings).await;
        drop(extra_tools);
        context.end_jobs().await;
        let reply: Reply = turn.into_reply(request.name(), setup.schema.is_some());
        Outcome { transcript: conversation.messages, footprint: context.footprint(), ..reply.into() }
    }
}

fn split(model: &str) -> (&str, &str) {
    model.split_once(':').unwrap_or((model, ""))
}

impl Agent for Router {
    fn run<'a>(&'a self, request: &'a Request, control: &'a Control) -> Running<'a> {
        Box::pin(async move {
            let meter = Arc::new(self.meter(control.supervisor.clone()));
            // A subagent's fatal fault stops the agent by this token, which is no cancellation of the call.
            let cancel = control.cancel.child_token();
            let control = Control { supervisor: meter.clone(), cancel, ..control.clone() };
            let mut outcome = match self.route(request.setup.model.as_deref()) {
                // Boxed, so that the built-in agent's future does not carry the room for it.
                Ok(Target::Program(route)) => Box::pin(route.run(request, &control)).await,
                _ => self.run_built_in(request, &control).await,
            };
            meter.settle(&mut outcome);
            outcome
        })
    }

    fn check_price(&self, model: Option<&str>) -> Result<(), String> {
        let (name, reports_cost) = match self.route(model)? {
            Target::Api(endpoint, name) => (name, endpoint.base_url.host_str() == Some("openrouter.ai")),
            Target::Program(route) => {
                (route.model.unwrap_or("NAME".into()), route.program.provider != "codex")
            }
        };
        if reports_cost || self.cost_of(model, Usage::new(1, 1)).is_some() {
            return Ok(());
        }
        Err(format!(
            "the price of {name:?} is unknown: give it in the config as [prices.{name:?}], with `input` and \
             `output` in dollars a million tokens"
        ))
    }

    fn can_continue(&self, _model: Option<&str>) -> bool {
        true
    }

    fn can_go_on(&self, model: Option<&str>) -> bool {
        self.converses(model)
    }

    fn check_model(&self, model: Option<&str>) -> Result<(), String> {
        match self.route(model)? {
            Target::Api(endpoint, _) => endpoint.check_key(),
            Target::Program(route) => route.program.find().map(drop),
        }
    }
}
