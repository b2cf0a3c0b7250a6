//! The finite, acyclic plan of a package: its nodes, with the loop unrolled.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::definition::{AgentNode, ApprovalNode, Definition, Edge, Join, LoopNode, Node};
use super::yaml::At;
use crate::frontend::{Diagnostic, Span};

const MAX_EXECUTIONS: usize = 256;
const MAX_UNROLLED_EDGES: usize = 1024;

#[derive(Debug)]
pub struct Graph {
    pub id: String,
    /// Sorted.
    pub parameters: Vec<String>,
    /// In the order of declaration. A loop's iterations stand in its place, followed by its end.
    pub executions: Vec<Execution>,
    /// The revision: SHA-256, in hexadecimal.
    pub hash: String,
    /// The schema files that the definition names, by their paths in the package.
    pub files: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct Execution {
    /// The node's id, or `LOOP:ITERATION:ID`, which no id can be.
    pub name: String,
    pub task: Task,
    pub join: Join,
    pub links: Vec<Link>,
    /// Counted from 1. None outside the loop's body.
    pub iteration: Option<u8>,
    /// Of the node's id.
    pub span: Span,
    /// Of its prompt, its question or the loop's bound.
    pub task_span: Span,
}

#[derive(Debug)]
pub enum Task {
    Agent(Arc<AgentNode>),
    Approval(Arc<ApprovalNode>),
    /// Gives the result of the iteration that passed, or fails.
    LoopEnd {
        /// For each iteration, the executions of its decision and of its result.
        iterations: Vec<(usize, usize)>,
        pass: String,
    },
}

/// An edge into an execution.
#[derive(Clone, Debug)]
pub struct Link {
    pub from: usize,
    /// The choice that `from` must have made.
    pub when: Option<String>,
    pub input: Option<String>,
    /// False for one that only carries data, and has no say in whether the execution runs.
    pub is_joined: bool,
}

impl Execution {
    pub fn agent(&self) -> Option<&AgentNode> {
        if let Task::Agent(agent) = &self.task { Some(agent) } else { None }
    }

    /// Whether nothing else may run beside it.
    pub fn is_exclusive(&self) -> bool {
        self.agent().map_or(matches!(self.task, Task::Approval(_)), AgentNode::may_write)
    }

    /// The executions that it waits for, each once and in order.
    pub fn predecessors(&self) -> Vec<usize> {
        BTreeSet::from_iter(self.links.iter().map(|link| link.from)).into_iter().collect()
    }
}

impl Graph {
    /// The executions as they would run one at a time, if none were skipped.
    pub fn order(&self) -> Vec<usize> {
        order_of(&self.executions)
    }

