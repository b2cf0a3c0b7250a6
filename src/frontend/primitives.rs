//! Rules of the primitives that the lints and the interpreter must agree on.

/// The keys that `opts` of `agent` may have.
pub const AGENT_OPTIONS: &[&str] = &[
    "label",
    "agentType",
    "model",
    "schema",
    "isolation",
    "publish",
    "phase",
    "timeout",
    "retries",
    "check",
    "worktree",
];

/// Whether `name` has 1 to 64 letters, digits and `._-`, begins with a letter or digit, and holds no `..`.
pub fn is_artifact_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        && !name.contains("..")
}
