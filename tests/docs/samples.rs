//! Each fenced sample is loaded as what it is a sample of.

use serde_json::{Map, Value, json};

use crate::common::{Finished, Sandbox};
use crate::page::{Block, Page, check_each, files, read};

/// The first is tested with the lints, and the second by its output.
const SHOW_FAULTY_SCRIPTS: [&str; 2] = ["docs/reference/lints.md", "docs/guide/first-run.md"];
const ONE_AGENT: &str = "return await agent('Look.')";

fn expect(holds: bool, finished: &Finished) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("{}{}", finished.stdout, finished.stderr)) }
}

fn succeeds(finished: Finished) -> Result<(), String> {
    expect(finished.code == Some(0), &finished)
}

fn has_no_diagnostics(sandbox: &Sandbox, target: &str) -> Result<(), String> {
    let checked = sandbox.kinflow(&["check", target, "--json"]);
    expect(checked.json["diagnostics"] == json!([]), &checked)
}

fn script(sandbox: &Sandbox, text: &str) -> Result<(), String> {
    has_no_diagnostics(sandbox, sandbox.script(text))?;
    let declared = text.split("def main(").nth(1).and_then(|rest| rest.split(')').next()).unwrap_or_default();
    let required = declared.split(", ").filter(|name| !name.is_empty() && !name.contains('='));
    let flag = |name: &str| match name.strip_suffix(": list") {
        Some(name) => format!("--param={name}=[]"),
        None => format!("--param={name}=true"),
    };
    let flags: Vec<_> = required.map(flag).collect();
    if text.contains("worktree") {
        sandbox.make_repository();
    }
    succeeds(sandbox.simulate(
        text,
        &Vec::from_iter(["a.py", "b.py"].into_iter().chain(flags.iter().map(String::as_str))),
    ))
}

fn config(sandbox: &Sandbox, text: &str) -> Result<(), String> {
    sandbox.configure(text);
    succeeds(sandbox.simulate(ONE_AGENT, &[]))
}

/// A whole package is checked, and a part of one is parsed.
fn yaml(sandbox: &Sandbox, text: &str) -> Result<(), String> {
    let value: Value = serde_saphyr::from_str(text).map_err(|error| error.to_string())?;
    let Some(id) = value["workflow"]["id"].as_str() else { return Ok(()) };
    sandbox.write(format!("{id}/WORKFLOW.yaml"), text);
    sandbox.write(format!("{id}/WORKFLOW.md"), format!("---\nname: {id}\ndescription: A sample.\n---\n"));
    has_no_diagnostics(sandbox, id)
}

/// Every sample is parsed, and answers by label must load.
fn json(sandbox: &Sandbox, text: &str) -> Result<(), String> {
    let value: Map<String, Value> = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if !value.keys().any(|key| key.contains('*')) {
        return Ok(());
    }
    sandbox.write("answers.json", text);
    succeeds(sandbox.simulate(ONE_AGENT, &["--answers", "answers.json"]))
}

/// A profile has a `name`, and a saved command has none.
fn profile_or_command(sandbox: &Sandbox, text: &str) -> Result<(), String> {
    let Some(name) = text.lines().find_map(|line| line.strip_prefix("name: ")) else {
        sandbox.write(".kin/commands/sample.md", text);
        return succeeds(sandbox.kinflow(&["run", "sample", "a.py", "--simulate"]));
    };
    sandbox.write(format!(".kin/agents/{name}.md"), text);
    let ran = sandbox.simulate(&format!("return await agent('Look.', agentType='{name}')"), &[]);
    expect(ran.code == Some(0) && !ran.stderr.contains("warning"), &ran)
}

/// Cargo compiles the examples, so a sample is a quotation from one.
fn rust(text: &str) -> Result<(), String> {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let quoted = files("examples", "rs").iter().any(|path| squeezed(&read(path)).contains(&squeezed(text)));
    if quoted { Ok(()) } else { Err("no file in examples/ has this code".into()) }
}

fn load(page: &Page, Block { language, text }: &Block) -> Result<(), String> {
    let sandbox = Sandbox::new();
    match *language {
        "python" if text.contains("def main") && !SHOW_FAULTY_SCRIPTS.contains(&page.name.as_str()) => {
            script(&sandbox, text)
        }
        "toml" if text.contains("[dependencies]") => {
            text.parse::<toml::Table>().map(drop).map_err(|error| error.to_string())
        }
        "toml" => config(&sandbox, text),
        "yaml" => yaml(&sandbox, text),
        "json" => json(&sandbox, text),
        "markdown" => profile_or_command(&sandbox, text),
        "rust" => rust(text),
        "python" | "sh" | "console" | "mcp" | "text" | "" => Ok(()),
        other => Err(format!("nothing checks a `{other}` block")),
    }
}

#[test]
fn load_without_a_warning() {
    check_each(&Page::manual(), |page| {
        page.blocks()
            .try_for_each(|block| load(page, &block).map_err(|cause| format!("\n{}{cause}", block.text)))
    });
}
