//! The primitive that a package lowers to, and that no script can name.
//!
//! A node's function is called with its predecessors' results once they have all settled. It runs
//! at once up to its agent call, so that a node which is skipped never holds a place. The calls
//! then start in the order of declaration: up to a limit at a time, and an exclusive one alone.

use std::collections::BTreeMap;

use super::{Member, Next, TaskId, Work};
use crate::exec::{
    Machine,
    fault::{Fault, Result, fault, raise},
    heap::{Heap, Id, List, Trace},
    value::Value,
    vm::{Vm, call::Arguments},
};

#[derive(Default)]
pub(super) struct Graph {
    limit: usize,
    /// The task that awaits the graph. For each node, the list holds its function, then the call
    /// that it waits to make, then its result.
    awaited: Option<(TaskId, Id<List>)>,
    nodes: Vec<Node>,
    /// The nodes whose calls have yet to start.
    waiting: BTreeMap<usize, TaskId>,
    running: Vec<usize>,
    unsettled: usize,
}

struct Node {
    name: String,
    predecessors: Vec<usize>,
    successors: Vec<usize>,
    unsettled_predecessors: usize,
    is_exclusive: bool,
    fate: Fate,
}

#[derive(PartialEq)]
enum Fate {
    Sound,
    Failed(String),
    AfterFailure,
}

impl Trace for Graph {
    fn trace(&mut self, visit: &mut impl FnMut(&mut Value)) {
        self.awaited.iter().for_each(|(_, slots)| visit(&mut Value::List(*slots)));
    }
}

impl Machine {
    /// How many nodes of a package may run at once, if more than one.
    pub fn limit_nodes(&mut self, limit: usize) {
        self.0.scheduler.graph.limit = limit;
    }
}

impl Graph {
    /// Whether tasks other than `main()` are nodes.
    #[inline]
    pub fn is_awaited(&self) -> bool {
        self.awaited.is_some()
    }

    pub fn path_of(&self, node: usize) -> String {
        format!("graph[{}]", self.nodes[node].name)
    }

    /// A node that cannot start yet is not overtaken, so readers never starve a writer.
    fn admit(&mut self) -> Option<(usize, TaskId)> {
        let (&first, _) = self.waiting.first_key_value()?;
        let is_shared = |node: &usize| !self.nodes[*node].is_exclusive;
        let has_room =
            self.running.len() < self.limit && is_shared(&first) && self.running.iter().all(is_shared);
        if !has_room && !self.running.is_empty() {
            return None;
        }
        self.running.push(first);
        self.waiting.pop_first()
    }

    fn failure(&self) -> Option<Fault> {
        let failed = self.nodes.iter().filter_map(|node| match &node.fate {
            Fate::Failed(cause) => Some(format!("the node `{}` failed: {cause}", node.name)),
            _ => None,
        });
        let mut lines: Vec<String> = failed.collect();
        let skipped = self.nodes.iter().filter(|node| node.fate == Fate::AfterFailure);
        let skipped: Vec<&str> = skipped.map(|node| node.name.as_str()).collect();
        if !skipped.is_empty() {
            lines.push(format!("skipped because of that: {}", skipped.join(", ")));
        }
        (!lines.is_empty()).then(|| fault!(WorkflowError, "{}", lines.join("\n")))
    }

    /// The outputs after which no other was produced, each under its name if there are several.
    fn last_outputs(&self, heap: &Heap, results: &[Value]) -> Result<String> {
        let outputs = results.iter().enumerate().filter_map(|(node, result)| match result {
            Value::Dict(output) => Some((node, *output)),
            _ => None,
        });
        let mut is_followed = vec![false; self.nodes.len()];
        let mut trail: Vec<usize> = outputs.clone().map(|(node, _)| node).collect();
        while let Some(node) = trail.pop() {
            let earlier = self.nodes[node].predecessors.iter().copied();
            trail.extend(earlier.filter(|&earlier| !std::mem::replace(&mut is_followed[earlier], true)));
        }
        let last: Vec<_> = outputs.filter(|(node, _)| !is_followed[*node]).collect();
        let mut sections = Vec::new();
        for &(node, output) in &last {
            let text = heap.output_text(output)?;
            sections.push(if last.len() == 1 {
                text
            } else {
                format!("## {}\n\n{text}", self.nodes[node].name)
            });
        }
        Ok(sections.join("\n\n"))
    }
}

