//! The inner loop: the instructions, and the cases of them, that scripts spend their time in.
//!
//! It keeps the registers as a plain slice and sees only the heap, so nothing in it can run script
//! code or collect garbage. Whatever it leaves is done by `step`.

use super::{Exit, Linked, Vm};
use crate::{
    exec::{
        fault::{Cause, Fault, Result},
        heap::{Cursor, Entry, Heap},
        library::{Body, Native},
        ops::compensated_total,
        value::Value,
    },
    frontend::ast::BinaryOp,
    ir::{Function, Op, Operands, Piece, Program, Reg, Shape, Spec},
};

/// Why the inner loop was left.
enum Leave {
    /// The instruction has not run.
    Step,
    OutOfFuel,
    Fault(Fault),
}

/// The most arguments that a builtin gets without going through `step`.
const MAX_DIRECT_ARGUMENTS: usize = 4;

impl Vm {
    /// Runs until only `floor` frames are left, or the top one suspends.
    pub(super) fn execute(&mut self, floor: usize) -> Result<Exit> {
        let program = self.program.clone();
        loop {
            match self.dispatch(&program, floor) {
                Ok(exit) => return Ok(exit),
                Err(fault) => self.unwind(fault, floor)?,
            }
        }
    }

    fn dispatch(&mut self, program: &Program, floor: usize) -> Result<Exit> {
        'frames: loop {
            let frame = *self.frame();
            let function = program.function(frame.function);
            let (code, mut next) = (&function.code[..], frame.next as usize);
            let (heap, linked, registers) =
                (&mut self.heap, &mut self.linked, &mut self.stack[frame.base as usize..]);

            let leave = 'ops: loop {
                macro_rules! r {
                    ($register:expr) => {
                        registers[$register.index()]
                    };
                }
                macro_rules! attempt {
                    ($result:expr) => {
                        match $result {
                            Ok(value) => value,
                            Err(fault) => break 'ops Leave::Fault(fault),
                        }
                    };
                }
                macro_rules! burn {
                    ($units:expr) => {
                        if heap.budget.burn($units) {
                            break 'ops Leave::OutOfFuel;
                        }
                    };
                }
                macro_rules! jump_if {
                    ($condition:expr, $target:expr) => {
                        if $condition {
                            // Without this, LLVM makes it a conditional move, and the next
                            // instruction cannot be fetched before the comparison is done.
                            std::hint::black_box(());
                            next = $target.index();
                        }
                    };
                }
                macro_rules! call_native {
                    ($native:expr, $arguments:expr, $to:expr) => {{
                        let arguments = function.operands($arguments);
                        let Some(body) = direct_body($native, arguments.len()) else { break Leave::Step };
                        let mut values = [Value::Missing; MAX_DIRECT_ARGUMENTS];
                        values.iter_mut().zip(arguments).for_each(|(value, argument)| *value = r!(argument));
                        r!($to) = attempt!(body(heap, &values));
                        burn!(2);
                    }};
                }
                macro_rules! call_script {
                    ($closure:expr, $arguments:expr, $to:expr) => {{
                        let (closure, arguments) = ($closure, function.operands($arguments));
                        (self.frame().next, self.frame().to) = (next as u32, $to);
                        if !self.enter_directly(program, closure, arguments) {
                            break Leave::Step;
                        }
                        if self.heap.budget.burn(2) {
                            self.checkpoint()?;
                        }
                        continue 'frames;
                    }};
                }

                let op = &code[next];
                next += 1;
                match *op {
                    Op::Move { to, from } => r!(to) = r!(from),
                    Op::Constant { to, constant } => r!(to) = linked.constants[constant.index()],
                    Op::CheckBound { variable } if !r!(variable).is_missing() => {}
                    Op::Unbind { variable } => r!(variable) = Value::Missing,
                    Op::LoadGlobal { to, global } => match linked.globals[global.index()] {
                        Value::Missing => break Leave::Step,
                        value => r!(to) = value,
                    },
                    Op::StoreGlobal { global, from } => linked.globals[global.index()] = r!(from),
                    Op::MakeCell { variable } => r!(variable) = Value::Cell(heap.record([r!(variable)])),
                    Op::LoadCell { to, cell } => match r!(cell) {
                        Value::Cell(cell)
                            if let [value] = heap.fields(cell)
                                && !value.is_missing() =>
                        {
                            r!(to) = value
                        }
                        _ => break Leave::Step,
                    },
                    Op::StoreCell { cell, from } => {
                        if let Value::Cell(cell) = r!(cell) {
                            heap[cell][0] = r!(from);
                        }
                    }

                    Op::Add { to, left, right, in_place } => match (r!(left), r!(right)) {
                        (Value::Int(a), Value::Int(b)) if let Some(sum) = a.checked_add(b) => {
                            r!(to) = Value::Int(sum)
                        }
                        (Value::Float(a), Value::Float(b)) => r!(to) = Value::float(a.get() + b.get()),
                        (left, right) => {
                            r!(to) = attempt!(heap.binary(BinaryOp::Add, left, right, in_place));
                            burn!(1);
                        }
                    },
                    Op::Subtract { to, left, right, in_place } => match (r!(left), r!(right)) {
                        (Value::Int(a), Value::Int(b)) if let Some(rest) = a.checked_sub(b) => {
                            r!(to) = Value::Int(rest)
                        }
                        (left, right) => {
                            r!(to) = attempt!(heap.binary(BinaryOp::Subtract, left, right, in_place))
                        }
                    },
                    Op::Binary { op, to, left, right, in_place } => {
                        r!(to) = attempt!(heap.binary(op, r!(left), r!(right), in_place));
                        burn!(0);
                    }
                    Op::Unary { op, to, operand } => r!(to) = attempt!(heap.unary(op, r!(operand))),
                    Op::Compare { op, to, left, right } => {
                        r!(to) = attempt!(heap.compare(op, r!(left), r!(right))).into()
                    }
                    Op::Length { to, of } => r!(to) = Value::Int(attempt!(heap.length(r!(of)))),
                    Op::Extreme { to, best, item, greatest } => {
                        let (best, item) = (r!(best), r!(item));
                        r!(to) = if attempt!(heap.beats(item, best, greatest)) { item } else { best };
                    }
                    Op::Accumulate { total, error, item } => match (r!(total), r!(item)) {
                        (Value::Int(a), Value::Int(b)) if let Some(sum) = a.checked_add(b) => {
                            r!(total) = Value::Int(sum)
                        }
                        (so_far, item) => {
                            (r!(total), r!(error)) = attempt!(heap.accumulate(so_far, r!(error), item))
                        }
                    },
                    Op::Total { to, total, error } => r!(to) = compensated_total(r!(total), r!(error)),

                    Op::Jump { target } => next = target.index(),
                    Op::Loop { target } => {
                        next = target.index();
                        burn!(1);
                    }
                    Op::JumpIf { value, when, target } => jump_if!(heap.truth(r!(value)) == when, target),
                    Op::JumpIfNone { value, when, target } => {
                        jump_if!(matches!(r!(value), Value::None) == when, target)
                    }
                    Op::JumpIfBound { value, target } => jump_if!(!r!(value).is_missing(), target),
                    Op::JumpIfEqual { left, right, when, target } => {
                        jump_if!(attempt!(heap.equal(r!(left), r!(right))) == when, target);
                    }
                    Op::JumpIfCompare { op, left, right, when, target } => {
                        jump_if!(attempt!(heap.compare(op, r!(left), r!(right))) == when, target);
                    }

                    Op::Iterate { source, cursor, over } => {
                        let start = attempt!(heap.cursor(r!(over)));
                        (r!(source), r!(cursor)) = (start.source, Value::Int(start.position));
                    }
                    Op::IterateRange { source, cursor } => {
                        r!(cursor) = Value::Int(attempt!(heap.range_bound(r!(cursor))));
                        r!(source) = Value::Int(attempt!(heap.range_bound(r!(source))));
                    }
                    Op::Next { to, source, cursor, target } => {
                        let (source, Value::Int(position)) = (r!(source), r!(cursor)) else {
                            break Leave::Step;
                        };
                        let (item, position) = match source {
                            Value::List(list) => match heap[list].at(position as usize) {
                                Some(item) => (item, position + 1),
                                None => continue,
                            },
                            Value::Int(stop) if position < stop => (Value::Int(position), position + 1),
                            Value::Int(_) => continue,
                            Value::Iterator(_) | Value::Generator(_) => break Leave::Step,
                            _ => {
                                let mut cursor = Cursor { source, position };
                                let Some(item) = attempt!(heap.advance(&mut cursor)) else { continue };
                                (item, cursor.position)
                            }
                        };
                        (r!(to), r!(cursor), next) = (item, Value::Int(position), target.index());
                        burn!(1);
                    }
                    Op::NextPair { first, second, source, cursor, target } => {
                        let (source, Value::Int(position)) = (r!(source), r!(cursor)) else {
                            break Leave::Step;
                        };
                        let mut place = Cursor { source, position };
                        (r!(first), r!(second)) = match source {
                            Value::Items(table) => match attempt!(heap.next_entry(table, &mut place)) {
                                Some(entry) => (entry.key, entry.value),
                                None => continue,
                            },
                            Value::Iterator(_) | Value::Generator(_) => break Leave::Step,
                            _ => match attempt!(heap.advance(&mut place)).map(|item| heap.sequence(item)) {
                                Some(Some(&[first, second])) => (first, second),
                                Some(_) => break Leave::Step,
                                None => continue,
                            },
                        };
                        (r!(cursor), next) = (Value::Int(place.position), target.index());
                        burn!(1);
                    }
                    Op::Count { to, counter } => {
                        if let Value::Int(count) = r!(counter) {
                            (r!(to), r!(counter)) = (Value::Int(count), Value::Int(count + 1));
                        }
                    }

                    Op::MakeList { to, items } => {
                        let list = heap.empty_list();
                        attempt!(heap.extend(list, function.operands(items).iter().map(|item| r!(item))));
                        r!(to) = Value::List(list);
                    }
                    Op::MakeTuple { to, items } => {
                        r!(to) =
                            Value::Tuple(heap.record(function.operands(items).iter().map(|item| r!(item))));
                    }
                    Op::MakeSet { to } => r!(to) = Value::Set(heap.empty_table()),
                    Op::MakeDict { to, keys, values } => {
                        let entries = program.key_lists[keys.index()].iter().zip(function.operands(values));
                        r!(to) = Value::Dict(heap.table_of(entries.map(|(key, value)| Entry {
                            hash: linked.hashes[key.index()],
                            key: linked.constants[key.index()],
                            value: r!(value),
                        })));
                    }
                    Op::Append { collection, item } => match r!(collection) {
                        Value::List(list) => attempt!(heap.push(list, r!(item))),
                        Value::Set(set) => attempt!(heap.add_to_set(set, r!(item))),
                        _ => {}
                    },
                    Op::Unpack { from, targets } => {
                        match (heap.sequence(r!(from)), function.operands(targets)) {
                            (Some(items), targets) if items.len() == targets.len() => {
                                targets.iter().zip(items).for_each(|(target, &item)| r!(target) = item);
                            }
                            _ => break Leave::Step,
                        }
                    }

                    Op::GetItem { to, from, key } => match heap.quick_item(r!(from), r!(key)) {
                        Some(item) => r!(to) = item,
                        None => match attempt!(heap.get_item(r!(from), r!(key))) {
                            Some(item) => r!(to) = item,
                            None => break Leave::Step,
                        },
                    },
                    Op::GetKey { to, from, key } => {
                        let Value::Dict(table) = r!(from) else { break Leave::Step };
                        match heap.find_hashed(
                            table,
                            linked.hashes[key.index()],
                            linked.constants[key.index()],
                        ) {
                            Some(position) => r!(to) = heap[table].value_at(position),
                            None => break Leave::Step,
                        }
                    }
                    Op::GetSlice { to, from, start, stop, step } => {
                        r!(to) = attempt!(heap.get_slice(r!(from), [r!(start), r!(stop), r!(step)]));
                        burn!(0);
                    }
                    Op::SetItem { of, key, value } => attempt!(heap.set_item(r!(of), r!(key), r!(value))),
                    Op::GetAttribute { to, from, name } => match r!(from) {
                        Value::Instance(id) if let Some(value) = heap[id].attributes.get(name) => {
                            r!(to) = value
                        }
                        _ => break Leave::Step,
                    },
                    Op::SetAttribute { of, name, value } => match r!(of) {
                        Value::Instance(id) if heap[id].attributes.replace(name, r!(value)) => {}
                        _ => break Leave::Step,
                    },

                    Op::Format { to, template } => {
                        r!(to) =
                            attempt!(format(heap, &program.templates[template.index()], registers, linked));
                        burn!(1);
                    }
                    Op::Freeze { to, from }
                        if matches!(r!(from), Value::Str(_) | Value::Int(_) | Value::Float(_)) =>
                    {
                        r!(to) = r!(from);
                    }
                    Op::MakeFunction { to, function: id, slots } => {
                        let slots = function.operands(slots).iter().map(|slot| r!(slot));
                        r!(to) = Value::Function(
                            heap.record(std::iter::once(Value::Int(id.0.into())).chain(slots)),
                        );
                    }

                    Op::Call { to, callee, arguments, keywords: Shape::EMPTY } => match r!(callee) {
                        Value::Function(closure) => call_script!(closure, arguments, to),
                        _ => break Leave::Step,
                    },
                    Op::CallBound { to, callee, arguments, keywords: Shape::EMPTY } => {
                        call_native!(linked.callees[callee.index()], arguments, to);
                    }
                    Op::CallMethod { to, name, arguments, keywords: Shape::EMPTY } => {
                        match r!(receiver(function, arguments)) {
                            Value::Instance(instance) => match heap.plain_method(instance, name) {
                                Some(closure) => call_script!(closure, arguments, to),
                                None => break Leave::Step,
                            },
                            receiver => call_native!(
                                linked.methods[Linked::method_slot(name, heap.kind(receiver))],
                                arguments,
                                to
                            ),
                        }
                    }
                    Op::Return { value } => {
                        let result = r!(value);
                        self.pop_frame();
                        if self.frames.len() == floor {
                            return Ok(Exit::Returned(result));
                        }
                        let to = self.frame().to;
                        self.set(to, result);
                        continue 'frames;
                    }
                    Op::Yield { to, value } => {
                        let value = r!(value);
                        (self.frame().next, self.frame().to) = (next as u32, to);
                        return Ok(Exit::Yielded(value));
                    }
                    _ => break Leave::Step,
                }
            };

