//! A command as far as a script's text tells it, and the test of a real command against that.

use std::borrow::Cow;

use serde_json::{Map, Value};

const SHELLS: &[&str] = &[
    "sh", "bash", "rbash", "dash", "ash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh", "yash", "su", "pwsh",
];

/// What `shell` runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Bash(String),
    /// A program and its arguments, for no shell.
    Program(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum CommandPattern {
    /// Its word is never [`Word::Computed`].
    Bash(Word),
    /// The first word is a literal, and a script after a shell's `-c` is not computed.
    Program(Vec<Word>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Word {
    Literal(String),
    /// A parameter of `main`, as it was given.
    Parameter {
        name: String,
        default: Option<String>,
    },
    /// Any number of words that only the run knows.
    Computed,
}

/// The object that [`bind_parameters`](crate::frontend::bind_parameters) gives.
pub type GivenParameters = Map<String, Value>;

impl Word {
    pub(super) fn literal(&self) -> Option<&str> {
        if let Self::Literal(text) = self { Some(text) } else { None }
    }

    fn text<'a>(&'a self, given: &'a GivenParameters) -> Option<&'a str> {
        match self {
            Self::Literal(text) => Some(text),
            Self::Parameter { name, default } => given.get(name).map_or(default.as_deref(), Value::as_str),
            Self::Computed => None,
        }
    }

    fn placeholder(&self) -> String {
        if let Self::Parameter { name, .. } = self { format!("<{name}>") } else { "…".into() }
    }
}

impl Command {
    /// One text that a shell would read as this command.
    pub fn shown(&self) -> String {
        match self {
            Self::Bash(script) => script.clone(),
            Self::Program(words) => Vec::from_iter(words.iter().map(|word| quoted(word))).join(" "),
        }
    }
}

impl CommandPattern {
    /// Like [`Command::shown`], with `…` for what is computed and `<name>` for a parameter that has no value.
    pub fn shown(&self, given: &GivenParameters) -> String {
        match self {
            Self::Bash(script) => script.text(given).map_or_else(|| script.placeholder(), str::to_owned),
            Self::Program(words) => {
                let shown = |word: &Word| {
                    word.text(given).map_or_else(|| word.placeholder(), |text| quoted(text).into())
                };
                Vec::from_iter(words.iter().map(shown)).join(" ")
            }
        }
    }

    /// Whether a person who was shown this pattern has been shown the command.
    pub fn covers(&self, command: &Command, given: &GivenParameters) -> bool {
        match (self, command) {
            (Self::Bash(word), Command::Bash(script)) => word.text(given) == Some(script),
            (Self::Program(words), Command::Program(actual)) => {
                let known: Vec<_> = words.iter().map(|word| word.text(given)).collect();
                let actual: Vec<_> = actual.iter().map(|word| Some(word.as_str())).collect();
                let fixed = known.iter().take_while(|word| word.is_some()).count();
                let is_open = fixed < known.len();
                let has_known_script = |position: usize| known.contains(&actual[position]);
                (if is_open { actual.starts_with(&known[..fixed]) } else { actual == known })
                    && script_position(&actual).is_none_or(has_known_script)
            }
            _ => false,
        }
    }
}

fn quoted(word: &str) -> Cow<'_, str> {
    shlex::Quoter::new().allow_nul(true).quote(word).unwrap_or(word.into())
}

/// The place of the word that a shell among `words` would run as a script, as in `bash -ec WORD`.
/// None stands for a word that is not known.
pub(super) fn script_position(words: &[Option<&str>]) -> Option<usize> {
    let is_shell = |word: &str| SHELLS.contains(&word.rsplit('/').next().unwrap_or(word));
    let mut position = words.iter().position(|word| word.is_some_and(is_shell))? + 1;
    let mut takes_script = false;
    while let Some(option) = words.get(position)?.filter(|word| word.starts_with(['-', '+'])) {
        let letters = if option.starts_with("--") { "" } else { option };
        if option.starts_with("--command=") || (takes_script && option.contains(char::is_whitespace)) {
            return Some(position);
        }
        takes_script |= letters.contains('c') || matches!(option, "--command" | "-Command");
        let values = match option {
            "--rcfile" | "--init-file" => 1,
            "-Command" => 0,
            _ => letters.matches(['o', 'O']).count(),
        };
        position += 1 + values;
        if matches!(option, "--" | "-") {
            break;
        }
    }
    (takes_script && position < words.len()).then_some(position)
}
