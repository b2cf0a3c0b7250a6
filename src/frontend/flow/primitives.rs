//! `agent`, `parallel`, `pipeline`, the other primitives, and `await`.

use std::rc::Rc;

use super::{
    AgentRun, Atom, Deferred, DictOrigin, Expected, FactKind, Flow, Repetition, Role, Snapshot, Text, Value,
    control::{LoopKind, ONCE, maybe, new_exit},
    lists::{Run, total},
    signature::{self, Arguments},
    value::{Operand, Taint},
};
use crate::frontend::{
    Span,
    ast::Expr,
    outline::{Count, Known, OutlinedAgent, StepKind},
};

/// What awaiting a deferred call runs.
#[derive(Clone)]
pub enum Pending {
    Agent { span: Span, prompt: Value, options: Rc<Snapshot>, taint: Taint },
    Command { span: Span },
    Question { span: Span, question: Value, answer: Text },
    Workflow { span: Span, name: Rc<str>, taint: Taint },
    Parallel { span: Span, thunks: Vec<Run>, thunks_span: Span },
    Pipeline { span: Span, items: Vec<Run>, stages: Vec<Operand> },
    Call(usize, Arguments),
}

impl Pending {
    pub fn closure(&self) -> Option<usize> {
        if let Self::Call(closure, _) = self { Some(*closure) } else { None }
    }

    pub fn inputs(&self) -> Vec<Value> {
        let values = |runs: &[Run]| runs.iter().map(|run| run.value.clone()).collect::<Vec<_>>();
        match self {
            Self::Agent { .. } | Self::Command { .. } | Self::Question { .. } | Self::Workflow { .. } => {
                Vec::new()
            }
            Self::Parallel { thunks, .. } => values(thunks),
            Self::Pipeline { items, stages, .. } => {
                stages.iter().map(|stage| stage.value.clone()).chain(values(items)).collect()
            }
            Self::Call(closure, arguments) => {
                arguments.all().map(|a| a.value.clone()).chain([Atom::Function(*closure).into()]).collect()
            }
        }
    }
}

impl<'a> Flow<'a> {
    /// None if `name` is no primitive.
    pub(super) fn primitive(&mut self, name: &str, arguments: &Arguments, span: Span) -> Option<Value> {
        let first = |parameter| {
            arguments.get(0, parameter).cloned().unwrap_or(Operand { value: Value::unknown(), span })
        };
        Some(match name {
            "agent" => self.agent(first("prompt"), arguments, span),
            "shell" => self.shell(&first("command"), arguments, span),
            "ask" => self.ask(first("question"), arguments, span),
            "workflow" => self.workflow(&first(""), arguments, span),
            "parallel" => {
                let thunks = first("thunks");
                self.expect(&thunks.value, thunks.span, Expected::Thunks);
                let runs = self.iterate(&thunks.value, thunks.span);
                self.defer(Pending::Parallel { span, thunks: runs, thunks_span: thunks.span }, span)
            }
            "pipeline" if !arguments.is_open => {
                let (items, stages) =
                    (first("items"), arguments.positional.get(1..).unwrap_or_default().to_vec());
                self.expect(&items.value, items.span, Expected::Items);
                stages.iter().for_each(|stage| self.expect(&stage.value, stage.span, Expected::Stage));
                if items.value.is_computed_str() {
                    self.record(items.span, FactKind::LoopOverText);
                }
                let items = self.iterate(&items.value, items.span);
                self.defer(Pending::Pipeline { span, items, stages }, span)
            }
            "publish" => {
                let name = first("name");
                arguments
                    .all()
                    .for_each(|argument| self.record_use(&argument.value, argument.span, Role::Shown));
                self.publish(&name.value, name.span);
                Value::any_str().tainted(self.taint_of(arguments))
            }
            "ref" => {
                let Operand { value: name, span } = first("name");
                self.record(span, FactKind::Ref { name, published_before: self.facts.published.len() });
                Value::any_str().tainted(self.answers)
            }
            "phase" => {
                let title = first("title");
                self.record_use(&title.value, title.span, Role::Shown);
                self.phases += 1;
                self.step(StepKind::Phase(known(&title.value)), span, Count::exactly(0));
                Atom::None.into()
            }
            _ => return None,
        })
    }

