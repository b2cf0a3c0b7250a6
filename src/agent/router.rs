//! One agent that routes each call by its model: to a server's API, or to an agent CLI.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use super::conversation::{Conversation, TurnContext};
use super::meter::Meter;
use super::prices::{Prices, unknown_price};
use super::program::{PROGRAMS, Route};
use super::secrets::Secrets;
use super::tools::Tool;
use super::wire::{Endpoint, EndpointSources};
use super::{
    Agent, Control, Dollars, Effort, EndpointConfig, ModelSettings, Outcome, Progress, Request, Running,
    Supervisor, Usage,
};

const NO_MODEL: &str = "no model is chosen: give --model PROVIDER:NAME (openai:NAME, anthropic:NAME, claude-code, codex or \
    opencode), or set `model` in ~/.config/kinflow/config.toml. `kinflow run --simulate` needs none";
/// The aliases that profiles commonly use, and what they mean on Anthropic's API.
const CLAUDE_ALIASES: [(&str, &str); 3] =
    [("opus", "claude-opus-5-6"), ("sonnet", "claude-sonnet-5-6"), ("haiku", "claude-haiku-5-5")];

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
    /// Its `model` is no alias.
    settings: ModelSettings,
    /// A provider that is set up wrongly troubles only the calls that use it.
    endpoints: BTreeMap<String, Result<Endpoint, String>>,
    prices: Arc<Prices>,
    secrets: Arc<Secrets>,
    /// For each of [`PROGRAMS`].
    failures_in_a_row: [AtomicU32; 3],
}

