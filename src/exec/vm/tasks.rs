//! Tasks: `main()`, every branch of a `parallel` or lane of a `pipeline`, and every called workflow,
//! with their call paths.
//!
//! One task at a time has its frames on the stack. Tasks run in the order that they became ready,
//! and an answer is looked at only when none is ready, so a run is a function of the order of its
//! answers.

use std::collections::VecDeque;

use slab::Slab;

use super::{
    Exit, Frame, Role, Vm,
    call::Arguments,
    enter::already_awaited,
    host_calls::{CallSite, Delivery},
};
use crate::{
    exec::{
        Effect, Step,
        fault::{Cause, Fault, Result, raise},
        heap::{Id, List, Trace},
        value::{Record, Value},
    },
    ir::{Primitive, Program},
};

/// Each level makes the call paths below it longer.
const MAX_PATH_LENGTH: usize = 4096;

pub(super) type TaskId = usize;

struct Task {
    /// None for `main()`.
    member: Option<Member>,
    /// How often each primitive was awaited under this task's present path.
    awaited: [u32; Primitive::ALL.len()],
    suspended: Option<Box<Suspended>>,
}

#[derive(Clone, Copy)]
struct Member {
    group: usize,
    index: usize,
    stage: usize,
}

struct Suspended {
    frames: Vec<Frame>,
    stack: Vec<Value>,
}

impl Suspended {
    fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.frames[..]) + size_of_val(&self.stack[..])
    }
}

/// One awaited `parallel` or `pipeline`, or a `workflow`, which has one member.
struct Group {
    primitive: Primitive,
    waiter: TaskId,
    path: String,
    /// In the run's own script.
    line: u32,
    /// It is a called workflow or is inside one, so its members' own lines are in another script.
    is_called: bool,
    /// A list of thunks or items, each of which is replaced by its result in the end.
    slots: Id<List>,
    /// A tuple for a pipeline.
    stages: Value,
    unfinished: usize,
}

impl Group {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.path.capacity()
    }
}

enum Work {
    /// The members of a group from this one on. They become tasks one at a time.
    Start(Member),
    Resume(TaskId, Value),
    Throw(TaskId, Value),
}

#[derive(Default)]
pub(super) struct Scheduler {
    tasks: Slab<Task>,
    groups: Slab<Group>,
    ready: VecDeque<Work>,
    pub deliveries: VecDeque<Delivery>,
    /// The task whose frames are on the stack across a pause.
    paused: Option<TaskId>,
    has_started: bool,
    /// Where the script last awaited a primitive, for a stop that happens between tasks.
    pub last_line: u32,
}

impl Trace for Scheduler {
    fn trace(&mut self, visit: &mut impl FnMut(&mut Value)) {
        for suspended in self.tasks.iter_mut().filter_map(|(_, task)| task.suspended.as_mut()) {
            suspended.stack.trace(visit);
        }
        for (_, group) in &mut self.groups {
            visit(&mut Value::List(group.slots));
            visit(&mut group.stages);
        }
        for work in &mut self.ready {
            if let Work::Resume(_, value) | Work::Throw(_, value) = work {
                visit(value);
            }
        }
        self.deliveries.iter_mut().for_each(|delivery| visit(&mut delivery.text));
    }
}

/// What the running task does next.
enum Next {
    Execute,
    Await(Value),
    /// Gives a result to the top frame, or to the task itself if it has none.
    Deliver(Value),
    Throw(Fault),
    /// The task waits, or has ended.
    Leave,
}

impl From<Result<Value>> for Next {
    fn from(result: Result<Value>) -> Self {
        result.map_or_else(Self::Throw, Self::Deliver)
    }
}

/// From a call that has begun: it has a frame to run, or else its result.
impl From<Result<Option<Value>>> for Next {
    fn from(called: Result<Option<Value>>) -> Self {
        called.map_or_else(Self::Throw, |result| result.map_or(Self::Execute, Self::Deliver))
    }
}

