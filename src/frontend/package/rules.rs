//! What a schema cannot say of a definition: its references, bindings, routes and cycles.

use std::collections::{HashMap, HashSet};

use super::definition::{Access, AgentNode, Definition, Edge, Join, LoopNode, Node, Output};
use super::yaml::At;
use super::{listed, suggestion};
use crate::frontend::Diagnostic;

pub const PATH_ADVICE: &str = "write a relative path of up to 1,024 bytes, with no `.`, `..` or `\\`";

pub fn is_plain_relative_path(path: &str) -> bool {
    path.len() <= 1024
        && !path.contains(|character: char| character == '\\' || character.is_ascii_control())
        && path.split('/').all(|segment| !matches!(segment, "" | "." | ".."))
}

/// True if the graph can be unrolled: it is acyclic, and all that it names is there.
pub fn check(
    definition: &Definition,
    id: Option<&str>,
    root: At<'_>,
    diagnostics: &mut Vec<Diagnostic>,
) -> bool {
    let parameters: Vec<&str> = definition.parameters.iter().flatten().map(String::as_str).collect();
    let mut rules = Rules {
        diagnostics,
        parameters,
        consumed: HashSet::new(),
        is_sound: true,
        has_unreadable_node: false,
    };
    if let Some(id) = id.filter(|id| *id != definition.workflow.id) {
        let message = format!("`workflow.id` must be the name of the package's folder, `{id}`");
        rules.diagnostics.push(root.follow("/workflow/id").error("id-mismatch", message));
    }
    rules.level(&Level::new(&definition.nodes, &definition.edges, root, None));
    for (index, name) in rules.parameters.iter().enumerate() {
        if !rules.consumed.contains(name) && !rules.has_unreadable_node {
            let message = format!("the parameter `{name}` has no consumer");
            let unused = root.get("parameters").item(index).error("unused-parameter", message);
            rules
                .diagnostics
                .push(unused.with_help("list it in the `parameters` of an agent node, or remove it"));
        }
    }
    rules.is_sound && !rules.has_unreadable_node
}

/// The top level, or the body of a loop.
struct Level<'a> {
    nodes: &'a [Node],
    edges: &'a [Edge],
    at: At<'a>,
    inside: Option<&'a LoopNode>,
    /// The first node with each id.
    by_id: HashMap<&'a str, usize>,
}

impl<'a> Level<'a> {
    fn new(nodes: &'a [Node], edges: &'a [Edge], at: At<'a>, inside: Option<&'a LoopNode>) -> Self {
        let by_id = nodes.iter().enumerate().rev().map(|(index, node)| (node.id(), index)).collect();
        Self { nodes, edges, at, inside, by_id }
    }

    fn node_at(&self, index: usize) -> At<'a> {
        self.at.get("nodes").item(index)
    }
}

/// What a node hands on. None where a fault in it hides that.
fn output_of(node: &Node) -> Option<Option<&Output>> {
    match node {
        Node::Agent(agent) => Some(agent.output.as_ref()),
        Node::Approval(_) => Some(None),
        Node::Loop(repeat) => {
            output_of(repeat.body.nodes.iter().find(|node| node.id() == repeat.result.node)?)
        }
        Node::Unreadable(_) => None,
    }
}

struct Rules<'a, 'd> {
    diagnostics: &'d mut Vec<Diagnostic>,
    parameters: Vec<&'a str>,
    consumed: HashSet<&'a str>,
    is_sound: bool,
    has_unreadable_node: bool,
}

