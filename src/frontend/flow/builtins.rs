//! Builtin functions. Those that move values between containers are followed; the others are
//! taken at their declaration's word.

use super::{
    Atom, DictOrigin, Expected, FactKind, Flow, ITERATOR, Role, Text, Value,
    control::{LoopKind, ONCE, cause},
    lists::{Run, total},
    signature::{Arguments, Declaration},
    value::{Operand, Taint},
};
use crate::frontend::{Span, outline::Count};

impl Flow<'_> {
    /// A global name of the library, or a module's member.
    pub(super) fn builtin(&mut self, owner: &str, name: &str) -> Value {
        let Some(declaration) = self.environment.library.declaration(owner, name) else {
            return Value::unknown();
        };
        match Declaration::parse(declaration) {
            Declaration { header: Some(_), .. } => {
                Atom::Builtin { declaration, is_global: owner.is_empty() }.into()
            }
            Declaration { name, result: "module", .. } => Atom::Module(name).into(),
            Declaration { name: "MAX_AGENTS", .. } => {
                Atom::Int(self.environment.max_agents.try_into().ok()).into()
            }
            Declaration { name: "args", .. } => Value::of_str(Text::SHARED),
            Declaration { result, .. } => scalar_of_type(result).unwrap_or(Atom::Unknown).into(),
        }
    }

    pub(super) fn call_builtin(
        &mut self,
        declaration: &'static str,
        is_global: bool,
        arguments: &Arguments,
        span: Span,
    ) -> Value {
        let declaration = Declaration::parse(declaration);
        if !self.fits(declaration.name, declaration.header, &declaration.formals(), arguments, span) {
            return self.call_unknown(arguments);
        }
        let name = if is_global { declaration.name } else { "" };
        if let Some(result) = self.primitive(name, arguments, span) {
            return result;
        }
        if !is_global && !arguments.is_open {
            self.check_module_call(declaration, arguments);
        }
        let followed = if arguments.is_open { None } else { self.followed_builtin(name, arguments, span) };
        followed.unwrap_or_else(|| {
            let role = match declaration.name {
                "isinstance" | "type" | "callable" => None,
                "str" | "repr" | "ascii" | "format" | "dumps" | "log" | "print" | "fail" => Some(Role::Shown),
                _ if declaration.result == "BaseException" => Some(Role::Shown),
                _ => Some(Role::Operated),
            };
            role.into_iter()
                .for_each(|role| arguments.all().for_each(|a| self.record_use(&a.value, a.span, role)));
            if let ("round" | "abs", Some(number)) = (name, arguments.positional.first()) {
                self.expect(&number.value, number.span, Expected::Calculated);
            }
            if let ("str", [shown]) = (name, &arguments.positional[..]) {
                self.note_shown(&shown.value, span);
            }
            match name {
                "isinstance" => {
                    if let [subject, class] = &arguments.positional[..]
                        && let Some(Atom::Builtin { declaration, .. }) = class.value.only()
                        && matches!(Declaration::parse(declaration).name, "dict" | "list")
                    {
                        let is_prose = subject.value.without_none().all(Atom::is_prose);
                        self.record(subject.span, FactKind::TestedForData { is_prose });
                    }
                    Value::from(Atom::Bool(None)).tainted(self.taint_of(arguments))
                }
                "round" | "abs" | "pow" => Value::any_number().tainted(self.taint_of(arguments)),
                "type" => {
                    // The class may be changed or called through the result.
                    for argument in arguments.all() {
                        self.escape(&argument.value.map(|atom| match atom {
                            Atom::Instance { class, .. } => Some(Atom::Class(*class)),
                            _ => None,
                        }));
                    }
                    Value::unknown().tainted(self.taint_of(arguments))
                }
                _ => self.declared_result(declaration, arguments, 0, span),
            }
        })
    }

    /// The functions of `json` and `re`.
    fn check_module_call(&mut self, declaration: Declaration, arguments: &Arguments) {
        let formals = declaration.formals();
        let given = |name| arguments.get(formals.iter().position(|formal| formal.name == name)?, name);
        match (declaration.name, arguments.positional.first()) {
            ("loads", Some(text)) => self.expect(&text.value, text.span, Expected::JsonText),
            ("dumps", Some(data))
                if arguments.keyword("default").is_none() && arguments.keyword("skipkeys").is_none() =>
            {
                self.expect_json(&data.value, data.span, 0);
            }
            ("escape", _) => {}
            _ => {
                given("string")
                    .into_iter()
                    .for_each(|text| self.expect(&text.value, text.span, Expected::SearchedText));
                if let Some(Operand { value, span }) = given("pattern")
                    && let Some(text) = value.exact_str()
                    && self.spend(text.len() / 16)
                {
                    self.record(
                        *span,
                        FactKind::Pattern { text: Text::new(text), has_flags: given("flags").is_some() },
                    );
                }
            }
        }
    }

    pub(super) fn taint_of(&self, arguments: &Arguments) -> Taint {
        let unseen = if arguments.is_open { self.escaped_taint } else { 0 };
        arguments.all().fold(unseen, |taint, argument| taint.max(self.deep_taint(&argument.value)))
    }

    /// The result of a builtin or method that is not followed.
    pub(super) fn declared_result(
        &mut self,
        declaration: Declaration,
        arguments: &Arguments,
        taint: Taint,
        span: Span,
    ) -> Value {
        let mut taint = taint.max(self.taint_of(arguments));
        let (outer, inner) =
            declaration.result.trim_end_matches(']').split_once('[').unwrap_or((declaration.result, ""));
        let scalar = scalar_of_type(if inner.is_empty() { outer } else { inner });
        for Operand { value, span } in arguments.all() {
            self.use_up(value, *span);
            // A function may be called at any time, and a container may become part of the result.
            if value.any(|atom| matches!(atom, Atom::Function(_) | Atom::Class(_)))
                || (scalar.is_none() && value.any(is_container))
            {
                taint = taint.max(self.escaped(value).taint);
            }
        }
        let result = match (outer, scalar) {
            ("list" | "tuple", Some(item)) => {
                self.list_of(outer, Value::from(item).tainted(taint), self.any_count(span, taint), span)
            }
            (_, Some(scalar)) if inner.is_empty() => scalar.into(),
            ("Counter" | "Pattern", _) => Atom::Other(outer).into(),
            _ => Value::unknown(),
        };
        result.tainted(taint)
    }

    fn followed_builtin(&mut self, name: &'static str, arguments: &Arguments, span: Span) -> Option<Value> {
        Some(match (name, &arguments.positional[..]) {
            ("len", [sized]) => {
                self.record_use(&sized.value, sized.span, Role::Operated);
                self.expect(&sized.value, sized.span, Expected::Sized);
                let (length, taint) = self.length(&sized.value, span);
                Value::from(Atom::Int(length.exact().and_then(|length| length.try_into().ok())))
                    .tainted(taint.max(sized.value.taint))
            }
            ("bool", [tested]) => {
                let (truth, taint) = self.truth(&tested.value, tested.span);
                Value::from(Atom::Bool(truth)).tainted(taint)
            }
            ("range", bounds) => self.range(bounds, self.taint_of(arguments), span),
            ("list" | "tuple" | "set" | "frozenset", []) => self.display(name, []),
            ("list" | "tuple" | "set" | "frozenset" | "iter" | "reversed" | "sorted", [source]) => {
                let runs = self.iterate(&source.value, source.span);
                if matches!(name, "set" | "frozenset") {
                    self.expect_items(&runs, source.span, Expected::SetItem);
                }
                let taint = if name == "sorted" { self.ordering(&runs, arguments, source.span) } else { 0 };
                let kind = match name {
                    "iter" | "reversed" => ITERATOR,
                    "sorted" => "list",
                    _ => name,
                };
                self.new_list(
                    kind,
                    runs.into_iter().map(|run| Run::new(run.value.tainted(taint), run.count)).collect(),
                    span,
                )
            }
            ("enumerate", [source, ..]) => {
                let runs = self.iterate(&source.value, source.span);
                let index = Value::from(Atom::Int(None))
                    .tainted(arguments.get(1, "start").map_or(0, |start| start.value.taint));
                let element = self.union(&runs).or_unknown();
                let pair = self.display("tuple", [index, element]);
                self.list_of(ITERATOR, pair, total(&runs), span)
            }
            ("zip", sources @ [_, ..]) => {
                let (elements, count) = self.zipped(sources);
                let row = self.display("tuple", elements);
                self.list_of(ITERATOR, row, count, span)
            }
            ("map", [function, sources @ ..]) => {
                let (elements, count) = self.zipped(sources);
                let element = self.call_for_each(function, elements, count, sources.first()?.span);
                self.list_of(ITERATOR, element, count, span)
            }
            ("filter", [function, source]) => {
                let (elements, count) = self.zipped(std::slice::from_ref(source));
                let kept = elements.first()?.without_none().or_unknown();
                let is_truth = function.value.all(Atom::is_none);
                let verdict = if is_truth {
                    kept.clone()
                } else {
                    self.call_for_each(function, elements, count, source.span)
                };
                let count = count.or_fewer(cause(span, self.deep_taint(&verdict)));
                // The function may have tested the type, which tells nothing of a value that has only one.
                let is_one_type = kept.all(|atom| atom.type_name() == kept.atoms[0].type_name());
                self.list_of(
                    ITERATOR,
                    if is_truth || is_one_type { kept } else { kept.or(Atom::Unknown) },
                    count,
                    span,
                )
            }
            ("min" | "max", [a, b])
                if let Some((a, b)) = a.value.exact_int().zip(b.value.exact_int())
                    && arguments.keywords.is_empty() =>
            {
                Value::from(Atom::Int(Some(if name == "min" { a.min(b) } else { a.max(b) })))
                    .tainted(self.taint_of(arguments))
            }
            ("min" | "max" | "next", [source, more @ ..]) => {
                let mut runs = match more {
                    [_, ..] if name != "next" => arguments
                        .positional
                        .iter()
                        .map(|a| Run::new(a.value.clone(), Count::exactly(1)))
                        .collect(),
                    _ => self.iterate(&source.value, source.span),
                };
                if !more.is_empty()
                    && name != "next"
                    && arguments.keywords.is_empty()
                    && arguments.all().any(|a| a.value.all(Atom::is_number))
                {
                    arguments.all().for_each(|a| self.expect(&a.value, a.span, Expected::ComparedToNumber));
                }
                let taint = if name == "next" { 0 } else { self.ordering(&runs, arguments, source.span) };
                let default = if name == "next" { more.first() } else { arguments.keyword("default") };
                runs.extend(default.map(|default| Run::new(default.value.clone(), Count::exactly(1))));
                self.union(&runs).or_unknown().tainted(taint.max(self.taint_of(arguments)))
            }
            ("sum", [source]) => {
                let runs = self.iterate(&source.value, source.span);
                let element = self.union(&runs);
                self.record_use(&element, source.span, Role::Element);
                if arguments.keywords.is_empty() {
                    self.expect_items(&runs, source.span, Expected::SummedItem);
                }
                let is_int = element.without_none().all(|atom| matches!(atom, Atom::Int(_) | Atom::Bool(_)));
                let total = match arguments.keyword("start") {
                    Some(_) => Value::unknown(),
                    None if is_int => Atom::Int(None).into(),
                    None => Value::any_number(),
                };
                total.tainted(self.taint_of(arguments))
            }
            ("sum", [lists, start]) if start.value.all(|atom| matches!(atom, Atom::List(_, "list"))) => {
                let (mut runs, lists) =
                    (self.runs(&start.value, span), self.iterate(&lists.value, lists.span));
                let list = self.union(&lists);
                self.record_use(&list, span, Role::Element);
                let item = self.element(&list, span);
                runs.push(Run::new(item, self.any_count(span, self.taint_of(arguments))));
                self.new_list("list", runs, span)
            }
            ("dict", sources) => {
                let id = self.new_dict(DictOrigin::Script);
                self.update_with(id, arguments);
                sources.iter().for_each(|source| self.inherit_origin(id, &source.value));
                Atom::Dict(id, "dict").into()
            }
            ("defaultdict", [factory]) if arguments.keywords.is_empty() => {
                // One value stands for those of all keys, as if a loop had made it.
                let mut default = Value::unknown();
                self.pass(self.turns(LoopKind::Lazy, span, self.any_count(span, 0)), 0, |flow| {
                    default = flow.call(&factory.value, &Arguments::default(), span).widened();
                });
                if factory.value.any(|atom| matches!(atom, Atom::Function(_) | Atom::Class(_))) {
                    self.escape(&factory.value);
                }
                let id = self.new_dict(DictOrigin::Script);
                self.put_rest(id, &Value::unknown(), &default);
                Atom::Dict(id, "defaultdict").into()
            }
            _ => return None,
        })
    }

    /// `dict(...)` and `update(...)`.
    pub(super) fn update_with(&mut self, id: usize, arguments: &Arguments) {
        for source in &arguments.positional {
            self.record_use(&source.value, source.span, Role::Operated);
            if source.value.may_be_prose() {
                self.expect(&source.value, source.span, Expected::Mapping);
            }
            self.update(id, source);
        }
        for keyword in &arguments.keywords {
            self.put_named(id, &keyword.name, keyword.name_span, keyword.content.clone(), true);
        }
    }

    fn range(&mut self, bounds: &[Operand], taint: Taint, span: Span) -> Value {
        for bound in bounds {
            self.record_use(&bound.value, bound.span, Role::Operated);
            self.expect(&bound.value, bound.span, Expected::RangeBound);
        }
        let known: Option<Vec<_>> =
            bounds.iter().map(|bound| bound.value.exact_int().map(i128::from)).collect();
        let length = match known.as_deref() {
            Some(&[stop]) => Some(stop),
            Some(&[start, stop]) => Some(stop - start),
            Some(&[start, stop, step]) if step != 0 => Some((stop - start + step - step.signum()) / step),
            _ => None,
        };
        let count = length.map_or(self.any_count(span, taint), |length| Count::exactly(length.max(0) as u64));
        self.list_of("range", Value::from(Atom::Int(None)).tainted(taint), count, span)
    }

    /// An element of each source, and how many times all of them have one.
    fn zipped(&mut self, sources: &[Operand]) -> (Vec<Value>, Count) {
        let (mut elements, mut count) = (Vec::new(), None::<Count>);
        for source in sources {
            let runs = self.iterate(&source.value, source.span);
            count = Some(count.map_or(total(&runs), |count| count.least(total(&runs))));
            elements.push(self.union(&runs).or_unknown());
        }
        (elements, count.unwrap_or_default())
    }

    /// Calls a function up to `count` times, as `map` and a sort's key do.
    fn call_for_each(&mut self, function: &Operand, elements: Vec<Value>, count: Count, span: Span) -> Value {
        let arguments = Arguments::of(elements, span);
        let mut result = Value::unknown();
        let turn = |flow: &mut Self| result = flow.call(&function.value, &arguments, function.span);
        self.repeat(LoopKind::Lazy, span, |_| (count, 0), turn);
        result
    }

    /// Compares the items, or their keys. Returns the taint of the order.
    pub(super) fn ordering(&mut self, runs: &[Run], arguments: &Arguments, span: Span) -> Taint {
        let mut compared = self.union(runs).or_unknown();
        if let Some(key) = arguments.keyword("key").filter(|key| !key.value.all(Atom::is_none)) {
            compared = self.call_for_each(key, vec![compared], total(runs), span);
        }
        self.record_use(&compared, span, Role::Element);
        // A single item is compared with nothing.
        let items = total(runs);
        if items.max.is_none_or(|max| max > 1) {
            let count = if items.min > 1 { ONCE } else { ONCE.or_fewer(cause(span, 0)) };
            self.expect_times(&compared, count, span, Expected::SortedItem);
        }
        self.deep_taint(&compared).max(arguments.keyword("reverse").map_or(0, |reverse| reverse.value.taint))
    }
}

fn is_container(atom: &Atom) -> bool {
    matches!(atom, Atom::List(..) | Atom::Dict(..) | Atom::Pending(_) | Atom::Instance { .. })
}

fn scalar_of_type(name: &'static str) -> Option<Atom> {
    Some(match name {
        "None" => Atom::None,
        "bool" => Atom::Bool(None),
        "int" => Atom::Int(None),
        "str" => Atom::Str(Text::Unknown),
        "float" | "bytes" => Atom::Other(name),
        _ => return None,
    })
}
