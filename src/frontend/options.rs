//! The options of `agent` and `shell`. Each stands once, in [`OPTIONS`], which the lints, the
//! interpreter, the hash of a call, the type stubs and the language reference all read.

use super::package::RetryPolicy;

/// The options that the host acts on, checked for names and types.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallOptions {
    /// `agentType`.
    pub profile: Option<String>,
    pub model: Option<String>,
    /// One of [`EFFORTS`].
    pub effort: Option<String>,
    pub tools: Option<Vec<String>>,
    /// JSON text, with keys in the script's order.
    pub schema: Option<String>,
    pub thread: Option<String>,
    /// `isolation: "worktree"`; also set by `worktree`.
    pub isolated: bool,
    pub worktree: Option<String>,
    pub phase: Option<String>,
    /// In seconds: finite and above zero.
    pub timeout: Option<f64>,
    pub retries: u32,
    pub once: bool,
    pub policy: Policy,
}

/// What a package's node asks of its call beyond a script's options.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// Every agent node has one, in place of `retries`.
    pub retry: Option<RetryPolicy>,
    /// Every write is refused, under any mode.
    pub read_only: bool,
    pub output: Option<OutputCheck>,
    /// The named worktree is kept even when it is clean.
    pub keeps_worktree: bool,
    /// The schema to make up an answer from in a rehearsal, so that a loop passes.
    pub rehearsal_schema: Option<String>,
}

/// A demand on an answer that a schema cannot express.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OutputCheck {
    /// Any JSON value.
    Json,
    DecisionPacket,
    /// This plain file must be in the call's workspace.
    Artifact(String),
}

/// All the options of one call. Those outside `shared` differ from call to call, or are the
/// interpreter's own business.
#[derive(Default)]
pub struct GivenOptions {
    pub shared: CallOptions,
    pub label: Option<String>,
    pub publish: Option<String>,
    pub check: bool,
}

pub struct CallOption {
    pub name: &'static str,
    /// The primitives that take it.
    pub primitives: &'static [&'static str],
    pub kind: OptionKind,
    pub hashing: Hashing,
    /// Markdown.
    pub doc: &'static str,
}

type Store<T> = fn(&mut GivenOptions, T);

/// An option's type, with where a value of it goes.
#[derive(Clone, Copy)]
pub enum OptionKind {
    Text(Store<String>),
    /// Any value, as `str` would show it.
    Shown(Store<String>),
    Choice(&'static [&'static str], Store<String>),
    ArtifactName(Store<String>),
    /// A dict, stored as JSON text.
    Schema(Store<String>),
    Names(Store<Vec<String>>),
    Flag(Store<bool>),
    Seconds(Store<f64>),
    Count(Store<u32>),
}

/// Whether a recorded answer may serve a call that differs in this option.
#[derive(Clone, Copy)]
pub enum Hashing {
    /// It may: the option does not change what is asked.
    No,
    /// It may not. The host hashes what the option names, such as the profile.
    Resolved,
    /// It may not. This text is hashed, if the option is given.
    Value(fn(&CallOptions) -> Option<String>),
}

pub const EFFORTS: &[&str] = &["low", "medium", "high", "xhigh", "max"];

const AGENT: &[&str] = &["agent"];
const SHELL: &[&str] = &["shell"];
const BOTH: &[&str] = &["agent", "shell"];

