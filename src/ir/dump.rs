//! The text form of a program: each source line, then the instructions that came from it.

use std::fmt::{self, Display, Formatter};

use super::{
    Constant, ConstantId, Function, FunctionKind, Label, Op, Operands, Piece, PreparedCall, Program, Reg,
    Shape, Spec,
};
use crate::frontend::{Policy, ast::Conversion, printable};

impl Display for Program {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.parameters.iter().try_for_each(|parameter| writeln!(out, "parameter {parameter}"))?;
        for command in &self.commands {
            writeln!(out, "command {}", printable(&command.shown(&Default::default())))?;
        }
        for (index, call) in self.prepared_calls.iter().enumerate() {
            writeln!(out, "call {index}: {}", printable(&describe(call)))?;
        }
        let has_header =
            !(self.parameters.is_empty() && self.commands.is_empty() && self.prepared_calls.is_empty());
        for (index, function) in self.functions.iter().enumerate() {
            if index > 0 || has_header {
                writeln!(out)?;
            }
            if let Some(workflow) = self.workflows.iter().find(|workflow| workflow.entry.index() == index) {
                writeln!(out, "workflow {:?} from {}\n", workflow.name, printable(workflow.source.name()))?;
            }
            Listing::new(self, function).write(index, out)?;
        }
        Ok(())
    }
}

/// A package's call, with the options that it sets.
fn describe(PreparedCall { path, options, approval, .. }: &PreparedCall) -> String {
    let Policy { retry, read_only, output, .. } = &options.policy;
    let parts = [
        approval.as_ref().map(|_| "approval".to_owned()),
        options.model.as_ref().map(|model| format!("model {model}")),
        read_only.then(|| "read-only".to_owned()),
        options.worktree.as_ref().map(|name| format!("worktree {name}")),
        options.timeout.map(|seconds| format!("timeout {seconds} s")),
        retry.as_ref().map(|retry| format!("attempts {}", retry.max_attempts)),
        options.schema.as_ref().map(|schema| format!("schema of {} bytes", schema.len())),
        output.as_ref().map(|check| format!("output {check:?}")),
    ];
    join([path.clone()].into_iter().chain(parts.into_iter().flatten()))
}

struct Listing<'p> {
    program: &'p Program,
    function: &'p Function,
    registers: Vec<String>,
    /// Sorted; a label is shown by its place in here, so that an edit renames few of them.
    labels: Vec<usize>,
}

impl<'p> Listing<'p> {
    fn new(program: &'p Program, function: &'p Function) -> Self {
        let code = &program.code.ops[function.code.start.index()..function.code.end.index()];
        let jumps = code.iter().filter_map(|op| op.clone().target_mut().copied());
        let regions = function.handlers.iter().flat_map(|region| [region.start, region.end]);
        let mut labels: Vec<usize> = jumps.chain(regions).map(Label::index).collect();
        labels.sort_unstable();
        labels.dedup();

        let mut uses = foldhash::HashMap::<&str, usize>::default();
        let registers = function.registers.iter().map(|variable| {
            let name = variable.as_deref().unwrap_or("%");
            let earlier = *uses.entry(name).and_modify(|count| *count += 1).or_default();
            match (variable, earlier) {
                (None, _) => format!("%{earlier}"),
                (_, 0) => name.to_owned(),
                _ => format!("{name}'{earlier}"),
            }
        });
        Self { program, function, registers: registers.collect(), labels }
    }

    fn write(&self, index: usize, out: &mut Formatter<'_>) -> fmt::Result {
        let Self { program, function, .. } = self;
        let kind = match function.kind {
            FunctionKind::Plain => "fn",
            FunctionKind::Generator => "generator fn",
            FunctionKind::Coroutine => "async fn",
        };
        let (parameters, rest) = self.registers.split_at(function.parameters.count());
        write!(out, "{kind} {}@{index}({})", function.name, parameters.join(", "))?;
        if function.captures > 0 {
            write!(out, " captures {}", rest[..function.captures].join(", "))?;
        }
        writeln!(out, ":")?;
        for region in &function.handlers {
            let (start, end) = (self.label(region.start), self.label(region.end));
            writeln!(
                out,
                "  try {start}..{end}, catch into {} at {end}",
                self.registers[region.exception.index()]
            )?;
        }
        let mut shown_line = 0;
        for position in function.code.start.index()..function.code.end.index() {
            if let Some(source) = program.source_of(function)
                && let line = source.line_of(program.code.offsets[position])
                && line > shown_line
            {
                shown_line = line;
                let text: String = source.line_text(line).trim().chars().take(100).collect();
                writeln!(out, "  # {line}: {}", printable(&text))?;
            }
            let label = self.labels.binary_search(&position).map(|number| format!("L{number}:"));
            writeln!(
                out,
                "  {:5} {}",
                label.unwrap_or_default(),
                self.instruction(program.code.ops[position])
            )?;
        }
        Ok(())
    }