impl Vm {
    /// Each of `slots` is `(name, function, predecessors, is_exclusive)`, and they form no cycle.
    pub(super) fn start_graph(&mut self, waiter: TaskId, slots: Id<List>) -> Result<()> {
        let mut nodes = Vec::new();
        for index in 0..self.heap[slots].len() {
            let Some(&[name, function, predecessors, is_exclusive]) =
                self.heap.sequence(self.heap[slots][index])
            else {
                raise!(TypeError, "a node of a graph is a tuple of four");
            };
            let predecessors = self.heap.sequence(predecessors).unwrap_or_default().iter();
            let predecessors: Vec<usize> =
                predecessors.filter_map(|from| from.small_int()?.try_into().ok()).collect();
            nodes.push(Node {
                name: self.heap.display(name)?,
                unsettled_predecessors: predecessors.len(),
                predecessors,
                successors: Vec::new(),
                is_exclusive: is_exclusive == Value::True,
                fate: Fate::Sound,
            });
            self.heap[slots][index] = function;
        }
        for index in 0..nodes.len() {
            nodes[index].predecessors.clone().into_iter().for_each(|from| nodes[from].successors.push(index));
            if nodes[index].predecessors.is_empty() {
                self.scheduler.ready.push_back(Work::StartNode(index));
            }
        }
        let graph = &mut self.scheduler.graph;
        (graph.awaited, graph.unsettled, graph.nodes) = (Some((waiter, slots)), nodes.len(), nodes);
        Ok(())
    }

    fn slot(&mut self, node: usize) -> Option<&mut Value> {
        let (_, slots) = self.scheduler.graph.awaited?;
        Some(&mut self.heap[slots][node])
    }

    pub(super) fn start_node(&mut self, index: usize) -> Option<(TaskId, Next)> {
        let task = self.new_task(Some(Member { group: 0, index, stage: 0 }));
        let graph = &self.scheduler.graph;
        let (node, slots) = (&graph.nodes[index], &self.heap[graph.awaited?.1]);
        if node.fate == Fate::AfterFailure {
            return Some((task, Next::Deliver(Value::None)));
        }
        let results: Vec<Value> = node.predecessors.iter().map(|&from| slots[from]).collect();
        Some((task, self.begin_call(slots[index], Arguments::positional(&results)).into()))
    }

    /// Keeps a node's call back until it is admitted. False if it has been.
    pub(super) fn hold_back(&mut self, task: TaskId, node: usize, call: Value) -> bool {
        if self.scheduler.graph.running.contains(&node) {
            return false;
        }
        self.slot(node).into_iter().for_each(|slot| *slot = call);
        self.scheduler.graph.waiting.insert(node, task);
        self.suspend(task);
        true
    }

    /// Ask only when no task is ready, so that every node which could be next is waiting.
    pub(super) fn admit_node(&mut self) -> Option<(TaskId, Next)> {
        let (node, task) = self.scheduler.graph.admit()?;
        self.restore(task);
        Some((task, Next::Await(*self.slot(node)?)))
    }

    pub(super) fn fail_node(&mut self, task: TaskId, member: Member, fault: Fault) -> Result<Next> {
        let exception = self.heap.exception_of(fault)?;
        let message = self.heap.display(exception)?;
        let cause = message.lines().next().unwrap_or_default();
        self.scheduler.graph.nodes[member.index].fate =
            Fate::Failed(cause.trim_start_matches("error: ").to_owned());
        self.report_dropped(member, exception)?;
        Ok(self.settle_node(task, member.index, Value::None))
    }

    pub(super) fn settle_node(&mut self, task: TaskId, index: usize, result: Value) -> Next {
        self.end_task(task);
        self.slot(index).into_iter().for_each(|slot| *slot = result);
        let graph = &mut self.scheduler.graph;
        graph.running.retain(|&node| node != index);
        let is_sound = graph.nodes[index].fate == Fate::Sound;
        for successor in std::mem::take(&mut graph.nodes[index].successors) {
            let node = &mut graph.nodes[successor];
            if !is_sound {
                node.fate = Fate::AfterFailure;
            }
            node.unsettled_predecessors -= 1;
            if node.unsettled_predecessors == 0 {
                self.scheduler.ready.push_back(Work::StartNode(successor));
            }
        }
        graph.unsettled -= 1;
        if graph.unsettled == 0 {
            self.scheduler.ready.push_back(Work::EndGraph);
        }
        Next::Leave
    }

    pub(super) fn end_graph(&mut self) -> Option<(TaskId, Next)> {
        let graph = &self.scheduler.graph;
        let (waiter, slots) = graph.awaited?;
        let result = graph.failure().map_or_else(|| graph.last_outputs(&self.heap, &self.heap[slots]), Err);
        self.restore(waiter);
        Some((waiter, result.and_then(|text| self.heap.string(&text)).into()))
    }
}