            self.frame().next = next as u32;
            let stepped = match leave {
                Leave::OutOfFuel => Ok(None),
                Leave::Fault(fault) if !matches!(*fault.0, Cause::NeedsItems(_)) => Err(fault),
                Leave::Step | Leave::Fault(_) => self.step(program, function, code[next - 1]),
            };
            match stepped {
                Ok(None) => self.tick(2)?,
                Ok(Some(exit)) => return Ok(exit),
                Err(fault) => return Err(self.blame_agent(fault, function, code[next - 1])),
            }
            if self.should_pause() {
                return Ok(Exit::Paused);
            }
        }
    }
}

#[inline(always)]
fn receiver(function: &Function, arguments: Operands) -> Reg {
    function.operands[arguments.range().start]
}

/// The body of a builtin that can be called with this many arguments as they are.
#[inline(always)]
fn direct_body(native: Option<&Native>, count: usize) -> Option<fn(&mut Heap, &[Value]) -> Result<Value>> {
    match native? {
        native @ Native { body: Body::Pure(body), .. }
            if native.takes_directly(count) && count <= MAX_DIRECT_ARGUMENTS =>
        {
            Some(*body)
        }
        _ => None,
    }
}

#[inline(never)]
fn format(heap: &mut Heap, pieces: &[Piece], registers: &[Value], linked: &Linked) -> Result<Value> {
    heap.build(|heap, out| {
        pieces.iter().try_for_each(|piece| match *piece {
            Piece::Text(text) => heap.write_str(out, linked.constants[text.index()]),
            Piece::Field(value, spec) => {
                let spec = match spec {
                    Spec::None => return heap.write_str(out, registers[value.index()]),
                    Spec::Fixed(spec) => linked.constants[spec.index()],
                    Spec::Computed(spec) => registers[spec.index()],
                };
                heap.write_formatted(out, registers[value.index()], heap.expect_str(spec, "")?)
            }
        })
    })
}
