//! Schema V1 as types. The JSON Schema that checks a file, and that editors get, is made from them,
//! so their doc comments are what an editor shows.

use std::sync::{Arc, LazyLock};

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub(super) const NAME: &str = "^[a-z][a-z0-9_]{0,63}$";
pub(super) const NODE_ID: &str = "^[A-Za-z0-9][A-Za-z0-9._-]*$";
pub(super) const PACKAGE_ID: &str = "^[a-z0-9]+(-[a-z0-9]+)*$";
pub(super) const MODEL: &str = "^[A-Za-z0-9][A-Za-z0-9._:/-]*$";
pub(super) const NOT_BLANK: &str = r"\S";

/// What [`PACKAGE_ID`] matches, for a name that is looked up before any file is read.
pub fn is_package_id(name: &str) -> bool {
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'));
    name.len() <= 64 && name.split('-').all(is_word)
}

/// A workflow package's graph of agents and approvals.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields, title = "WORKFLOW.yaml")]
pub(super) struct Definition {
    #[schemars(extend("const" = 1))]
    pub schema_version: u8,
    pub workflow: Identity,
    /// Strings that every run must be given, with `--param NAME=VALUE`.
    #[schemars(length(min = 1, max = 32), inner(regex(pattern = NAME)), extend("uniqueItems" = true))]
    pub parameters: Option<Vec<String>>,
    /// Nodes that are ready at the same time start in this order.
    #[schemars(length(min = 1, max = 128))]
    pub nodes: Vec<Node>,
    #[schemars(length(max = 512))]
    pub edges: Vec<Edge>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Identity {
    /// The same as the folder's name, and as `name` in WORKFLOW.md.
    #[schemars(length(max = 64), regex(pattern = PACKAGE_ID))]
    pub id: String,
    #[schemars(length(min = 1, max = 200))]
    pub name: String,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Node {
    Agent(Arc<AgentNode>),
    Approval(Arc<ApprovalNode>),
    Loop(Box<LoopNode>),
    // Its faults have been reported, and the rest of the file can still be checked.
    #[serde(untagged)]
    #[schemars(skip)]
    Unreadable(Value),
}

/// One agent.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct AgentNode {
    #[schemars(length(max = 128), regex(pattern = NODE_ID))]
    pub id: String,
    /// The agent CLI to run on, unless `--model` is given.
    pub(super) runtime: Runtime,
    /// A node that may write runs alone.
    pub access: Access,
    /// Sent as it is. Inputs follow it as data.
    #[schemars(length(max = 65536), regex(pattern = NOT_BLANK))]
    pub prompt: String,
    /// For each attempt. Without it, `--node-timeout` applies.
    #[schemars(range(min = 1000, max = 86_400_000))]
    pub timeout_ms: Option<u64>,
    #[schemars(length(max = 128), regex(pattern = MODEL))]
    pub(super) model: Option<String>,
    /// What the node must produce. Only a declared output can be bound to an input.
    pub output: Option<Output>,
    pub(super) retry: Option<RetryPolicy>,
    pub(super) join: Option<Join>,
    /// The name of a git worktree that the run makes and keeps.
    #[schemars(regex(pattern = NAME))]
    pub workspace: Option<String>,
    /// The workflow's parameters that this node gets as inputs.
    #[schemars(length(min = 1, max = 32), inner(regex(pattern = NAME)), extend("uniqueItems" = true))]
    pub parameters: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Runtime {
    Codex,
    ClaudeCode,
    Opencode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    ReadOnly,
    WorkspaceWrite,
}

/// `all` needs every incoming edge to be taken. `any` waits for all of them, and needs one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Join {
    #[default]
    All,
    Any,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schemars(deny_unknown_fields)]
pub enum Output {
    Text {},
    Json {
        /// A JSON Schema, or the path of one in the package.
        #[schemars(extend("type" = ["object", "string"]))]
        schema: Option<Value>,
    },
    DecisionPacket {},
    Artifact {
        /// The file that the node must leave in the workspace.
        path: String,
    },
    Choice {
        /// Each needs an edge with `when`.
        #[schemars(length(min = 2, max = 32), inner(regex(pattern = NAME)), extend("uniqueItems" = true))]
        choices: Vec<String>,
    },
}

/// Further attempts after a failure, with a wait that doubles.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct RetryPolicy {
    #[schemars(range(min = 1, max = 5))]
    pub max_attempts: u32,
    #[schemars(range(max = 300_000))]
    pub initial_backoff_ms: u64,
    #[schemars(range(max = 300_000))]
    pub max_backoff_ms: u64,
    /// Says that running the node twice does no harm.
    #[schemars(extend("const" = true))]
    safe_to_repeat: bool,
    /// The failures to try again after. Without it, all three.
    pub on: Option<Vec<FailureCode>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum FailureCode {
    #[serde(rename = "NODE_OUTPUT_INVALID")]
    OutputInvalid,
    #[serde(rename = "NODE_EXIT_NONZERO")]
    ExitNonzero,
    #[serde(rename = "NODE_TIMEOUT")]
    Timeout,
}

/// A question that a person answers before the nodes after it run.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct ApprovalNode {
    #[schemars(length(max = 128), regex(pattern = NODE_ID))]
    pub id: String,
    #[schemars(length(max = 2000), regex(pattern = NOT_BLANK))]
    pub question: String,
    pub(super) join: Option<Join>,
}