    fn publish(&mut self, name: &Value, span: Span) {
        self.facts.published.extend(name.texts().cloned());
        if name.any(|atom| *atom == Atom::Unknown) {
            self.facts.published.push(Text::Unknown);
        }
        self.record(span, FactKind::Publish { name: name.clone() });
    }

    /// The `opts` and the keywords of `agent` or `shell`, as one dict.
    pub(super) fn options(
        &mut self,
        primitive: &'static str,
        arguments: &Arguments,
        span: Span,
    ) -> Rc<Snapshot> {
        let first = if primitive == "shell" { "command" } else { "prompt" };
        let id = self.new_dict(DictOrigin::Script);
        if let Some(given) = arguments.get(1, "opts") {
            self.expect(&given.value, given.span, Expected::Options);
            self.update(id, given);
        }
        if arguments.is_open {
            self.put_rest(id, &Value::unknown(), &Value::unknown());
        }
        for keyword in arguments.keywords.iter().filter(|keyword| ![first, "opts"].contains(&&*keyword.name))
        {
            self.put_named(id, &keyword.name, keyword.name_span, keyword.content.clone(), true);
        }
        let options = Rc::new(self.snapshot(&Atom::Dict(id, "dict").into(), span, 0));
        self.record(span, FactKind::Options(primitive, options.clone()));
        options
    }

    fn agent(&mut self, prompt: Operand, arguments: &Arguments, span: Span) -> Value {
        self.record_use(&prompt.value, prompt.span, Role::Operated);
        self.expect(&prompt.value, prompt.span, Expected::Prompt);
        let options = self.options("agent", arguments, span);
        match options.get("publish") {
            Some(name) => self.publish(&name.value.without_none(), name.span),
            None if !options.is_complete => self.facts.published.push(Text::Unknown),
            None => {}
        }
        self.defer(
            Pending::Agent { span, prompt: prompt.value, options, taint: self.taint_of(arguments) },
            span,
        )
    }

    pub(super) fn defer(&mut self, pending: Pending, span: Span) -> Value {
        let can_await = self.calls.last().is_some_and(|call| call.can_await);
        let is_silent = self.control.is_silent || self.control.is_dead;
        self.facts.deferred.push(Deferred {
            span,
            can_await,
            is_awaited: false,
            is_consumed: false,
            is_silent,
        });
        self.pending.push(pending);
        Atom::Pending(self.pending.len() - 1).into()
    }

    pub(super) fn await_expr(&mut self, operand: &'a Expr) -> Value {
        let value = self.eval(operand);
        self.expect(&value, operand.span, Expected::Awaitable);
        self.await_value(&value, operand.span)
    }

    /// Awaits what can be awaited, and hands on the rest as it is.
    pub(super) fn await_value(&mut self, value: &Value, span: Span) -> Value {
        if !value.any(|atom| matches!(atom, Atom::Pending(_) | Atom::Unknown)) {
            return value.clone();
        }
        self.for_each_atom(value, span, |flow, atom| match atom {
            Atom::Pending(id) => flow.deeper(|flow| flow.start(*id, span)),
            Atom::Unknown => flow.unseen_agents(span),
            other => other.clone().into(),
        })
    }

    pub(super) fn unseen_agents(&mut self, span: Span) -> Value {
        self.answers += 1;
        self.escaped_taint = self.answers;
        self.step(StepKind::Unknown, span, self.any_count(span, self.answers));
        Value::unknown().tainted(self.answers)
    }

