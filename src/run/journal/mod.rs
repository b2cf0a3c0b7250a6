//! A run's files: the journal, with one checksummed JSON object a line, and the transcripts.
//! docs/journal.md describes the format.

mod artifact_folder;
mod chain;
mod entry;
mod files;
mod line;
mod progress;
mod record;
mod transcripts;
mod writer;

pub use chain::{Chain, chain_of, first_run_of};
pub(crate) use entry::StepName;
pub use entry::{Entry, EntryKind, EntryLines, Hash, Terms, Value, entry_lines};
pub use files::RunFiles;
pub use line::{escaped, lines};
pub use progress::Progress;
pub use record::{
    Header, Record, Renamed, Replays, RunSummary, Script, Simulation, StoredScript, VERSION, check_version,
    read_head,
};
pub use transcripts::Transcripts;
pub use writer::Journal;
