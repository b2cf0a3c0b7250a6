//! The built-in tools, permissions, confinement, footprints and worktrees. They need `git`, `bash`
//! and, on Linux, user namespaces and util-linux.

mod bench;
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
mod worktrees;
