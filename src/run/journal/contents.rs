//! The bytes of a journal in memory.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;

use memmap2::{Mmap, MmapOptions};

/// Reading into new memory takes about a quarter of the time of a wide resume.
const SMALLEST_MAPPED: u64 = 1 << 20;

pub enum Contents {
    Read(Vec<u8>),
    Mapped(Mmap),
}

impl Contents {
    pub fn of(mut file: File) -> io::Result<Self> {
        // Only the journal of a run that is alive can still be cut short.
        if file.metadata()?.len() >= SMALLEST_MAPPED && !crate::run::stored_run::is_held(&file) {
            // SAFETY: the file is private to the user, its run has ended, and kinflow never changes
            // it again. Removing it leaves the mapping whole.
            #[allow(unsafe_code)]
            if let Ok(mapped) = unsafe { MmapOptions::new().populate().map(&file) } {
                return Ok(Self::Mapped(mapped));
            }
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(Self::Read(bytes))
    }
}

impl Deref for Contents {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Read(bytes) => bytes,
            Self::Mapped(mapped) => mapped,
        }
    }
}
