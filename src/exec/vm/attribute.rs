//! Attributes of instances, classes and built-in values.

use super::{Linked, Vm, call::Arguments};
use crate::{
    exec::{
        fault::{Fault, Result, fault, raise},
        heap::{Flavor, Heap, Id, Instance},
        library::{self, Body, NativeId},
        types::Type,
        value::{Record, Value},
    },
    ir::NameId,
};

impl Heap {
    /// The number of a name, if the script mentions it at all.
    pub fn name_id(&self, name: &str) -> Option<NameId> {
        self.program.names.iter().position(|known| known == name).map(|index| NameId(index as u32))
    }

    #[inline]
    pub fn class_attribute(&self, mut class: Value, name: NameId) -> Option<Value> {
        while let Value::Class(id) = class {
            if let Some(value) = self[id].attributes.get(name) {
                return Some(value);
            }
            class = self[id].base;
        }
        None
    }

    /// What an instance's class has under the name, or `Missing`.
    #[inline(always)]
    pub(super) fn inherited(&self, linked: &mut Linked, instance: Id<Instance>, name: NameId) -> Value {
        let Value::Class(class) = self[instance].class else { return Value::Missing };
        match linked.class_members[name.index()] {
            Some((known, member)) if known == class => member,
            _ => {
                std::hint::cold_path();
                let member = self.class_attribute(Value::Class(class), name).unwrap_or(Value::Missing);
                linked.class_members[name.index()] = Some((class, member));
                member
            }
        }
    }

    /// An attribute of a script's class, asked of it or of an instance that has none of its own, if
    /// getting it binds and runs nothing.
    #[inline(never)]
    pub(super) fn plain_class_attribute(&self, of: Value, name: NameId) -> Option<Value> {
        let class = if let Value::Instance(id) = of { self[id].class } else { of };
        match self.class_attribute(class, name)? {
            Value::StaticMethod(wrapper) => Some(self[wrapper][0]),
            Value::Function(_) | Value::ClassMethod(_) | Value::Property(_) => None,
            value => Some(value),
        }
    }

    /// The function that calling a static method runs, or a class method on the class itself, and how
    /// many of the first arguments, which begin with the receiver, it does not take.
    #[inline(never)]
    pub(super) fn class_function(&self, receiver: Value, name: NameId) -> Option<(Record, usize)> {
        let class = match receiver {
            Value::Instance(id) if self[id].attributes.get(name).is_none() => self[id].class,
            other => other,
        };
        match (self.class_attribute(class, name)?, receiver) {
            (Value::StaticMethod(wrapper), _) if let Value::Function(closure) = self[wrapper][0] => {
                Some((closure, 1))
            }
            (Value::ClassMethod(wrapper), Value::Class(_))
                if let Value::Function(closure) = self[wrapper][0] =>
            {
                Some((closure, 0))
            }
            _ => None,
        }
    }

    /// Gives an instance an attribute, unless a property or an exception has a say in that.
    #[inline(never)]
    pub(super) fn add_attribute(&mut self, instance: Id<Instance>, name: NameId, value: Value) -> bool {
        let is_plain = self[instance].exception.is_none()
            && !matches!(self.class_attribute(self[instance].class, name), Some(Value::Property(_)));
        if is_plain {
            self.set_own_attribute(instance, name, value);
        }
        is_plain
    }

    #[inline(always)]
    fn set_own_attribute(&mut self, instance: Id<Instance>, name: NameId, value: Value) {
        let before = self[instance].attributes.owned_bytes();
        self[instance].attributes.set(name, value);
        self.budget.add(self[instance].attributes.owned_bytes() - before);
    }

    pub(super) fn initializer(&self, class: Value) -> Option<Value> {
        self.class_attribute(class, self.program.special.init?)
    }

    /// Where a value's attributes are looked up, and what its methods are bound to.
    fn class_and_instance(&self, value: Value) -> (Value, Option<Value>) {
        match value {
            Value::Type(_) | Value::Class(_) => (value, None),
            _ => (self.class_of(value), Some(value)),
        }
    }

    /// What holds a value's own attributes.
    #[inline]
    fn attribute_holder(&self, value: Value) -> Value {
        if let Value::Function(closure) = value { self.field(closure, 1) } else { value }
    }

