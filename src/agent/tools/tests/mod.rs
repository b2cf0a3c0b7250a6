//! The built-in tools, permissions, confinement and footprints. They need `git`, `bash`, `python3`
//! and, on Linux, user namespaces and util-linux.

pub(crate) mod bench;
#[cfg(target_os = "linux")]
mod commands;
#[cfg(target_os = "linux")]
mod confinement;
#[cfg(target_os = "linux")]
mod credentials;
mod files;
mod footprints;
mod git;
mod instructions;
mod media;
mod permissions;
mod searches;
#[cfg(target_os = "linux")]
mod shell;
mod toolsets;
#[cfg(feature = "network")]
mod web;
