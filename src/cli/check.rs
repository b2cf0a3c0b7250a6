//! `kinflow check`.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{Args, ValueEnum, ValueHint};
use serde_json::json;

use super::flags::{self, CapFlags};
use super::package::{self, ScopeFlag};
use super::{Exit, load, output, ui};
use crate::frontend::{self, Diagnostic, LocatedDiagnostic, RULES, Severity, Source};
use crate::run::{PackageFolder, Runner};

#[derive(Args)]
pub struct CheckArgs {
    /// Scripts (- is standard input), folders, saved commands or packages
    #[arg(value_name = "PATH|NAME", required_unless_present = "explain", value_hint = ValueHint::AnyPath)]
    targets: Vec<String>,
    /// Print the diagnostics as one JSON object
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// How to print the diagnostics
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Apply the safe fixes to the script files, and report what is left
    #[arg(long)]
    fix: bool,
    /// Say what a diagnostic's code means
    #[arg(long, value_name = "CODE", conflicts_with_all = ["targets", "fix", "json"])]
    explain: Option<String>,
    /// The cap to check against [default: 64] [env: WORKFLOW_MAX_AGENTS]
    #[arg(long, value_name = "N")]
    max_agents: Option<u64>,
    #[command(flatten)]
    scope: ScopeFlag,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    /// Annotations for GitHub Actions
    Github,
}

pub fn execute(args: CheckArgs) -> Exit {
    if let Some(code) = &args.explain {
        return explain(code);
    }
    let compiler = flags::compiler(CapFlags { max_agents: args.max_agents, ..CapFlags::default() })?;
    let format = if args.json { Format::Json } else { args.format };
    let styled =
        io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let targets = match args.scope.scope {
        Some(_) => args.targets,
        None => args.targets.iter().map(|target| expand(target)).collect::<Result<Vec<_>, _>>()?.concat(),
    };
    let (mut located, mut packages, mut fixable) = (Vec::new(), Vec::new(), 0);
    let mut show = |source: &Source, diagnostics: &[Diagnostic]| {
        located.extend(diagnostics.iter().map(|diagnostic| diagnostic.locate(source)));
        if format != Format::Text || diagnostics.is_empty() {
            return Ok(());
        }
        output::print_with(|output| writeln!(output, "{}", frontend::render(source, diagnostics, styled)))
    };
    for target in &targets {
        if let Some(folder) = args.scope.find(target)? {
            let (rejections, report) = package::check(&folder);
            rejections.iter().try_for_each(|rejection| show(&rejection.source, &rejection.diagnostics))?;
            if let Some(report) = report.as_ref().filter(|_| format == Format::Text) {
                output::print_text(&report.to_string())?;
            }
            packages.extend(report);
            continue;
        }
        if args.fix {
            fix(target, &compiler)?;
        }
        let source = load::source(target)?;
        let diagnostics = diagnose(&source, &compiler);
        fixable += diagnostics.iter().filter(|found| !found.fix.is_empty() && is_script_file(target)).count();
        show(&source, &diagnostics)?;
    }
    let errors = located.iter().filter(|diagnostic| diagnostic.severity == Severity::Error).count();
    match format {
        Format::Text => ui::say(&summary(targets.len(), errors, located.len() - errors, fixable)),
        Format::Json if packages.is_empty() => output::print_json(&json!({ "diagnostics": located }))?,
        Format::Json => output::print_json(&json!({ "diagnostics": located, "packages": packages }))?,
        Format::Github => output::print_text(&located.iter().map(annotation).collect::<String>())?,
    }
    Ok(ExitCode::from(u8::from(errors > 0)))
}

fn diagnose(source: &Source, compiler: &Runner) -> Vec<Diagnostic> {
    compiler
        .compile(source.clone(), false)
        .map_or_else(|rejection| rejection.diagnostics, |workflow| workflow.warnings)
}

fn explain(code: &str) -> Exit {
    let Some(rule) = RULES.iter().find(|rule| rule.code == code) else {
        let advice = frontend::suggestion(code, RULES.iter().map(|rule| rule.code), "the codes are");
        return Err(format!("there is no code `{code}`; {advice}"));
    };
    output::print_text(&rule.explain())?;
    Ok(ExitCode::SUCCESS)
}

