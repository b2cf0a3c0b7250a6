//! The places where only some types will do.

use super::{
    Atom, DICT_VIEW, EXCEPTION, FactKind, Flow, ITERATOR, Value,
    lists::{Run, total},
};
use crate::frontend::{Span, outline::Count};

/// How far into a value [`Flow::expect_json`] looks.
const JSON_DEPTH: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    Awaitable,
    Callable,
    Prompt,
    CommandWord,
    Question,
    Choices,
    Choice,
    Args,
    Options,
    Thunks,
    Thunk,
    Items,
    Stage,
    JoinedItem,
    AddedToText,
    JsonText,
    JsonValue,
    SearchedText,
    Sized,
    RangeBound,
    SummedItem,
    SortedItem,
    SetItem,
    Iterable,
    Indexable,
    Sliceable,
    Position,
    SliceBound,
    Mapping,
    Container,
    Calculated,
    ComparedToNumber,
    AddedToDict,
    SoughtInText,
    Affix,
    Key,
    Exception,
}

impl Expected {
    /// False only for what is certain to raise there.
    fn admits(self, atom: &Atom) -> bool {
        let is_collection = matches!(atom, Atom::List(..) | Atom::Dict(..) | Atom::Str(_));
        let may_be_collection = is_collection
            || (matches!(atom, Atom::Other(name) if *name != EXCEPTION)
                && !atom.is_number()
                && !atom.is_callable());
        let has_positions =
            may_be_collection && !matches!(atom, Atom::List(_, ITERATOR | DICT_VIEW | "set" | "frozenset"));
        match self {
            Self::Awaitable => false,
            Self::AddedToDict => matches!(atom, Atom::Other("Counter")),
            Self::Affix => matches!(atom, Atom::Str(_) | Atom::List(_, "tuple")),
            Self::Callable | Self::Thunk | Self::Stage => atom.is_callable(),
            Self::Prompt | Self::JoinedItem | Self::AddedToText | Self::SearchedText | Self::SoughtInText => {
                atom.is_str()
            }
            Self::CommandWord | Self::Question | Self::Choice | Self::Args => atom.is_str(),
            Self::Choices => matches!(atom, Atom::List(..) | Atom::Dict(..) | Atom::None),
            Self::Options => matches!(atom, Atom::Dict(..) | Atom::None),
            Self::Thunks => matches!(atom, Atom::List(..) | Atom::Dict(..)),
            Self::Items | Self::Iterable | Self::Container => may_be_collection,
            Self::JsonText => matches!(atom, Atom::Str(_) | Atom::Other("bytes")),
            Self::JsonValue => match atom {
                Atom::List(_, kind) => matches!(*kind, "list" | "tuple"),
                _ => !atom.is_callable() && !matches!(atom, Atom::Instance { .. } | Atom::Other(EXCEPTION)),
            },
            Self::Sized => may_be_collection && !matches!(atom, Atom::List(_, ITERATOR)),
            Self::RangeBound => matches!(atom, Atom::Int(_) | Atom::Bool(_)),
            Self::SummedItem | Self::Calculated | Self::ComparedToNumber | Self::Exception => !is_collection,
            Self::SortedItem => !matches!(atom, Atom::Dict(..) | Atom::Instance { .. }),
            Self::SetItem | Self::Key => !matches!(atom, Atom::Dict(..) | Atom::List(_, "list" | "set")),
            // `list[str]` is a subscript too.
            Self::Indexable => has_positions || matches!(atom, Atom::Builtin { .. } | Atom::Class(_)),
            Self::Sliceable => has_positions && !matches!(atom, Atom::Dict(..)),
            Self::SliceBound => matches!(atom, Atom::Int(_) | Atom::Bool(_) | Atom::None),
            Self::Mapping => matches!(atom, Atom::Dict(..) | Atom::Other("Counter")),
            Self::Position => matches!(atom, Atom::Int(_) | Atom::Bool(_) | Atom::Other("slice")),
        }
    }
}

impl Flow<'_> {
    pub(super) fn expect(&mut self, value: &Value, span: Span, expected: Expected) {
        // Elsewhere a deferred call lacks its `await`, but as a stage it is simply the wrong thing.
        let is_call = expected == Expected::Stage && value.all(|atom| matches!(atom, Atom::Pending(_)));
        if let Some(found) = value.misfit(|atom| expected.admits(atom)).or(is_call.then_some("call")) {
            self.record(span, FactKind::WrongType { found, expected });
        }
    }

    /// For an operation that happens `count` times.
    pub(super) fn expect_times(&mut self, value: &Value, count: Count, span: Span, expected: Expected) {
        if count.max != Some(0) {
            let height = self.control.height();
            self.control.open(count, 0, true);
            self.expect(value, span, expected);
            self.control.close_to(height);
        }
    }

    pub(super) fn expect_items(&mut self, runs: &[Run], span: Span, expected: Expected) {
        let item = self.union(runs);
        self.expect_times(&item, total(runs), span, expected);
    }

    /// What `json.dumps` is given, and the values that are sure to be in it.
    pub(super) fn expect_json(&mut self, value: &Value, span: Span, depth: u32) {
        self.expect(value, span, Expected::JsonValue);
        let inner: Vec<_> =
            match value.only().filter(|_| depth < JSON_DEPTH && !self.control.is_silent && self.spend(1)) {
                Some(Atom::Dict(id, _)) => self
                    .dict_runs(*id, span)
                    .into_iter()
                    .map(|(keys, values)| Run::new(values, keys.count))
                    .collect(),
                Some(Atom::List(_, "list" | "tuple")) => self.runs(value, span),
                _ => return,
            };
        for run in inner.iter().filter(|run| run.count.min > 0) {
            self.expect_json(&run.value, span, depth + 1);
        }
    }
}
