//! Calls, and following them into the script's own functions.

use std::borrow::Cow;

use super::{
    Atom, DictOrigin, Expected, FactKind, Flow, ITERATOR, Role, Value,
    control::{Birth, Exits, LoopKind, ONCE, maybe},
    objects::MemberKind,
    primitives::Pending,
    signature::{self, Arguments, Formal, Keyword},
    value::{Operand, Taint},
};
use crate::frontend::{Span, ast::*};

/// Calls deeper than this are not followed.
const MAX_CALL_DEPTH: usize = 16;
const MAX_SPREAD: u64 = 8;

#[derive(Clone)]
pub struct Closure<'a> {
    pub function: &'a Function,
    pub span: Span,
    pub activation: Option<usize>,
    pub defaults: Vec<Option<Value>>,
    pub kind: MemberKind,
    /// The first argument of a method that was read from an instance.
    pub receiver: Option<Value>,
    pub birth: Birth,
    /// It was put in a container, so it may outlive the turn of the loop that made it.
    pub is_collected: bool,
    pub is_fanned_out: bool,
    pub has_escaped: bool,
}

impl Closure<'_> {
    pub fn may_be_thunk(&self) -> bool {
        self.receiver.is_none() && self.defaults.iter().all(Option::is_some)
    }
}

/// A call that is being followed.
pub struct Call {
    scope: ScopeId,
    /// False in a generator expression, too.
    pub can_await: bool,
    pub is_main: bool,
    pub returned: Value,
}

impl<'a> Flow<'a> {
    pub(super) fn closure(&mut self, function: &'a Function, span: Span, kind: MemberKind) -> Value {
        self.spend(function.parameters.len() / 4);
        let defaults = function
            .parameters
            .iter()
            .map(|p| p.default.as_ref().map(|default| self.eval(default)))
            .collect();
        let (activation, birth) = (self.variables.current, self.control.birth());
        let (is_collected, is_fanned_out, has_escaped) = Default::default();
        self.closures.push(Closure {
            function,
            span,
            activation,
            defaults,
            kind,
            receiver: None,
            birth,
            is_collected,
            is_fanned_out,
            has_escaped,
        });
        Atom::Function(self.closures.len() - 1).into()
    }

    pub(super) fn call_expr(&mut self, callee: &'a Expr, arguments: &'a [Argument], span: Span) -> Value {
        let first_new = self.pending.len();
        let result = if let ExprKind::Attribute { value, name, name_span } = &callee.kind {
            let receiver = self.receiver(value, name, *name_span);
            let arguments = self.arguments(arguments);
            self.call_method(&receiver, name, &arguments, span)
        } else {
            let function = self.eval(callee);
            self.record_use(&function, callee.span, Role::Operated);
            self.expect(&function, callee.span, Expected::Callable);
            let given = self.arguments(arguments);
            // What the script does with the value next may depend on its type.
            if let (Some("type"), [subject]) = (callee.as_builtin(), arguments) {
                self.loosen(&subject.value);
            }
            self.call(&function, &given, span)
        };
        // A helper that hands on a deferred call needs the `await` before its own call.
        if let Some(Atom::Pending(id)) = result.only()
            && *id >= first_new
        {
            let can_await = self.calls.last().is_some_and(|call| call.can_await);
            (self.facts.deferred[*id].span, self.facts.deferred[*id].can_await) = (span, can_await);
        }
        result
    }

    /// The arguments that `*value` stands for, if their number is known.
    fn spread(&mut self, value: &Value, span: Span) -> Option<Vec<Value>> {
        self.positions(value, span).or_else(|| {
            let count = self.length(value, span).0.exact().filter(|&count| count <= MAX_SPREAD)?;
            Some(vec![self.element(value, span); count as usize])
        })
    }

    fn arguments(&mut self, written: &'a [Argument]) -> Arguments {
        let mut arguments = Arguments::default();
        for argument in written {
            let content = self.operand(&argument.value);
            let span = content.span;
            match (&argument.kind, content.value.only()) {
                (ArgumentKind::Positional, _) if !arguments.is_open => arguments.positional.push(content),
                (ArgumentKind::Keyword(name), _) => {
                    arguments.keywords.push(Keyword {
                        name: name.as_str().into(),
                        name_span: argument.span,
                        content,
                    });
                }
                (ArgumentKind::Unpacked, _)
                    if !arguments.is_open
                        && let Some(items) = self.spread(&content.value, span) =>
                {
                    self.use_up(&content.value, span);
                    arguments.positional.extend(items.into_iter().map(|value| Operand { value, span }));
                }
                (ArgumentKind::UnpackedKeywords, Some(Atom::Dict(id, _)))
                    if self.dict_runs(*id, span).iter().all(|(keys, _)| keys.count == ONCE) =>
                {
                    let entries = self.dicts[*id].entries.iter().cloned();
                    arguments.keywords.extend(entries.map(|e| Keyword {
                        name: e.key,
                        name_span: e.key_span,
                        content: e.content,
                    }));
                }
                (kind, _) => {
                    if *kind != ArgumentKind::Positional {
                        self.record_use(&content.value, span, Role::Operated);
                    }
                    self.escape(&content.value);
                    arguments.is_open = true;
                }
            }
        }
        arguments
    }

