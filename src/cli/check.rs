//! `kinflow check`.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::builder::PossibleValuesParser;
use clap::{Args, ValueEnum, ValueHint};
use serde_json::json;

use super::CliError;
use super::package::ScopeFlag;
use super::{Exit, load, output, setup, ui};
use crate::exec;
use crate::frontend::{self, Diagnostic, LocatedDiagnostic, RULES, Severity, Source, Span};
use crate::harness::SavedCommand;
use crate::run::{PackageFolder, PackageReport, Runner};
use crate::settings::CapChoices;

#[derive(Args)]
pub struct CheckArgs {
    /// Scripts (- is standard input), folders, saved commands or packages
    #[arg(value_name = "PATH|NAME", default_value = ".", value_hint = ValueHint::AnyPath)]
    targets: Vec<String>,
    /// Print the diagnostics as one JSON object
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// How to print the diagnostics; github gives annotations for GitHub Actions
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Apply the safe fixes to the script files, and report what is left
    #[arg(long)]
    fix: bool,
    /// Exit with 1 on a warning too
    #[arg(long)]
    deny_warnings: bool,
    /// Say what a diagnostic's code means
    #[arg(long, value_name = "CODE", conflicts_with_all = ["targets", "fix", "json"])]
    #[arg(value_parser = PossibleValuesParser::new(RULES.iter().map(|rule| rule.code)), hide_possible_values = true)]
    explain: Option<String>,
    /// Print type stubs for a script's predefined names, to save as __builtins__.pyi
    #[arg(long, exclusive = true)]
    stubs: bool,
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
    Github,
}

enum Target {
    /// A script, saved command or package on the command line.
    Named(String),
    /// A script, saved command or package in a folder. One that cannot be read stops no other.
    Found(PathBuf),
}

/// What has been checked so far.
struct Checker {
    compiler: Runner,
    format: Format,
    should_fix: bool,
    located: Vec<LocatedDiagnostic>,
    packages: Vec<PackageReport>,
    fixable: usize,
}