impl<'a> Rules<'a, '_> {
    fn report(
        &mut self,
        at: At<'_>,
        code: &'static str,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.diagnostics.push(at.error(code, message).with_help(help));
    }

    /// For a fault that leaves no graph to unroll.
    fn refuse(
        &mut self,
        at: At<'_>,
        code: &'static str,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.is_sound = false;
        self.report(at, code, message, help);
    }

    fn find(&mut self, level: &Level<'a>, id: &str, at: At<'_>) -> Option<&'a Node> {
        let found = level.by_id.get(id).map(|&index| &level.nodes[index]);
        if found.is_none() {
            let place = if level.inside.is_some() { " in the loop's body" } else { "" };
            let ids: Vec<_> = level.nodes.iter().map(Node::id).collect();
            self.refuse(at, "unknown-node", format!("there is no node `{id}`{place}"), suggestion(id, &ids));
        }
        found
    }

    fn level(&mut self, level: &Level<'a>) {
        let mut has_loop = false;
        for (index, node) in level.nodes.iter().enumerate() {
            let (at, id) = (level.node_at(index), node.id());
            if level.by_id[id] != index && !id.is_empty() {
                self.refuse(
                    at.get("id"),
                    "duplicate-node",
                    format!("duplicate node id `{id}`"),
                    "give each node its own",
                );
            }
            let is_loop = at.value["kind"] == "loop";
            if is_loop && level.inside.is_some() {
                let help = "a loop's body holds agents and approvals only";
                self.refuse(at.get("kind"), "nested-loop", format!("`{id}` is a nested loop"), help);
                self.has_unreadable_node = true;
                continue;
            }
            if is_loop && std::mem::replace(&mut has_loop, true) {
                let help = "a package has at most one loop: move this one to a package of its own";
                self.refuse(at.get("kind"), "invalid-loop", format!("`{id}` is a second loop"), help);
            }
            match node {
                Node::Agent(agent) => self.agent(agent, at),
                Node::Loop(repeat) => self.repeat(repeat, at),
                Node::Approval(_) => {}
                Node::Unreadable(_) => self.has_unreadable_node = true,
            }
        }
        self.edges(level);
        self.routes(level);
        self.cycles(level);
    }

    fn agent(&mut self, agent: &'a AgentNode, at: At<'_>) {
        for (index, name) in agent.parameters.iter().flatten().enumerate() {
            self.consumed.insert(name);
            if !self.parameters.contains(&name.as_str()) {
                let message = format!("the parameter `{name}` is not in the workflow's `parameters`");
                let help = suggestion(name, &self.parameters);
                self.report(at.get("parameters").item(index), "unknown-parameter", message, help);
            }
        }
        if agent.workspace.as_deref() == Some("source") {
            let help = "leave `workspace` out to work in the source folder";
            self.report(
                at.get("workspace"),
                "invalid-workspace",
                "the workspace name `source` is reserved",
                help,
            );
        }
        if agent.retry.as_ref().is_some_and(|retry| retry.max_backoff_ms < retry.initial_backoff_ms) {
            let message = "`maxBackoffMs` is less than `initialBackoffMs`";
            self.report(at.follow("/retry/maxBackoffMs"), "invalid-value", message, "raise it");
        }
        let Some(Output::Artifact { path }) = &agent.output else { return };
        if !is_plain_relative_path(path) {
            let message = "an artifact's path must be inside the workspace";
            self.report(at.follow("/output/path"), "invalid-output", message, PATH_ADVICE);
        }
        if agent.access == Access::ReadOnly {
            let message = "a `read_only` node cannot write an artifact";
            self.report(
                at.get("access"),
                "invalid-output",
                message,
                "use `workspace_write`, or a text output",
            );
        }
    }

    fn edges(&mut self, level: &Level<'a>) {
        let mut between = HashMap::<(&str, &str), Vec<&Edge>>::new();
        let mut inputs = HashSet::new();
        for (index, edge) in level.edges.iter().enumerate() {
            let at = level.at.get("edges").item(index);
            let ends =
                (self.find(level, &edge.from, at.get("from")), self.find(level, &edge.to, at.get("to")));
            let (Some(from), Some(to)) = ends else { continue };
            let others = between.entry((&edge.from, &edge.to)).or_default();
            self.repeated_edge(edge, others, to, at);
            others.push(edge);
            if let Some(condition) = &edge.when {
                self.condition(level, &condition.choice, from, at.get("when"));
            }
            let Some(input) = &edge.input else { continue };
            self.binding(from, to, at.get("input"));
            if !inputs.insert((&edge.to, input)) || has_parameter(to, input) {
                self.bound_twice(input, to, at.get("input"));
            }
        }
    }

    fn bound_twice(&mut self, input: &str, node: &Node, at: At<'_>) {
        let message = format!("the input `{input}` of `{}` is bound twice", node.id());
        self.report(at, "invalid-binding", message, "edges, parameters and feedback share names: rename one");
    }

    fn repeated_edge(&mut self, edge: &Edge, others: &[&Edge], to: &Node, at: At<'_>) {
        let pair = format_args!("from `{}` to `{}`", edge.from, edge.to);
        if others.iter().any(|other| other.when == edge.when) {
            self.report(at, "duplicate-edge", format!("duplicate edge {pair}"), "keep one of the two");
        } else if others.iter().any(|other| other.input.is_some() || edge.input.is_some()) {
            let message = format!("there are several edges {pair}, so none may have an `input`");
            self.report(at, "invalid-binding", message, "give each choice a node of its own");
        } else if to.join() == Join::All
            && !matches!(to, Node::Unreadable(_))
            && others.iter().any(|other| other.when.is_some() && edge.when.is_some())
        {
            let message = format!("two choices lead {pair}, and both can never be made");
            self.report(at, "invalid-route", message, format!("give `{}` the field `join: any`", edge.to));
        }
    }

    fn condition(&mut self, level: &Level<'_>, choice: &str, from: &Node, at: At<'_>) {
        let id = from.id();
        match output_of(from) {
            _ if level.inside.is_some() => {
                let help = "only the loop's `decision` chooses";
                self.report(at, "invalid-loop", "an edge in a loop's body may not have `when`", help);
            }
            Some(Some(Output::Choice { choices })) if !choices.iter().any(|known| known == choice) => {
                let help = suggestion(choice, &choices.iter().map(String::as_str).collect::<Vec<_>>());
                self.report(
                    at.get("choice"),
                    "invalid-route",
                    format!("`{id}` has no choice `{choice}`"),
                    help,
                );
            }
            Some(Some(Output::Choice { .. })) | None => {}
            Some(_) => {
                let help = format!("give `{id}` `output: {{type: choice, choices: […]}}`, or remove `when`");
                self.report(at, "invalid-route", format!("`{id}` has no choice output"), help);
            }
        }
    }

    fn binding(&mut self, from: &Node, to: &Node, at: At<'_>) {
        const ORDER_ONLY: &str = "remove `input`: the edge still orders the nodes";
        let (message, help) = match (from, to, output_of(from)) {
            (Node::Approval(node), _, _) | (_, Node::Approval(node), _) => {
                (format!("the approval `{}` neither takes nor gives data", node.id), ORDER_ONLY.into())
            }
            (_, Node::Loop(repeat), _) => {
                (format!("no data edge may enter the loop `{}`", repeat.id), ORDER_ONLY.into())
            }
            (_, _, Some(None)) => (
                format!("`{}` declares no output to bind", from.id()),
                format!("give `{}` `output: {{type: text}}`", from.id()),
            ),
            (Node::Agent(maker), Node::Agent(agent), Some(Some(Output::Artifact { .. })))
                if agent.workspace != maker.workspace =>
            {
                (
                    format!("the artifact of `{}` is not in the workspace of `{}`", from.id(), agent.id),
                    "give both the same `workspace`, or bind a text or json output instead".into(),
                )
            }
            _ => return,
        };
        self.report(at, "invalid-binding", message, help);
    }

    fn routes(&mut self, level: &Level<'a>) {
        for (index, node) in level.nodes.iter().enumerate() {
            let Some(AgentNode { id, output: Some(Output::Choice { choices }), .. }) = node.as_agent() else {
                continue;
            };
            let at = level.node_at(index).follow("/output/choices");
            if let Some(repeat) = level.inside {
                if *id != repeat.decision.node && *id != repeat.feedback.from {
                    let message =
                        format!("in a loop only the decision has a choice output, and `{id}` is not it");
                    self.report(at, "invalid-loop", message, "use a text or json output");
                }
                continue;
            }
            let routes = level.edges.iter().filter(|edge| edge.from == *id);
            let routed: HashSet<_> = routes.filter_map(|edge| Some(&edge.when.as_ref()?.choice)).collect();
            for (position, choice) in
                choices.iter().enumerate().filter(|(_, choice)| !routed.contains(choice))
            {
                let help = format!("add an edge from `{id}` with `when: {{choice: {choice}}}`");
                self.report(
                    at.item(position),
                    "missing-route",
                    format!("the choice `{choice}` has no route"),
                    help,
                );
            }
        }
    }

    fn cycles(&mut self, level: &Level<'a>) {
        let mut outgoing = vec![Vec::new(); level.nodes.len()];
        for (index, edge) in level.edges.iter().enumerate() {
            if let (Some(&from), Some(&to)) = (level.by_id.get(&*edge.from), level.by_id.get(&*edge.to)) {
                outgoing[from].push((to, index));
            }
        }
        let mut is_visited = vec![false; level.nodes.len()];
        for start in 0..level.nodes.len() {
            self.walk(level, &outgoing, start, &mut Vec::new(), &mut is_visited);
        }
    }

    fn walk(
        &mut self,
        level: &Level<'a>,
        outgoing: &[Vec<(usize, usize)>],
        node: usize,
        trail: &mut Vec<usize>,
        is_visited: &mut [bool],
    ) {
        if std::mem::replace(&mut is_visited[node], true) {
            return;
        }
        trail.push(node);
        for &(next, edge) in &outgoing[node] {
            let Some(start) = trail.iter().position(|&earlier| earlier == next) else {
                self.walk(level, outgoing, next, trail, is_visited);
                continue;
            };
            let ring: Vec<_> =
                trail[start..].iter().chain([&next]).map(|&node| level.nodes[node].id()).collect();
            let message = format!("the edges form a cycle: {}", ring.join(" -> "));
            let help = "remove one of them; to repeat work, use a node with `kind: loop`";
            self.refuse(level.at.get("edges").item(edge), "cycle", message, help);
        }
        trail.pop();
    }

    fn repeat(&mut self, repeat: &'a LoopNode, at: At<'a>) {
        let LoopNode { body, decision, feedback, result, .. } = repeat;
        let level = Level::new(&body.nodes, &body.edges, at.get("body"), Some(repeat));
        self.level(&level);
        self.is_sound &= (1..=5).contains(&repeat.max_iterations);
        self.decision(repeat, &level, at.follow("/decision/node"));
        if decision.pass_choice == decision.revise_choice {
            let message = "`passChoice` and `reviseChoice` are the same";
            self.report(
                at.follow("/decision/reviseChoice"),
                "invalid-loop",
                message,
                "name one choice in each",
            );
        }
        let bounded = ["text", "json", "decision_packet", "choice"];
        self.output_among(&level, &feedback.from, &bounded[..3], at.follow("/feedback/from"));
        self.output_among(&level, &result.node, &bounded, at.follow("/result/node"));
        let Some(target) = self.find(&level, &feedback.to, at.follow("/feedback/to")) else { return };
        if let Node::Approval(_) = target {
            self.report(
                at.follow("/feedback/to"),
                "invalid-loop",
                "an approval takes no feedback",
                "name an agent",
            );
        }
        let binds_it = |edge: &Edge| edge.to == feedback.to && edge.input.as_ref() == Some(&feedback.input);
        if has_parameter(target, &feedback.input) || body.edges.iter().any(binds_it) {
            self.bound_twice(&feedback.input, target, at.follow("/feedback/input"));
        }
    }

    fn decision(&mut self, repeat: &LoopNode, level: &Level<'a>, at: At<'_>) {
        let decision = &repeat.decision;
        let Some(node) = self.find(level, &decision.node, at) else { return };
        let wanted = [&decision.pass_choice, &decision.revise_choice];
        let has_both =
            |choices: &[String]| choices.len() == 2 && wanted.iter().all(|choice| choices.contains(choice));
        match output_of(node) {
            Some(Some(Output::Choice { choices })) if has_both(choices) => {}
            None => {}
            Some(_) => {
                let help =
                    format!("give it `output: {{type: choice, choices: [{}, {}]}}`", wanted[0], wanted[1]);
                let message =
                    format!("the decision `{}` must have just the choices {}", node.id(), listed(wanted));
                self.report(at, "invalid-loop", message, help);
            }
        }
        let is_sink = |id: &&str| level.edges.iter().all(|edge| edge.from != *id);
        let others: Vec<_> =
            level.nodes.iter().map(Node::id).filter(is_sink).filter(|id| *id != node.id()).collect();
        if !others.is_empty() {
            let message = format!(
                "the decision `{}` must be the only node of the body with no outgoing edge",
                node.id()
            );
            self.refuse(at, "invalid-loop", message, format!("lead an edge to it from {}", listed(others)));
        }
    }

    fn output_among(&mut self, level: &Level<'a>, id: &str, kinds: &[&str], at: At<'_>) {
        let Some(output) = self.find(level, id, at).and_then(output_of) else { return };
        if output.is_none_or(|output| !kinds.contains(&output.kind())) {
            let help = format!("name an agent whose output is one of {}", listed(kinds));
            self.report(at, "invalid-loop", format!("`{id}` has no output that can serve here"), help);
        }
    }
}

fn has_parameter(node: &Node, name: &String) -> bool {
    node.as_agent().and_then(|agent| agent.parameters.as_ref()).is_some_and(|names| names.contains(name))
}
