//! The settings that a user can choose. Each stands once, and gives its flag, its key in the
//! config, its environment variable and its field in a stored launch.

use std::time::Duration;

#[cfg(feature = "cli")]
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::{Deserialize, Serialize};

use super::values::{count, dollars, seconds, text, whole_number};
use crate::agent::{Dollars, Effort, Mode};

macro_rules! choices {
    ($($(#[doc = $about:literal])* pub struct $name:ident under $heading:literal {$(
        $(#[doc = $help:literal])*
        $(#[flag($($flag:tt)*)])?
        $field:ident: $type:ty = $parse:expr, $placeholder:literal $(, $variable:literal)?;
    )*})*) => {$(
        // A doc comment here would replace the help of each command that has these flags.
        $(#[cfg_attr(not(feature = "cli"), doc = $about)])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        #[cfg_attr(feature = "cli", derive(clap::Args), command(next_help_heading = $heading))]
        pub struct $name {$(
            $(#[doc = $help])*
            #[cfg_attr(feature = "cli", arg(long, value_name = $placeholder, value_parser = $parse, $($($flag)*)?))]
            #[serde(skip_serializing_if = "Option::is_none")]
            pub $field: Option<$type>,
        )*}

        impl $name {
            const FIELDS: &[&str] = &[$(stringify!($field)),*];

            /// These choices, with `others` for what they leave open.
            pub fn or(self, others: Self) -> Self {
                Self { $($field: self.$field.or(others.$field)),* }
            }

            /// None if it has no such field.
            fn set(&mut self, field: &str, value: &str) -> Option<Result<(), String>> {
                match field {
                    $(stringify!($field) => Some($parse(value).map(|value| self.$field = Some(value))),)*
                    _ => None,
                }
            }

            /// A variable is read only for what is still open, so a flag also overrides a malformed one.
            fn or_environment(self, _variables: Variables<'_>) -> Result<Self, String> {
                Ok(Self { $($field: self.$field $(
                    .map_or_else(|| read_variable(_variables, $variable, $parse), |chosen| Ok(Some(chosen)))?
                )?),* })
            }
        }
    )*};
}

choices! {
    /// What answers the calls, and what it may do.
    pub struct AgentChoices under "Agents" {
        /// openai:NAME, anthropic:NAME, claude-code, codex or opencode [env: KINFLOW_MODEL]
        model: String = text, "PROVIDER:NAME", "KINFLOW_MODEL";
        /// Where the model's server is
        base_url: String = text, "URL";
        /// How hard models think, unless a call or its profile says [default: the model's own]
        #[flag(value_parser = one_of(Effort::ALL.map(Effort::as_str), str::parse::<Effort>))]
        effort: Effort = str::parse::<Effort>, "LEVEL";
        /// What agents may do without asking [default: ask]
        #[flag(value_parser = one_of(Mode::ALL.map(Mode::as_str), str::parse::<Mode>))]
        mode: Mode = str::parse::<Mode>, "MODE";
        /// How long a model may be silent before its request is sent again [default: 300]
        idle_timeout: Duration = seconds, "SECONDS";
        /// The longest wait for a provider's usage limit to end [default: 21600]
        max_wait: Duration = seconds, "SECONDS";
    }

    /// The limits of a run.
    pub struct CapChoices under "Caps" {
        /// Agents and commands in flight at once [default: 6] [env: WORKFLOW_MAX_PARALLEL]
        max_parallel: usize = count::<usize>, "N", "WORKFLOW_MAX_PARALLEL";
        /// Agents that a run may start; replayed ones are free [default: 64] [env: WORKFLOW_MAX_AGENTS]
        max_agents: u64 = whole_number, "N", "WORKFLOW_MAX_AGENTS";
        /// Tokens in and out, over all agents
        max_tokens: u64 = count::<u64>, "N";
        /// What a run may cost, over all agents
        max_cost: Dollars = dollars, "DOLLARS";
        /// Time limit for the whole run, less its pauses and waits [default: 600] [env: WORKFLOW_TIMEOUT]
        timeout: Duration = seconds, "SECONDS", "WORKFLOW_TIMEOUT";
        /// Time limit for script code that runs without waiting for an agent [default: 3] [env: WORKFLOW_STALL]
        stall: Duration = seconds, "SECONDS", "WORKFLOW_STALL";
        /// Memory limit for the script's values [default: 512]
        max_memory: usize = count::<usize>, "MIB";
    }

    /// The time limits of single steps.
    pub struct StepChoices under "Caps" {
        /// Time limit for a person to answer a question or an approval node [default: 1800]
        approval_timeout: Duration = seconds, "SECONDS";
        /// Time limit for each attempt of a package's node that has no timeoutMs [default: 1800]
        node_timeout: Duration = seconds, "SECONDS";
    }
}

impl AgentChoices {
    pub fn provider(&self) -> Option<&str> {
        self.model.as_deref()?.split(':').next()
    }
}

/// Looks up an environment variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// All that one source of settings says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choices {
    #[serde(flatten)]
    pub agents: AgentChoices,
    #[serde(flatten)]
    pub caps: CapChoices,
    #[serde(flatten)]
    pub steps: StepChoices,
}

impl Choices {
    /// As the config spells them.
    pub(super) fn keys() -> impl Iterator<Item = String> {
        let fields = [AgentChoices::FIELDS, CapChoices::FIELDS, StepChoices::FIELDS].into_iter().flatten();
        fields.map(|field| field.replace('_', "-"))
    }

    /// These choices, with `others` for what they leave open.
    pub fn or(self, others: Self) -> Self {
        Self {
            agents: self.agents.or(others.agents),
            caps: self.caps.or(others.caps),
            steps: self.steps.or(others.steps),
        }
    }

    /// None if there is no such key.
    pub fn set(&mut self, key: &str, value: &str) -> Option<Result<(), String>> {
        let field = Some(key).filter(|key| !key.contains('_'))?.replace('-', "_");
        (self.agents.set(&field, value))
            .or_else(|| self.caps.set(&field, value))
            .or_else(|| self.steps.set(&field, value))
    }

    pub(super) fn or_environment(self, variables: Variables<'_>) -> Result<Self, String> {
        Ok(Self {
            agents: self.agents.or_environment(variables)?,
            caps: self.caps.or_environment(variables)?,
            steps: self.steps.or_environment(variables)?,
        })
    }
}

fn read_variable<T>(
    variables: Variables<'_>,
    name: &str,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Option<T>, String> {
    let value = variables(name).filter(|value| !value.trim().is_empty());
    let read = |value: String| {
        parse(value.trim()).map_err(|advice| format!("invalid value '{value}' for {name}: {advice}"))
    };
    value.map(read).transpose()
}

/// Lets the help and the shell completions list the values.
#[cfg(feature = "cli")]
fn one_of<T: Clone + Send + Sync + 'static, const N: usize>(
    names: [&'static str; N],
    parse: fn(&str) -> Result<T, String>,
) -> impl TypedValueParser {
    PossibleValuesParser::new(names).try_map(move |name| parse(&name))
}