/// A body that runs again, with feedback, until its decision passes.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub(super) struct LoopNode {
    #[schemars(length(max = 128), regex(pattern = NODE_ID))]
    pub id: String,
    #[schemars(range(min = 1, max = 5))]
    pub max_iterations: u8,
    pub body: Body,
    pub decision: LoopDecision,
    pub feedback: LoopFeedback,
    pub result: LoopResult,
}

/// Agents and approvals. Its edges have no `when`.
#[derive(Deserialize, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Body {
    #[schemars(length(min = 1, max = 128))]
    pub nodes: Vec<Node>,
    #[schemars(length(max = 512))]
    pub edges: Vec<Edge>,
}

/// The last node of the body, and its two choices.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub(super) struct LoopDecision {
    pub node: String,
    pub pass_choice: String,
    pub revise_choice: String,
}

/// The output that the next iteration gets as an input.
#[derive(Deserialize, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct LoopFeedback {
    pub from: String,
    pub to: String,
    #[schemars(regex(pattern = NAME))]
    pub input: String,
}

/// The node whose output, in the iteration that passes, is the loop's.
#[derive(Deserialize, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct LoopResult {
    pub node: String,
}

/// `to` waits for `from`.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Edge {
    pub from: String,
    pub to: String,
    /// The name under which `to` gets the output of `from`.
    #[schemars(regex(pattern = NAME))]
    pub input: Option<String>,
    pub when: Option<Condition>,
}

/// The edge is taken only if `from` makes this choice.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Condition {
    pub choice: String,
}

impl Node {
    pub fn id(&self) -> &str {
        match self {
            Self::Agent(agent) => &agent.id,
            Self::Approval(approval) => &approval.id,
            Self::Loop(repeat) => &repeat.id,
            Self::Unreadable(value) => value["id"].as_str().unwrap_or_default(),
        }
    }

    pub fn as_agent(&self) -> Option<&AgentNode> {
        if let Self::Agent(agent) = self { Some(agent) } else { None }
    }

    pub fn join(&self) -> Join {
        match self {
            Self::Agent(agent) => agent.join.unwrap_or_default(),
            Self::Approval(approval) => approval.join.unwrap_or_default(),
            Self::Loop(_) | Self::Unreadable(_) => Join::All,
        }
    }
}

