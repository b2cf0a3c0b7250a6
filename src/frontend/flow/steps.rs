//! `shell`, `ask` and `workflow`, and the parameters that `main` is given.

use std::rc::Rc;

use super::{
    Atom, DictOrigin, Expected, FactKind, Flow, Role, Text, Value,
    primitives::{Pending, known},
    signature::{Arguments, Keyword},
    value::{Operand, Taint},
};
use crate::frontend::{
    ParameterType, Span,
    ast::{ExprKind, Literal},
    outline::{Cause, Count, Step, StepKind},
    parameters,
};

impl Flow<'_> {
    pub(super) fn shell(&mut self, command: &Operand, arguments: &Arguments, span: Span) -> Value {
        self.record_use(&command.value, command.span, Role::Operated);
        self.expect_strings(command, Expected::CommandWord);
        self.options("shell", arguments, span);
        self.defer(Pending::Command { span }, span)
    }

    pub(super) fn run_command(&mut self, span: Span) -> Value {
        self.answers += 1;
        let shown = self.links.shown_commands.get(&span).cloned().unwrap_or_default();
        self.step(StepKind::Command(shown), span, Count::exactly(0));
        let id = self.new_dict(DictOrigin::Command);
        for (key, value) in [("code", Atom::Int(None).into()), ("output", Value::any_str())] {
            self.put_named(id, key, span, Operand { value: value.tainted(self.answers), span }, true);
        }
        Value::from(Atom::Dict(id, "dict")).tainted(self.answers)
    }

    pub(super) fn ask(&mut self, question: Operand, arguments: &Arguments, span: Span) -> Value {
        self.record_use(&question.value, question.span, Role::Operated);
        self.expect(&question.value, question.span, Expected::Question);
        let mut answer = Text::Unknown;
        if let Some(choices) = arguments.get(1, "choices") {
            self.expect(&choices.value, choices.span, Expected::Choices);
            self.expect_strings(choices, Expected::Choice);
            answer = self.snapshot(&choices.value, span, 0).as_texts().map_or(answer, Text::OneOf);
        }
        self.defer(Pending::Question { span, question: question.value, answer }, span)
    }

    pub(super) fn run_question(&mut self, span: Span, question: &Value, answer: Text) -> Value {
        self.answers += 1;
        self.step(StepKind::Question(known(question)), span, Count::exactly(0));
        Value::from(Atom::Str(answer)).tainted(self.answers)
    }

    /// Each item, if the operand is a list.
    fn expect_strings(&mut self, Operand { value, span }: &Operand, expected: Expected) {
        if value.all(|atom| matches!(atom, Atom::List(..))) {
            for run in self.runs(value, *span) {
                self.record_use(&run.value, *span, Role::Element);
                self.expect_times(&run.value, run.count, *span, expected);
            }
        }
    }

    pub(super) fn workflow(&mut self, name: &Operand, arguments: &Arguments, span: Span) -> Value {
        let (name, taint): (Rc<str>, _) =
            (name.value.exact_str().unwrap_or_default().into(), self.taint_of(arguments));
        if let Some(args) = arguments.get(1, "args") {
            self.expect(&args.value, args.span, Expected::Args);
        }
        arguments.all().for_each(|given| self.record_use(&given.value, given.span, Role::Operated));
        let keywords =
            arguments.keywords.iter().filter(|keyword| &*keyword.name != "args").cloned().collect();
        self.record(
            span,
            FactKind::WorkflowCall { name: name.clone(), keywords, is_open: arguments.is_open },
        );
        arguments.all().for_each(|given| self.escape(&given.value));
        self.facts.published.push(Text::Unknown);
        self.survey.has_outside_data = true;
        self.defer(Pending::Workflow { span, name, taint }, span)
    }

    /// `taint` covers what the workflow is given.
    pub(super) fn run_workflow(&mut self, span: Span, name: &str, taint: Taint) -> Value {
        let Some(callee) = self.links.callees.named(name) else { return self.unseen_agents(span) };
        self.answers += 1;
        if !self.control.is_silent && !self.control.is_dead {
            self.step(
                StepKind::Workflow(name.to_owned()),
                span,
                as_called(callee.outline.agents, span, taint),
            );
            let steps = self.called_steps(&callee.outline.steps, span, taint);
            self.control
                .steps
                .last_mut()
                .into_iter()
                .zip([steps])
                .for_each(|(step, steps)| step.steps = steps);
        }
        self.value_of(&callee.result, span)
    }

    fn called_steps(&mut self, steps: &[Step], span: Span, taint: Taint) -> Vec<Step> {
        if !self.spend(steps.len()) {
            return Vec::new();
        }
        let called = |step: &Step| Step {
            kind: step.kind.clone(),
            span,
            agents: self.control.frame().total.times(as_called(step.agents, span, taint)),
            steps: self.deeper(|flow| flow.called_steps(&step.steps, span, taint)),
        };
        steps.iter().map(called).collect()
    }

    /// For each parameter of `main`, any value of its type, or its default.
    pub(super) fn given_parameters(&mut self, main: usize) -> Arguments {
        let (module, function) = (self.module, self.closures[main].function);
        let mut arguments = Arguments::default();
        for parameter in parameters::of_main(module) {
            let span = parameter.name.span;
            let given = match parameters::type_of(parameter, module) {
                ParameterType::Str => Value::any_str(),
                ParameterType::Int => Atom::Int(None).into(),
                ParameterType::Float => Atom::Other("float").into(),
                ParameterType::Bool => Atom::Bool(None).into(),
                ParameterType::List => self.list_of("list", Value::unknown(), self.any_count(span, 0), span),
                ParameterType::Dict => {
                    let id = self.new_dict(DictOrigin::Script);
                    self.put_rest(id, &Value::any_str(), &Value::unknown());
                    Atom::Dict(id, "dict").into()
                }
            };
            let position = function.parameters.iter().position(|declared| std::ptr::eq(declared, parameter));
            let default = position.and_then(|position| self.closures[main].defaults[position].as_ref());
            // A literal default of the same type adds nothing to what the value may be.
            let is_plain =
                |kind: &ExprKind| matches!(kind, ExprKind::Literal(literal) if *literal != Literal::None);
            let default = default
                .filter(|_| !parameter.default.as_ref().is_some_and(|written| is_plain(&written.kind)));
            let default = default.map(Value::widened).unwrap_or_default();
            let content = Operand { value: self.join(given, &default), span };
            arguments.keywords.push(Keyword {
                name: parameter.name.text.as_str().into(),
                name_span: span,
                content,
            });
        }
        arguments
    }
}

/// A count of a called workflow, as its caller sees it.
fn as_called(count: Count, span: Span, taint: Taint) -> Count {
    Count { cause: count.cause.map(|cause| Cause { span, by_answer: cause.by_answer || taint > 0 }), ..count }
}
