//! The agents, through the library: profiles, the simulator, the wires, the loop and its faults.

#![cfg(feature = "network")]

mod bench;
mod conversation;
mod faults;
#[path = "../common/mock_model.rs"]
mod mock_model;
mod profiles;
mod routing;
mod simulator;
mod structured;