/// The workflows under a folder, or else the target itself.
fn expand(target: &str) -> Result<Vec<String>, String> {
    if !Path::new(target).is_dir() || PackageFolder::at(Path::new(target)).is_some() {
        return Ok(vec![target.to_owned()]);
    }
    let mut walk = ignore::WalkBuilder::new(target);
    walk.hidden(false).filter_entry(|entry| entry.file_name() != ".git").sort_by_file_name(Ord::cmp);
    let mut found = Vec::new();
    for entry in walk.build() {
        let entry = entry.map_err(|error| format!("cannot read {target}: {error}"))?;
        if is_workflow(entry.path()) {
            found.push(entry.path().to_string_lossy().into_owned());
        }
    }
    match found.is_empty() {
        // A folder such as `research` does not hide the command of that name.
        true if load::source(target).is_ok() || ScopeFlag::default().find(target)?.is_some() => {
            Ok(vec![target.to_owned()])
        }
        true => Err(format!("there is no workflow in {target}: no .py file there defines `async def main`")),
        false => Ok(found),
    }
}

fn is_workflow(path: &Path) -> bool {
    if !path.is_file() {
        return PackageFolder::at(path).is_some();
    }
    let is_command = path.extension().is_some_and(|extension| extension == "md")
        && path.parent().is_some_and(|folder| folder.ends_with(".kin/commands"));
    let defines_main = |text: Vec<u8>| memchr::memmem::find(&text, b"async def main").is_some();
    // What cannot be read is kept, so that loading it says why.
    (is_command || path.extension().is_some_and(|extension| extension == "py"))
        && fs::read(path).map_or(true, defines_main)
}

/// A saved command's script is only a part of its file.
fn is_script_file(target: &str) -> bool {
    let path = Path::new(target);
    path.is_file() && path.extension().is_none_or(|extension| extension != "md")
}

fn fix(target: &str, compiler: &Runner) -> Result<(), String> {
    if !is_script_file(target) {
        ui::say(&format!("note: --fix changes only script files, and leaves {target} as it is"));
        return Ok(());
    }
    let text = load::read_text(Path::new(target))?;
    if let Some(fixed) = frontend::fix(&text, |source| diagnose(source, compiler)) {
        replace_contents(Path::new(target), &fixed)
            .map_err(|error| format!("cannot write {target}: {error}"))?;
        ui::say(&format!("fixed {target}"));
    }
    Ok(())
}

/// In one step, so that a full disk or a kill cannot leave half a script.
fn replace_contents(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize()?;
    let permissions = fs::OpenOptions::new().write(true).open(&path)?.metadata()?.permissions();
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(permissions)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

fn summary(files: usize, errors: usize, warnings: usize, fixable: usize) -> String {
    let counted = |count: usize, noun| ui::counted(count as u64, noun);
    let found = match errors + warnings {
        0 => "no problems".to_owned(),
        _ => format!("{}, {}", counted(errors, "error"), counted(warnings, "warning")),
    };
    let advice = if fixable > 0 { format!("; --fix mends {fixable}") } else { String::new() };
    format!("{} checked: {found}{advice}", counted(files, "workflow"))
}

/// A workflow command of GitHub Actions, escaped so that a script's text cannot start another.
fn annotation(diagnostic: &LocatedDiagnostic) -> String {
    let LocatedDiagnostic { file, line, column, severity, code, message, help } = diagnostic;
    let data = |text: &str| frontend::printable(text).replace('%', "%25");
    let file = data(file.strip_prefix("./").unwrap_or(file)).replace(':', "%3A").replace(',', "%2C");
    let level = if *severity == Severity::Error { "error" } else { "warning" };
    let help = help.as_deref().map_or(String::new(), |help| format!("%0Ahelp: {}", data(help)));
    format!("::{level} file={file},line={line},col={column},title={code}::{}{help}\n", data(message))
}