    fn start(&mut self, id: usize, awaited_at: Span) -> Value {
        (self.facts.deferred[id].is_awaited, self.facts.deferred[id].is_consumed) = (true, true);
        if !self.spend(1) {
            return Value::unknown();
        }
        match self.pending[id].clone() {
            Pending::Agent { span, prompt, options, taint } => self.run_agent(span, prompt, options, taint),
            Pending::Command { span } => self.run_command(span),
            Pending::Question { span, question, answer } => self.run_question(span, &question, answer),
            Pending::Workflow { span, name, taint } => self.run_workflow(span, &name, taint),
            Pending::Parallel { span, thunks, thunks_span } => {
                self.group(StepKind::Parallel, span, |flow| flow.run_parallel(&thunks, span, thunks_span))
            }
            Pending::Pipeline { span, items, stages } => {
                self.group(StepKind::Pipeline, span, |flow| flow.run_pipeline(&items, &stages, span))
            }
            Pending::Call(closure, arguments) => {
                self.enter(closure, &arguments, false).unwrap_or_else(|| self.unseen_agents(awaited_at))
            }
        }
    }

    fn run_agent(&mut self, span: Span, prompt: Value, options: Rc<Snapshot>, taint: Taint) -> Value {
        self.answers += 1;
        let answer = self.answer(&options, span);
        if self.control.is_silent {
            return answer;
        }
        let text = |key| match (options.has(key), options.get(key)) {
            (Some(false), _) => Known::Absent,
            (Some(true), Some(content)) => known(&content.value),
            _ => Known::Varies,
        };
        let outlined = OutlinedAgent {
            label: text("label"),
            profile: text("agentType"),
            model: text("model"),
            effort: text("effort"),
            thread: text("thread"),
            phase: text("phase"),
            worktree: text("worktree"),
            has_schema: options.has("schema"),
            isolated: options.is_isolated(),
        };
        self.step(StepKind::Agent(Box::new(outlined)), span, ONCE);
        let frame = self.control.frame();
        let innermost = self.control.loops_from(frame.in_loop).next();
        let repeated_by =
            innermost.filter(|turns| turns.kind == LoopKind::For && !turns.may_end_early).map(|turns| {
                let (before_loop, before_pass) = turns.answers_before;
                Repetition {
                    span: turns.span,
                    count: turns.count,
                    answers_before: before_loop,
                    answers_per_turn: before_pass - before_loop,
                }
            });
        let is_repeated = frame.total.max.is_none_or(|max| max > 1);
        let mut around = self.control.loops_from(frame.in_loop);
        let fan_out = around.find(|turns| turns.kind == LoopKind::Concurrent).map(|turns| turns.span);
        drop(around);
        let (depends_on, stretch) = (taint.max(frame.taint), (frame.opened, self.phases));
        self.facts.runs.push(AgentRun {
            span,
            prompt,
            options,
            number: self.answers,
            depends_on,
            stretch,
            repeated_by,
            is_repeated,
            fan_out,
        });
        Value { answer: Some(self.facts.runs.len() as u32 - 1), ..answer }
    }

    /// Runs `count` branches that are alike, and returns their results.
    fn branches(&mut self, count: Count, span: Span, run: impl FnOnce(&mut Self) -> Value) -> Run {
        let (mark, raises) = (self.variables.mark(), self.control.exits.raises);
        let was_caught = std::mem::take(&mut self.control.is_caught);
        let survived_raise = std::mem::replace(&mut self.control.survives_raise, true);
        let taint = if count.cause.is_some_and(|cause| cause.by_answer) { self.answers } else { 0 };
        let mut result = Value::unknown();
        self.pass(self.turns(LoopKind::Concurrent, span, count), taint, |flow| result = run(flow));
        self.merge_history(mark, Value::clone);
        (self.control.is_caught, self.control.exits.raises) = (was_caught, raises);
        self.control.survives_raise = survived_raise;
        Run::new(result.or(Atom::Dropped(span)).tainted(self.answers), count)
    }

