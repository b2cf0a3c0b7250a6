//! The instructions, and the cases of them, that the inner loop leaves: the rare ones, and those
//! that may run script code.

use smallvec::SmallVec;

use super::{
    Exit, Held, Vm,
    call::Arguments,
    outlined::{check_spread, format, unpack_star},
};
use crate::{
    exec::{
        fault::{Cause, Fault, Result, fault, raise},
        heap::{Attributes, Class, Cursor, Flavor, Heap},
        library,
        types::Type,
        value::Value,
    },
    frontend::ast::{BinaryOp, CompareOp, Conversion},
    ir::{Label, Op, Operands, Reg},
};

/// Why the inner loop was left.
pub(super) enum Leave {
    /// The instruction has not run.
    Step,
    /// The instruction has run, and the fuel may be gone.
    Checkpoint,
    Fault(Fault),

    /// The instruction calls a builtin that may run script code.
    Builtin {
        body: fn(&mut Vm, Held) -> Result<Value>,
        arguments: Held,
        to: Reg,
    },
    /// A generator has left the stack with this item.
    Yield(Value),
}

impl Vm {
    /// Does what the inner loop has left, up to the next instruction.
    #[inline(never)]
    pub(super) fn settle(&mut self, leave: Leave, floor: usize) -> Result<Option<Exit>> {
        let depth = self.stack.frames.len();
        let stepped = match leave {
            Leave::Checkpoint => Ok(None),
            Leave::Builtin { body, arguments, to } => match self.call_holding(body, arguments) {
                Err(fault) if fault.needs_texts() => self.step(floor),
                result => result.map(|result| self.set(to, result)).map(|()| None),
            },
            Leave::Yield(item) => self.hand_over(item, floor),
            Leave::Fault(fault) if !matches!(*fault.0, Cause::NeedsItems(_) | Cause::NeedsTexts(_)) => {
                Err(fault)
            }
            Leave::Step | Leave::Fault(_) => self.step(floor),
        };
        match stepped {
            Ok(None) => {}
            Ok(Some(exit)) => return Ok(Some(exit)),
            Err(fault) if self.stack.frames.len() == depth && self.make_room(&fault)? => return Ok(None),
            Err(fault) => {
                let fault = self.blame_agent(fault);
                self.unwind(fault, floor)?;
            }
        }
        self.tick(2)?;
        Ok(self.should_pause().then_some(Exit::Paused))
    }

