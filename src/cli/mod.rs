//! The `kinflow` commands.
