//! The rules of scheduling, on generated graphs. A plain model of the rules says what must start
//! next, and the test decides which running node ends.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::agent::{Agent, Control, Outcome, Request, Running};
use crate::frontend::Source;
use crate::run::{Caps, RunRequest, Runner, Status, Workflow};
use fastrand::Rng;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::definitions::{agent, approval, definition};

#[derive(Clone, Copy, PartialEq, Debug)]
enum Kind {
    Reader,
    Writer,
    Approval,
}

#[derive(Debug)]
struct Node {
    kind: Kind,
    joins_any: bool,
    /// Each with the choice that it needs.
    incoming: Vec<(usize, Option<&'static str>)>,
    choice: Option<&'static str>,
    fails: bool,
}

#[derive(Clone, Copy, PartialEq, Debug)]
enum State {
    Pending,
    Running,
    Succeeded,
    Skipped,
    /// Itself, or before it.
    Failed,
}

/// Edges follow a shuffled order, so that the order of declaration is no topological one.
fn generate(dice: &mut Rng) -> Vec<Node> {
    let kinds = [Kind::Reader, Kind::Reader, Kind::Reader, Kind::Reader, Kind::Writer, Kind::Approval];
    let node = |dice: &mut Rng| Node {
        kind: kinds[dice.usize(..kinds.len())],
        joins_any: dice.bool(),
        incoming: Vec::new(),
        choice: None,
        fails: dice.u8(..12) == 0,
    };
    let mut nodes: Vec<Node> = (0..dice.usize(1..15)).map(|_| node(dice)).collect();
    let mut order: Vec<usize> = (0..nodes.len()).collect();
    dice.shuffle(&mut order);
    for (position, &from) in order.iter().enumerate() {
        let targets: Vec<usize> =
            order[position + 1..].iter().copied().filter(|_| dice.u8(..5) == 0).collect();
        let chooses = targets.len() >= 2 && nodes[from].kind != Kind::Approval && dice.bool();
        nodes[from].choice = chooses.then(|| if dice.bool() { "left" } else { "right" });
        for (position, to) in targets.into_iter().enumerate() {
            nodes[to].incoming.push((from, ["left", "right"].get(position).copied().filter(|_| chooses)));
        }
    }
    nodes
}

fn written(nodes: &[Node]) -> Value {
    let mut edges = String::new();
    let declare = |(index, node): (usize, &Node)| {
        for (from, choice) in &node.incoming {
            edges += &format!(
                "n{from}>n{index}{} ",
                choice.map(|choice| format!("?{choice}")).unwrap_or_default()
            );
        }
        let id = format!("n{index}");
        let mut declared = match node.kind {
            Kind::Reader => agent(&id, "x", Value::Null),
            Kind::Writer => agent(&id, "x", json!({"access": "workspace_write", "workspace": id})),
            Kind::Approval => approval(&id),
        };
        declared["join"] = json!(if node.joins_any { "any" } else { "all" });
        if node.choice.is_some() {
            declared["output"] = json!({"type": "choice", "choices": ["left", "right"]});
        }
        declared
    };
    let declared: Vec<_> = nodes.iter().enumerate().map(declare).collect();
    definition(&declared, &edges)
}

struct Model<'a> {
    nodes: &'a [Node],
    limit: usize,
    states: Vec<State>,
    started: Vec<String>,
}

impl Model<'_> {
    fn running(&self) -> Vec<usize> {
        (0..self.nodes.len()).filter(|&index| self.states[index] == State::Running).collect()
    }

    /// For a pending node whose predecessors have settled: that it should run, or why not.
    fn verdict(&self, index: usize) -> Option<State> {
        let node = &self.nodes[index];
        let comes_from = |state| node.incoming.iter().any(|(from, _)| self.states[*from] == state);
        if self.states[index] != State::Pending || comes_from(State::Pending) || comes_from(State::Running) {
            return None;
        }
        let is_taken = |(from, choice): &&(usize, Option<&str>)| {
            self.states[*from] == State::Succeeded
                && (choice.is_none() || *choice == self.nodes[*from].choice)
        };
        let needed = if node.joins_any { node.incoming.len().min(1) } else { node.incoming.len() };
        Some(match node.incoming.iter().filter(is_taken).count() {
            _ if comes_from(State::Failed) => State::Failed,
            taken if taken >= needed => State::Running,
            _ => State::Skipped,
        })
    }

    fn end(&mut self, index: usize) {
        self.states[index] = if self.nodes[index].fails { State::Failed } else { State::Succeeded };
    }

    fn advance(&mut self) {
        loop {
            let verdicts: Vec<_> =
                (0..self.nodes.len()).filter_map(|index| Some((index, self.verdict(index)?))).collect();
            if let Some(&(index, state)) = verdicts.iter().find(|(_, state)| *state != State::Running) {
                self.states[index] = state;
                continue;
            }
            let (Some(&(next, _)), running) = (verdicts.first(), self.running()) else { return };
            let only_read =
                running.iter().chain([&next]).all(|&index| self.nodes[index].kind == Kind::Reader);
            if !running.is_empty() && (!only_read || running.len() == self.limit) {
                return;
            }
            self.started.push(format!("n{next}"));
            self.states[next] = State::Running;
            if self.nodes[next].kind == Kind::Approval {
                self.end(next);
            }
        }
    }
}