    #[inline(always)]
    fn step(&mut self, floor: usize) -> Result<Option<Exit>> {
        let op = self.current_op();
        match op {
            Op::CheckBound { variable } | Op::LoadCell { cell: variable, .. } => {
                return Err(self.unbound(variable));
            }
            Op::LoadGlobal { global, .. } => {
                raise!(NameError, "name '{}' is not defined", self.program.globals[global.index()])
            }

            Op::Add { to, left, right, in_place } => {
                self.binary_with_lazy(BinaryOp::Add, to, [left, right], in_place)?
            }
            Op::Subtract { to, left, right, in_place } => {
                self.binary_with_lazy(BinaryOp::Subtract, to, [left, right], in_place)?
            }
            Op::Binary { op: op @ BinaryOp::Modulo, to, left, right, in_place } => self
                .printing(|vm| vm.heap.binary(op, vm.get(left), vm.get(right), in_place))
                .map(|text| self.set(to, text))?,
            Op::Binary { op, to, left, right, in_place } => {
                self.binary_with_lazy(op, to, [left, right], in_place)?
            }
            Op::Compare { op, to, left, right } => {
                let found = self.lazily_contains(right, left)?;
                self.set(to, Value::from(found == (op == CompareOp::In)));
            }
            Op::JumpIfIn { item, container, when, target, .. } => {
                let found = self.lazily_contains(container, item)?;
                self.jump_if(found == when, target);
            }

            Op::Next { to, source, cursor, target } => {
                if let Some(item) = self.next_in_registers(source, cursor)? {
                    self.set(to, item);
                    self.jump_if(true, target);
                }
            }
            Op::NextPair { first, second, source, cursor, target } => {
                if let Some(item) = self.next_in_registers(source, cursor)? {
                    self.unpack(item, &[first, second])?;
                    self.jump_if(true, target);
                }
            }
            Op::Unpack { from, targets } => self.unpack(self.get(from), &self.registers(targets))?,
            Op::UnpackStar { from, targets, star } => {
                let items = self.items_to_unpack(self.get(from), usize::MAX)?;
                let base = self.stack.frame().base as usize;
                let (registers, targets) = (self.stack.window(base), self.program.operands(&targets));
                unpack_star(&mut self.heap, registers, items, targets, star.into())?;
            }
            Op::Extend { collection, items } => match self.get(collection) {
                Value::Set(set) => {
                    self.for_each(self.get(items), |vm, item| vm.heap.add_to_set(set, item))?
                }
                Value::List(list) => self.extend(list, self.get(items))?,
                _ => {}
            },
            Op::MergeKeywords { keywords, items } => {
                merge_keywords(self.get(keywords), self.get(items), &mut self.heap)?
            }
            Op::MakeSlice { to, start, stop, step } => {
                let slice = self.heap.record([start, stop, step].map(|bound| self.get(bound)));
                self.set(to, Value::Slice(slice));
            }

            Op::GetItem { to, from, key } => {
                self.get_item(self.get(from), self.get(key)).map(|item| self.set(to, item))?
            }
            Op::GetIndex { to, from, index } => {
                self.get_item(self.get(from), Value::Int(index.into())).map(|item| self.set(to, item))?
            }
            Op::GetOffset { to, from, key, offset } => {
                let op = if offset < 0 { BinaryOp::Subtract } else { BinaryOp::Add };
                let key = self.heap.binary(op, self.get(key), Value::Int(offset.abs().into()), false)?;
                self.get_item(self.get(from), key).map(|item| self.set(to, item))?;
            }
            Op::GetKey { to, from, key } => {
                self.get_item(self.get(from), self.linked.constants[key.index()])
                    .map(|item| self.set(to, item))?;
            }
            Op::SetItem { of, key, value } => {
                let items = Value::List(self.collect(self.get(value))?);
                self.heap.set_item(self.get(of), self.get(key), items)?;
            }
            Op::GetAttribute { to, from, name } => {
                self.attribute(self.get(from), name).map(|value| self.set(to, value))?
            }
            Op::SetAttribute { of, name, value } => {
                self.set_attribute(self.get(of), name, self.get(value))?
            }
            Op::DeleteAttribute { of, name } => self.delete_attribute(self.get(of), name)?,
            Op::Convert { to, from, conversion } => self
                .printing(|vm| vm.heap.convert(vm.get(from), conversion))
                .map(|text| self.set(to, text))?,
            Op::Freeze { to, from } => self
                .printing(|vm| vm.heap.convert(vm.get(from), Conversion::Str))
                .map(|text| self.set(to, text))?,
            Op::Format { to, template } => {
                let base = self.stack.frame().base as usize;
                let text = self.printing(|vm| {
                    format(
                        &mut vm.heap,
                        vm.stack.window(base),
                        &vm.linked,
                        &vm.program.templates[template.index()],
                    )
                });
                text.map(|text| self.set(to, text))?
            }

            Op::MakeClass { to, name, base } => {
                let base = self.get(base).not_none().unwrap_or(Value::Type(Type::Object));
                if base != Value::Type(Type::Object) && !self.heap.builtin_base(base).is_exception() {
                    raise!(TypeError, "a class in a workflow can derive only from an exception");
                }
                let class = self.heap.allocate(Class { name, base, attributes: Attributes::default() });
                self.set(to, Value::Class(class));
            }
            Op::Super { to, instance } => {
                self.base_initializer(self.get(instance)).map(|method| self.set(to, method))?
            }
            Op::Call { to, .. }
            | Op::CallBound { to, .. }
            | Op::CallMethod { to, .. }
            | Op::CallSpread { to, .. }
            | Op::Primitive { to, .. } => {
                self.stack.frame().to = to;
                if let Some(result) = self.call_instruction(op)? {
                    self.set(to, result);
                }
            }
            Op::Return { value } => {
                let fault = self.heap.initializer_returned(self.get(value));
                self.stack.pop_frame();
                return Err(fault);
            }
            Op::YieldFrom { to, source, cursor } => return self.yield_from(to, source, cursor, floor),
            Op::Await { to, value, .. } => {
                self.stack.frame().to = to;
                match self.get(value) {
                    Value::Coroutine(coroutine) => self.stack.enter_coroutine(&mut self.heap, coroutine)?,
                    value => return Ok(Some(Exit::Awaiting(value))),
                }
            }
            Op::Finish { result } => return self.finish(self.get(result)).map(Some),

            Op::Raise { exception, cause } => {
                if cause
                    .is_some_and(|cause| self.get(cause) != Value::None && !self.is_raisable(self.get(cause)))
                {
                    raise!(TypeError, "exception causes must derive from BaseException");
                }
                return Err(self.raise(self.get(exception)));
            }
            Op::RaiseCurrent => return Err(self.current_exception()),
            Op::Reraise { exception } => return Err(Cause::Raised(self.get(exception)).into()),
            Op::MatchAttribute { to, subject, name, target } => {
                match self.optional_attribute(self.get(subject), name)? {
                    Some(value) => self.set(to, value),
                    None => self.jump_if(true, target),
                }
            }
            _ => raise!(RuntimeError, "the interpreter cannot run {op:?} here"),
        }
        Ok(None)
    }

