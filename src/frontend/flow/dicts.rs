//! Dicts, and snapshots of what containers hold.

use std::rc::Rc;

use super::{
    Atom, DictOrigin, FactKind, Field, Flow, Snapshot, Value,
    control::{Birth, ONCE, maybe},
    lists::Run,
    value::{Operand, Taint},
};
use crate::frontend::{Span, nearest};

/// Further keys count as not known.
pub const MAX_ENTRIES: usize = 100;
/// How many of the script's strings a key is compared with.
const MAX_COMPARED: usize = 1000;
const MAX_SNAPSHOT_DEPTH: u32 = 16;

#[derive(Clone)]
pub struct Dict {
    /// The keys that are known strings.
    pub entries: Vec<Entry>,
    /// Any other keys, and their values.
    pub rest: Option<(Value, Value)>,
    pub origin: DictOrigin,
    /// Keys that it is not known to have, and that the script has asked about.
    pub admitted: Vec<Rc<str>>,
    /// Covers which changes were made to it.
    pub taint: Taint,
    pub has_escaped: bool,
    /// A key was removed at some time, so none is certain.
    pub has_shrunk: bool,
    birth: Birth,
}

#[derive(Clone)]
pub struct Entry {
    pub key: Rc<str>,
    pub key_span: Span,
    pub content: Operand,
    pub is_certain: bool,
    /// The script removes this very key on some path.
    pub may_be_removed: bool,
}

impl Dict {
    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| &*entry.key == key)
    }

    fn has_only_known_keys(&self) -> bool {
        self.rest
            .as_ref()
            .is_none_or(|(keys, _)| keys.all(|key| matches!(key, Atom::Str(text) if text.exact().is_some())))
    }

    /// The keys that are known strings.
    fn keys(&self) -> impl Iterator<Item = &str> {
        let others = self.rest.iter().flat_map(|(keys, _)| keys.texts()).filter_map(|key| key.exact());
        self.entries.iter().map(|entry| &*entry.key).chain(others)
    }

    pub fn is_sure_to_have(&self, key: &str) -> bool {
        !self.has_shrunk && !self.has_escaped && self.entry(key).is_some_and(|entry| entry.is_certain)
    }
}

