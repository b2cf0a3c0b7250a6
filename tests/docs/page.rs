//! The texts that show commands and samples: the README, docs/, each `--help` and the examples' docstrings.

use std::fs;
use std::path::{Path, PathBuf};

use crate::common::Sandbox;

pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The files with this extension in a folder of the project, relative to the project.
pub fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let names = fs::read_dir(project().join(folder)).unwrap().map(|entry| entry.unwrap().file_name());
    let mut paths: Vec<_> = names.map(|name| Path::new(folder).join(name)).collect();
    paths.retain(|path| path.extension() == Some(extension.as_ref()));
    paths.sort();
    paths
}

pub fn pages() -> Vec<PathBuf> {
    ["docs", "docs/guide", "docs/reference"].map(|folder| files(folder, "md")).concat()
}

pub fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(project().join(path)).unwrap()
}

pub struct Page {
    /// Its path in the project, or the command that prints it.
    pub name: String,
    pub markdown: String,
}

/// A fenced block.
pub struct Block<'a> {
    pub language: &'a str,
    pub text: &'a str,
}

impl Page {
    pub fn manual() -> Vec<Self> {
        let paths = ["README.md", "CHANGELOG.md"].map(PathBuf::from).into_iter().chain(pages());
        paths.map(|path| Self { name: path.display().to_string(), markdown: read(path) }).collect()
    }

    /// The commands in the docstring of each script in examples/.
    pub fn examples() -> Vec<Self> {
        let page = |path: PathBuf| {
            let script = read(&path);
            let commands = script.lines().filter(|line| line.starts_with("kinflow "));
            Self::of_commands(path.display().to_string(), commands)
        };
        files("examples", "py").into_iter().map(page).collect()
    }

    /// The examples in the `--help` of a command and of all its subcommands.
    pub fn help(sandbox: &Sandbox, command: &[&str]) -> Vec<Self> {
        let words = [command, &["--help"]].concat();
        let help = sandbox.kinflow(&words).stdout;
        let section = |title: &'static str| {
            let lines = help.lines().skip_while(move |line| !line.starts_with(title)).skip(1);
            lines.map_while(|line| line.strip_prefix("  "))
        };
        let mut pages = vec![Self::of_commands(format!("kinflow {}", words.join(" ")), section("Example"))];
        let subcommands = section("Commands:").filter_map(|line| line.split(' ').next());
        for subcommand in subcommands.filter(|name| !["", "help"].contains(name)) {
            pages.extend(Self::help(sandbox, &[command, &[subcommand]].concat()));
        }
        pages
    }

    fn of_commands<'a>(name: String, commands: impl Iterator<Item = &'a str>) -> Self {
        let commands: String = commands.map(|command| format!("{command}\n")).collect();
        assert!(!commands.is_empty(), "{name} shows no example");
        Self { name, markdown: format!("```sh\n{commands}```\n") }
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        let fenced = self.markdown.split("```").skip(1).step_by(2);
        fenced.filter_map(|block| block.split_once('\n')).map(|(language, text)| Block { language, text })
    }

    /// What lies outside the blocks, cut at each backtick: prose and code spans alternate.
    fn pieces(&self, first: usize) -> impl Iterator<Item = &str> {
        self.markdown.split("```").step_by(2).flat_map(move |text| text.split('`').skip(first).step_by(2))
    }

    pub fn prose(&self) -> String {
        self.pieces(0).collect()
    }

    pub fn code_spans(&self) -> impl Iterator<Item = &str> {
        self.pieces(1)
    }
}

impl Block<'_> {
    /// The relative path in a first line such as `# review.py`.
    pub fn file_name(&self) -> Option<&str> {
        let name = self.text.lines().next()?.strip_prefix("# ")?;
        (name.contains('.') && !name.contains(' ') && !name.starts_with(['/', '~'])).then_some(name)
    }
}

/// Checks every page, and reports all that fail.
pub fn check_each(pages: &[Page], check: impl Fn(&Page) -> Result<(), String>) {
    let failed = pages.iter().filter_map(|page| Some(format!("{}: {}", page.name, check(page).err()?)));
    let failures: Vec<_> = failed.collect();
    assert!(failures.is_empty(), "\n{}\n", failures.join("\n\n"));
}