    fn registers(&self, operands: Operands) -> SmallVec<[Reg; 8]> {
        self.program.operands(&operands).into()
    }

    #[cold]
    fn unbound(&mut self, variable: Reg) -> Fault {
        let function = self.program.function(self.stack.frame().function);
        let name = function.registers[variable.index()].as_deref().unwrap_or("?");
        if function.is_capture(variable) {
            fault!(
                NameError,
                "cannot access free variable '{name}' where it is not associated with a value in enclosing scope"
            )
        } else {
            fault!(
                UnboundLocalError,
                "cannot access local variable '{name}' where it is not associated with a value"
            )
        }
    }

    #[inline(always)]
    fn jump_if(&mut self, condition: bool, target: Label) {
        if condition {
            self.stack.frame().next = target.0;
        }
    }

    fn call_instruction(&mut self, op: Op) -> Result<Option<Value>> {
        let (Op::Call { arguments, keywords, .. }
        | Op::CallBound { arguments, keywords, .. }
        | Op::CallMethod { arguments, keywords, .. }
        | Op::Primitive { arguments, keywords, .. }) = op
        else {
            return self.spread_call(op);
        };
        let (operands, names) =
            (self.program.operands(&arguments), &self.program.key_lists[keywords.index()]);
        let mut gathered = SmallVec::<[Value; 8]>::new();
        operands.iter().for_each(|&argument| gathered.push(self.get(argument)));
        names.iter().for_each(|name| gathered.push(self.linked.constants[name.index()]));
        let (values, names) = gathered.split_at(operands.len());
        let arguments = Arguments { values, names };
        let native = match op {
            Op::Call { callee, .. } => return self.begin_call(self.get(callee), arguments),
            Op::CallMethod { name, .. } => return self.begin_method_call(name, arguments),
            Op::CallBound { callee, .. } => match self.linked.callees[callee.index()] {
                Some(native) => native,
                None => return self.begin_call(self.linked.constants[callee.index()], arguments),
            },
            Op::Primitive { primitive, .. } => library::native_of(primitive),
            _ => raise!(RuntimeError, "the interpreter cannot call {op:?}"),
        };
        self.call_native(native, arguments).map(Some)
    }

    fn spread_call(&mut self, op: Op) -> Result<Option<Value>> {
        let Op::CallSpread { callee, arguments, keywords, .. } = op else { return Ok(Some(Value::None)) };
        let mut given = self.get(arguments);
        if self.heap.sequence(given).is_none() {
            check_spread(&self.heap, given)?;
            given = Value::List(self.collect(given)?);
        }
        let given = self.heap.sequence(given).unwrap_or_default();
        self.heap.afford_values(given.len())?;
        let (mut values, mut names) = (SmallVec::<[Value; 8]>::from_slice(given), Vec::new());
        if let Some(Value::Dict(keywords)) = keywords.map(|keywords| self.get(keywords)) {
            names.extend(self.heap[keywords].keys());
            values.extend(self.heap[keywords].entries().map(|entry| entry.value));
        }
        self.begin_call(self.get(callee), Arguments { values: &values, names: &names })
    }

    /// An operator with a lazy iterator for an operand, such as `items += (f(x) for x in xs)`.
    fn binary_with_lazy(&mut self, op: BinaryOp, to: Reg, operands: [Reg; 2], in_place: bool) -> Result<()> {
        let [left, right] = operands.map(|operand| self.get(operand));
        let result = match left {
            Value::List(list) => self.extend(list, right).map(|()| left),
            Value::Dict(table) => self.update_dict(table, right).map(|()| left),
            _ if left.is_lazy() => {
                let left = Value::List(self.collect(left)?);
                self.heap.binary(op, left, self.get(operands[1]), in_place)
            }
            _ => {
                let right = Value::List(self.collect(right)?);
                self.heap.binary(op, self.get(operands[0]), right, in_place)
            }
        };
        result.map(|result| self.set(to, result))
    }

