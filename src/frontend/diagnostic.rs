//! A problem in a source, as data. `render` is the one place that shows it.

use serde::Serialize;

use super::{Source, Span};

/// Whether a diagnostic stops the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Nothing may run.
    Error,
    /// Likely a mistake, but the script may run.
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// A stable name in kebab case, such as `unknown-name`.
    pub code: &'static str,
    pub severity: Severity,
    pub span: Span,
    pub message: String,
    /// What to write instead.
    pub help: Option<String>,
    /// Edits that are safe to apply unseen, all or none. Empty when there is no such fix.
    pub fix: Vec<Edit>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edit {
    pub span: Span,
    pub replacement: String,
}

/// A diagnostic that no longer needs its source: one entry of `check --json`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LocatedDiagnostic {
    /// The name of the [`Source`].
    pub file: String,
    /// Counted from 1.
    pub line: u32,
    /// In characters, counted from 1.
    pub column: u32,
    /// Whether it stops the run.
    pub severity: Severity,
    /// A stable name in kebab case, such as `unknown-name`.
    pub code: &'static str,
    /// What is wrong.
    pub message: String,
    /// What to write instead.
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn new(severity: Severity, code: &'static str, span: Span, message: impl Into<String>) -> Self {
        Self { code, severity, span, message: shortened(message.into()), help: None, fix: Vec::new() }
    }

    pub fn error(code: &'static str, span: Span, message: impl Into<String>) -> Self {
        Self::new(Severity::Error, code, span, message)
    }

    #[cfg(test)]
    pub fn warning(code: &'static str, span: Span, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, code, span, message)
    }

    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(shortened(help.into()));
        self
    }

    #[must_use]
    pub fn with_fix(mut self, fix: Vec<Edit>) -> Self {
        self.fix = fix;
        self
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn locate(&self, source: &Source) -> LocatedDiagnostic {
        LocatedDiagnostic {
            file: source.name().to_owned(),
            line: source.line_of(self.span.start),
            column: source.column_of(self.span.start),
            severity: self.severity,
            code: self.code,
            message: self.message.clone(),
            help: self.help.clone(),
        }
    }
}

impl Edit {
    pub fn insert(offset: u32, text: impl Into<String>) -> Self {
        Self { span: Span { start: offset, end: offset }, replacement: text.into() }
    }
}

/// Messages quote names and strings from the source, which may be of any length.
fn shortened(mut text: String) -> String {
    const LONGEST: usize = 600;
    if text.len() > LONGEST {
        text.truncate(text.floor_char_boundary(LONGEST));
        text.push('…');
    }
    text
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST: usize = 64;
    const MOST_COMPARED: usize = 2000;
    let plain = |text: &str| text.to_lowercase().replace(['_', '-'], "");
    if word.len() > LONGEST {
        return None;
    }
    let wanted = plain(word);
    let allowed = wanted.chars().count().div_ceil(4).min(3).min(wanted.len().saturating_sub(1));
    candidates
        .into_iter()
        .filter(|candidate| *candidate != word && candidate.len().abs_diff(word.len()) <= allowed + 2)
        .take(MOST_COMPARED)
        .map(|candidate| (strsim::osa_distance(&wanted, &plain(candidate)), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// "did you mean ...?", or else all the choices after `otherwise`.
pub fn suggestion<'t>(
    word: &str,
    choices: impl IntoIterator<Item = &'t str> + Clone,
    otherwise: &str,
) -> String {
    match nearest(word, choices.clone()) {
        Some(similar) => format!("did you mean `{similar}`?"),
        None => format!("{otherwise} {}", choices.into_iter().collect::<Vec<_>>().join(", ")),
    }
}
