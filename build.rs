//! Links the Linux binary at a fixed address.
//!
//! A position-independent one has a megabyte of pointers, mostly in its dependencies' tables, that
//! the loader must patch on every start. That takes about as long as a whole short run. The stack,
//! the heap and the shared libraries still get random addresses.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = std::env::var("TARGET").unwrap_or_default();
    let features = std::env::var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    if target.ends_with("linux-gnu") && !features.contains("crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
