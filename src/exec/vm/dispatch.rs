//! The inner loop: the instructions, and the cases of them, that scripts spend their time in.
//!
//! It sees only the stack and the heap, so nothing in it can collect garbage. Whatever it leaves is
//! done by `step`. Only the shortest paths are inlined here: more would push the loop's own state
//! out of the processor's registers.

use super::{
    Exit, Linked, Role, Vm,
    outlined::{
        NativeCall, accumulate, add_entry, add_to_set, advance, begin_native, extend_display, format, get,
        get_item, make_dict, make_function, make_list, make_set, make_tuple, unpack_star,
    },
    step::Leave,
};
use crate::{
    exec::{
        fault::Result,
        heap::Cursor,
        library::{Body, native_of_value},
        ops::{compensated_total, position_in},
        value::Value,
    },
    frontend::ast::{BinaryOp, UnaryOp},
    ir::{Label, Op, Operands, Shape},
};

impl Vm {
    /// Runs until only `floor` frames are left, or the top one suspends.
    #[inline(never)]
    pub(super) fn execute(&mut self, floor: usize) -> Result<Exit> {
        loop {
            let (program, heap, linked, stack) =
                (&*self.program, &mut self.heap, &mut self.linked, &mut self.stack);
            // The length is a power of two, so a mask stands in for a check of the position.
            let (mask, frame) = (program.code.ops.len() - 1, *stack.frame());
            let code = &program.code.ops[..=mask];
            let (mut next, mut registers) = (frame.next as usize, stack.window(frame.base as usize));

            let leave = 'ops: loop {
                macro_rules! r {
                    ($register:expr) => {
                        registers[$register.index()]
                    };
                }
                macro_rules! leave {
                    ($($why:tt)+) => {{
                        std::hint::cold_path();
                        break 'ops Leave::$($why)+;
                    }};
                }
                macro_rules! attempt {
                    ($result:expr) => {
                        match $result {
                            Ok(value) => value,
                            Err(fault) => leave!(Fault(fault)),
                        }
                    };
                }
                macro_rules! burn {
                    ($units:expr) => {
                        if heap.budget.burn($units) {
                            leave!(Checkpoint)
                        }
                    };
                }
                macro_rules! jump_if {
                    ($condition:expr, $target:expr) => {
                        if $condition {
                            // Keeps this a branch. As a conditional move, it would hold up all that follows.
                            std::hint::black_box(());
                            next = $target.index();
                        }
                    };
                }
                macro_rules! wait_for {
                    ($to:expr) => {{
                        let frame = stack.frame();
                        (frame.next, frame.to) = (next as u32, $to);
                        frame.base as usize
                    }};
                }
                macro_rules! switch_to {
                    ($frame:expr) => {
                        (next, registers) = ($frame.next as usize, stack.window($frame.base as usize))
                    };
                }
                macro_rules! call_native {
                    ($native:expr, $arguments:expr, $keywords:expr, $to:expr) => {{
                        let Some(native) = $native else { leave!(Step) };
                        let count = $arguments.count();
                        match native.body {
                            Body::Pure(body)
                                if count <= 3
                                    && $keywords == Shape::EMPTY
                                    && native.takes_directly(count) =>
                            {
                                r!($to) = attempt!(
                                    body.call_with(heap, count, |index| r!($arguments.inline[index]))
                                );
                            }
                            _ => {
                                let given =
                                    (program.operands($arguments), &program.key_lists[$keywords.index()][..]);
                                match attempt!(begin_native(
                                    heap,
                                    (registers, linked, &mut self.held),
                                    native,
                                    given
                                )) {
                                    NativeCall::Returned(result) => r!($to) = result,
                                    NativeCall::Held(body, arguments) => {
                                        leave!(Builtin { body, arguments, to: $to })
                                    }
                                    NativeCall::NotCallable => leave!(Step),
                                }
                            }
                        }
                        burn!(2);
                    }};
                }
                macro_rules! resume {
                    ($generator:expr, $sent:expr, $to:expr) => {{
                        let (generator, sent) = ($generator, $sent);
                        wait_for!($to);
                        let frame =
                            attempt!(stack.resume(heap, generator, sent)).unwrap_or_else(|| *stack.frame());
                        switch_to!(frame);
                        burn!(2);
                        continue;
                    }};
                }
                macro_rules! call_script {
                    ($to:expr, $closure:expr, $arguments:expr, $keywords:expr) => {{
                        let (caller, arguments) = (wait_for!($to), &$arguments[..]);
                        let argument =
                            |below: &[Value], index: usize| below[caller + arguments[index].index()];
                        let frame = if $keywords == Shape::EMPTY
                            && let Some(frame) = stack.enter(heap, $closure, arguments.len(), argument)
                        {
                            frame
                        } else {
                            let names = &program.key_lists[$keywords.index()];
                            if !stack.call(heap, $closure, (arguments, names), &code[next & mask]) {
                                leave!(Step)
                            }
                            *stack.frame()
                        };
                        switch_to!(frame);
                        burn!(2);
                    }};
                }

                let op = &code[next & mask];
                next += 1;
                match *op {
                    Op::Move { to, from } => r!(to) = r!(from),
                    Op::Constant { to, constant } => r!(to) = linked.constants[constant.index()],
                    Op::CheckBound { variable } if !r!(variable).is_missing() => {}
                    Op::Unbind { variable } => r!(variable) = Value::Missing,
                    Op::LoadGlobal { to, global } => match linked.globals[global.index()] {
                        Value::Missing => leave!(Step),
                        value => r!(to) = value,
                    },
                    Op::StoreGlobal { global, from } => linked.globals[global.index()] = r!(from),
                    Op::MakeCell { variable } => r!(variable) = Value::Cell(heap.record([r!(variable)])),
                    Op::LoadCell { to, cell } => match r!(cell) {
                        Value::Cell(cell) if let Some(value) = heap.field(cell, 0).given() => r!(to) = value,
                        _ => leave!(Step),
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
                    Op::AddInt { to, left, amount, subtracts, in_place } => match r!(left) {
                        Value::Int(a) if let Some(sum) = a.checked_add(amount.into()) => {
                            r!(to) = Value::Int(sum)
                        }
                        left => {
                            let (op, amount) = if subtracts {
                                (BinaryOp::Subtract, -amount)
                            } else {
                                (BinaryOp::Add, amount)
                            };
                            r!(to) = attempt!(heap.binary(op, left, Value::Int(amount.into()), in_place));
                        }
                    },
                    Op::Subtract { to, left, right, in_place } => match (r!(left), r!(right)) {
                        (Value::Int(a), Value::Int(b)) if let Some(rest) = a.checked_sub(b) => {
                            r!(to) = Value::Int(rest)
                        }
                        (Value::Float(a), Value::Float(b)) => r!(to) = Value::float(a.get() - b.get()),
                        (left, right) => {
                            r!(to) = attempt!(heap.binary(BinaryOp::Subtract, left, right, in_place))
                        }
                    },
                    Op::Binary { op, to, left, right, in_place } => match (r!(left), r!(right)) {
                        (Value::Int(a), Value::Int(b))
                            if op == BinaryOp::Multiply
                                && let Some(product) = a.checked_mul(b) =>
                        {
                            r!(to) = Value::Int(product);
                        }
                        (Value::Float(a), Value::Float(b)) if op == BinaryOp::Multiply => {
                            r!(to) = Value::float(a.get() * b.get())
                        }
                        (Value::Int(a @ 0..), Value::Int(b @ 1..)) if op == BinaryOp::Modulo => {
                            r!(to) = Value::Int((a as u64 % b as u64) as i64);
                        }
                        (left, right) => {
                            r!(to) = attempt!(heap.binary(op, left, right, in_place));
                            burn!(0);
                        }
                    },
                    Op::Unary { op, to, operand } => match (op, r!(operand)) {
                        (UnaryOp::Minus, Value::Int(a)) if a != i64::MIN => r!(to) = Value::Int(-a),
                        (op, operand) => r!(to) = attempt!(heap.unary(op, operand)),
                    },
                    Op::Compare { op, to, left, right } => {
                        r!(to) = attempt!(heap.compare(op, r!(left), r!(right))).into()
                    }
                    Op::Length { to, of } => {
                        r!(to) = match r!(of) {
                            Value::List(list) => heap[list].len().into(),
                            Value::Str(text) => heap.char_count(text).into(),
                            other => Value::Int(attempt!(heap.length(other))),
                        };
                    }
                    Op::Extreme { to, best, item, greatest } => {
                        r!(to) = match (r!(best), r!(item)) {
                            (Value::Int(a), Value::Int(b)) => {
                                Value::Int(if greatest { a.max(b) } else { a.min(b) })
                            }
                            (best, item) => {
                                if attempt!(heap.beats(item, best, greatest)) {
                                    item
                                } else {
                                    best
                                }
                            }
                        };
                    }
                    Op::Accumulate { total, error, item } => match (r!(total), r!(item)) {
                        (Value::Int(a), Value::Int(b)) if let Some(sum) = a.checked_add(b) => {
                            r!(total) = Value::Int(sum)
                        }
                        _ => attempt!(accumulate(heap, registers, total, error, item)),
                    },
                    Op::Total { to, total, error } => r!(to) = compensated_total(r!(total), r!(error)),

                    Op::Jump { target } => jump_if!(true, target),
                    Op::Loop { target } => {
                        jump_if!(true, target);
                        burn!(1);
                    }
                    Op::JumpIf { value, when, target } => jump_if!(heap.truth(r!(value)) == when, target),
                    Op::JumpIfNone { value, when, target } => {
                        jump_if!(matches!(r!(value), Value::None) == when, target)
                    }
                    Op::JumpIfBound { value, target } => jump_if!(!r!(value).is_missing(), target),
                    Op::JumpIfIs { left, right, when, target } => {
                        jump_if!((r!(left) == r!(right)) == when, target)
                    }
                    Op::JumpIfEqual { left, right, when, target } => {
                        jump_if!(attempt!(heap.equal(r!(left), r!(right))) == when, target);
                    }
                    Op::JumpIfIn { item, literal, container, when, target } => {
                        let is_in = match (r!(container), literal) {
                            (Value::Dict(table), Some(key)) => {
                                heap.find_literal(table, &mut linked.keys[key.index()]).is_some()
                            }
                            (container, _) => attempt!(heap.contains(container, r!(item))),
                        };
                        jump_if!(is_in == when, target);
                    }
                    Op::JumpIfCompare { op, left, right, when, outcomes, target } => {
                        match (r!(left), r!(right)) {
                            (Value::Int(a), Value::Int(b)) => {
                                jump_if!(outcomes.include(a.cmp(&b)), target)
                            }
                            (Value::Float(a), Value::Float(b))
                                if let Some(order) = a.get().partial_cmp(&b.get()) =>
                            {
                                jump_if!(outcomes.include(order), target)
                            }
                            (left, right) => {
                                jump_if!(attempt!(heap.compare(op, left, right)) == when, target)
                            }
                        }
                    }
                    Op::JumpIfCompareInt { op, left, right, when, outcomes, target } => match r!(left) {
                        Value::Int(a) => jump_if!(outcomes.include(a.cmp(&right.into())), target),
                        Value::Float(a) if let Some(order) = a.get().partial_cmp(&right.into()) => {
                            jump_if!(outcomes.include(order), target)
                        }
                        left => jump_if!(
                            attempt!(heap.compare(op, left, Value::Int(right.into()))) == when,
                            target
                        ),
                    },

                    Op::Iterate { source, cursor, over } => {
                        let start = attempt!(heap.cursor(r!(over)));
                        (r!(source), r!(cursor)) = (start.source, Value::Int(start.position));
                    }
                    Op::IterateRange { source, cursor } => {
                        if !matches!((r!(source), r!(cursor)), (Value::Int(_), Value::Int(_))) {
                            r!(cursor) = Value::Int(attempt!(heap.range_bound(r!(cursor))));
                            r!(source) = Value::Int(attempt!(heap.range_bound(r!(source))));
                        }
                    }
                    Op::Next { to, source, cursor, target } => {
                        let (source, Value::Int(position)) = (r!(source), &mut r!(cursor)) else {
                            leave!(Step)
                        };
                        r!(to) = if let Value::List(list) = source {
                            let Some(item) = heap[list].at(*position as usize) else { continue };
                            *position += 1;
                            item
                        } else if let Value::Tuple(items) = source {
                            if *position as usize >= items.len() {
                                continue;
                            }
                            heap.field(items, std::mem::replace(position, *position + 1) as usize)
                        } else if let Value::Str(text) = source {
                            if *position as usize >= text.len() {
                                continue;
                            }
                            let character = heap.char_at(text, *position as usize);
                            *position += character.len() as i64;
                            Value::Str(character)
                        } else if let Value::Generator(generator) = source {
                            resume!(generator, Value::None, to)
                        } else {
                            match attempt!(advance(heap, source, position)) {
                                Some(Value::Missing) => continue,
                                Some(item) => item,
                                None => leave!(Step),
                            }
                        };
                        jump_if!(true, target);
                        burn!(1);
                    }
                    Op::NextInRange { to, source, cursor, step, target } => {
                        if let (Value::Int(stop), Value::Int(position)) = (r!(source), &mut r!(cursor))
                            && (if step > 0 { *position < stop } else { *position > stop })
                        {
                            r!(to) = Value::Int(std::mem::replace(
                                position,
                                position.checked_add(step.into()).unwrap_or_else(|| {
                                    std::hint::cold_path();
                                    stop
                                }),
                            ));
                            jump_if!(true, target);
                            burn!(1);
                        }
                    }
                    Op::NextPair { first, second, source, cursor, target } => {
                        let (source, Value::Int(position)) = (r!(source), r!(cursor)) else { leave!(Step) };
                        let mut place = Cursor { source, position };
                        (r!(first), r!(second)) = match source {
                            Value::Generator(generator) => resume!(generator, Value::None, first),
                            Value::Items(table) => match attempt!(heap.next_entry(table, &mut place)) {
                                Some(entry) => (entry.key, entry.value),
                                None => continue,
                            },
                            _ => {
                                let Some(items) = heap.sequence(source) else { leave!(Step) };
                                let Some(&item) = items.get(position as usize) else { continue };
                                let Some(&[first, second]) = heap.sequence(item) else { leave!(Step) };
                                place.position += 1;
                                (first, second)
                            }
                        };
                        r!(cursor) = Value::Int(place.position);
                        jump_if!(true, target);
                        burn!(1);
                    }
                    Op::Count { to, counter } => {
                        if let Value::Int(count) = r!(counter) {
                            (r!(to), r!(counter)) = (Value::Int(count), Value::Int(count + 1));
                        }
                    }

                    Op::MakeList { to, ref items } => {
                        r!(to) = attempt!(make_list(heap, registers, program.operands(items)))
                    }
                    Op::MakeTuple { to, ref items } => {
                        r!(to) = make_tuple(heap, registers, program.operands(items))
                    }
                    Op::MakeDict { to, keys, ref values } => {
                        r!(to) = make_dict(
                            heap,
                            registers,
                            linked,
                            &program.key_lists[keys.index()],
                            program.operands(values),
                        );
                    }
                    Op::MakeSet { to } => r!(to) = make_set(heap),
                    Op::Append { collection, item } => match r!(collection) {
                        Value::List(list) => attempt!(heap.push(list, r!(item))),
                        Value::Set(set) => attempt!(add_to_set(heap, set, r!(item))),
                        _ => {}
                    },
                    Op::Unpack { from, ref targets } => {
                        match (heap.sequence(r!(from)), program.operands(targets)) {
                            (Some(items), targets) if items.len() == targets.len() => {
                                targets.iter().zip(items).for_each(|(target, &item)| r!(target) = item);
                            }
                            _ => leave!(Step),
                        }
                    }

                    Op::UnpackStar { from, ref targets, star } => {
                        let from = r!(from);
                        if !attempt!(unpack_star(
                            heap,
                            registers,
                            from,
                            program.operands(targets),
                            star.into()
                        )) {
                            leave!(Step)
                        }
                    }
                    Op::Extend { collection, items } => {
                        attempt!(extend_display(heap, r!(collection), r!(items)));
                        burn!(1);
                    }

                    Op::GetOffset { to, from, key, offset } => match (r!(from), r!(key)) {
                        (from, Value::Int(index)) if let Some(index) = index.checked_add(offset.into()) => {
                            r!(to) = match heap.indexed(from, index) {
                                Some(item) => item,
                                None => match attempt!(get_item(heap, from, Value::Int(index))) {
                                    Value::Missing => leave!(Step),
                                    item => item,
                                },
                            }
                        }
                        _ => leave!(Step),
                    },
                    Op::GetItem { to, from, key } => {
                        r!(to) = match (r!(from), r!(key)) {
                            (from, Value::Int(index)) if let Some(item) = heap.indexed(from, index) => item,

                            (from, key) => match attempt!(get_item(heap, from, key)) {
                                Value::Missing => leave!(Step),
                                item => item,
                            },
                        };
                    }
                    Op::GetIndex { to, from, index } => {
                        r!(to) = match heap.indexed(r!(from), index.into()) {
                            Some(item) => item,
                            None => match attempt!(get_item(heap, r!(from), Value::Int(index.into()))) {
                                Value::Missing => leave!(Step),
                                item => item,
                            },
                        };
                    }
                    Op::GetKey { to, from, key } => {
                        let Value::Dict(table) = r!(from) else { leave!(Step) };
                        let Some(value) = heap.find_literal(table, &mut linked.keys[key.index()]) else {
                            leave!(Step)
                        };
                        r!(to) = *value;
                    }
                    Op::GetSlice { to, from, start, stop, step } => {
                        r!(to) = attempt!(heap.get_slice(r!(from), [r!(start), r!(stop), r!(step)]));
                        burn!(0);
                    }
                    Op::SetItem { of, key, value } => match (r!(of), r!(key)) {
                        (Value::List(list), Value::Int(index))
                            if let Some(position) = position_in(index, heap[list].len()) =>
                        {
                            heap[list][position] = r!(value);
                        }
                        (of, key) => attempt!(heap.set_item(of, key, r!(value))),
                    },
                    Op::SetKey { of, key, value } => match (r!(of), &mut linked.keys[key.index()]) {
                        (Value::Dict(table), literal) => match heap.find_literal(table, literal) {
                            Some(place) => *place = r!(value),
                            None => attempt!(add_entry(heap, table, literal.entry(r!(value)))),
                        },
                        (other, literal) => {
                            attempt!(heap.set_item(other, Value::Str(literal.text), r!(value)))
                        }
                    },
                    Op::DeleteItem { of, key } => attempt!(heap.delete_item(r!(of), r!(key))),
                    Op::GetAttribute { to, from, name } => match r!(from) {
                        Value::Instance(id) if let Some(value) = heap[id].attributes.get(name) => {
                            r!(to) = value
                        }
                        Value::Instance(id)
                            if let Value::Property(property) = heap.inherited(linked, id, name)
                                && let Value::Function(getter) = heap.field(property, 0) =>
                        {
                            call_script!(to, getter, std::slice::from_ref(&from), Shape::EMPTY);
                        }
                        of => match heap.plain_class_attribute(of, name) {
                            Some(value) => r!(to) = value,
                            None => leave!(Step),
                        },
                    },
                    Op::SetAttribute { of, name, value } => match r!(of) {
                        Value::Instance(id)
                            if heap[id].attributes.replace(name, r!(value))
                                || heap.add_attribute(id, name, r!(value)) => {}
                        _ => leave!(Step),
                    },

                    Op::Format { to, template } => {
                        r!(to) =
                            attempt!(format(heap, registers, linked, &program.templates[template.index()]));
                        burn!(1);
                    }
                    Op::Freeze { to, from }
                        if matches!(r!(from), Value::Str(_) | Value::Int(_) | Value::Float(_)) =>
                    {
                        r!(to) = r!(from);
                    }
                    Op::MakeFunction { to, function: id, ref slots } => {
                        r!(to) = make_function(heap, registers, id.0, program.operands(slots));
                    }

                    Op::Call { to, callee, ref arguments, keywords } => match r!(callee) {
                        Value::Function(closure) => {
                            call_script!(to, closure, program.operands(arguments), keywords)
                        }
                        class @ Value::Class(_) => {
                            wait_for!(to);
                            let Some(frame) = stack.construct(
                                heap,
                                class,
                                program.operands(arguments),
                                &program.key_lists[keywords.index()],
                            ) else {
                                leave!(Step)
                            };
                            switch_to!(frame);
                            burn!(2);
                        }
                        callee => call_native!(native_of_value(callee), arguments, keywords, to),
                    },
                    Op::CallBound { to, callee, ref arguments, keywords } => {
                        call_native!(linked.callees[callee.index()], arguments, keywords, to);
                    }
                    Op::CallMethod { to, name, ref arguments, keywords } => {
                        match r!(program.operands(arguments)[0]) {
                            receiver @ (Value::Instance(_) | Value::Class(_)) => {
                                let (closure, skipped) = match receiver {
                                    Value::Instance(id)
                                        if let Value::Function(closure) =
                                            heap.inherited(linked, id, name)
                                            && heap[id].attributes.get(name).is_none() =>
                                    {
                                        (closure, 0)
                                    }
                                    _ if let Some(found) = heap.class_function(receiver, name) => found,
                                    _ => leave!(Step),
                                };
                                call_script!(to, closure, program.operands(arguments)[skipped..], keywords)
                            }
                            receiver => call_native!(
                                linked.methods[Linked::method_slot(name, heap.kind(receiver))],
                                arguments,
                                keywords,
                                to
                            ),
                        }
                    }
                    Op::CallAppend { to, arguments: Operands { inline: [list, item, ..], .. }, .. } => {
                        let Value::List(list) = r!(list) else { leave!(Step) };
                        attempt!(heap.push(list, r!(item)));
                        r!(to) = Value::None;
                    }
                    Op::CallGet { to, ref arguments, literal, .. } => {
                        let [dict, key, default, _] = arguments.inline;
                        let Value::Dict(table) = r!(dict) else { leave!(Step) };
                        let default = if arguments.count() > 2 { r!(default) } else { Value::None };
                        r!(to) = match program.key_lists[literal.index()][..] {
                            [key] => heap
                                .find_literal(table, &mut linked.keys[key.index()])
                                .map_or(default, |value| *value),
                            _ => attempt!(get(heap, table, r!(key))).or(default),
                        };
                    }
                    Op::MatchSequence { subject, length, at_least, target } => {
                        jump_if!(!heap.matches_sequence(r!(subject), length, at_least), target)
                    }
                    Op::MatchClass { subject, class, positional, target } => {
                        jump_if!(!attempt!(heap.matches_class(r!(subject), r!(class), positional)), target)
                    }
                    Op::JumpUnlessCaught { exception, class, target } => {
                        jump_if!(!attempt!(heap.catches(r!(class), r!(exception))), target)
                    }
                    Op::MatchMapping { subject, target } => {
                        jump_if!(!matches!(r!(subject), Value::Dict(_)), target)
                    }
                    Op::MatchKey { to, subject, key, target } if let Value::Dict(table) = r!(subject) => {
                        match attempt!(get(heap, table, r!(key))) {
                            Value::Missing => jump_if!(true, target),
                            value => r!(to) = value,
                        }
                    }
                    Op::Return { value } => {
                        let result = match (r!(value), stack.frame().role) {
                            (result, Role::Plain) => {
                                stack.pop_frame();
                                result
                            }
                            (Value::None, Role::Initializer) => stack.pop_frame(),
                            (result, Role::Generator) => {
                                stack.finish_generator(heap);
                                let Some(&caller) = stack.frames[floor..].last() else {
                                    return Ok(Exit::Returned(result));
                                };
                                switch_to!(caller);
                                if let Op::YieldFrom { to, .. } = code[(next - 1) & mask] {
                                    r!(to) = result;
                                }
                                continue;
                            }
                            _ => leave!(Step),
                        };
                        if stack.frames.len() == floor {
                            return Ok(Exit::Returned(result));
                        }
                        let caller = *stack.frame();
                        switch_to!(caller);
                        r!(caller.to) = result;
                    }
                    Op::YieldFrom { to, source, .. } if let Value::Generator(generator) = r!(source) => {
                        resume!(generator, std::mem::replace(&mut r!(to), Value::None), to);
                    }
                    Op::Yield { to, value } | Op::YieldFrom { to, source: value, .. } => {
                        let mut item = r!(value);
                        if let Op::YieldFrom { cursor, .. } = *op {
                            let (Value::List(list), Value::Int(position)) = (item, &mut r!(cursor)) else {
                                leave!(Step)
                            };
                            let Some(found) = heap[list].at(*position as usize) else { leave!(Step) };
                            (item, *position, next) = (found, *position + 1, next - 1);
                        }
                        stack.suspend(heap, next as u32, to);
                        let (caller, waiting) = loop {
                            if stack.frames.len() == floor {
                                return Ok(Exit::Yielded(item));
                            }
                            let caller = *stack.frame();
                            match &code[(caller.next as usize - 1) & mask] {
                                Op::YieldFrom { .. } => stack.suspend(heap, caller.next - 1, caller.to),
                                waiting => break (caller, waiting),
                            }
                        };
                        switch_to!(caller);
                        match *waiting {
                            Op::Next { to, target, .. } => {
                                r!(to) = item;
                                jump_if!(true, target);
                            }
                            Op::NextPair { first, second, target, .. }
                                if let Some(&[a, b]) = heap.sequence(item) =>
                            {
                                (r!(first), r!(second)) = (a, b);
                                jump_if!(true, target);
                            }
                            _ => leave!(Yield(item)),
                        }
                    }
                    Op::EnterFinally { link, target } => {
                        r!(link) = Value::Int(next as i64);
                        jump_if!(true, target);
                    }
                    Op::LeaveFinally { link } if let Value::Int(back) = r!(link) => {
                        jump_if!(true, Label(back as u32))
                    }
                    Op::CheckBound { .. }
                    | Op::MakeSlice { .. }
                    | Op::MergeKeywords { .. }
                    | Op::DeleteAttribute { .. }
                    | Op::Convert { .. }
                    | Op::Freeze { .. }
                    | Op::MakeClass { .. }
                    | Op::Super { .. }
                    | Op::CallSpread { .. }
                    | Op::Raise { .. }
                    | Op::RaiseCurrent
                    | Op::Reraise { .. }
                    | Op::LeaveFinally { .. }
                    | Op::MatchKey { .. }
                    | Op::MatchAttribute { .. }
                    | Op::Primitive { .. }
                    | Op::Await { .. }
                    | Op::Finish { .. } => leave!(Step),
                }
            };
            stack.frame().next = next as u32;
            match self.settle(leave, floor) {
                Ok(None) => {}
                Ok(Some(exit)) => return Ok(exit),
                Err(fault) => return Err(fault),
            }
        }
    }
}