pub(super) enum Target<'a> {
    /// With the model's name.
    Api(&'a Endpoint, String),
    Program(Route<'a>),
}

impl Router {
    /// Fails on a malformed model or address. A missing model or key is for [`Agent::check_model`] to
    /// report, since a script may need neither. `variables` gives the providers' keys and addresses.
    pub fn from_settings(
        mut settings: ModelSettings,
        variables: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        settings.model = settings.model.map(|model| settings.aliases.get(&model).cloned().unwrap_or(model));
        // Otherwise a call's own `openai:NAME` would go to the hosted API, and not where the user pointed.
        if settings.model.is_none() && settings.base_url.is_some() {
            return Err("--base-url is the address of the run's provider, so give --model PROVIDER:NAME too"
                .to_owned());
        }
        let variable = |name: &str| {
            variables(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let (prices, secrets) = (Arc::new(Prices::new(settings.prices.clone())), Arc::default());
        let sources =
            EndpointSources { settings: &settings, variable: &variable, secrets: &secrets, prices: &prices };
        let own_provider = settings.model.as_deref().map(|model| split(model).0);
        let unconfigured = EndpointConfig::default();
        let usual = ["openai", "anthropic"].map(|provider| (provider, &unconfigured));
        let configured = settings.endpoints.iter().map(|(provider, each)| (provider.as_str(), each));
        let endpoint = |(provider, config): (&str, _)| {
            let flag = settings.base_url.as_deref().filter(|_| own_provider == Some(provider));
            (provider.to_owned(), Endpoint::new(provider, config, flag, &sources))
        };
        let endpoints = usual.into_iter().chain(configured).map(endpoint).collect();
        let shared = Shared { settings, endpoints, prices, secrets, failures_in_a_row: Default::default() };
        let router = Self { shared: Arc::new(shared), extra_tools: None };
        if router.model().is_some() {
            router.route(None)?;
        }
        Ok(router)
    }

    pub fn with_extra_tools(self, extra_tools: ExtraTools) -> Self {
        Self { extra_tools: Some(extra_tools), ..self }
    }

    /// The run's own model.
    pub fn model(&self) -> Option<&str> {
        self.shared.settings.model.as_deref()
    }

    /// The address of the run's own provider, if that is not the usual one.
    pub fn base_url(&self) -> Option<&str> {
        let own_endpoint = || self.shared.endpoints.get(split(self.model()?).0)?.as_ref().ok();
        let configured = || {
            own_endpoint().filter(|endpoint| !endpoint.is_hosted()).map(|endpoint| endpoint.base_url.as_str())
        };
        self.shared.settings.base_url.as_deref().or_else(configured)
    }

    pub(super) fn effort(&self) -> Option<Effort> {
        self.shared.settings.effort
    }

    /// Whether this model is reached over an API, and so can hold a [`Conversation`].
    pub fn converses(&self, model: Option<&str>) -> bool {
        !matches!(self.route(model), Ok(Target::Program(_)))
    }

    /// Whether this model's provider or CLI is expected to search the web by itself.
    pub fn has_own_web_search(&self, model: Option<&str>) -> bool {
        match self.route(model) {
            Ok(Target::Api(endpoint, name)) => endpoint.abilities(&name).has_web_search(),
            Ok(Target::Program(route)) => route.program.has_web_search,
            Err(_) => false,
        }
    }

    pub(super) fn meter<Caller: std::ops::Deref<Target: Supervisor>>(&self, caller: Caller) -> Meter<Caller> {
        Meter::new(caller, self.shared.secrets.clone())
    }

    fn is_provider(&self, name: &str) -> bool {
        self.shared.endpoints.contains_key(name) || PROGRAMS.iter().any(|program| program.provider == name)
    }

    /// The provider and the name that `model` stands for; None for an alias that has no meaning here.
    /// A name whose start is no provider is a bare name, so `qwen3:8b` needs no quoting.
    fn resolve<'a>(&'a self, model: &'a str) -> Result<Option<(&'a str, &'a str)>, &'static str> {
        let aliased = self.shared.settings.aliases.get(model);
        let model = aliased.map_or(model, String::as_str);
        if self.is_provider(split(model).0) {
            return Ok(Some(split(model)));
        }
        let (provider, own_name) = self.model().map(split).ok_or(NO_MODEL)?;
        if model == "inherit" {
            return Ok(Some((provider, own_name)));
        }
        let knows_aliases = match self.shared.endpoints.get(provider) {
            Some(endpoint) => endpoint.as_ref().is_ok_and(|endpoint| endpoint.has_anthropic_names(own_name)),
            None => provider == "claude-code",
        };
        Ok((aliased.is_some() || knows_aliases || claude_alias(model).is_none()).then_some((provider, model)))
    }

    pub(super) fn tell_of_unknown_alias(&self, model: Option<&str>, supervisor: &dyn Supervisor) {
        if let (Some(alias), Some(own)) =
            (model.filter(|model| self.resolve(model) == Ok(None)), self.model())
        {
            let advice = format!("to give it a meaning, set `{alias}` under [models] in the config");
            supervisor.report(Progress::Notice(&format!(
                "the model `{alias}` is taken as the run's own, {own}; {advice}"
            )));
        }
    }

    pub(super) fn route(&self, model: Option<&str>) -> Result<Target<'_>, String> {
        let Shared { settings, endpoints, prices, failures_in_a_row, .. } = &*self.shared;
        let own = self.model().map(split);
        let (provider, name) =
            model.map(|model| self.resolve(model)).transpose()?.flatten().or(own).ok_or(NO_MODEL)?;
        let mut programs = PROGRAMS.iter().zip(failures_in_a_row);
        if let Some((program, failures_in_a_row)) = programs.find(|(program, _)| program.provider == provider)
        {
            return Ok(Target::Program(Route {
                program,
                model: (!name.is_empty()).then(|| name.to_owned()),
                base_url: self.base_url().filter(|_| own.is_some_and(|(own, _)| own == provider)),
                idle_timeout: settings.idle_timeout,
                failures_in_a_row,
                effort: settings.effort,
                max_wait: settings.max_wait,
                prices,
            }));
        }
        let Some(endpoint) = endpoints.get(provider) else {
            let known: Vec<_> = endpoints.keys().map(|name| format!("{name}:NAME")).collect();
            let given = self.model().unwrap_or_default();
            return Err(format!(
                "the model {given:?} names no provider: write {}, claude-code, codex or opencode",
                known.join(", ")
            ));
        };
        if name.is_empty() {
            return Err(format!("the model has no name: write {provider}:NAME"));
        }
        let endpoint = endpoint.as_ref()?;
        let own_name = own.map_or("", |(_, name)| name);
        let meant = claude_alias(name).filter(|_| endpoint.has_anthropic_names(own_name));
        Ok(Target::Api(endpoint, meant.unwrap_or(name).to_owned()))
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
        let context = control.tool_context(request.name());
        let extra_tools =
            self.extra_tools.as_ref().map(|make| make(self, request, control)).unwrap_or_default();
        let turn_context = TurnContext {
            router: self,
            context: &context,
            extra_tools: &extra_tools,
            supervisor: control.supervisor.as_ref(),
        };
        let (turn, transcript) = Conversation::answer(request, turn_context).await;
        drop(extra_tools);
        context.end_jobs().await;
        let outcome = turn.into_outcome(request.name(), request.setup.schema.is_some());
        Outcome { transcript, footprint: context.footprint(), ..outcome }
    }
}

fn split(model: &str) -> (&str, &str) {
    model.split_once(':').unwrap_or((model, ""))
}

fn claude_alias(name: &str) -> Option<&'static str> {
    CLAUDE_ALIASES.iter().find(|(alias, _)| *alias == name).map(|(_, model)| *model)
}

impl Agent for Router {
    fn run<'a>(&'a self, request: &'a Request, control: &'a Control) -> Running<'a> {
        Box::pin(async move {
            let meter = Arc::new(self.meter(control.supervisor.clone()));
            // A subagent's fatal fault stops the agent by this token, which is no cancellation of the call.
            let cancel = control.cancel.child_token();
            let control = Control { supervisor: meter.clone(), cancel, ..control.clone() };
            let model = request.setup.chosen_model();
            let mut outcome = match self.route(model) {
                Ok(Target::Program(route)) => {
                    self.tell_of_unknown_alias(model, meter.as_ref());
                    // Boxed, so that the built-in agent's future does not carry the room for it.
                    Box::pin(route.run(request, &control)).await
                }
                _ => self.run_built_in(request, &control).await,
            };
            meter.settle(&mut outcome);
            outcome
        })
    }

    fn check_model(&self, model: Option<&str>) -> Result<(), String> {
        match self.route(model)? {
            Target::Api(endpoint, _) => endpoint.check_key(),
            Target::Program(route) => route.program.find().map(drop).map_err(|error| error.to_string()),
        }
    }

    fn check_price(&self, model: Option<&str>) -> Result<(), String> {
        match self.route(model)? {
            // OpenRouter states the cost of each request.
            Target::Api(endpoint, _) if endpoint.is_openrouter() => Ok(()),
            Target::Api(_, name) => {
                self.cost_of(model, Usage::new(1, 1)).map(drop).ok_or_else(|| unknown_price(&name))
            }
            Target::Program(route) => route.check_price(),
        }
    }

    fn cost_of(&self, model: Option<&str>, usage: Usage) -> Option<Dollars> {
        let prices = &self.shared.prices;
        match self.route(model).ok()? {
            Target::Api(endpoint, name) => {
                prices.cost(&endpoint.provider, Some(&endpoint.base_url), &name, usage, 0)
            }
            Target::Program(route) => route.cost(route.model.as_deref()?, usage),
        }
    }

    fn can_continue(&self, _model: Option<&str>) -> bool {
        true
    }

    fn can_go_on(&self, model: Option<&str>) -> bool {
        self.converses(model)
    }
}
