//! Standard output holds a command's result alone. All else goes to standard error.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use super::CliError;
use super::ui;
use crate::run::Outcome;

/// A reader that has seen enough and closed its pipe is no error.
pub fn print_with(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), CliError> {
    let mut output = BufWriter::new(io::stdout().lock());
    match write(&mut output).and_then(|()| output.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("cannot write the output: {error}").into())
        }
        _ => Ok(()),
    }
}

/// A pipe gets the text as it is, and a terminal gets it made safe.
pub fn print_text(text: &str) -> Result<(), CliError> {
    let text = if io::stdout().is_terminal() { ui::safe(text) } else { text.into() };
    print_with(|output| output.write_all(text.as_bytes()))
}

pub fn print_json(value: &impl Serialize) -> Result<(), CliError> {
    print_with(|output| {
        match io::stdout().is_terminal() {
            true => value.serialize(&mut Serializer::with_formatter(&mut *output, TerminalFormatter))?,
            false => serde_json::to_writer(&mut *output, value)?,
        }
        output.write_all(b"\n")
    })
}

/// JSON allows characters that a terminal obeys, such as U+009B and U+202E. This escapes them.
struct TerminalFormatter;

impl Formatter for TerminalFormatter {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, output: &mut W, text: &str) -> io::Result<()> {
        text.chars().try_for_each(|character| {
            let mut buffer = [0; 4];
            let plain = &*character.encode_utf8(&mut buffer);
            match ui::safe(plain) == plain {
                true => output.write_all(plain.as_bytes()),
                false => plain.encode_utf16().try_for_each(|unit| write!(output, "\\u{unit:04x}")),
            }
        })
    }
}

/// Prints how a run ended, and returns its exit code.
pub fn report(outcome: &Outcome, as_json: bool) -> ExitCode {
    let printed = match &outcome.result {
        _ if as_json => print_json(outcome),
        Some(result) => print_text(&format!("{result}\n")),
        None => Ok(()),
    };
    ui::show_ending(outcome);
    match printed {
        Ok(()) => ExitCode::from(outcome.status.exit_code()),
        Err(error) => {
            ui::say(&format!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}

#[test]
fn json_for_a_terminal_holds_nothing_that_it_obeys() {
    let (text, mut json) = ("é \u{9b}2J \u{202e} \u{7f} \u{1b}", Vec::new());
    text.serialize(&mut Serializer::with_formatter(&mut json, TerminalFormatter)).unwrap();
    assert_eq!(str::from_utf8(&json), Ok(r#""é \u009b2J \u202e \u007f \u001b""#));
    assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), text);
}
