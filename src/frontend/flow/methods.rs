//! Methods of the built-in types.

use super::{
    Atom, DICT_VIEW, DictOrigin, Expected, FactKind, Flow, Role, Text, Value,
    control::{ONCE, cause},
    fstrings::{filled_template, pattern_of},
    lists::Run,
    signature::{Arguments, Declaration},
    value::Operand,
};
use crate::frontend::Span;

/// Of more parts, a joined string is unknown.
const MAX_JOINED: usize = 20;

impl Flow<'_> {
    pub(super) fn call_method(
        &mut self,
        receiver: &Operand,
        name: &str,
        arguments: &Arguments,
        span: Span,
    ) -> Value {
        if let ("get" | "pop", Some(key)) = (name, arguments.positional.first()) {
            self.look_up(&receiver.value, key, name == "pop" && arguments.positional.len() == 1);
            self.admit_key(&receiver.value, key);
        }
        // A deferred call has no methods, so this cannot be where it is awaited.
        let mut receivers = receiver
            .value
            .map(|atom| (!atom.is_none() && !matches!(atom, Atom::Pending(_))).then(|| atom.clone()));
        if receivers.atoms.len() > 1 {
            receivers = receivers.widened();
        }
        self.for_each_atom(&receivers, span, |flow, atom| {
            if let Atom::Module(module) = atom {
                let function = flow.builtin(module, name);
                return flow.call(&function, arguments, span);
            }
            if let Atom::Class(_) | Atom::Instance { .. } = atom {
                return flow.call_member(atom, name, arguments, span);
            }
            let this = Value::from(atom.clone()).tainted(receivers.taint);
            let declaration = flow.declared_member(atom, name).filter(|declaration| {
                declaration.header.is_some()
                    && flow.fits(name, declaration.header, &declaration.formals(), arguments, span)
            });
            let result = declaration.filter(|_| !arguments.is_open).and_then(|declaration| match *atom {
                Atom::List(id, kind) => flow.list_method(id, kind, declaration, arguments, span),
                Atom::Dict(id, kind) => flow.dict_method(id, kind, name, arguments, span),
                _ => Some(flow.scalar_method(&this, declaration, arguments, span)),
            });
            result.unwrap_or_else(|| {
                flow.escape(&this);
                flow.call_unknown(arguments)
            })
        })
    }

    fn scalar_method(
        &mut self,
        this: &Value,
        declaration: Declaration,
        arguments: &Arguments,
        span: Span,
    ) -> Value {
        let is_str = matches!(this.only(), Some(Atom::Str(_)));
        let role = if is_str && declaration.name != "format" { Role::Operated } else { Role::Shown };
        arguments.all().for_each(|argument| self.record_use(&argument.value, argument.span, role));
        match (declaration.name, &arguments.positional[..], this.exact_str()) {
            ("join", [parts], _) if is_str => {
                let runs = self.runs(&parts.value, parts.span);
                let part = self.union(&runs);
                self.record_use(&part, parts.span, Role::Element);
                self.expect_items(&runs, parts.span, Expected::JoinedItem);
                if let Some((separator, parts)) =
                    this.exact_str().zip(self.positions(&parts.value, parts.span))
                    && parts.len() <= MAX_JOINED
                {
                    let pattern = Vec::from_iter(parts.iter().map(pattern_of)).join(separator);
                    return Value::from(self.text(&pattern))
                        .tainted(this.taint.max(self.taint_of(arguments)));
                }
            }
            ("startswith" | "endswith", [affix, ..], _) if is_str => {
                self.expect(&affix.value, affix.span, Expected::Affix)
            }
            ("format", _, None) if let Some(Atom::Str(text @ Text::Pattern(_))) = this.only() => {
                let pattern = filled_template(text.pattern(), arguments);
                return Value::from(self.text(&pattern)).tainted(this.taint.max(self.taint_of(arguments)));
            }
            ("format", positional, Some(text)) if self.spend(text.len() / 16) => {
                let keywords = arguments.keywords.iter().map(|keyword| keyword.name.clone()).collect();
                self.record(
                    span,
                    FactKind::Template { text: Text::new(text), positional: positional.len(), keywords },
                );
                let pattern = filled_template(text, arguments);
                return Value::from(self.text(&pattern)).tainted(this.taint.max(self.taint_of(arguments)));
            }
            ("split", [], Some(text))
                if arguments.keywords.is_empty()
                    && text.bytes().all(|b| b == b' ' || b.is_ascii_graphic()) =>
            {
                let words = text.split_whitespace().map(|word| Run::new(Value::of_str(word), ONCE));
                return self.new_list("list", words.collect(), span).tainted(this.taint);
            }
            // A long text is most often a brief in triple quotes.
            ("strip", [], _)
                if let Some(Atom::Str(text)) = this.only()
                    && text.pattern().len() > Text::LONGEST / 16 =>
            {
                let is_space = |c: char| c.is_whitespace() || ('\x1c'..='\x1f').contains(&c);
                return Value::from(self.text(text.pattern().trim_matches(is_space))).tainted(this.taint);
            }
            ("most_common", ..) => {
                let taint = self.escaped_taint.max(self.taint_of(arguments));
                let pair = self.display(
                    "tuple",
                    [Value::unknown(), Value::any_number()].map(|part| part.tainted(taint)),
                );
                return self.list_of("list", pair, self.any_count(span, taint), span).tainted(taint);
            }
            // A `Counter` keeps what it is given.
            _ if !is_str => {
                self.escaped_taint =
                    self.escaped_taint.max(self.taint_of(arguments)).max(self.control.frame().taint)
            }
            _ => {}
        }
        self.declared_result(declaration, arguments, self.deep_taint(this), span)
    }

    /// None for a method that is not followed.
    fn list_method(
        &mut self,
        id: usize,
        kind: &'static str,
        declaration: Declaration,
        arguments: &Arguments,
        span: Span,
    ) -> Option<Value> {
        let this = Value::from(Atom::List(id, kind));
        let taint = self.taint_of(arguments);
        match (declaration.name, &arguments.positional[..]) {
            ("append", [item]) => self.grow(id, vec![Run::new(item.value.clone(), ONCE)], span),
            ("insert", [_, item]) => {
                self.grow(id, vec![Run::new(item.value.clone(), ONCE)], span);
                self.lists[id].is_ordered = false;
            }
            ("add", [item]) => {
                self.grow(id, vec![Run::new(item.value.clone(), ONCE.or_fewer(cause(span, taint)))], span)
            }
            ("extend" | "update", sources) => {
                sources.iter().for_each(|source| self.extend(id, source, span));
                if kind != "list" {
                    self.shrink(id, span, taint);
                }
            }
            ("remove" | "discard" | "clear", removed) => {
                self.shrink(id, span, taint);
                if removed.iter().any(|removed| removed.value.all(Atom::is_none)) {
                    self.overwrite(id, Value::default(), 0);
                }
            }
            ("pop", _) => {
                let item = self.element(&this, span);
                self.shrink(id, span, taint);
                return Some(item.tainted(taint));
            }
            ("sort" | "reverse", _) => {
                let runs = self.runs(&this, span);
                let taint =
                    if declaration.name == "sort" { self.ordering(&runs, arguments, span) } else { 0 };
                let list = &mut self.lists[id];
                (list.is_ordered, list.taint) =
                    (false, list.taint.max(taint).max(self.control.frame().taint));
            }
            ("copy", _) => {
                let runs = self.runs(&this, span);
                return Some(self.new_list(kind, runs, span));
            }
            ("count" | "index" | "issubset" | "issuperset" | "isdisjoint", _) => {
                return Some(self.declared_result(declaration, arguments, self.deep_taint(&this), span));
            }
            _ => return None,
        }
        Some(Atom::None.into())
    }

    fn dict_method(
        &mut self,
        id: usize,
        kind: &'static str,
        name: &str,
        arguments: &Arguments,
        span: Span,
    ) -> Option<Value> {
        let none = || Operand { value: Atom::None.into(), span };
        Some(match (name, &arguments.positional[..]) {
            ("get" | "pop" | "setdefault", [key, default @ ..]) => {
                let is_certain = key.value.exact_str().is_some_and(|key| self.dicts[id].is_sure_to_have(key));
                let mut found = self.value_at(id, &key.value);
                if found.atoms.is_empty() && self.dicts[id].origin != DictOrigin::Script {
                    found.add(Atom::Unknown);
                }
                let default = default.first().cloned().unwrap_or_else(none);
                if name == "pop" {
                    self.remove_key(id, &key.value, true);
                } else if name == "setdefault" {
                    self.put(id, key, default.clone(), false);
                }
                let found = if is_certain { found } else { self.join(found, &default.value) };
                found.tainted(self.deep_taint(&key.value))
            }
            ("keys" | "values" | "items", []) => {
                let mut runs = Vec::new();
                for (keys, values) in self.dict_runs(id, span) {
                    let item = match name {
                        "keys" => keys.value,
                        "values" => values,
                        _ => self.display("tuple", [keys.value, values]),
                    };
                    runs.push(Run::new(item, keys.count));
                }
                self.new_list(DICT_VIEW, runs, span)
            }
            ("update", _) => {
                self.update_with(id, arguments);
                Atom::None.into()
            }
            ("copy", []) if kind == "dict" => {
                let (copy, this) = (self.new_dict(DictOrigin::Script), Value::from(Atom::Dict(id, kind)));
                self.inherit_origin(copy, &this);
                self.update(copy, &Operand { value: this, span });
                Atom::Dict(copy, kind).into()
            }
            _ => return None,
        })
    }
}
