//! The agents: profiles, the simulator, the wires, the loop, its faults, and the agent CLIs.

#![cfg(feature = "cli")]

mod bench;
#[path = "../common/mod.rs"]
mod common;
mod conversation;
mod doctor;
mod faults;
mod profiles;
mod programs;
mod real_programs;
mod routing;
mod simulator;
mod structured;
