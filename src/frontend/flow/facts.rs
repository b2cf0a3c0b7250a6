//! What the analysis saw. The lints judge it.

use std::rc::Rc;

use foldhash::HashSet;

use super::{
    Expected, Shape, Text,
    signature::{Keyword, Mismatch},
    value::{Atom, Taint, Value},
};
use crate::frontend::{
    Span,
    ast::{Function, Name},
    outline::{Count, Outline},
};

#[derive(Default)]
pub struct Facts<'a> {
    /// In the order that they happen. A helper's facts are here once for each call of it.
    pub seen: Vec<Fact<'a>>,
    /// Indexed by [`Atom::Pending`].
    pub deferred: Vec<Deferred>,
    /// Indexed by [`Value::answer`].
    pub runs: Vec<AgentRun>,
    /// Every name that may be published, in order.
    pub published: Vec<Text>,
    /// Whether a function went where the analysis could not see its calls.
    pub has_unseen_calls: bool,
    /// The most agents that some stretch of the script is certain to run once it is reached.
    pub widest_stretch: u64,
    pub outline: Outline,
    /// What `main` returns.
    pub result: Shape,
    /// The statement in which the budget ran out.
    pub abandoned_at: Option<Span>,
    /// The attribute names that the script itself defines.
    pub own_attributes: HashSet<&'a str>,
    /// The strings and keywords in the text, but for those that only look a key up.
    pub written_texts: HashSet<&'a str>,
    /// The literal keys that were at least once looked up in something that may have them.
    pub found_keys: HashSet<Span>,
}

impl Facts<'_> {
    /// False if the analysis gave up, so that nothing follows from what it did not see.
    pub fn is_complete(&self) -> bool {
        self.abandoned_at.is_none()
    }
}

pub struct Fact<'a> {
    pub kind: FactKind<'a>,
    pub span: Span,
    /// Every run that has not failed before gets here, and no `try` is around it.
    pub is_certain: bool,
    /// A `try` around it catches the `TypeError` or `AttributeError` of a wrong type.
    pub is_caught: bool,
}

