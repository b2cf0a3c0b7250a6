//! The journal: one checksummed JSON object a line. docs/journal.md describes the format.

mod line;
mod record;
mod recorded;
mod transcripts;
mod writer;

pub use line::{escaped, lines};
pub use record::{
    EntryKind, EntryRecord, Hash, Header, NewEntry, Record, ReplayedRecord, RunSummary, Script, Simulation,
    Terms, VERSION, Value, check_version,
};
pub use recorded::Recorded;
pub use transcripts::{Transcripts, read_transcript};
pub use writer::Journal;
