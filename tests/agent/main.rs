//! Through the binary: `doctor`, the agent CLIs and isolated edit agents.

#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;
mod doctor;
mod programs;
mod real_programs;

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}