impl Flow<'_> {
    pub(super) fn new_dict(&mut self, origin: DictOrigin) -> usize {
        let birth = self.control.birth();
        self.dicts.push(Dict {
            entries: Vec::new(),
            rest: None,
            origin,
            admitted: Vec::new(),
            taint: 0,
            has_escaped: false,
            has_shrunk: false,
            birth,
        });
        self.dicts.len() - 1
    }

    /// `dict[key] = content`. Unless it `replaces`, an earlier value may stay.
    pub(super) fn put(&mut self, id: usize, key: &Operand, content: Operand, replaces: bool) {
        let is_straight = self.control.is_straight_since(self.dicts[id].birth);
        let taint =
            if is_straight { key.value.taint } else { key.value.taint.max(self.control.frame().taint) };
        self.dicts[id].taint = self.dicts[id].taint.max(taint);
        if self.dicts[id].has_escaped {
            self.escape(&content.value);
        }
        // Options and schemas are read in silent passes too, so a new dict keeps its constants.
        let stored = self.stored(content.value.clone());
        let value = if is_straight { content.value } else { stored };
        let Some(text) = key.value.exact_str().filter(|_| self.dicts[id].entries.len() < MAX_ENTRIES) else {
            return self.put_rest(id, &key.value, &value);
        };
        let is_certain = is_straight && replaces;
        match self.dicts[id].entries.iter().position(|entry| &*entry.key == text) {
            Some(index) => {
                let earlier = self.dicts[id].entries[index].content.value.vouched_for();
                let value = if is_certain { value } else { self.join(earlier, &value) };
                let entry = &mut self.dicts[id].entries[index];
                (entry.content, entry.is_certain) =
                    (Operand { value, ..content }, entry.is_certain || is_certain);
            }
            None => {
                let content = Operand { value, ..content };
                self.dicts[id].entries.push(Entry {
                    key: text.into(),
                    key_span: key.span,
                    content,
                    is_certain,
                    may_be_removed: false,
                });
            }
        }
    }

    pub(super) fn put_rest(&mut self, id: usize, key: &Value, value: &Value) {
        let (keys, values) = self.dicts[id].rest.take().unwrap_or_default();
        self.dicts[id].rest = Some((self.join(keys, key), self.join(values, value)));
        self.dicts[id].taint = self.dicts[id].taint.max(key.taint);
    }

    pub(super) fn put_named(
        &mut self,
        id: usize,
        key: &str,
        key_span: Span,
        content: Operand,
        replaces: bool,
    ) {
        self.put(id, &Operand { value: Value::of_str(key), span: key_span }, content, replaces);
    }

    pub(super) fn remove_key(&mut self, id: usize, key: &Value, is_only_target: bool) {
        let (dict, taint) = (&mut self.dicts[id], key.taint);
        if let Some(text) =
            key.exact_str().filter(|_| is_only_target && self.control.is_straight_since(dict.birth))
        {
            return dict.entries.retain(|entry| &*entry.key != text);
        }
        dict.entries.iter_mut().for_each(|entry| entry.may_be_removed |= key.exact_str() == Some(&entry.key));
        (dict.has_shrunk, dict.taint) = (true, dict.taint.max(taint).max(self.control.frame().taint));
    }

    /// `dict.update(source)`.
    pub(super) fn update(&mut self, id: usize, source: &Operand) {
        let is_one = source.value.atoms.len() == 1;
        for atom in source.value.atoms.iter().filter(|atom| !atom.is_none()) {
            if let Atom::Dict(other, _) = atom
                && !self.dicts[*other].has_escaped
            {
                let Dict { entries, rest, has_shrunk, taint, .. } = self.dicts[*other].clone();
                self.spend(entries.len());
                self.dicts[id].taint = self.dicts[id].taint.max(taint).max(source.value.taint);
                for Entry { key, key_span, content, is_certain, may_be_removed } in entries {
                    if may_be_removed {
                        self.put_rest(id, &Value::of_str(&key), &content.value);
                    } else {
                        self.put_named(id, &key, key_span, content, is_certain && is_one && !has_shrunk);
                    }
                }
                rest.into_iter().for_each(|(keys, values)| self.put_rest(id, &keys, &values));
                continue;
            }
            let pairs = self.element(&Value::from(atom.clone()).tainted(source.value.taint), source.span);
            match self.positions(&pairs, source.span).as_deref() {
                Some([key, value]) if matches!(atom, Atom::List(..)) => self.put_rest(id, key, value),
                _ => {
                    let unknown = self.escaped(&source.value);
                    self.put_rest(id, &unknown, &unknown);
                }
            }
        }
    }

    /// What the dict may hold under the key; nothing if it cannot have that key.
    pub(super) fn value_at(&mut self, id: usize, key: &Value) -> Value {
        let dict = &self.dicts[id];
        let may_match = |held: &Value, text: &str| {
            held.any(|atom| *atom == Atom::Unknown)
                || held.texts().any(|held| held.exact().is_none_or(|held| held == text))
        };
        let entries =
            dict.entries.iter().filter(|entry| may_match(key, &entry.key)).map(|entry| &entry.content.value);
        let rest =
            dict.rest.iter().filter(|(keys, _)| key.exact_str().is_none_or(|text| may_match(keys, text)));
        let found: Vec<_> = entries.chain(rest.map(|(_, values)| values)).cloned().collect();
        let (taint, has_escaped) = (dict.taint, dict.has_escaped);
        self.spend(found.len() / 4);
        let value =
            found.iter().fold(Value::default(), |union, value| self.join(union, value)).tainted(taint);
        if has_escaped { value.vouched_for().or(Atom::Unknown).tainted(self.answers) } else { value }
    }

    /// `receiver[key]` or `receiver.get(key)`: notes a key that none of these dicts is known to have.
    pub(super) fn look_up(&mut self, receiver: &Value, key: &Operand, raises: bool) {
        let Some(text) = key.value.exact_str().filter(|_| !self.control.is_silent) else { return };
        match self.missing_key(receiver, text, raises) {
            Some(missing) => self.record(key.span, missing),
            None => drop(self.facts.found_keys.insert(key.span)),
        }
    }

    fn missing_key(&mut self, receiver: &Value, key: &str, raises: bool) -> Option<FactKind<'static>> {
        let (mut known, mut origin, mut is_doubtful) = (Vec::new(), None, false);
        for atom in receiver.atoms.iter().filter(|atom| !atom.is_none()) {
            match atom {
                Atom::Dict(id, _) if self.dicts[*id].admitted.iter().any(|admitted| **admitted == *key) => {
                    return None;
                }
                Atom::Dict(id, "dict") if self.dicts[*id].has_only_known_keys() => {
                    let dict = &self.dicts[*id];
                    known.extend(dict.keys());
                    is_doubtful |= dict.has_escaped;
                    origin = Some(origin.filter(|first| *first != DictOrigin::Script).unwrap_or(dict.origin));
                }
                Atom::Unknown => is_doubtful = true,
                // What cannot have keys at all has lints of its own.
                Atom::Str(_) | Atom::Int(_) | Atom::Bool(_) | Atom::List(..) => {}
                _ => return None,
            }
        }
        let is_written = self.survey.written_texts.contains(key);
        if origin.is_none() && is_doubtful && !is_written && !self.survey.has_outside_data {
            let mut written: Vec<_> = self.survey.written_texts.iter().copied().take(MAX_COMPARED).collect();
            written.sort_unstable();
            known.extend(nearest(key, written));
            origin = (raises || !known.is_empty()).then_some(DictOrigin::Script);
        }
        let is_unwritten = !is_written && !self.survey.has_outside_data;
        // Code that was not followed may have added the key, but hardly one so close to another, or one
        // that the text does not hold.
        let is_unlikely = || {
            is_unwritten
                || (origin != Some(DictOrigin::Script) && nearest(key, known.iter().copied()).is_some())
        };
        let mut names: Vec<String> = Vec::new();
        let is_missing = origin.is_some() && !known.contains(&key) && (!is_doubtful || is_unlikely());
        for name in known.into_iter().take(if is_missing { MAX_ENTRIES } else { 0 }) {
            names.extend((!names.iter().any(|earlier| earlier == name)).then(|| name.to_owned()));
        }
        self.spend(
            names.len()
                + usize::from(is_doubtful && is_unwritten)
                    * self.survey.written_texts.len().min(MAX_COMPARED)
                    / 8,
        );
        let origin = origin.filter(|_| is_missing)?;
        Some(FactKind::MissingKey { key: key.to_owned(), known: names, origin, raises, is_doubtful })
    }

    /// The keys, each run of them with its values.
    pub(super) fn dict_runs(&mut self, id: usize, span: Span) -> Vec<(Run, Value)> {
        let Dict { entries, rest, taint, has_escaped, has_shrunk, origin, .. } = self.dicts[id].clone();
        self.spend(entries.len() / 4);
        if has_escaped {
            let unknown = Value::unknown().tainted(self.answers);
            return vec![(Run::new(unknown.clone(), self.any_count(span, self.answers)), unknown)];
        }
        let changed = rest.as_ref().map_or_else(Value::default, |(_, values)| values.clone());
        let mut runs = Vec::new();
        for entry in entries {
            let count = if entry.is_certain && !has_shrunk { ONCE } else { maybe(span, taint) };
            let value = self.join(entry.content.value, &changed).tainted(taint);
            runs.push((Run::new(Value::of_str(&entry.key), count), value));
        }
        let undeclared =
            (origin == DictOrigin::Answer { is_closed: false }).then(|| (Value::any_str(), Value::unknown()));
        for (keys, values) in rest.into_iter().chain(undeclared) {
            runs.push((Run::new(keys.tainted(taint), self.any_count(span, taint)), values.tainted(taint)));
        }
        runs
    }

    pub(super) fn snapshot(&mut self, value: &Value, span: Span, depth: u32) -> Snapshot {
        let mut snapshot = Snapshot { value: value.clone(), span, ..Snapshot::default() };
        if depth > MAX_SNAPSHOT_DEPTH || !self.spend(1) {
            return snapshot;
        }
        match value.only() {
            Some(Atom::Dict(id, _)) => {
                let Dict { entries, rest, has_shrunk, has_escaped, .. } = self.dicts[*id].clone();
                snapshot.is_complete = rest.is_none() && !has_escaped;
                for Entry { key, key_span, content, is_certain, .. } in entries {
                    // Code that is not followed rarely changes a schema, so what it held is worth a warning.
                    let value =
                        if has_escaped { content.value } else { self.value_at(*id, &Value::of_str(&key)) };
                    let content = self.snapshot(&value, content.span, depth + 1);
                    snapshot.entries.push(Field {
                        key,
                        key_span,
                        is_certain: is_certain && !has_shrunk && !has_escaped,
                        may_be_gone: has_shrunk || (has_escaped && self.survey.removes_keys),
                        content,
                    });
                }
            }
            Some(Atom::List(..)) => {
                let runs = self.runs(value, span);
                snapshot.is_complete = runs.iter().all(|run| run.count == ONCE);
                let present = runs.iter().filter(|run| run.count.min > 0);
                snapshot.items = present.map(|run| self.snapshot(&run.value, span, depth + 1)).collect();
            }
            _ => {}
        }
        snapshot
    }
}
