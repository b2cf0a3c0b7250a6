//! The limits of one run.

pub use crate::settings::Caps;
