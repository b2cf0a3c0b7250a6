//! One subagent: profiles, the loop, tools, permissions and model wires.

pub mod tools;