    pub fn agents(&self) -> impl Iterator<Item = &AgentNode> {
        self.executions.iter().filter_map(Execution::agent)
    }
}

fn order_of(executions: &[Execution]) -> Vec<usize> {
    let mut successors = vec![Vec::new(); executions.len()];
    for (index, execution) in executions.iter().enumerate() {
        execution.links.iter().for_each(|link| successors[link.from].push(index));
    }
    let mut unsettled: Vec<usize> = executions.iter().map(|execution| execution.links.len()).collect();
    let mut ready: BTreeSet<usize> = (0..executions.len()).filter(|&index| unsettled[index] == 0).collect();
    let next = || {
        let first = ready.pop_first()?;
        for &successor in &successors[first] {
            unsettled[successor] -= 1;
            if unsettled[successor] == 0 {
                ready.insert(successor);
            }
        }
        Some(first)
    };
    std::iter::from_fn(next).collect()
}

/// The definition must have passed its rules.
pub(super) fn unroll(
    definition: &Definition,
    root: At<'_>,
    diagnostics: &mut Vec<Diagnostic>,
) -> Option<Vec<Execution>> {
    let mut unrolled = Unrolled { executions: Vec::new(), edges: definition.edges.len() };
    unrolled.level(&definition.nodes, &definition.edges, root, None);
    let Unrolled { executions, edges } = unrolled;
    let sizes = [(executions.len(), "executions", MAX_EXECUTIONS), (edges, "edges", MAX_UNROLLED_EDGES)];
    if let Some((count, what, limit)) = sizes.into_iter().find(|(count, _, limit)| count > limit) {
        let end = executions.iter().find(|execution| matches!(execution.task, Task::LoopEnd { .. }));
        let message =
            format!("with its loop unrolled the package has {count} {what}, and the limit is {limit}");
        let too_large = Diagnostic::error("too-large", end.map_or(root.span(), |end| end.task_span), message);
        diagnostics.push(too_large.with_help("lower `maxIterations`, or make the loop's body smaller"));
        return None;
    }
    check_writers(&executions, diagnostics);
    Some(executions)
}

struct Unrolled {
    executions: Vec<Execution>,
    /// As Schema V1 counts them: an edge into the loop is one, and its end has none.
    edges: usize,
}

/// The executions that an edge into a node leads to, and the one that an edge out of it comes from.
struct Ports {
    entries: Vec<usize>,
    exit: usize,
}

impl Unrolled {
    fn level<'a>(
        &mut self,
        nodes: &'a [Node],
        edges: &[Edge],
        at: At<'_>,
        inside: Option<(&str, u8)>,
    ) -> HashMap<&'a str, Ports> {
        let ports = nodes.iter().enumerate().filter_map(|(index, node)| {
            Some((node.id(), self.node(node, at.get("nodes").item(index), inside)?))
        });
        let ports: HashMap<_, _> = ports.collect();
        for Edge { from, to, input, when } in edges {
            let when = when.as_ref().map(|condition| condition.choice.clone());
            let link = Link { from: ports[&**from].exit, when, input: input.clone(), is_joined: true };
            ports[&**to].entries.iter().for_each(|&entry| self.executions[entry].links.push(link.clone()));
        }
        ports
    }

    fn node(&mut self, node: &Node, at: At<'_>, inside: Option<(&str, u8)>) -> Option<Ports> {
        let (mut entries, mut links) = (vec![self.executions.len()], Vec::new());
        let (task, field) = match node {
            Node::Agent(agent) => (Task::Agent(agent.clone()), "prompt"),
            Node::Approval(approval) => (Task::Approval(approval.clone()), "question"),
            Node::Loop(repeat) => {
                let iterations = self.iterations(repeat, at.get("body"), &mut entries);
                let watched = iterations.iter().flat_map(|&(decision, result)| [decision, result]);
                links.extend(watched.map(|from| Link { from, when: None, input: None, is_joined: false }));
                (Task::LoopEnd { iterations, pass: repeat.decision.pass_choice.clone() }, "maxIterations")
            }
            Node::Unreadable(_) => return None,
        };
        let id = node.id();
        self.executions.push(Execution {
            name: inside
                .map_or_else(|| id.to_owned(), |(repeat, iteration)| format!("{repeat}:{iteration}:{id}")),
            task,
            join: node.join(),
            links,
            iteration: inside.map(|(_, iteration)| iteration),
            span: at.get("id").span(),
            task_span: at.get(field).key_span(),
        });
        Some(Ports { entries, exit: self.executions.len() - 1 })
    }

    /// Sets `entries` to the executions that the first iteration begins with.
    fn iterations(&mut self, repeat: &LoopNode, at: At<'_>, entries: &mut Vec<usize>) -> Vec<(usize, usize)> {
        let LoopNode { id, body, decision, feedback, result, .. } = repeat;
        let (mut iterations, mut last_feedback) = (Vec::<(usize, usize)>::new(), 0);
        for iteration in 1..=repeat.max_iterations {
            let first = self.executions.len();
            let ports = self.level(&body.nodes, &body.edges, at, Some((id, iteration)));
            let of = |id: &str| ports[id].exit;
            let is_root = |index: &usize| self.executions[*index].links.is_empty();
            let roots: Vec<usize> = (first..self.executions.len()).filter(is_root).collect();
            // The loop itself joins all that leads to it.
            roots.iter().for_each(|&root| self.executions[root].join = Join::All);
            self.edges += body.edges.len();
            if let Some(&(from, _)) = iterations.last() {
                let revise =
                    Link { from, when: Some(decision.revise_choice.clone()), input: None, is_joined: true };
                roots.iter().for_each(|&root| self.executions[root].links.push(revise.clone()));
                let input = Some(feedback.input.clone());
                let link = Link { from: last_feedback, when: None, input, is_joined: false };
                self.executions[of(&feedback.to)].links.push(link);
                self.edges += roots.len() + 1;
            } else {
                *entries = roots;
            }
            iterations.push((of(&decision.node), of(&result.node)));
            last_feedback = of(&feedback.from);
        }
        iterations
    }
}

/// What a node sees of a writer's changes must not depend on which of them happens to go first.
fn check_writers(executions: &[Execution], diagnostics: &mut Vec<Diagnostic>) {
    let mut ancestors = vec![[false; MAX_EXECUTIONS]; executions.len()];
    for index in order_of(executions) {
        for link in &executions[index].links {
            let inherited = ancestors[link.from];
            ancestors[index].iter_mut().zip(inherited).for_each(|(own, inherited)| *own |= inherited);
            ancestors[index][link.from] = true;
        }
    }
    // Later iterations would only say the same again.
    let once = executions.iter().enumerate().filter(|(_, execution)| execution.iteration.unwrap_or(1) == 1);
    let agents: Vec<_> = once.filter_map(|(index, execution)| Some((index, execution.agent()?))).collect();
    for (position, &(index, agent)) in agents.iter().enumerate() {
        let clashes = |&&(earlier, other): &&(usize, &AgentNode)| {
            (agent.may_write() || other.may_write())
                && agent.workspace == other.workspace
                && !ancestors[index][earlier]
                && !ancestors[earlier][index]
        };
        let Some((_, other)) = agents[..position].iter().find(clashes) else { continue };
        let writer = if agent.may_write() { agent } else { other };
        let message = format!(
            "`{}` and `{}` are unordered and share a workspace, which `{}` may write to",
            other.id, agent.id, writer.id
        );
        let help = "put an edge between them, or give them different `workspace` names";
        diagnostics
            .push(Diagnostic::error("unordered-writer", executions[index].span, message).with_help(help));
    }
}
