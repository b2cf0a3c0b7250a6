//! What the front end must be told about the world that a script will run in.

/// The names that the interpreter binds, by owner.
///
/// The owner of a global name is `""`. A module (`json`) owns its members, and a type (`str`,
/// `dict`, `Counter`, `Match`) owns its methods and attributes.
///
/// A declaration reads like a Python header without `self`: `split(sep=None, maxsplit=-1) ->
/// list[str]`, with `/`, `*`, `*args` and `**kwargs` as in Python and `=...` for an optional
/// parameter that has no default. A value is `args: str`, a module `json: module`. The result
/// type is left out where it depends on the arguments.
pub trait Library {
    fn declaration(&self, owner: &str, name: &str) -> Option<&'static str>;
    fn names(&self, owner: &str) -> Vec<&'static str>;
    /// Whether any type has a method or attribute of this name.
    fn has_member(&self, name: &str) -> bool;
    /// What is wrong with a regular expression, if `re.compile` would raise.
    fn pattern_error(&self, _pattern: &str, _is_verbose: bool) -> Option<String> {
        None
    }
}

pub struct Environment<'a> {
    pub library: &'a dyn Library,
    /// The profile names that `agentType` may take.
    pub profiles: &'a [String],
    pub max_agents: u64,
    /// Replayed calls count against no cap, so a resumed run may make more calls than the cap.
    pub resuming: bool,
}
