//! A plan as a Mermaid flowchart.

use std::collections::HashMap;
use std::fmt::Write;

use super::{Plan, PlannedKind, PlannedStep};

impl Plan {
    /// Its steps as a Mermaid flowchart.
    pub fn to_mermaid(&self) -> String {
        let mut chart = Chart { text: "flowchart TD\n".into(), nodes: 0 };
        chart.add(&self.steps, true, 1);
        chart.text
    }
}

struct Chart {
    text: String,
    nodes: usize,
}

impl Chart {
    fn add(&mut self, steps: &[PlannedStep], in_sequence: bool, depth: usize) {
        let indent = "  ".repeat(depth);
        let (mut previous, mut by_label) = (None, HashMap::new());
        for step in steps {
            self.nodes += 1;
            let (node, label) = (self.nodes, quoted(&step.to_string()));
            let _ = match step.kind {
                PlannedKind::Phase { .. } => writeln!(self.text, "{indent}step{node}([{label}])"),
                _ if step.steps.is_empty() => writeln!(self.text, "{indent}step{node}[{label}]"),
                _ => {
                    let _ = writeln!(self.text, "{indent}subgraph step{node}[{label}]");
                    self.add(&step.steps, !matches!(step.kind, PlannedKind::Parallel), depth + 1);
                    writeln!(self.text, "{indent}end")
                }
            };
            if let PlannedKind::Node(planned) = &step.kind {
                by_label.insert(&planned.label, node);
                for (from, choice) in
                    planned.after.iter().filter_map(|(from, choice)| Some((by_label.get(from)?, choice)))
                {
                    let choice =
                        choice.as_ref().map(|choice| format!("|{}|", quoted(choice))).unwrap_or_default();
                    let _ = writeln!(self.text, "{indent}step{from} -->{choice} step{node}");
                }
            } else if let Some(previous) = previous.replace(node).filter(|_| in_sequence) {
                let _ = writeln!(self.text, "{indent}step{previous} --> step{node}");
            }
        }
    }
}

/// Labels come from the script, so all that Mermaid or HTML could act on becomes an entity.
fn quoted(label: &str) -> String {
    let mut quoted = String::from('"');
    for character in label.chars() {
        if character.is_ascii() && !character.is_ascii_alphanumeric() && !" .,:()-/".contains(character) {
            let _ = write!(quoted, "#{};", u32::from(character));
        } else {
            quoted.push(character);
        }
    }
    quoted + "\""
}
