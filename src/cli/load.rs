//! From the FILE or NAME on a command line to a compiled workflow.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use crate::frontend::Source;
use crate::run::{Runner, Workflow};

pub const STANDARD_INPUT: &str = "-";
/// Far above what the front end takes. It keeps an endless pipe from filling the memory.
const LARGEST_INPUT: u64 = 256 << 20;

pub fn workflow(target: &str, runner: &Runner, resuming: bool) -> Result<Workflow, String> {
    runner.compile(source(target)?, resuming).map_err(|rejection| rejection.to_string())
}

pub fn source(target: &str) -> Result<Source, String> {
    let name = if target == STANDARD_INPUT { "<stdin>" } else { target };
    Ok(Source::new(name, &read_text(Path::new(target))?))
}

/// A file, or standard input for `-`.
pub fn read_text(path: &Path) -> Result<String, String> {
    let mut text = String::new();
    let mut read = |from: &mut dyn Read| from.take(LARGEST_INPUT + 1).read_to_string(&mut text);
    let length = match path == STANDARD_INPUT {
        true => read(&mut io::stdin()),
        false => File::open(path).and_then(|mut file| read(&mut file)),
    };
    let cause = match length {
        Ok(length) if length as u64 <= LARGEST_INPUT => return Ok(text),
        Ok(_) => format!("it is larger than {} MiB", LARGEST_INPUT >> 20),
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            "it is not UTF-8 text; save it as UTF-8".into()
        }
        Err(error) => error.to_string(),
    };
    Err(format!("cannot read {}: {cause}", path.display()))
}