pub static OPTIONS: &[CallOption] = &[
    CallOption {
        name: "label",
        primitives: BOTH,
        kind: OptionKind::Shown(|given, label| given.label = Some(label)),
        hashing: Hashing::No,
        doc: "The call's name in progress and failures. The default is the start of the prompt or command.",
    },
    CallOption {
        name: "agentType",
        primitives: AGENT,
        kind: OptionKind::Text(|given, profile| given.shared.profile = Some(profile)),
        hashing: Hashing::Resolved,
        doc: "A [profile](profiles.md). The default is `general`.",
    },
    CallOption {
        name: "model",
        primitives: AGENT,
        kind: OptionKind::Text(|given, model| given.shared.model = Some(model)),
        hashing: Hashing::Resolved,
        doc: "`PROVIDER:NAME`, or an alias or a bare name that stays with the run's [provider](models.md).",
    },
    CallOption {
        name: "effort",
        primitives: AGENT,
        kind: OptionKind::Choice(EFFORTS, |given, effort| given.shared.effort = Some(effort)),
        hashing: Hashing::Value(|options| options.effort.clone()),
        doc: "How much the model reasons. It goes before the profile's, and that before `--effort`.",
    },
    CallOption {
        name: "tools",
        primitives: AGENT,
        kind: OptionKind::Names(|given, tools| given.shared.tools = Some(tools)),
        hashing: Hashing::Value(|options| Some(serde_json::Value::from(options.tools.clone()?).to_string())),
        doc: "Replaces the profile's [tools](tools.md). `[]` is a bare model call.",
    },
    CallOption {
        name: "schema",
        primitives: AGENT,
        kind: OptionKind::Schema(|given, schema| given.shared.schema = Some(schema)),
        hashing: Hashing::Resolved,
        doc: "A JSON Schema that the result must meet.",
    },
    CallOption {
        name: "thread",
        primitives: AGENT,
        kind: OptionKind::Text(|given, thread| given.shared.thread = Some(thread)),
        hashing: Hashing::Value(|options| options.thread.clone()),
        doc: "A name. Calls that give the same one take turns in one conversation.",
    },
    CallOption {
        name: "isolation",
        primitives: AGENT,
        kind: OptionKind::Choice(&["worktree"], |given, _| given.shared.isolated = true),
        hashing: Hashing::Resolved,
        doc: "The agent edits its own [worktree](worktrees.md). It cannot be combined with `publish`.",
    },
    CallOption {
        name: "worktree",
        primitives: BOTH,
        kind: OptionKind::Text(|given, name| {
            (given.shared.worktree, given.shared.isolated) = (Some(name), true)
        }),
        hashing: Hashing::Resolved,
        doc: "A name. Calls that give the same one take turns in one worktree.",
    },
    CallOption {
        name: "publish",
        primitives: AGENT,
        kind: OptionKind::ArtifactName(|given, name| given.publish = Some(name)),
        hashing: Hashing::No,
        doc: "Publishes the result under this name, and returns `{\"ref\": path, \"summary\": text}` in its place.",
    },
    CallOption {
        name: "phase",
        primitives: BOTH,
        kind: OptionKind::Shown(|given, phase| given.shared.phase = Some(phase)),
        hashing: Hashing::No,
        doc: "The phase to list the call under.",
    },
    CallOption {
        name: "timeout",
        primitives: BOTH,
        kind: OptionKind::Seconds(|given, seconds| given.shared.timeout = Some(seconds)),
        hashing: Hashing::No,
        doc: "Seconds for each attempt, less the time spent waiting for a person. Past it, the attempt fails.",
    },
    CallOption {
        name: "retries",
        primitives: AGENT,
        kind: OptionKind::Count(|given, count| given.shared.retries = count),
        hashing: Hashing::No,
        doc: "Further attempts after a failure. A failure that a retry mends is not reported, and the call counts \
            once against `--max-agents`.",
    },
    CallOption {
        name: "check",
        primitives: AGENT,
        kind: OptionKind::Flag(|given, check| given.check = check),
        hashing: Hashing::No,
        doc: "`True`: a failure raises `WorkflowError`.",
    },
    CallOption {
        name: "once",
        primitives: SHELL,
        kind: OptionKind::Flag(|given, once| given.shared.once = once),
        hashing: Hashing::No,
        doc: "`True`: once the command has finished, no resume runs it again.",
    },
];

/// The options that `agent` or `shell` takes.
pub fn options_of(primitive: &str) -> impl Iterator<Item = &'static CallOption> + Clone {
    OPTIONS.iter().filter(move |option| option.primitives.contains(&primitive))
}

/// All the options, in Markdown, for the language reference.
#[cfg(test)]
pub fn options_table() -> String {
    let row = |option: &CallOption| {
        let is_hashed = if matches!(option.hashing, Hashing::No) { "" } else { "yes" };
        let (primitives, value) = (option.primitives.join(", "), option.kind.description());
        format!("| `{}` | {primitives} | {value} | {is_hashed} | {} |\n", option.name, option.doc)
    };
    let head = "| option | of | value | hashed | meaning |\n|---|---|---|---|---|\n";
    OPTIONS.iter().map(row).fold(head.to_owned(), |table, row| table + &row)
}

impl CallOptions {
    /// The name and value of each given option that is hashed as it stands, in a fixed order.
    pub fn hashed(&self) -> Vec<(&'static str, String)> {
        let value = |option: &CallOption| match option.hashing {
            Hashing::Value(text) => Some((option.name, text(self)?)),
            Hashing::No | Hashing::Resolved => None,
        };
        OPTIONS.iter().filter_map(value).collect()
    }
}

impl OptionKind {
    /// Completes "it must be ...".
    pub fn description(self) -> String {
        match self {
            Self::Text(_) | Self::Shown(_) | Self::ArtifactName(_) => "a string".into(),
            Self::Choice([only], _) => format!("\"{only}\""),
            Self::Choice(choices, _) => format!("one of \"{}\"", choices.join("\", \"")),
            Self::Schema(_) => "a JSON Schema dict".into(),
            Self::Names(_) => "a list of strings".into(),
            Self::Flag(_) => "True or False".into(),
            Self::Seconds(_) => "a number of seconds above zero".into(),
            Self::Count(_) => "a whole number from 0 up".into(),
        }
    }
}

/// Whether `name` has 1 to 64 letters, digits and `._-`, begins with a letter or digit, and holds no `..`.
pub fn is_artifact_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        && !name.contains("..")
}