/// Agents end when they are told to. Approvals are simulated, and so end at once.
#[derive(Default)]
struct Puppets {
    started: Mutex<Vec<String>>,
    strings: Mutex<HashMap<String, oneshot::Sender<Outcome>>>,
    rejecting: Vec<String>,
}

impl Agent for Puppets {
    fn run<'a>(&'a self, request: &'a Request, _: &'a Control) -> Running<'a> {
        let (sender, receiver) = oneshot::channel();
        self.started.lock().unwrap().push(request.name().to_owned());
        self.strings.lock().unwrap().insert(request.name().to_owned(), sender);
        Box::pin(async { receiver.await.unwrap() })
    }

    fn is_simulated(&self) -> bool {
        true
    }

    fn fixed_answer(&self, label: &str) -> Option<&str> {
        self.started.lock().unwrap().push(label.to_owned());
        self.rejecting.iter().any(|name| name == label).then_some(r#""reject""#)
    }
}

#[tokio::test]
async fn nodes_start_exactly_when_the_rules_say() {
    let folder = tempfile::tempdir().unwrap();
    let (mut widest, mut statuses) = (0, Vec::new());
    for seed in 0..200 {
        let mut dice = Rng::with_seed(seed);
        let (nodes, limit) = (generate(&mut dice), dice.usize(1..5));
        let source = Source::new("flow", &written(&nodes).to_string());
        let workflow = Workflow::compile_package(source, None, &|_| Err(String::new())).unwrap();
        let rejecting = (0..nodes.len()).filter(|&index| nodes[index].fails).map(|index| format!("n{index}"));
        let puppets = Arc::new(Puppets { rejecting: rejecting.collect(), ..Puppets::default() });
        let caps = Caps { max_parallel: limit, ..Caps::default() };
        let runner = Runner { caps, ..Runner::new(folder.path(), puppets.clone()) };
        let mut model =
            Model { nodes: &nodes, limit, states: vec![State::Pending; nodes.len()], started: Vec::new() };
        let direct = async {
            loop {
                model.advance();
                // A node with a workspace first asks git, on another thread.
                let began = std::time::Instant::now();
                while puppets.started.lock().unwrap().len() < model.started.len()
                    && began.elapsed().as_secs() < 30
                {
                    tokio::task::yield_now().await;
                }
                // Time for a node that should not start: the run shares this thread.
                for _ in 0..100 {
                    tokio::task::yield_now().await;
                }
                assert_eq!(*puppets.started.lock().unwrap(), model.started, "seed {seed}: {nodes:?}");
                widest = widest.max(model.running().len());
                let Some(next) = dice.choice(model.running()) else { break };
                let Node { fails, choice, .. } = nodes[next];
                let outcome = if fails {
                    Outcome::failed("as planned")
                } else {
                    Outcome::text(json!({"choice": choice}).to_string())
                };
                puppets.strings.lock().unwrap().remove(&format!("n{next}")).unwrap().send(outcome).unwrap();
                model.end(next);
            }
        };
        let (outcome, ()) = tokio::join!(runner.run(&workflow, RunRequest::default()), direct);
        for warning in &workflow.warnings {
            let is_named = |name: &String| warning.message.starts_with(&format!("`{name}`"));
            assert!(!model.started.iter().any(is_named), "seed {seed}: {warning:?}");
        }
        let expected = if model.states.contains(&State::Failed) { Status::Error } else { Status::Done };
        assert_eq!(outcome.status, expected, "seed {seed}");
        assert_eq!(*puppets.started.lock().unwrap(), model.started, "seed {seed}");
        statuses.push(expected);
    }
    assert!(widest == 4 && statuses.contains(&Status::Done) && statuses.contains(&Status::Error));
}
