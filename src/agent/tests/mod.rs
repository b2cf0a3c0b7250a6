//! Profiles, the simulator, the wires, the loop and its faults. tests/agent has the agent CLIs.

mod bench;
mod conversation;
mod faults;
mod profiles;
mod routing;
mod simulator;
mod structured;