    pub(super) fn call(&mut self, callee: &Value, arguments: &Arguments, span: Span) -> Value {
        self.for_each_atom(&callee.without_none(), span, |flow, atom| match *atom {
            Atom::Function(closure) => flow.call_closure(closure, arguments, span),
            Atom::Builtin { declaration, is_global } => {
                flow.call_builtin(declaration, is_global, arguments, span)
            }
            Atom::Class(class) => flow.instantiate(class, arguments, span),
            _ => flow.call_unknown(arguments),
        })
    }

    pub(super) fn call_unknown(&mut self, arguments: &Arguments) -> Value {
        arguments.all().for_each(|argument| self.escape(&argument.value));
        self.escaped(&Value::default())
    }

    /// False, and recorded, if the arguments do not fit.
    pub(super) fn fits(
        &mut self,
        callee: &str,
        header: Option<&str>,
        formals: &[Formal<'_>],
        arguments: &Arguments,
        span: Span,
    ) -> bool {
        if !self.spend(formals.len() * (1 + arguments.keywords.len()) / 4) {
            return false;
        }
        let Some(mismatch) = signature::mismatch(formals, arguments) else { return true };
        let names = || formals.iter().map(|formal| formal.name).collect::<Vec<_>>().join(", ");
        let signature = header.map_or_else(|| format!("{callee}({})", names()), str::to_owned);
        self.record(
            span,
            FactKind::Mismatch {
                callee: callee.to_owned(),
                signature,
                mismatch,
                is_thunk: arguments.is_thunk,
            },
        );
        false
    }

    fn call_closure(&mut self, closure: usize, arguments: &Arguments, span: Span) -> Value {
        let Closure { function, ref receiver, .. } = self.closures[closure];
        let mut arguments = Cow::Borrowed(arguments);
        if let Some(receiver) = receiver {
            arguments.to_mut().positional.insert(0, Operand { value: receiver.clone(), span });
        }
        let arguments = &*arguments;
        if !self.fits(&function.name, None, &signature::of_function(function), arguments, span) {
            self.escape(&Atom::Function(closure).into());
            self.call_unknown(arguments)
        } else if function.is_generator {
            self.generator(closure, arguments, span)
        } else if function.is_async {
            self.defer(Pending::Call(closure, arguments.clone()), span)
        } else {
            self.enter(closure, arguments, false).unwrap_or_else(|| self.escaped(&Value::default()))
        }
    }

    /// Runs a generator's body at once, as code that may never run.
    fn generator(&mut self, closure: usize, arguments: &Arguments, span: Span) -> Value {
        let (outer, exits) = (std::mem::take(&mut self.yielded), self.control.exits);
        let mut is_followed = true;
        let run = |flow: &mut Self| is_followed &= flow.enter(closure, arguments, false).is_some();
        self.repeat(LoopKind::Lazy, span, |_| (maybe(span, 0), 0), run);
        self.control.exits = exits;
        let item = std::mem::replace(&mut self.yielded, outer);
        let item = if is_followed { item.or_unknown() } else { item.or(Atom::Unknown) };
        // It runs later than this, when any answer may have changed what it reads.
        self.list_of(ITERATOR, item.tainted(self.answers), self.any_count(span, Taint::MAX), span)
    }

    /// Gives what is sent in.
    pub(super) fn yield_item(&mut self, item: &Value) -> Value {
        let earlier = std::mem::take(&mut self.yielded);
        self.yielded = self.join(earlier, item);
        Value::unknown().tainted(self.answers)
    }

    /// Runs a function's body. None if it cannot be followed.
    pub(super) fn enter(&mut self, closure: usize, arguments: &Arguments, is_main: bool) -> Option<Value> {
        let function = self.closures[closure].function;
        let cycle = self.calls.iter().position(|call| call.scope == function.scope);
        self.recursive.extend(cycle.iter().flat_map(|&start| &self.calls[start..]).map(|call| call.scope));
        // Functions that call each other have very many paths, and one look at each says most.
        let is_seen = self.recursive.contains(&function.scope)
            && (self.control.is_silent || self.entered.contains(&function.scope));
        if self.calls.len() >= MAX_CALL_DEPTH || cycle.is_some() || is_seen {
            self.escape(&Atom::Function(closure).into());
            self.call_unknown(arguments);
            return None;
        }
        if !self.control.is_silent {
            self.entered.insert(function.scope);
        }
        let (mark, first_slot) = (self.variables.mark(), self.variables.slots.len());
        let outer_exits = std::mem::take(&mut self.control.exits);
        let outer = self.activate(function.scope, Some(closure));
        self.bind_parameters(closure, arguments);
        self.calls.push(Call {
            scope: function.scope,
            can_await: function.is_async,
            is_main,
            returned: Value::default(),
        });
        self.body(&function.body);
        if is_main {
            self.record(self.survey.main_span(), FactKind::MainResult(None));
        }
        let mut returned = self.calls.pop().map(|call| call.returned).unwrap_or_default();
        if !self.control.is_dead {
            returned.add(Atom::None);
        }
        let Exits { returns, raises, .. } = self.control.exits;
        let last = function.body.last().filter(|last| matches!(last.kind, StmtKind::Return(_)));
        if returns.is_some_and(|exit| exit.is_one_of_several || last.is_none()) {
            self.variables.rewind(mark);
            self.merge_history(mark, Value::clone);
        }
        self.variables.keep_from(first_slot, mark);
        self.variables.current = outer;
        self.control.exits = Exits { raises: raises.or(outer_exits.raises), ..outer_exits };
        self.control.is_dead &= returns.is_none();
        Some(returned.or_unknown().tainted(returns.map_or(0, |exit| exit.taint)))
    }

    fn bind_parameters(&mut self, closure: usize, arguments: &Arguments) {
        let function = self.closures[closure].function;
        let formals = signature::of_function(function);
        for (index, (parameter, formal)) in function.parameters.iter().zip(&formals).enumerate() {
            let by_keyword = || arguments.keyword(formal.name).filter(|_| formal.takes_keyword(formal.name));
            let given =
                arguments.positional.get(index).filter(|_| formal.is_positional()).or_else(by_keyword);
            let default = self.closures[closure].defaults[index].clone();
            let value = match (formal.kind, given) {
                (_, Some(given)) => given.value.clone(),
                _ if arguments.is_open => {
                    let extra = arguments.all().filter(|_| formal.kind.is_extra());
                    extra.for_each(|argument| self.escape(&argument.value));
                    default.unwrap_or_default().or(Atom::Unknown).tainted(self.escaped_taint)
                }
                (ParameterKind::ExtraPositional, _) => self.display(
                    "tuple",
                    arguments.positional.iter().skip(index).map(|extra| extra.value.clone()),
                ),
                (ParameterKind::ExtraKeywords, _) => {
                    let id = self.new_dict(DictOrigin::Script);
                    for keyword in arguments
                        .keywords
                        .iter()
                        .filter(|k| !formals.iter().any(|f| f.takes_keyword(&k.name)))
                    {
                        self.put_named(id, &keyword.name, keyword.name_span, keyword.content.clone(), true);
                    }
                    Atom::Dict(id, "dict").into()
                }
                _ => default.unwrap_or_else(Value::unknown),
            };
            self.assign(&parameter.name, value);
        }
    }

    pub(super) fn run_main(&mut self) {
        let Some(name) = self.survey.main else { return };
        let main = self.read(name);
        match main.only() {
            Some(&Atom::Function(closure)) if self.closures[closure].span.contains(name.span) => {
                let parameters = self.given_parameters(closure);
                let result = self.enter(closure, &parameters, true).unwrap_or_default();
                self.facts.result = self.shape_of(&result, 0);
            }
            _ => {
                let call = self.call(&main, &Arguments { is_open: true, ..Arguments::default() }, name.span);
                self.await_value(&call, name.span);
            }
        }
    }

    /// Looks into the functions that no followed call reached, on unknown arguments.
    pub(super) fn run_unvisited_functions(&mut self) {
        let widest_stretch = self.facts.widest_stretch;
        self.control.open(ONCE, 0, false);
        let mut next = 0;
        while next < self.closures.len() && self.spend(1) {
            self.control.is_dead = false;
            if !self.entered.contains(&self.closures[next].function.scope) {
                let result = self.enter(next, &Arguments { is_open: true, ..Arguments::default() }, false);
                self.escape(&result.unwrap_or_default());
            }
            next += 1;
        }
        self.facts.widest_stretch = widest_stretch;
    }
}