    fn label(&self, label: Label) -> String {
        format!("L{}", self.labels.partition_point(|&position| position < label.index()))
    }

    fn constant(&self, id: ConstantId) -> String {
        match &self.program.constants[id.index()] {
            Constant::None => "None".into(),
            Constant::Ellipsis => "...".into(),
            Constant::Bool(value) => if *value { "True" } else { "False" }.into(),
            Constant::Int(value) => value.to_string(),
            Constant::Float(bits) => format!("{:?}", f64::from_bits(*bits)),
            Constant::Str(text) => format!("{text:?}"),
            Constant::Bytes(bytes) => format!("b\"{}\"", bytes.escape_ascii()),
            Constant::Tuple(items) => format!("({})", join(items.iter().map(|item| self.constant(*item)))),
            Constant::FrozenSet(items) => {
                format!("{{{}}}", join(items.iter().map(|item| self.constant(*item))))
            }
            Constant::Bound { owner, name } if owner.is_empty() => name.clone(),
            Constant::Bound { owner, name } => format!("{owner}.{name}"),
        }
    }

    /// The registers, of which the last are given the names in `keys`.
    fn list(&self, registers: &[Reg], keys: Shape) -> String {
        let keys = &self.program.key_lists[keys.index()];
        let unnamed = registers.len() - keys.len();
        join(registers.iter().enumerate().map(|(index, register)| match index.checked_sub(unnamed) {
            Some(key) => format!("{}: {}", self.constant(keys[key]), self.registers[register.index()]),
            None => self.registers[register.index()].clone(),
        }))
    }

    fn template(&self, pieces: &[Piece]) -> String {
        let name = |register: Reg| &self.registers[register.index()];
        join(pieces.iter().map(|piece| match *piece {
            Piece::Text(text) => self.constant(text),
            Piece::Field(value, Spec::None) => name(value).clone(),
            Piece::Field(value, Spec::Fixed(spec)) => format!("{}:{}", name(value), self.constant(spec)),
            Piece::Field(value, Spec::Computed(spec)) => format!("{}:{}", name(value), name(spec)),
        }))
    }

