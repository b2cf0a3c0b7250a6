//! What the front end must be told about the world that a script will run in.

use std::cell::RefCell;

use foldhash::HashMap;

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
    fn pattern_error(&self, pattern: &str, is_verbose: bool) -> Option<String>;
}

pub struct Environment<'a> {
    pub library: &'a dyn Library,
    /// The profile names that `agentType` may take.
    pub profiles: &'a [String],
    pub max_agents: u64,
    /// Replayed calls count against no cap, so a resumed run may make more calls than the cap.
    pub resuming: bool,
}

impl Environment<'_> {
    /// The library searches its tables, and the analysis asks for the same few names at every step.
    pub(super) fn with_memory<T>(&self, analyze: impl FnOnce(&Environment<'_>) -> T) -> T {
        let library = Remembering { library: self.library, declarations: RefCell::default() };
        analyze(&Environment { library: &library, ..*self })
    }
}

type ByName<T> = HashMap<String, T>;

struct Remembering<'a> {
    library: &'a dyn Library,
    declarations: RefCell<ByName<ByName<Option<&'static str>>>>,
}

impl Library for Remembering<'_> {
    fn declaration(&self, owner: &str, name: &str) -> Option<&'static str> {
        let mut declarations = self.declarations.borrow_mut();
        if let Some(&known) = declarations.get(owner).and_then(|members| members.get(name)) {
            return known;
        }
        let found = self.library.declaration(owner, name);
        declarations.entry(owner.to_owned()).or_default().insert(name.to_owned(), found);
        found
    }

    fn names(&self, owner: &str) -> Vec<&'static str> {
        self.library.names(owner)
    }

    fn has_member(&self, name: &str) -> bool {
        self.library.has_member(name)
    }

    fn pattern_error(&self, pattern: &str, is_verbose: bool) -> Option<String> {
        self.library.pattern_error(pattern, is_verbose)
    }
}
