mod checks;
#[path = "../../../../tests/package/definitions.rs"]
mod definitions;
mod question;
mod scheduling;