    /// Branches interleave, so each may see what the others change, as the turns of a loop do.
    fn concurrently(&mut self, span: Span, mut run: impl FnMut(&mut Self) -> Vec<Run>) -> Value {
        let mut results = Vec::new();
        self.repeat(LoopKind::Concurrent, span, |_| (ONCE, 0), |flow| results = run(flow));
        if results.iter().all(|run| run.count == ONCE) && !self.control.is_silent {
            self.allocate("list", results, true)
        } else {
            self.new_list("list", results, span)
        }
    }

    fn run_parallel(&mut self, thunks: &[Run], span: Span, thunks_span: Span) -> Value {
        let branch = |flow: &mut Self, thunk: &Run| {
            flow.expect(&thunk.value, thunks_span, Expected::Thunk);
            flow.for_each_atom(&thunk.value, thunks_span, |flow, atom| {
                let (mut started, mut span) = (Value::from(atom.clone()), thunks_span);
                if let Atom::Function(closure) = *atom {
                    flow.closures[closure].is_fanned_out = thunk.count.min > 1;
                    // A `def` may be far from the mistake of handing it over without its arguments.
                    if flow.closures[closure].function.name == "<lambda>" {
                        span = flow.closures[closure].span;
                    }
                }
                if !matches!(atom, Atom::Pending(_)) {
                    started =
                        flow.call(&started, &Arguments { is_thunk: true, ..Arguments::default() }, span);
                }
                flow.await_value(&started, span)
            })
        };
        self.concurrently(span, |flow| {
            thunks.iter().map(|thunk| flow.branches(thunk.count, span, |flow| branch(flow, thunk))).collect()
        })
    }

    fn run_pipeline(&mut self, items: &[Run], stages: &[Operand], span: Span) -> Value {
        let item = self.union(items).or_unknown();
        let chain = |flow: &mut Self| {
            let mut previous = item.clone();
            for stage in stages {
                let raises = flow.control.exits.raises;
                let inputs = [previous, item.clone(), Atom::Int(None).into()];
                previous = flow.for_each_atom(&stage.value, stage.span, |flow, atom| {
                    let callee = Value::from(atom.clone());
                    let (callee, count) = match flow.required_inputs(atom) {
                        Some(count) => (callee, count),
                        None => (flow.escaped(&callee), inputs.len()),
                    };
                    let given = Arguments::of(inputs.iter().take(count).cloned(), stage.span);
                    let started = flow.call(&callee, &given, stage.span);
                    flow.await_value(&started, stage.span)
                });
                // A stage that raises on purpose drops its item. A frame of its own keeps each stage's agents apart.
                let dropped = new_exit([(raises, flow.control.exits.raises)]);
                flow.control.open(
                    dropped.map_or(ONCE, |exit| maybe(exit.span, exit.taint)),
                    dropped.map_or(0, |exit| exit.taint),
                    true,
                );
            }
            previous
        };
        self.concurrently(span, |flow| vec![flow.branches(total(items), span, chain)])
    }

    /// How many of `(previous, item, index)` a stage is given, if that is known.
    fn required_inputs(&self, stage: &Atom) -> Option<usize> {
        let formals = match stage {
            Atom::Function(closure) => {
                let closure = &self.closures[*closure];
                signature::of_function(closure.function)
                    .into_iter()
                    .skip(closure.receiver.iter().len())
                    .collect()
            }
            Atom::Builtin { declaration, .. } => signature::Declaration::parse(declaration).formals(),
            _ => return None,
        };
        Some(formals.iter().filter(|formal| formal.is_required && formal.is_positional()).count().clamp(1, 3))
    }
}

pub(super) fn known(value: &Value) -> Known {
    value.exact_str().map_or(Known::Varies, |text| Known::Text(text.to_owned()))
}