pub enum FactKind<'a> {
    /// A value that may be a deferred call or a branch's None was used.
    Use {
        value: Value,
        role: Role,
    },
    /// An attribute that the library does not declare for everything that the receiver may be.
    Attribute {
        receiver: Value,
        name: &'a str,
        of: Span,
    },
    /// A dict was asked for a key that it is not known to have.
    MissingKey {
        key: String,
        known: Vec<String>,
        origin: DictOrigin,
        raises: bool,
        /// Code that was not followed may have added the key.
        is_doubtful: bool,
    },
    /// A string was indexed by a string.
    KeyOfString {
        of: Span,
        /// False if it may also be something else than an agent's prose.
        is_always: bool,
    },
    /// `isinstance` asked whether a value is a dict or a list.
    TestedForData {
        is_prose: bool,
    },
    /// A collection stands where the words around it, or its name, call for a count.
    InPlaceOfCount,
    /// A collection and a number were compared with `==` or `!=`.
    EqualToNumber {
        found: &'static str,
    },
    /// A dict was unpacked, or something without a number was where the target's name calls for a position.
    UnpackedWithoutPosition {
        is_dict: bool,
    },
    /// A variable was read that nothing can have assigned yet.
    Unbound(&'a Name),
    /// An answer that is one of `choices`, or with None a bool, was compared with another string.
    UnknownChoice {
        text: String,
        choices: Option<Rc<[Rc<str>]>>,
    },
    /// A value cannot have as many items as there are targets.
    UnpackedWrongly {
        targets: usize,
        items: Count,
    },
    /// A string was unpacked. `is_known` if it is known not to have a character for each target.
    UnpackedText {
        is_known: bool,
    },
    /// A string that is not a literal was looped over as if it were a list.
    LoopOverText,
    /// A list was extended by the characters of an answer.
    ExtendedByText,
    /// The None that a method such as `append` gives was assigned.
    AssignedNone {
        method: &'a str,
    },
    /// The new string that a method such as `replace` gives was thrown away.
    DiscardedText {
        method: &'a str,
    },
    /// An f-string's field has a format spec. `is_literal` if the value is a string literal.
    Formatted {
        value: Value,
        spec: Text,
        is_literal: bool,
    },
    /// `%` was used on a known string.
    Percent {
        template: Text,
        values: Vec<Value>,
    },
    /// `format` was called on a known string.
    Template {
        text: Text,
        positional: usize,
        keywords: Vec<Rc<str>>,
    },
    /// A function of `re` was given a known string as its pattern.
    Pattern {
        text: Text,
        has_flags: bool,
    },
    /// A call's arguments do not fit the parameters.
    Mismatch {
        callee: String,
        signature: String,
        mismatch: Mismatch,
        is_thunk: bool,
    },
    /// A value was given where only some types will do.
    WrongType {
        found: &'static str,
        expected: Expected,
    },
    /// `agent` or `shell` was called with these options, keywords included.
    Options(&'static str, Rc<Snapshot>),
    /// `workflow` was called with these parameters. `is_open` if `**` adds others that are not known.
    WorkflowCall {
        name: Rc<str>,
        keywords: Vec<Keyword>,
        is_open: bool,
    },
    Publish {
        name: Value,
    },
    Ref {
        name: Value,
        published_before: usize,
    },
    /// `main` returned this; None stands for reaching its end.
    MainResult(Option<Value>),
    /// An awaited answer was thrown away, or put in a variable that nothing reads.
    Discarded {
        run: u32,
    },
    LateRead(LateRead<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// In a way that raises for None.
    Operated,
    /// The same, as one of the items of what is written there.
    Element,
    /// Turned into text.
    Shown,
    Tested,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DictOrigin {
    Script,
    /// `is_closed` if the schema forbids other keys.
    Answer {
        is_closed: bool,
    },
    /// What an agent with `publish` returns.
    Handle,
    /// What `shell` returns.
    Command,
}

/// A function that was made in a loop read a variable after the loop had moved it on.
pub struct LateRead<'a> {
    pub name: &'a Name,
    pub function: &'a Function,
    /// The `def` or the lambda.
    pub definition: Span,
    /// The same turn of the loop set the variable before it made the function.
    pub was_set_before: bool,
    /// `parallel` runs at least two of these functions, and each turn gave the variable another value.
    pub is_certain_to_matter: bool,
}

/// A call that starts only when it is awaited.
pub struct Deferred {
    /// The outermost call that gave it, where `await` belongs.
    pub span: Span,
    pub can_await: bool,
    pub is_awaited: bool,
    /// It was awaited, or went where it may have been.
    pub is_consumed: bool,
    /// It was made on a pass whose facts are not recorded.
    pub is_silent: bool,
}

pub struct AgentRun {
    pub span: Span,
    pub prompt: Value,
    pub options: Rc<Snapshot>,
    /// The number of its own answer.
    pub number: Taint,
    /// The latest answer that its prompt, its options or its being run depends on.
    pub depends_on: Taint,
    /// Equal for runs that follow each other with no condition or phase between.
    pub stretch: (u32, u32),
    /// The `for` that repeats it, if that is the innermost repetition and nothing ends it early.
    pub repeated_by: Option<Repetition>,
    /// Whether it can stand for more than one call.
    pub is_repeated: bool,
    /// The innermost `parallel` or `pipeline` around it.
    pub fan_out: Option<Span>,
}

#[derive(Clone, Copy)]
pub struct Repetition {
    pub span: Span,
    pub count: Count,
    pub answers_before: Taint,
    /// How many places in the loop give an answer.
    pub answers_per_turn: u32,
}

/// A value with what it held at one moment, such as options or a schema.
#[derive(Debug, Default)]
pub struct Snapshot {
    pub value: Value,
    pub span: Span,
    pub entries: Vec<Field>,
    pub items: Vec<Snapshot>,
    /// It is one container, and there is nothing in it but `entries` or `items`.
    pub is_complete: bool,
}

#[derive(Debug)]
pub struct Field {
    pub key: Rc<str>,
    pub key_span: Span,
    pub is_certain: bool,
    /// The script may have removed it again.
    pub may_be_gone: bool,
    pub content: Snapshot,
}

impl Snapshot {
    pub fn field(&self, key: &str) -> Option<&Field> {
        self.entries.iter().find(|field| &*field.key == key)
    }

    pub fn get(&self, key: &str) -> Option<&Snapshot> {
        self.field(key).map(|field| &field.content)
    }

    /// Whether the key has a value other than None, if that is known.
    pub fn has(&self, key: &str) -> Option<bool> {
        let Some(Field { content: Snapshot { value, .. }, is_certain, .. }) = self.field(key) else {
            return self.is_complete.then_some(false);
        };
        if value.all(Atom::is_none) {
            return Some(false);
        }
        (*is_certain && !value.any(|atom| atom.is_none() || *atom == Atom::Unknown)).then_some(true)
    }

    /// For an agent's options: whether it runs in a worktree, if that is known.
    pub fn is_isolated(&self) -> Option<bool> {
        match (self.has("isolation"), self.has("worktree")) {
            (Some(true), _) | (_, Some(true)) => Some(true),
            (isolation, worktree) => isolation.and(worktree),
        }
    }
}