    fn bind(&mut self, receiver: Value, callable: Value) -> Value {
        Value::Method(self.record([receiver, callable]))
    }

    /// `value.member`, for a member of a built-in type.
    fn member_of(&mut self, value: Value, member: NativeId) -> Result<Value> {
        match (member.get().body, self.class_and_instance(value).1) {
            (Body::Attribute(read), Some(instance)) => read(self, instance),
            (_, Some(instance)) if member.get().has_receiver => {
                Ok(self.bind(instance, Value::Native(member)))
            }
            _ => Ok(Value::Native(member)),
        }
    }

    #[cold]
    fn no_attribute(&self, value: Value, name: NameId) -> Fault {
        self.no_attribute_named(value, &self.program.names[name.index()])
    }

    fn no_attribute_named(&self, value: Value, name: &str) -> Fault {
        match value {
            Value::Type(_) | Value::Class(_) => {
                fault!(AttributeError, "type object '{}' has no attribute '{name}'", self.class_name(value))
            }
            Value::Native(id) if id.get().is_module() => {
                fault!(AttributeError, "module '{}' has no attribute '{name}'", id.get().name)
            }
            _ => fault!(AttributeError, "'{}' object has no attribute '{name}'", self.type_name(value)),
        }
    }
}

impl Vm {
    pub(super) fn attribute(&mut self, value: Value, name: NameId) -> Result<Value> {
        self.optional_attribute(value, name)?.ok_or_else(|| self.heap.no_attribute(value, name))
    }

    /// For a name that is known only at run time.
    pub fn attribute_named(&mut self, value: Value, name: &str) -> Result<Value> {
        if let Some(id) = self.heap.name_id(name) {
            return self.attribute(value, id);
        }
        match library::member(self.heap.builtin_base(self.heap.class_and_instance(value).0), name) {
            Some(member) => self.heap.member_of(value, member),
            None => {
                self.special_attribute(value, name)?.ok_or_else(|| self.heap.no_attribute_named(value, name))
            }
        }
    }

    pub(super) fn optional_attribute(&mut self, value: Value, name: NameId) -> Result<Option<Value>> {
        let heap = &mut self.heap;
        if let Value::Instance(id) = heap.attribute_holder(value)
            && let Some(own) = heap[id].attributes.get(name)
        {
            return Ok(Some(own));
        }
        let (class, instance) = heap.class_and_instance(value);
        Ok(Some(match (heap.class_attribute(class, name), instance) {
            (Some(Value::StaticMethod(wrapper)), _) => heap[wrapper][0],
            (Some(Value::ClassMethod(wrapper)), _) => heap.bind(class, heap[wrapper][0]),
            (Some(function @ Value::Function(_)), Some(instance)) => heap.bind(instance, function),
            (Some(Value::Property(property)), Some(instance)) => {
                self.call(self.heap[property][0], &[instance])?
            }
            (Some(other), _) => other,
            (None, _) => {
                let kind = heap.builtin_base(class);
                return match self.member(kind, name) {
                    Some(member) => self.heap.member_of(value, member).map(Some),
                    None => self.special_attribute(value, &self.program.clone().names[name.index()]),
                };
            }
        }))
    }

    /// `__name__`, or a member of a module.
    fn special_attribute(&mut self, value: Value, name: &str) -> Result<Option<Value>> {
        let heap = &mut self.heap;
        match (value, name) {
            (Value::Type(_) | Value::Class(_), "__name__") => {
                heap.build(|heap, out| heap.write(out, heap.class_name(value))).map(Some)
            }
            (Value::Function(closure), "__name__") => {
                heap.string(&heap.function_of(closure).name.clone()).map(Some)
            }
            (Value::Native(id), "__name__") => heap.string(id.get().name).map(Some),
            (Value::Native(id), _) if id.get().is_module() => self.bound_value(id.get().name, name),
            _ => Ok(None),
        }
    }

