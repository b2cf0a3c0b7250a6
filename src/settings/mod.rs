//! Every setting, resolved once: defaults, the config, the environment, a stored launch, flags.

mod caps;
mod choices;
pub mod values;

pub use caps::Caps;
pub use choices::{AgentChoices, CapChoices, Choices, StepChoices};
