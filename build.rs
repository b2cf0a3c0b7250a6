//! Links the Linux binary to start quickly. Loading it is most of what a short run costs.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=startup.ld");
    let variable = |name| env::var(name).unwrap_or_default();
    let link_with = |argument: &str| println!("cargo::rustc-link-arg-bins={argument}");
    let target = variable("TARGET");
    if !target.ends_with("linux-gnu") || variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static") {
        return;
    }

    // A position-independent binary has a megabyte of pointers, mostly in its dependencies' tables,
    // that the loader must patch. The stack, the heap and the libraries still get random addresses.
    link_with("-no-pie");

    // Not every linker takes what follows, so it is only for the one that rustc brings.
    let has_rustcs_linker = target == "x86_64-unknown-linux-gnu"
        && variable("RUSTC_LINKER").is_empty()
        && !variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if has_rustcs_linker && variable("PROFILE") == "release" {
        // With its own unwinder, there is one library less to load.
        link_with("-Wl,--push-state,--whole-archive,-l:libgcc_eh.a,--pop-state");
        // The functions that a short run executes go side by side, which halves its page faults in
        // the code. A list that is out of date only saves less.
        link_with(&format!("-T{}/startup.ld", variable("CARGO_MANIFEST_DIR")));
    }
}
