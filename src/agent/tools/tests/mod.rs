//! The built-in tools, permissions, confinement and footprints. They need `git`, `bash`
//! and, on Linux, user namespaces and util-linux.

pub(crate) mod bench;
#[cfg(target_os = "linux")]
mod confinement;
mod files;
mod footprints;
mod git;
mod permissions;
mod searches;
#[cfg(target_os = "linux")]
mod shell;
#[cfg(feature = "network")]
mod web;
