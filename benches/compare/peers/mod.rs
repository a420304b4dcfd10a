//! Builds the C++ worker, once for each library that it links.

use std::path::{Path, PathBuf};
use std::process::Command;

struct Library {
    /// Its contestants' names start with one of these.
    prefixes: &'static [&'static str],
    flags: &'static [&'static str],
    packages: &'static str,
}

const LIBRARIES: [Library; 4] = [
    Library {
        prefixes: &["boost"],
        flags: &["-DWITH_BOOST"],
        packages: "g++ libboost1.81-dev",
    },
    Library {
        prefixes: &["glibc", "__pool_alloc"],
        flags: &[],
        packages: "g++",
    },
    Library {
        prefixes: &["mimalloc"],
        flags: &["-DWITH_MIMALLOC", "-lmimalloc"],
        packages: "g++ libmimalloc-dev",
    },
    Library {
        prefixes: &["jemalloc"],
        flags: &["-DWITH_JEMALLOC", "-l:libjemalloc_pic.a"],
        packages: "g++ libjemalloc-dev",
    },
];

/// For each library, its worker, if that compiled.
pub struct Programs([Option<PathBuf>; LIBRARIES.len()]);

impl Programs {
    pub fn build(without: &[&str]) -> Self {
        Self(LIBRARIES.map(|library| {
            if library
                .prefixes
                .iter()
                .any(|prefix| without.contains(prefix))
            {
                return None;
            }
            let program: PathBuf = Path::new(env!("CARGO_TARGET_TMPDIR")).join(library.prefixes[0]);
            let built = Command::new("g++")
                .args(["-O3", "-DNDEBUG", "-std=c++17", "-pthread", "-fno-plt"])
                .arg(concat!(
                    env!("CARGO_MANIFEST_DIR"),
                    "/benches/compare/peers/worker.cpp"
                ))
                .args(library.flags)
                .arg("-o")
                .arg(&program)
                .output();
            let cause: String = match built {
                Ok(output) if output.status.success() => return Some(program),
                Ok(output) => String::from_utf8_lossy(&output.stderr)
                    .lines()
                    .find(|line| line.contains("error"))
                    .unwrap_or_default()
                    .into(),
                Err(error) => format!("g++: {error}"),
            };
            eprintln!(
                "Leaving out {}; on Debian, install: {}\n  ({cause})",
                library.prefixes.join(" and "),
                library.packages
            );
            None
        }))
    }

    /// The command that starts `contestant`, unless its library is missing.
    pub fn command(&self, contestant: &str) -> Option<Command> {
        let serves = |library: &Library| {
            library
                .prefixes
                .iter()
                .any(|prefix| contestant.starts_with(prefix))
        };
        let program: PathBuf = match LIBRARIES.iter().position(serves) {
            Some(library) => self.0[library].clone()?,
            None => std::env::current_exe().expect("this program"),
        };
        let mut command: Command = Command::new(program);
        command.args(["--worker", contestant]);
        Some(command)
    }
}
