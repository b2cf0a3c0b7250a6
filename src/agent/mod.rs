//! One subagent: profiles, the loop, tools, permissions and model wires.