impl Vm {
    /// What calling a primitive returns. Nothing starts until it is awaited.
    pub fn pending(&mut self, primitive: Primitive, first: Value, second: Value) -> Value {
        let line = Value::Int(self.line().into());
        Value::Pending(self.heap.record([Value::Int(primitive as i64), line, first, second]))
    }

    pub fn run(&mut self) -> Step {
        self.slices_since_pause = 0;
        self.schedule().unwrap_or_else(|fault| Step::Stopped(Box::new(self.stop(fault))))
    }

    fn schedule(&mut self) -> Result<Step> {
        if !std::mem::replace(&mut self.scheduler.has_started, true) {
            self.link()?;
            let (entry, base) = (self.program.function(Program::ENTRY), self.stack.top());
            self.stack.set_top(base + entry.registers.len());
            self.stack.push_frame(Program::ENTRY, entry.code.start.0, base, Role::Plain);
            self.scheduler.paused = Some(self.new_task(None));
        }
        loop {
            self.tick(16)?;
            if self.should_pause() {
                return Ok(Step::Paused);
            }
            let Some((task, next)) = self.next_work() else { return Ok(Step::Idle) };
            if let Some(step) = self.drive(task, next)? {
                return Ok(step);
            }
        }
    }

    fn next_work(&mut self) -> Option<(TaskId, Next)> {
        if let Some(task) = self.scheduler.paused.take() {
            return Some((task, Next::Execute));
        }
        match self.scheduler.ready.pop_front() {
            Some(Work::Start(member)) => {
                let slots = &self.heap[self.scheduler.groups[member.group].slots];
                let input = slots[member.index];
                if member.index + 1 < slots.len() {
                    self.scheduler
                        .ready
                        .push_front(Work::Start(Member { index: member.index + 1, ..member }));
                }
                Some((self.new_task(Some(member)), self.begin_stage(member, input)))
            }
            Some(Work::Resume(task, value)) => {
                self.restore(task);
                Some((task, Next::Deliver(value)))
            }
            Some(Work::Throw(task, exception)) => {
                self.restore(task);
                Some((task, Next::Throw(Cause::Raised(exception).into())))
            }
            None => {
                let delivery = self.scheduler.deliveries.pop_front()?;
                self.restore(delivery.task);
                Some((delivery.task, self.result_of(delivery).into()))
            }
        }
    }

    /// Runs a task until it waits or ends. An error ends the run.
    fn drive(&mut self, task: TaskId, mut next: Next) -> Result<Option<Step>> {
        loop {
            next = match (next, self.scheduler.tasks.get(task).and_then(|task| task.member)) {
                (Next::Leave, _) => return Ok(None),
                (Next::Execute, _) => match self.execute(0) {
                    Ok(Exit::Returned(value) | Exit::Yielded(value)) => Next::Deliver(value),
                    Ok(Exit::Awaiting(value)) => Next::Await(value),
                    Ok(Exit::Paused) => {
                        self.scheduler.paused = Some(task);
                        return Ok(Some(Step::Paused));
                    }
                    Err(fault) => Next::Throw(fault),
                },
                (Next::Await(value), _) => self.start(task, value).unwrap_or_else(Next::Throw),
                (Next::Throw(fault), _) if fault.is_fatal() => return Err(fault),
                (Next::Throw(fault), _) if !self.stack.frames.is_empty() => {
                    self.unwind(fault, 0).map_or_else(Next::Throw, |()| Next::Execute)
                }
                (Next::Throw(fault), None) => return Err(fault),
                (Next::Throw(fault), Some(member)) => self.fail_member(task, member, fault)?,
                (Next::Deliver(value), _) if !self.stack.frames.is_empty() => {
                    let to = self.stack.frame().to;
                    self.set(to, value);
                    Next::Execute
                }
                (Next::Deliver(value), None) => return Ok(Some(Step::Finished(self.heap.display(value)?))),
                (Next::Deliver(value), Some(_)) if is_awaitable(value) => Next::Await(value),
                (Next::Deliver(value), Some(member)) => self.end_stage(task, member, value),
            };
        }
    }

