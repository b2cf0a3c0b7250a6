//! A line that calls a command: `/NAME`, its parameters, and its text.

use super::is_valid_name;
use crate::frontend::{Given, WorkflowParameter};

/// A command's name and the text after it. A line that begins with a path is no command.
pub fn split_command(line: &str) -> Option<(&str, &str)> {
    let line = line.trim().strip_prefix('/')?;
    let (name, text) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    is_valid_name(name).then(|| (name, text.trim_start()))
}

/// The `NAME=VALUE` words that a text begins with, and the rest. Only a declared name counts,
/// unless `--param` stands before it. A value with spaces goes in quotes.
pub fn split_parameters<'a>(
    declared: &[WorkflowParameter],
    mut text: &'a str,
) -> (Vec<(String, Given)>, &'a str) {
    let mut given = Vec::new();
    loop {
        let flagged = text.strip_prefix("--param ").map(str::trim_start);
        let is_parameter = |name: &str| flagged.is_some() || declared.iter().any(|each| each.name == name);
        let Some((name, rest)) =
            flagged.unwrap_or(text).split_once('=').filter(|(name, _)| is_parameter(name))
        else {
            return (given, text);
        };
        let quoted = ['"', '\''].into_iter().find_map(|quote| rest.strip_prefix(quote)?.split_once(quote));
        let (value, rest) = quoted.or(rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        given.push((name.to_owned(), Given::Text(value.to_owned())));
        text = rest.trim_start();
    }
}
