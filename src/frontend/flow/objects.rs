//! The script's classes and their instances, and attributes.
//!
//! Attributes are kept in dicts, and so change and escape as a dict's entries do.

use super::{
    Atom, DictOrigin, Expected, FactKind, Flow, METHOD, Role, Value,
    calls::Closure,
    signature::{Arguments, Declaration},
    value::Operand,
};
use crate::frontend::{
    Span,
    ast::{Class, Expr},
    filter::SPECIAL_METHODS,
};

/// What reading a function from a class or its instance gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MemberKind {
    Method,
    StaticMethod,
    ClassMethod,
    Property,
}

impl MemberKind {
    pub fn of_decorator(decorator: &Expr) -> Option<Self> {
        match decorator.as_builtin()? {
            "staticmethod" => Some(Self::StaticMethod),
            "classmethod" => Some(Self::ClassMethod),
            "property" => Some(Self::Property),
            _ => None,
        }
    }
}

impl<'a> Flow<'a> {
    /// An exception goes wherever it is caught, so its class is not followed.
    pub(super) fn class(&mut self, class: &'a Class) {
        for part in class.decorators.iter().chain(&class.base) {
            let value = self.eval(part);
            self.escape(&value);
        }
        let outer = self.activate(class.scope, None);
        self.body(&class.body);
        let (members, module, span) = (self.new_dict(DictOrigin::Script), self.module, class.name.span);
        for &variable in &module.scope(class.scope).variables {
            let Some(slot) = self.slot_from(self.variables.current, variable) else { continue };
            let value = self.variables.slots[slot].value.clone().or_unknown();
            self.put_named(members, &module.variable(variable).name, span, Operand { value, span }, true);
        }
        self.variables.current = outer;
        let mut value = Value::from(Atom::Class(members));
        // The filter has refused those, and what they would make possible is not reported on top.
        let has_special_methods = self.dicts[members]
            .entries
            .iter()
            .any(|member| member.key.starts_with("__") && !SPECIAL_METHODS.contains(&&*member.key));
        if class.base.is_some() || !class.decorators.is_empty() || has_special_methods {
            value = self.escaped(&value);
        }
        self.assign(&class.name, value);
    }

    pub(super) fn instantiate(&mut self, class: usize, arguments: &Arguments, span: Span) -> Value {
        let instance = Atom::Instance { attributes: self.new_dict(DictOrigin::Script), class };
        if self.held_attribute(class, "__init__").atoms.is_empty() {
            self.fits("__init__", Some("__init__(self)"), &[], arguments, span);
        } else {
            let initializer = self.member(&instance, "__init__", span);
            self.call(&initializer, arguments, span);
        }
        instance.into()
    }

    /// Evaluates the part before `.name`.
    pub(super) fn receiver(&mut self, expr: &'a Expr, name: &'a str, name_span: Span) -> Operand {
        let receiver = self.operand(expr);
        self.record_use(&receiver.value, expr.span, Role::Operated);
        if !self.control.is_silent && !receiver.value.all(|atom| self.declared_member(atom, name).is_some()) {
            self.record(
                name_span,
                FactKind::Attribute { receiver: receiver.value.clone(), name, of: expr.span },
            );
        }
        receiver
    }

    pub(super) fn declared_member(&self, atom: &Atom, name: &str) -> Option<Declaration> {
        let owner = atom.type_name().filter(|_| !atom.is_callable())?;
        self.environment.library.declaration(owner, name).map(Declaration::parse)
    }

    pub(super) fn attribute(&mut self, Operand { value, span }: &Operand, name: &str) -> Value {
        self.for_each_atom(&value.without_none().widened(), *span, |flow, atom| match atom {
            Atom::Module(module) => flow.builtin(module, name),
            Atom::Class(_) | Atom::Instance { .. } => flow.member(atom, name, *span),
            _ => {
                let unknown = flow.escaped(&Value::from(atom.clone()).tainted(value.taint));
                let is_method =
                    flow.declared_member(atom, name).is_some_and(|member| member.header.is_some());
                if is_method { Value::from(Atom::Other(METHOD)).tainted(unknown.taint) } else { unknown }
            }
        })
    }

    pub(super) fn call_member(
        &mut self,
        object: &Atom,
        name: &str,
        arguments: &Arguments,
        span: Span,
    ) -> Value {
        let member = self.member(object, name, span);
        self.expect(&member, span, Expected::Callable);
        self.call(&member, arguments, span)
    }

    fn member(&mut self, object: &Atom, name: &str, span: Span) -> Value {
        let this = Value::from(object.clone());
        let (attributes, class) = match *object {
            Atom::Instance { attributes, class } => (Some(attributes), class),
            Atom::Class(class) => (None, class),
            _ => return self.escaped(&this),
        };
        let own = attributes.map_or_else(Value::default, |id| self.held_attribute(id, name));
        if attributes.is_some_and(|id| self.dicts[id].is_sure_to_have(name)) {
            return own;
        }
        let shared = self.held_attribute(class, name);
        if shared.atoms.is_empty() {
            return if own.atoms.is_empty() { self.escaped(&this) } else { own };
        }
        let shared = self.for_each_atom(&shared, span, |flow, atom| match *atom {
            Atom::Function(closure) => match (flow.closures[closure].kind, attributes) {
                _ if flow.closures[closure].receiver.is_some() => atom.clone().into(),
                (MemberKind::StaticMethod, _) | (MemberKind::Method, None) => atom.clone().into(),
                (MemberKind::ClassMethod, _) => flow.bound(closure, Atom::Class(class)),
                (MemberKind::Method, Some(_)) => flow.bound(closure, object.clone()),
                (MemberKind::Property, Some(_)) => {
                    let getter = flow.bound(closure, object.clone());
                    flow.call(&getter, &Arguments::default(), span)
                }
                (MemberKind::Property, None) => flow.escaped(&this),
            },
            Atom::Unknown => flow.escaped(&this),
            _ => atom.clone().into(),
        });
        self.join(own, &shared)
    }

    /// There is no `setattr`, so even after an escape only the names that the text assigns can change.
    fn held_attribute(&mut self, id: usize, name: &str) -> Value {
        let dict = &self.dicts[id];
        if self.survey.assigned_attributes.contains(name) || dict.rest.is_some() {
            return self.value_at(id, &Value::of_str(name));
        }
        dict.entry(name).map(|entry| entry.content.value.clone()).unwrap_or_default()
    }

    fn bound(&mut self, closure: usize, receiver: Atom) -> Value {
        let unbound = self.closures[closure].clone();
        self.closures.push(Closure {
            receiver: Some(receiver.into()),
            is_collected: false,
            has_escaped: false,
            ..unbound
        });
        Atom::Function(self.closures.len() - 1).into()
    }

    pub(super) fn store_attribute(&mut self, object: &Operand, name: &str, content: Operand) {
        self.for_each_atom(&object.value.without_none().widened(), object.span, |flow, atom| {
            match *atom {
                Atom::Instance { attributes, class } => {
                    // A member that is not followed may be a property with a setter.
                    if flow.dicts[class]
                        .entry(name)
                        .is_some_and(|member| member.content.value.any(|atom| *atom == Atom::Unknown))
                    {
                        flow.escape(&atom.clone().into());
                    }
                    flow.put_named(attributes, name, object.span, content.clone(), true);
                }
                Atom::Class(members) => flow.put_named(members, name, object.span, content.clone(), true),
                _ => flow.escape(&content.value),
            }
            Value::default()
        });
    }
}