    fn start(&mut self, task: TaskId, awaited: Value) -> Result<Next> {
        let pending = match awaited {
            Value::Coroutine(coroutine) => {
                return self.stack.enter_coroutine(&mut self.heap, coroutine).map(|_| Next::Execute);
            }
            Value::Pending(pending) => pending,
            _ => raise!(
                TypeError,
                "object {} can't be used in 'await' expression",
                self.heap.type_name(awaited)
            ),
        };
        let [Value::Int(primitive), Value::Int(line), first, second] = self.heap.fields(pending) else {
            return Err(already_awaited());
        };
        self.heap[pending][0] = Value::None;
        let (primitive, Task { member, awaited, .. }) =
            (Primitive::ALL[primitive as usize], &mut self.scheduler.tasks[task]);
        let (member, occurrence) = (*member, awaited[primitive as usize]);
        awaited[primitive as usize] += 1;

        let mut path = member.map_or_else(String::new, |member| self.path_of(member) + "/");
        path.push_str(primitive.name());
        path.push('#');
        path.push_str(itoa::Buffer::new().format(occurrence));
        let group = member.map(|member| &self.scheduler.groups[member.group]);
        let is_called = group.is_some_and(|group| group.is_called);
        // A primitive that is itself a stage was not called on any line.
        let line = group.filter(|_| line == 0 || is_called).map_or(line as u32, |group| group.line);
        self.scheduler.last_line = line;
        match (primitive, first) {
            (Primitive::Parallel | Primitive::Pipeline | Primitive::Workflow, Value::List(slots)) => {
                let unfinished = self.heap[slots].len();
                if unfinished == 0 || second == Value::Tuple(Record::new(0, 0)) {
                    return Ok(Next::Deliver(first));
                }
                let is_called = is_called || primitive == Primitive::Workflow;
                self.start_group(Group {
                    primitive,
                    waiter: task,
                    path,
                    line,
                    is_called,
                    slots,
                    stages: second,
                    unfinished,
                })?;
            }
            _ => self.start_call(primitive, CallSite { task, path, line }, [first, second])?,
        }
        self.suspend(task);
        Ok(Next::Leave)
    }

    fn start_group(&mut self, group: Group) -> Result<()> {
        if group.path.len() > MAX_PATH_LENGTH {
            raise!(
                WorkflowError,
                "parallel and pipeline are nested too deeply: a call path may have {MAX_PATH_LENGTH} bytes"
            );
        }
        self.heap.budget.outside_bytes += group.bytes();
        let group = self.scheduler.groups.insert(group);
        self.scheduler.ready.push_back(Work::Start(Member { group, index: 0, stage: 0 }));
        Ok(())
    }

    fn path_of(&self, member: Member) -> String {
        let group = &self.scheduler.groups[member.group];
        if group.primitive == Primitive::Workflow {
            return group.path.clone();
        }
        let (mut path, mut digits) = (String::with_capacity(group.path.len() + 22), itoa::Buffer::new());
        path.extend([&group.path, "[", digits.format(member.index)]);
        if let Value::Tuple(_) = group.stages {
            path.extend([":", digits.format(member.stage)]);
        }
        path + "]"
    }

    /// Calls the thunk, which is `input`, or the stage that `input` is next to go through.
    fn begin_stage(&mut self, member: Member, input: Value) -> Next {
        let group = &self.scheduler.groups[member.group];
        let called = match group.stages {
            Value::Tuple(stages) => {
                let stage = self.heap[stages][member.stage];
                let arguments = [input, self.heap[group.slots][member.index], Value::from(member.index)];
                self.begin_call(
                    stage,
                    Arguments::positional(&arguments[..self.required_arguments(stage).clamp(1, 3)]),
                )
            }
            _ if is_awaitable(input) => return Next::Await(input),
            _ => self.begin_call(input, Arguments::positional(&[])),
        };
        called.into()
    }

    fn required_arguments(&self, callee: Value) -> usize {
        let of_function = |callee| match callee {
            Value::Function(closure) => self.heap.function_of(closure).parameters.required_positional(),
            Value::Native(id) => id.get().required(),
            _ => 0,
        };
        match callee {
            Value::Method(method) => of_function(self.heap[method][1]).saturating_sub(1),
            Value::Class(_) => self.heap.initializer(callee).map_or(0, of_function).saturating_sub(1),
            _ => of_function(callee),
        }
    }

