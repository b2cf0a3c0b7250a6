//! Checking the largest legal package: 128 nodes and 512 edges, a loop that unrolls to 256
//! executions and 1,022 of 1,024 edges, 32 parameters, and prompts that fill the file to 1 MiB.

use std::fmt::Write;
use std::fs;
use std::process::Command;

const MAX_DEFINITION_BYTES: usize = 1 << 20;
const OUTER_AGENTS: usize = 127;
const BODY_NODES: usize = 32;

fn main() {
    divan::main();
}

fn agent(text: &mut String, indent: &str, id: &str, output: &str, prompt_lines: usize) {
    let retry = "{ maxAttempts: 3, initialBackoffMs: 10, maxBackoffMs: 100, safeToRepeat: true }";
    let fields = format!(
        "kind: agent\nruntime: codex\naccess: read_only\noutput: {output}\nretry: {retry}\nprompt: |"
    );
    writeln!(text, "{indent}- id: {id}").unwrap();
    let prompt = std::iter::repeat_n("  Read the inputs with care, and report what you find.", prompt_lines);
    fields.lines().chain(prompt).for_each(|line| writeln!(text, "{indent}  {line}").unwrap());
}

/// The nearest pairs first, so that every node leads to the last.
fn edges(text: &mut String, indent: &str, prefix: &str, nodes: usize, count: usize) {
    for (from, gap) in (1..).flat_map(|gap| (0..nodes - gap).map(move |from| (from, gap))).take(count) {
        writeln!(text, "{indent}- {{ from: {prefix}{from}, to: {prefix}{}, input: in{gap} }}", from + gap)
            .unwrap();
    }
}

fn definition(prompt_lines: usize) -> String {
    let parameters = (0..32).map(|index| format!("p{index}")).collect::<Vec<_>>().join(", ");
    let mut text = format!(
        "schemaVersion: 1\nworkflow: {{ id: largest, name: Largest }}\nparameters: [{parameters}]\nnodes:\n"
    );
    for index in 0..OUTER_AGENTS {
        let schema = format!("{{ type: json, schema: {{ type: object, required: [field{index}] }} }}");
        agent(&mut text, "", &format!("n{index}"), &schema, prompt_lines);
        writeln!(text, "  parameters: [{parameters}]").unwrap();
    }
    let last = BODY_NODES - 1;
    text += "- id: again\n  kind: loop\n  maxIterations: 4\n  feedback: { from: b1, to: b0, input: notes }\n";
    writeln!(text, "  decision: {{ node: b{last}, passChoice: pass, reviseChoice: revise }}").unwrap();
    text += "  result: { node: b0 }\n  body:\n    nodes:\n";
    for index in 0..BODY_NODES {
        let output =
            if index == last { "{ type: choice, choices: [pass, revise] }" } else { "{ type: text }" };
        agent(&mut text, "    ", &format!("b{index}"), output, prompt_lines);
    }
    text += "    edges:\n";
    edges(&mut text, "    ", "b", BODY_NODES, 126);
    text += "edges:\n";
    edges(&mut text, "", "n", OUTER_AGENTS, 512);
    text
}

/// The whole process: it reads, parses, checks, unrolls, hashes and lowers.
#[divan::bench]
fn check(bencher: divan::Bencher) {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("largest");
    let largest = (1..).map(definition).take_while(|text| text.len() <= MAX_DEFINITION_BYTES).last();
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("WORKFLOW.yaml"), largest.unwrap()).unwrap();
    fs::write(folder.join("WORKFLOW.md"), "---\nname: largest\ndescription: The largest.\n---\n").unwrap();
    bencher.bench(|| {
        let output = Command::new(env!("CARGO_BIN_EXE_kinflow")).arg("check").arg(&folder).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    });
}
