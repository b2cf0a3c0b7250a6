//! Makes docs/reference and the type stubs from the code's own tables, and fails if they are out of date.

mod commands;
mod schemas;

use std::fs;
use std::path::Path;

use schemars::generate::SchemaSettings;
use serde_json::Value;

use crate::agent::Profiles;
use crate::agent::tools::builtin_tools;
use crate::exec::{Builtins, stubs};
use crate::frontend::{Library, RULES, options_table};
use crate::harness::{CommandKind, Commands, reference as harness};
use crate::run::{Event, Status};
use crate::settings::Tables;

const UPDATE: &str = "KINFLOW_TEST_UPDATE=1 cargo test --lib reference";

#[test]
fn is_current() {
    let pages = [
        ("cli", "Commands and flags", commands::page()),
        ("config", "Config keys", config()),
        ("options", "Options of `agent` and `shell`", options()),
        ("builtins", "Builtins and methods", builtins()),
        ("lints", "Lints", lints()),
        ("tools", "Tools", tools()),
        ("bundled", "Bundled workflows, profiles and chat commands", bundled()),
        ("events", "Statuses, `--json` and `--events`", events()),
        ("package", "Fields of WORKFLOW.yaml", package()),
    ];
    let files = pages.map(|(name, title, body)| {
        // The tables' texts link to pages as if from docs/.
        let body = body.replace("](", "](../").replace("](../#", "](#").replace("](../reference/", "](");
        let text =
            format!("# {title}\n\nThis page is generated from the code: `{UPDATE}`.\n\n{}\n", body.trim());
        (format!("docs/reference/{name}.md"), text)
    });
    let mut stale = Vec::new();
    for (name, text) in files.into_iter().chain([("stubs/__builtins__.pyi".to_owned(), stubs())]) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(&name);
        if std::env::var_os("KINFLOW_TEST_UPDATE").is_some() {
            fs::write(path, text).unwrap();
        } else if fs::read_to_string(path).ok() != Some(text) {
            stale.push(name);
        }
    }
    assert!(stale.is_empty(), "out of date: {stale:?}; run `{UPDATE}`");
}

/// Empty if there is no row.
fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| {
        format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|").replace('\n', " ")).join(" | "))
    };
    let rows: String = rows.into_iter().map(line).collect();
    if rows.is_empty() {
        rows
    } else {
        format!("{}{}|\n{rows}\n", line(head.map(String::from)), "|---".repeat(N))
    }
}

fn paragraph(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{text}\n\n") }
}

fn code_list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    Vec::from_iter(names.into_iter().map(|name| format!("`{}`", name.as_ref()))).join(", ")
}

fn config() -> String {
    let tables = SchemaSettings::default().into_generator().into_root_schema_for::<Tables>().to_value();
    let keys = commands::config_keys();
    format!(
        "[Configuration](configuration.md) says where the file is.\n\n{keys}{}",
        schemas::page("Tables", &tables)
    )
}

fn options() -> String {
    let introduction = "Give them in a dict or as keywords. One that is None counts as not given. A call with \
        another value of a *hashed* option does not [replay](resume.md).";
    paragraph(introduction) + &options_table()
}

fn builtins() -> String {
    let mut text = paragraph(
        "`=...` marks an optional parameter without a default. `bool` also has the members of `int`, and \
         `Counter` and `defaultdict` have those of `dict`.",
    );
    for owner in Builtins.owners() {
        let mut declarations = Builtins.own_declarations(owner);
        declarations.sort_by_key(|declaration| declaration.to_lowercase());
        let title = if owner.is_empty() { "Global names".into() } else { format!("`{owner}`") };
        text += &format!("## {title}\n\n```python\n{}\n```\n\n", declarations.join("\n"));

        let is_exception = |name: &&str| {
            Builtins.declaration(owner, name).is_some_and(|found| found.ends_with("-> BaseException"))
        };
        let exceptions = code_list(Builtins.names(owner).into_iter().filter(is_exception));
        if !exceptions.is_empty() {
            text += &format!("Exceptions: {exceptions}.\n\n");
        }
    }
    text
}

fn lints() -> String {
    let introduction = "[Checking a script](checking.md) says which are errors. A *thunk* is a function passed to \
        `parallel`, and a *stage* is one passed to `pipeline`.";
    let rows = RULES.iter().map(|rule| [format!("[{0}](#{0})", rule.code), rule.summary.to_owned()]);
    let sections = Vec::from_iter(RULES.iter().map(|rule| rule.explain()));
    paragraph(introduction) + &table(["code", "finds"], rows) + &sections.join("\n")
}

fn tools() -> String {
    let mut text = paragraph("These are the texts that models read. [Tools](tools.md) has their limits.");
    for tool in builtin_tools().iter().cloned().chain(harness::tools()) {
        // That of `workflow` goes on to teach the language.
        let description = tool.description();
        let summary = description.split("\n\n").next().unwrap_or_default().replace('\n', " ");
        text += &format!(
            "## `{}`\n\n{summary}\n\n{}",
            tool.name(),
            schemas::fields(&tool.schema(), &Value::Null)
        );
    }
    text
}

fn bundled() -> String {
    let (mut text, nowhere) = (String::new(), tempfile::tempdir().unwrap());
    for found in Commands::new(nowhere.path(), None).all() {
        let command = found.command.unwrap();
        assert!(matches!(command.kind, CommandKind::Workflow));
        let docstring = command.source.text().split("\"\"\"").nth(1).unwrap().trim();
        let parameters = command.parameters().into_iter().map(|parameter| {
            let default = parameter.default.map_or("required".to_owned(), |default| format!("`{default}`"));
            [format!("`{}`", parameter.name), parameter.kind.name().to_owned(), default]
        });
        text += &format!(
            "## `{}`\n\n{docstring}\n\n{}",
            found.name,
            table(["`--param`", "type", "default"], parameters)
        );
    }
    let profiles = Profiles::bundled();
    let profiles = profiles.iter().map(|profile| {
        let tools = profile.tools.as_ref().map_or("all".to_owned(), code_list);
        [format!("`{}`", profile.name), profile.description.clone(), tools]
    });
    let slash_commands =
        harness::slash_commands().map(|(name, help)| [format!("`/{name}`"), help.to_owned()]);
    text += &format!("## Profiles\n\n{}", table(["`agentType`", "for", "tools"], profiles));
    text + "## Chat commands\n\n" + &table(["command", "what it does"], slash_commands)
}

fn events() -> String {
    let generator = SchemaSettings::default().for_serialize().into_generator();
    let schema = generator.into_root_schema_for::<Event<'_>>().to_value();
    let statuses = schemas::variants(&schema["$defs"]["Status"]).map(|variant| {
        let status: Status = serde_json::from_value(variant["const"].clone()).unwrap();
        let code = if status.is_live() { String::new() } else { status.exit_code().to_string() };
        [format!("`{status}`"), code, schemas::description(variant)]
    });
    let introduction = "`--json` prints an [Outcome](#outcome). Each line of `--events` is an [Event](#event), with \
        its `type` and `ms`, the time since the run started.";
    paragraph(introduction)
        + &table(["status", "exit code", "meaning"], statuses)
        + &schemas::page("Event", &schema)
}

fn package() -> String {
    let schema = serde_json::from_str(include_str!("../../../schemas/workflow-v1.json")).unwrap();
    paragraph("[Packages](packages.md) says how a graph runs.") + &schemas::page("WORKFLOW.yaml", &schema)
}