    fn end_stage(&mut self, task: TaskId, member: Member, result: Value) -> Next {
        let following = Member { stage: member.stage + 1, ..member };
        let group = &self.scheduler.groups[member.group];
        match group.stages {
            _ if group.primitive == Primitive::Workflow => {
                self.end_task(task);
                self.end_group(member.group, |waiter| Work::Resume(waiter, result))
            }
            _ if self.heap.is_failure(result) => self.end_member(task, member, Value::None),
            Value::Tuple(stages) if following.stage < stages.len() => {
                self.scheduler.tasks[task] =
                    Task { member: Some(following), awaited: [0; _], suspended: None };
                self.begin_stage(following, result)
            }
            _ => self.end_member(task, member, result),
        }
    }

    fn end_member(&mut self, task: TaskId, member: Member, result: Value) -> Next {
        self.end_task(task);
        let group = &mut self.scheduler.groups[member.group];
        self.heap[group.slots][member.index] = result;
        group.unfinished -= 1;
        if group.unfinished > 0 {
            return Next::Leave;
        }
        let results = Value::List(group.slots);
        self.end_group(member.group, |waiter| Work::Resume(waiter, results))
    }

    /// A branch that raises becomes None. A called workflow raises in its caller.
    fn fail_member(&mut self, task: TaskId, member: Member, fault: Fault) -> Result<Next> {
        let exception = self.heap.exception_of(fault)?;
        if self.scheduler.groups[member.group].primitive == Primitive::Workflow {
            self.end_task(task);
            return Ok(self.end_group(member.group, |waiter| Work::Throw(waiter, exception)));
        }
        self.report_dropped(self.path_of(member), exception)?;
        Ok(self.end_member(task, member, Value::None))
    }

    fn end_group(&mut self, group: usize, outcome: impl FnOnce(TaskId) -> Work) -> Next {
        let group = self.scheduler.groups.remove(group);
        self.heap.budget.outside_bytes -= group.bytes();
        self.scheduler.ready.push_back(outcome(group.waiter));
        Next::Leave
    }

    pub fn report_dropped(&mut self, path: String, exception: Value) -> Result<()> {
        if self.heap.exception_mut(exception).is_some_and(|exception| exception.is_reported) {
            return Ok(());
        }
        let (cause, sites) = self.describe(exception)?;
        let traceback = self.traceback(&sites);
        let bytes = path.len() + cause.len() + traceback.len();
        self.emit(Effect::Dropped { path, cause, traceback }, bytes)
    }

    fn new_task(&mut self, member: Option<Member>) -> TaskId {
        self.heap.budget.outside_bytes += size_of::<Task>();
        self.scheduler.tasks.insert(Task { member, awaited: [0; _], suspended: None })
    }

    fn end_task(&mut self, task: TaskId) {
        self.scheduler.tasks.remove(task);
        self.heap.budget.outside_bytes -= size_of::<Task>();
    }

    /// A thunk that only returns `agent(...)` has no frame left by now, so it costs no copy.
    fn suspend(&mut self, task: TaskId) {
        if !self.stack.frames.is_empty() {
            let (frames, stack) = self.stack.take();
            let suspended = Suspended { frames, stack };
            self.heap.budget.outside_bytes += suspended.bytes();
            self.heap.budget.burn(suspended.stack.len());
            self.scheduler.tasks[task].suspended = Some(Box::new(suspended));
        }
    }

    fn restore(&mut self, task: TaskId) {
        if let Some(suspended) = self.scheduler.tasks[task].suspended.take() {
            self.heap.budget.outside_bytes -= suspended.bytes();
            self.stack.restore(&suspended.frames, &suspended.stack);
        }
    }
}

pub fn is_awaitable(value: Value) -> bool {
    matches!(value, Value::Pending(_) | Value::Coroutine(_))
}
