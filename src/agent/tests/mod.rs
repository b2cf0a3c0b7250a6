//! Profiles, the simulator, the wires, the loop and its faults. tests/agent has the agent CLIs.

mod answers;
mod bench;
mod cache;
mod conversation;
mod faults;
mod going_on;
mod profiles;
mod providers;
mod routing;
mod simulator;
mod structured;
mod waiting;