    /// `in` stops at the first match, so the iterator cannot be drained first.
    fn lazily_contains(&mut self, iterator: Reg, wanted: Reg) -> Result<bool> {
        while let Some(item) = self.next(self.get(iterator))? {
            if self.heap.same_or_equal(item, self.get(wanted), 0)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn next_in_registers(&mut self, source: Reg, cursor: Reg) -> Result<Option<Value>> {
        let source = self.get(source);
        if source.is_lazy() {
            return self.next(source);
        }
        let mut place = Cursor { source, position: self.heap.expect_int(self.get(cursor))? };
        let item = self.heap.advance(&mut place)?;
        self.set(cursor, Value::Int(place.position));
        Ok(item)
    }

    /// Over anything but a generator.
    fn yield_from(&mut self, to: Reg, source: Reg, cursor: Reg, floor: usize) -> Result<Option<Exit>> {
        let item = self.next_in_registers(source, cursor)?;
        self.set(to, Value::None);
        let Some(item) = item else { return Ok(None) };
        let again = self.stack.frame().next - 1;
        self.stack.suspend(&mut self.heap, again, to);
        self.hand_over(item, floor)
    }

    /// The items as a list. One more than `expected` tells that there are too many, even of an endless iterator.
    fn items_to_unpack(&mut self, from: Value, expected: usize) -> Result<Value> {
        if self.heap.cursor(from).is_err() {
            raise!(TypeError, "cannot unpack non-iterable {} object", self.heap.type_name(from));
        }
        self.collect_up_to(from, expected.saturating_add(1)).map(Value::List)
    }

    pub(super) fn unpack(&mut self, mut from: Value, targets: &[Reg]) -> Result<()> {
        if self.heap.sequence(from).is_none() {
            from = self.items_to_unpack(from, targets.len())?;
        }
        let (items, base) = (self.heap.sequence(from).unwrap_or_default(), self.stack.frame().base as usize);
        Heap::check_unpacked(items.len(), targets.len(), false)?;
        targets.iter().zip(items).for_each(|(target, &item)| self.stack[base + target.index()] = item);
        Ok(())
    }

    /// `from[key]`, with a `defaultdict`'s factory.
    pub fn get_item(&mut self, from: Value, key: Value) -> Result<Value> {
        match (self.heap.get_item(from, key)?, from) {
            (Some(item), _) => Ok(item),
            (None, Value::Dict(table)) if let Flavor::Default(factory) = self.heap[table].flavor => self
                .scope(|vm| {
                    let (_, key) = (vm.hold(from), vm.hold(key));
                    let item = vm.call(factory, &[])?;
                    vm.heap.insert(table, vm.held[key.0], item).map(|()| item)
                }),
            _ => Err(Fault::missing_key(key)),
        }
    }

    fn finish(&mut self, result: Value) -> Result<Exit> {
        let advice = match result {
            Value::Str(_) => {
                self.stack.pop_frame();
                return Ok(Exit::Returned(result));
            }
            Value::Dict(_) | Value::List(_) => {
                let json = library::to_json(&self.heap, result)?;
                return self.heap.string(&json).and_then(|json| self.finish(json));
            }
            Value::None => "end every path with `return` and the text of the answer",
            Value::Pending(_) | Value::Coroutine(_) => "write `return await ...`",
            _ => "return a list, or an f-string",
        };
        Err(fault!(
            TypeError,
            "main() must return a string, a dict or a list, not {}: {advice}",
            self.heap.type_name(result)
        ))
    }
}

fn merge_keywords(keywords: Value, items: Value, heap: &mut Heap) -> Result<()> {
    let (Value::Dict(keywords), Value::Dict(items)) = (keywords, items) else {
        raise!(TypeError, "argument after ** must be a mapping, not {}", heap.type_name(items));
    };
    if heap[items].is_empty() {
        return Ok(());
    }
    for entry in heap.entries(items)? {
        let Value::Str(name) = entry.key else { raise!(TypeError, "keywords must be strings") };
        if heap.find_hashed(keywords, entry.hash, entry.key).is_some() {
            raise!(TypeError, "got multiple values for keyword argument '{}'", &heap[name]);
        }
        heap.insert_new(keywords, entry)?;
    }
    Ok(())
}