    /// The first argument is the receiver.
    pub(super) fn begin_method_call(
        &mut self,
        name: NameId,
        arguments: Arguments<'_>,
    ) -> Result<Option<Value>> {
        let receiver = arguments.values[0];
        if !matches!(receiver, Value::Instance(_) | Value::Class(_) | Value::Type(_) | Value::Native(_)) {
            let kind = self.heap.kind(receiver);
            let method = self
                .member(kind, name)
                .map(NativeId::get)
                .filter(|native| native.has_receiver && !matches!(native.body, Body::Attribute(_)));
            self.linked.methods[Linked::method_slot(name, kind)] = method;
            if let Some(native) = method {
                return self.call_native(native, arguments).map(Some);
            }
        }
        // A property may run script code on the way to the callee.
        let (callee, all) = self.scope(|vm| {
            let first = vm.held.len();
            vm.held.extend(arguments.values[1..].iter().chain(arguments.names));
            (vm.attribute(receiver, name), smallvec::SmallVec::<[Value; 8]>::from_slice(&vm.held[first..]))
        });
        let (values, names) = all.split_at(arguments.values.len() - 1);
        self.begin_call(callee?, Arguments { values, names })
    }

    pub(super) fn set_attribute(&mut self, target: Value, name: NameId, value: Value) -> Result<()> {
        let heap = &mut self.heap;
        match target {
            _ if value.is_missing() => {}
            Value::Class(class) => {
                self.linked.class_members[name.index()] = None;
                heap[class].attributes.set(name, value);
            }
            Value::Function(closure) => {
                if heap[closure][1] == Value::None {
                    heap[closure][1] = heap.new_instance(Value::Type(Type::Object));
                }
                let holder = heap[closure][1];
                return self.set_attribute(holder, name, value);
            }
            Value::Dict(table)
                if matches!(heap[table].flavor, Flavor::Default(_))
                    && heap.program.names[name.index()] == "default_factory" =>
            {
                heap[table].flavor = Flavor::Default(value);
            }
            Value::Instance(instance)
                if heap[instance].exception.is_some() && heap.program.names[name.index()] == "args" =>
            {
                let arguments = self.scope(|vm| {
                    vm.hold(target);
                    vm.collect(value)
                })?;
                let arguments =
                    self.heap.items(Value::List(arguments)).and_then(|items| self.heap.tuple(&items))?;
                self.heap
                    .exception_mut(target)
                    .into_iter()
                    .for_each(|exception| exception.arguments = arguments);
            }
            Value::Instance(instance) => match heap.class_attribute(heap[instance].class, name) {
                Some(Value::Property(property)) => match heap[property][1] {
                    Value::None => {
                        let (name, class) = (&heap.program.names[name.index()], heap.type_name(target));
                        raise!(AttributeError, "property '{name}' of '{class}' object has no setter")
                    }
                    setter => drop(self.call(setter, &[target, value])?),
                },
                _ => heap.set_own_attribute(instance, name, value),
            },
            _ => return Err(heap.no_attribute(target, name)),
        }
        Ok(())
    }

    pub(super) fn delete_attribute(&mut self, target: Value, name: NameId) -> Result<()> {
        self.linked.class_members[name.index()] = None;
        let removed = match self.heap.attribute_holder(target) {
            Value::Class(class) => self.heap[class].attributes.remove(name),
            Value::Instance(instance) => self.heap[instance].attributes.remove(name),
            _ => false,
        };
        if removed { Ok(()) } else { Err(self.heap.no_attribute(target, name)) }
    }

    /// `super().__init__`: that of the base of the class which defines the running method.
    pub(super) fn base_initializer(&mut self, first_parameter: Value) -> Result<Value> {
        let running = self.stack.frame().function;
        let heap = &mut self.heap;
        let instance = if let Value::Cell(cell) = first_parameter { heap[cell][0] } else { first_parameter };
        let is_running = |member| matches!(member, Value::Function(closure) if heap[closure][0] == Value::Int(running.0.into()));
        let mut classes = heap.ancestry(heap.class_of(instance)).filter_map(|class| match class {
            Value::Class(class) => Some(&heap[class]),
            _ => None,
        });
        let Some(base) =
            classes.find(|class| class.attributes.values().any(is_running)).map(|class| class.base)
        else {
            raise!(RuntimeError, "super() works only in a method without a decorator");
        };
        drop(classes);
        let builtin = || library::member(heap.builtin_base(base), "__init__").map(Value::Native);
        let initializer = heap.initializer(base).or_else(builtin).unwrap_or(Value::None);
        Ok(heap.bind(instance, initializer))
    }
}
