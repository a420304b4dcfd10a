//! Finds out two things that stable Rust has no `cfg` for.

use std::env;

fn main() {
    autocfg::rerun_path("build.rs");
    let setting = |name: &str| env::var(format!("CARGO_CFG_{name}")).unwrap_or_default();
    let declare = |name: &str, on: bool| {
        autocfg::emit_possibility(name);
        if on {
            autocfg::emit(name);
        }
    };
    declare(
        "segpool_asan",
        setting("SANITIZE").split(',').any(|name| name == "address"),
    );

    // Before Rust 1.93, thread-locals may call the global allocator, unless glibc runs them.
    let glibc: bool = setting("TARGET_OS") == "linux" && setting("TARGET_ENV") == "gnu";
    declare(
        "segpool_global_tls",
        glibc || autocfg::new().probe_rustc_version(1, 93),
    );
}
