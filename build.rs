//! Turns the AddressSanitizer hooks on when the crate is built with it; stable Rust has no `cfg`
//! for that.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(segpool_asan)");
    let sanitizers: String = std::env::var("CARGO_CFG_SANITIZE").unwrap_or_default();
    if sanitizers.split(',').any(|name| name == "address") {
        println!("cargo::rustc-cfg=segpool_asan");
    }
}