    fn instruction(&self, op: Op) -> String {
        let Self { program, function, .. } = self;
        let r = |register: Reg| self.registers[register.index()].as_str();
        let named = |operands: Operands, keys: Shape| self.list(program.operands(&operands), keys);
        let all = |operands: Operands| named(operands, Shape::EMPTY);
        let name = |id: super::NameId| program.names[id.index()].as_str();
        let jump = |when: bool, test: String, target: Label| {
            format!("{} {test} jump {}", if when { "if" } else { "unless" }, self.label(target))
        };
        let comparison = |left, symbol: &str, right: &str, when, target| {
            jump(when, format!("{} {symbol} {right}", r(left)), target)
        };
        let arithmetic = |to, left, symbol: &str, right, in_place: bool| {
            format!("{} = {} {symbol}{} {}", r(to), r(left), if in_place { "=" } else { "" }, r(right))
        };
        match op {
            Op::Move { to, from } => format!("{} = {}", r(to), r(from)),
            Op::Constant { to, constant } => format!("{} = {}", r(to), self.constant(constant)),
            Op::CheckBound { variable } => format!("check_bound {}", r(variable)),
            Op::Unbind { variable } => format!("unbind {}", r(variable)),
            Op::LoadGlobal { to, global } => {
                format!("{} = global {}", r(to), program.globals[global.index()])
            }
            Op::StoreGlobal { global, from } => {
                format!("global {} = {}", program.globals[global.index()], r(from))
            }
            Op::MakeCell { variable } => format!("make_cell {}", r(variable)),
            Op::LoadCell { to, cell } => format!("{} = cell {}", r(to), r(cell)),
            Op::StoreCell { cell, from } => format!("cell {} = {}", r(cell), r(from)),
            Op::Add { to, left, right, in_place } => arithmetic(to, left, "+", right, in_place),
            Op::AddInt { to, left, amount, subtracts, in_place } => {
                let (symbol, amount) = if subtracts { ("-", -amount) } else { ("+", amount) };
                format!("{} = {} {symbol}{} {amount}", r(to), r(left), if in_place { "=" } else { "" })
            }
            Op::Subtract { to, left, right, in_place } => arithmetic(to, left, "-", right, in_place),
            Op::Binary { op, to, left, right, in_place } => {
                arithmetic(to, left, op.symbol(), right, in_place)
            }
            Op::Unary { op, to, operand } => format!("{} = {} {}", r(to), op.symbol(), r(operand)),
            Op::Compare { op, to, left, right } => arithmetic(to, left, op.symbol(), right, false),
            Op::Length { to, of } => format!("{} = length {}", r(to), r(of)),
            Op::Extreme { to, best, item, greatest } => {
                format!("{} = {} {}, {}", r(to), if greatest { "max" } else { "min" }, r(best), r(item))
            }
            Op::Accumulate { total, error, item } => {
                format!("accumulate ({}, {}), {}", r(total), r(error), r(item))
            }
            Op::Total { to, total, error } => format!("{} = total ({}, {})", r(to), r(total), r(error)),
            Op::Jump { target } => format!("jump {}", self.label(target)),
            Op::Loop { target } => format!("loop {}", self.label(target)),
            Op::JumpIf { value, when, target } => jump(when, r(value).into(), target),
            Op::JumpIfNone { value, when, target } => jump(when, format!("{} is None", r(value)), target),
            Op::JumpIfBound { value, target } => jump(true, format!("bound {}", r(value)), target),
            Op::JumpIfEqual { left, right, when, target } => comparison(left, "==", r(right), when, target),
            Op::JumpIfIs { left, right, when, target } => comparison(left, "is", r(right), when, target),
            Op::JumpIfIn { item, container, when, target, .. } => {
                comparison(item, "in", r(container), when, target)
            }
            Op::JumpIfCompare { op, left, right, when, target, .. } => {
                comparison(left, op.symbol(), r(right), when, target)
            }
            Op::JumpIfCompareInt { op, left, right, when, target, .. } => {
                comparison(left, op.symbol(), &right.to_string(), when, target)
            }
            Op::Iterate { source, cursor, over } => {
                format!("({}, {}) = iterate {}", r(source), r(cursor), r(over))
            }
            Op::IterateRange { source, cursor } => {
                format!("({0}, {1}) = iterate {1}..{0}", r(source), r(cursor))
            }
            Op::Next { to, source, cursor, target } => {
                jump(true, format!("{} = next ({}, {})", r(to), r(source), r(cursor)), target)
            }
            Op::NextInRange { to, source, cursor, step, target } => {
                jump(true, format!("{} = next ({}, {}) by {step}", r(to), r(source), r(cursor)), target)
            }
            Op::NextPair { first, second, source, cursor, target } => jump(
                true,
                format!("{}, {} = next ({}, {})", r(first), r(second), r(source), r(cursor)),
                target,
            ),
            Op::Count { to, counter } => format!("{} = count {}", r(to), r(counter)),
            Op::MakeList { to, items } => format!("{} = list [{}]", r(to), all(items)),
            Op::MakeTuple { to, items } => format!("{} = tuple ({})", r(to), all(items)),
            Op::MakeSet { to } => format!("{} = set {{}}", r(to)),
            Op::MakeDict { to, keys, values } => format!("{} = dict {{{}}}", r(to), named(values, keys)),
            Op::MakeSlice { to, start, stop, step } => {
                format!("{} = slice {}:{}:{}", r(to), r(start), r(stop), r(step))
            }
            Op::Append { collection, item } => format!("append {}, {}", r(collection), r(item)),
            Op::Extend { collection, items } => format!("extend {}, {}", r(collection), r(items)),
            Op::MergeKeywords { keywords, items } => format!("merge_keywords {}, {}", r(keywords), r(items)),
            Op::Unpack { from, targets } => format!("{} = unpack {}", all(targets), r(from)),
            Op::UnpackStar { from, targets, star } => {
                format!("{} = unpack {}, rest at {star}", all(targets), r(from))
            }
            Op::GetItem { to, from, key } => format!("{} = {}[{}]", r(to), r(from), r(key)),
            Op::GetKey { to, from, key } => format!("{} = {}[{}]", r(to), r(from), self.constant(key)),
            Op::GetIndex { to, from, index } => format!("{} = {}[{index}]", r(to), r(from)),
            Op::GetOffset { to, from, key, offset } => {
                format!("{} = {}[{}{offset:+}]", r(to), r(from), r(key))
            }
            Op::GetSlice { to, from, start, stop, step } => {
                format!("{} = {}[{}:{}:{}]", r(to), r(from), r(start), r(stop), r(step))
            }
            Op::SetItem { of, key, value } => format!("{}[{}] = {}", r(of), r(key), r(value)),
            Op::SetKey { of, key, value } => format!("{}[{}] = {}", r(of), self.constant(key), r(value)),
            Op::DeleteItem { of, key } => format!("delete {}[{}]", r(of), r(key)),
            Op::GetAttribute { to, from, name: id } => format!("{} = {}.{}", r(to), r(from), name(id)),
            Op::SetAttribute { of, name: id, value } => format!("{}.{} = {}", r(of), name(id), r(value)),
            Op::DeleteAttribute { of, name: id } => format!("delete {}.{}", r(of), name(id)),
            Op::Format { to, template } => {
                format!("{} = format {}", r(to), self.template(&program.templates[template.index()]))
            }
            Op::Convert { to, from, conversion } => {
                let function = match conversion {
                    Conversion::Str => "str",
                    Conversion::Repr => "repr",
                    Conversion::Ascii => "ascii",
                };
                format!("{} = {function} {}", r(to), r(from))
            }
            Op::Freeze { to, from } => format!("{} = freeze {}", r(to), r(from)),
            Op::MakeFunction { to, function, slots } => {
                format!(
                    "{} = closure {}@{} [{}]",
                    r(to),
                    program.function(function).name,
                    function.0,
                    all(slots)
                )
            }
            Op::MakeClass { to, name: id, base } => format!("{} = class {}({})", r(to), name(id), r(base)),
            Op::Super { to, instance } => format!("{} = super_init {}", r(to), r(instance)),
            Op::Call { to, callee, arguments, keywords } => {
                format!("{} = call {}({})", r(to), r(callee), named(arguments, keywords))
            }
            Op::CallBound { to, callee, arguments, keywords } => {
                format!("{} = builtin {}({})", r(to), self.constant(callee), named(arguments, keywords))
            }
            Op::CallMethod { to, name: id, arguments, keywords } => {
                let (receiver, rest) = program.operands(&arguments).split_at(1);
                format!("{} = method {}.{}({})", r(to), r(receiver[0]), name(id), self.list(rest, keywords))
            }
            Op::CallAppend { .. } | Op::CallGet { .. } => self.instruction(op.general()),
            Op::CallSpread { to, callee, arguments, keywords } => {
                let keywords = keywords.map_or_else(String::new, |keywords| format!(", **{}", r(keywords)));
                format!("{} = call {}(*{}{keywords})", r(to), r(callee), r(arguments))
            }
            Op::Return { value } => format!("return {}", r(value)),
            Op::Yield { to, value } => format!("{} = yield {}", r(to), r(value)),
            Op::YieldFrom { to, source, cursor } => {
                format!("{} = yield_from ({}, {})", r(to), r(source), r(cursor))
            }
            Op::Raise { exception, cause: None } => format!("raise {}", r(exception)),
            Op::Raise { exception, cause: Some(cause) } => {
                format!("raise {} from {}", r(exception), r(cause))
            }
            Op::RaiseCurrent => "raise".into(),
            Op::Reraise { exception } => format!("reraise {}", r(exception)),
            Op::JumpUnlessCaught { exception, class, target } => {
                jump(false, format!("{} catches {}", r(class), r(exception)), target)
            }
            Op::EnterFinally { link, target } => {
                format!("{} = enter_finally {}", r(link), self.label(target))
            }
            Op::LeaveFinally { link } => format!("leave_finally {}", r(link)),
            Op::MatchSequence { subject, length, at_least, target } => {
                let more = if at_least { " or more" } else { "" };
                jump(false, format!("{} is a sequence of {length}{more}", r(subject)), target)
            }
            Op::MatchMapping { subject, target } => {
                jump(false, format!("{} is a mapping", r(subject)), target)
            }
            Op::MatchKey { to, subject, key, target } => {
                jump(false, format!("{} = {}[{}]", r(to), r(subject), r(key)), target)
            }
            Op::MatchClass { subject, class, target, .. } => {
                jump(false, format!("{} is a {}", r(subject), r(class)), target)
            }
            Op::MatchAttribute { to, subject, name: id, target } => {
                jump(false, format!("{} = {}.{}", r(to), r(subject), name(id)), target)
            }
            Op::Primitive { primitive, to, arguments, keywords } => {
                let (name, path) = (primitive.name(), function.path.as_deref().unwrap_or("…/"));
                format!(
                    "{} = {name} {}    ; path {path}{}",
                    r(to),
                    named(arguments, keywords),
                    primitive.path_step()
                )
            }
            Op::Await { to, value, .. } => format!("{} = await {}", r(to), r(value)),
            Op::Finish { result } => format!("finish {}", r(result)),
        }
    }
}

fn join(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}