pub fn execute(args: CheckArgs) -> Exit {
    if let Some(rule) = RULES.iter().find(|rule| Some(rule.code) == args.explain.as_deref()) {
        output::print_text(&rule.explain())?;
        return Ok(ExitCode::SUCCESS);
    }
    if args.stubs {
        output::print_text(&exec::stubs())?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut checker = Checker {
        compiler: setup::compiler(CapChoices { max_agents: args.max_agents, ..CapChoices::default() })?,
        format: if args.json { Format::Json } else { args.format },
        should_fix: args.fix,
        located: Vec::new(),
        packages: Vec::new(),
        fixable: 0,
    };
    let mut targets = Vec::new();
    for name in args.targets {
        targets.extend(if args.scope.scope.is_some() { vec![Target::Named(name)] } else { expand(name)? });
    }
    targets.iter().try_for_each(|target| checker.check(target, &args.scope))?;
    checker.finish(targets.len(), args.deny_warnings)
}

impl Checker {
    fn check(&mut self, target: &Target, scope: &ScopeFlag) -> Result<(), CliError> {
        match target {
            Target::Named(name) if let Some(folder) = scope.find(name)? => self.package(&folder, true),
            Target::Named(name) => self.script(Path::new(name), load::source(name)?),
            Target::Found(path) if let Some(folder) = PackageFolder::at(path) => self.package(&folder, false),
            Target::Found(path) => match read(path) {
                Ok(source) => self.script(path, source),
                Err(cause) => {
                    let unreadable = Diagnostic::error("unreadable", Span::default(), cause.to_string());
                    self.show(&Source::new(path.to_string_lossy(), ""), &[unreadable])
                }
            },
        }
    }

    fn package(&mut self, folder: &PackageFolder, is_named: bool) -> Result<(), CliError> {
        match folder.check() {
            Ok(checked) => {
                self.show(&checked.definition, &checked.warnings)?;
                if is_named && self.format == Format::Text {
                    output::print_text(&checked.report.to_string())?;
                }
                self.packages.push(checked.report);
                Ok(())
            }
            Err(rejections) => rejections
                .iter()
                .try_for_each(|rejection| self.show(&rejection.source, &rejection.diagnostics)),
        }
    }

    fn script(&mut self, path: &Path, mut source: Source) -> Result<(), CliError> {
        let mut diagnostics = diagnose(&source, &self.compiler);
        let fixable =
            |diagnostics: &[Diagnostic]| diagnostics.iter().filter(|found| !found.fix.is_empty()).count();
        if self.should_fix
            && fixable(&diagnostics) > 0
            && let Some(fixed) = fix(path, &self.compiler)?
        {
            source = Source::new(source.name(), &fixed);
            diagnostics = diagnose(&source, &self.compiler);
        }
        if is_script_file(path) {
            self.fixable += fixable(&diagnostics);
        }
        self.show(&source, &diagnostics)
    }

    fn show(&mut self, source: &Source, diagnostics: &[Diagnostic]) -> Result<(), CliError> {
        self.located.extend(diagnostics.iter().map(|diagnostic| diagnostic.locate(source)));
        if self.format != Format::Text || diagnostics.is_empty() {
            return Ok(());
        }
        let styled =
            io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        output::print_with(|output| writeln!(output, "{}", frontend::render(source, diagnostics, styled)))
    }

    fn finish(self, workflows: usize, denies_warnings: bool) -> Exit {
        let Self { located, packages, fixable, .. } = self;
        let errors = located.iter().filter(|diagnostic| diagnostic.severity == Severity::Error).count();
        match self.format {
            Format::Text => ui::say(&summary(workflows, errors, located.len() - errors, fixable)),
            Format::Json if packages.is_empty() => output::print_json(&json!({ "diagnostics": located }))?,
            Format::Json => output::print_json(&json!({ "diagnostics": located, "packages": packages }))?,
            Format::Github => output::print_text(&located.iter().map(annotation).collect::<String>())?,
        }
        Ok(ExitCode::from(u8::from(errors > 0 || (denies_warnings && !located.is_empty()))))
    }
}

/// The name of a file in a folder need not be UTF-8.
fn read(path: &Path) -> Result<Source, CliError> {
    match path.to_str() {
        Some(name) => load::source(name),
        None if !is_script_file(path) => Ok(SavedCommand::read(path, path)?.script()?),
        None => Ok(Source::new(path.to_string_lossy(), &load::read_text(path)?)),
    }
}

fn diagnose(source: &Source, compiler: &Runner) -> Vec<Diagnostic> {
    compiler
        .compile(source.clone(), false)
        .map_or_else(|rejection| rejection.diagnostics, |workflow| workflow.warnings)
}

/// The workflows under a folder, or else the target itself.
fn expand(name: String) -> Result<Vec<Target>, CliError> {
    if !Path::new(&name).is_dir() || PackageFolder::at(Path::new(&name)).is_some() {
        return Ok(vec![Target::Named(name)]);
    }
    let mut walk = ignore::WalkBuilder::new(&name);
    walk.hidden(false).filter_entry(|entry| entry.file_name() != ".git").sort_by_file_name(Ord::cmp);
    let mut found = Vec::new();
    for entry in walk.build() {
        let entry = entry.map_err(|error| format!("cannot read {name}: {error}"))?;
        if is_workflow(&entry) {
            found.push(Target::Found(entry.into_path()));
        }
    }
    match found.is_empty() {
        // A folder such as `research` does not hide the command of that name.
        true if load::source(&name).is_ok() || ScopeFlag::default().find(&name)?.is_some() => {
            Ok(vec![Target::Named(name)])
        }
        true => {
            Err(format!("there is no workflow in {name}: no .py file there defines `async def main`").into())
        }
        false => Ok(found),
    }
}

fn is_workflow(entry: &ignore::DirEntry) -> bool {
    let path = entry.path();
    let is_command = path.extension().is_some_and(|extension| extension == "md")
        && path.parent().is_some_and(|folder| folder.ends_with(".kin/commands"));
    if !is_command && path.extension().is_none_or(|extension| extension != "py") {
        return entry.file_type().is_some_and(|kind| !kind.is_file()) && PackageFolder::at(path).is_some();
    }
    let defines_main = |text: Vec<u8>| memchr::memmem::find(&text, b"async def main").is_some();
    // What cannot be read is kept, so that loading it says why.
    path.is_file() && fs::read(path).map_or(true, defines_main)
}

/// A saved command's script is only a part of its file.
fn is_script_file(path: &Path) -> bool {
    path != load::STANDARD_INPUT
        && path.is_file()
        && path.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("md"))
}

/// The file's new text, if it has changed.
fn fix(path: &Path, compiler: &Runner) -> Result<Option<String>, CliError> {
    let name = path.display();
    if !is_script_file(path) {
        ui::say(&format!("note: --fix changes only script files, and leaves {name} as it is"));
        return Ok(None);
    }
    let fixed = frontend::fix(&load::read_text(path)?, |source| diagnose(source, compiler));
    if let Some(fixed) = &fixed {
        replace_contents(path, fixed).map_err(|error| format!("cannot write {name}: {error}"))?;
        ui::say(&format!("fixed {name}"));
    }
    Ok(fixed)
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
    let advice = if fixable > 0 { format!("; --fix fixes {fixable}") } else { String::new() };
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
