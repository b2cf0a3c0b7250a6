//! Puts the functions that a short run executes side by side in the Linux binary. Page faults in
//! its code are otherwise a sixth of such a run. A list that is out of date only saves less.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=startup.ld");
    let variable = |name| env::var(name).unwrap_or_default();
    // Not every linker takes the script, so it is only for the one that rustc brings.
    let has_rustcs_linker = variable("TARGET") == "x86_64-unknown-linux-gnu"
        && variable("RUSTC_LINKER").is_empty()
        && !variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if has_rustcs_linker && variable("PROFILE") == "release" {
        println!("cargo::rustc-link-arg-bins=-T{}/startup.ld", variable("CARGO_MANIFEST_DIR"));
    }
}