impl AgentNode {
    pub fn runtime(&self) -> &'static str {
        match self.runtime {
            Runtime::Codex => "codex",
            Runtime::ClaudeCode => "claude-code",
            Runtime::Opencode => "opencode",
        }
    }

    /// Its runtime and model, as `--model` would name them.
    pub fn declared_model(&self) -> String {
        let runtime = self.runtime();
        self.model.as_ref().map_or_else(|| runtime.to_owned(), |model| format!("{runtime}:{model}"))
    }

    pub fn may_write(&self) -> bool {
        self.access == Access::WorkspaceWrite
    }

    /// Without a declared policy, only a node that cannot write is tried again, on invalid output.
    pub fn retry_policy(&self) -> RetryPolicy {
        self.retry.clone().unwrap_or_else(|| RetryPolicy {
            max_attempts: if self.may_write() { 1 } else { 2 },
            initial_backoff_ms: 0,
            max_backoff_ms: 0,
            safe_to_repeat: true,
            on: Some(vec![FailureCode::OutputInvalid]),
        })
    }
}

impl Output {
    /// Its `type`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Text {} => "text",
            Self::Json { .. } => "json",
            Self::DecisionPacket {} => "decision_packet",
            Self::Artifact { .. } => "artifact",
            Self::Choice { .. } => "choice",
        }
    }

    /// The JSON Schema that the agent's answer must meet, as text.
    pub fn answer_schema(&self) -> Option<String> {
        match self {
            Self::Json { schema } => schema.as_ref().map(Value::to_string),
            Self::DecisionPacket {} => Some(super::packet::SCHEMA.clone()),
            Self::Choice { choices } => Some(Self::choice_schema(choices).to_string()),
            Self::Text {} | Self::Artifact { .. } => None,
        }
    }

    pub fn choice_schema(choices: &[String]) -> Value {
        let properties = json!({"choice": {"type": "string", "enum": choices}});
        json!({"type": "object", "properties": properties, "required": ["choice"], "additionalProperties": false})
    }
}

impl FailureCode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::OutputInvalid => "NODE_OUTPUT_INVALID",
            Self::ExitNonzero => "NODE_EXIT_NONZERO",
            Self::Timeout => "NODE_TIMEOUT",
        }
    }
}

/// The JSON Schema of `WORKFLOW.yaml`.
pub fn json_schema() -> &'static Value {
    static SCHEMA: LazyLock<Value> = LazyLock::new(schema_of::<Definition>);
    &SCHEMA
}

pub(super) fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with_transform(RecursiveTransform(forbid_null))
        .with_transform(RecursiveTransform(branch_on_tag));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// An optional field may be left out, but may not be null. `format` only names a Rust integer.
fn forbid_null(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.shift_remove("format");
    if let Some(Value::Array(options)) = schema.get_mut("anyOf")
        && let [Value::Object(value), null] = &mut options[..]
        && null["type"] == "null"
    {
        let own = std::mem::take(value);
        schema.shift_remove("anyOf");
        for (keyword, value) in own {
            schema.entry(keyword).or_insert(value);
        }
    }
    if let Some(Value::Array(options)) = schema.get_mut("enum") {
        options.retain(|option| !option.is_null());
    }
    if let Some(Value::Array(types)) = schema.get("type")
        && let [only, null] = &types[..]
        && null == "null"
    {
        schema.insert("type".into(), only.clone());
    }
}

/// With `oneOf`, all that a validator can say of a faulty node is that it is no kind of node.
fn branch_on_tag(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    let Some(keyword) = ["oneOf", "anyOf"].into_iter().find(|keyword| schema.contains_key(*keyword)) else {
        return;
    };
    let Some(variants) = schema[keyword].as_array() else { return };
    let tag_of = |variant: &Value, tag: &str| variant["properties"][tag].get("const").cloned();
    let is_tag = |tag: &&str| variants.iter().all(|variant| tag_of(variant, tag).is_some());
    let Some(tag) = ["kind", "type"].into_iter().find(is_tag) else { return };
    let names: Vec<_> = variants.iter().filter_map(|variant| tag_of(variant, tag)).collect();
    let branch = |(name, variant)| json!({"if": {"type": "object", "required": [tag], "properties": {tag: {"const": name}}}, "then": variant});
    let branches: Vec<_> = names.iter().zip(variants).map(branch).collect();
    schema.shift_remove(keyword);
    schema.extend(Map::from_iter([
        ("type".into(), "object".into()),
        ("required".into(), json!([tag])),
        ("properties".into(), json!({tag: {"enum": names}})),
        ("allOf".into(), branches.into()),
    ]));
}
