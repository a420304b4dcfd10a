//! Builds the workers that are programs of their own, in the target folder.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const FOLDER: &str = env!("CARGO_TARGET_TMPDIR");

/// The peers that are built apart from this program. A name comes before any that it starts with.
pub const LIBRARIES: [&str; 4] = ["boost", "glibc", "mimalloc3", "mimalloc"];

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[derive(PartialEq, Eq, Hash)]
pub enum Recipe {
    /// `peers/worker.cpp`, with this library.
    Cpp(&'static str),
    /// The `programs` crate, with this global allocator.
    Global(&'static str),
    /// Today's benchmark on the library of a git revision.
    Revision(String),
}

impl Recipe {
    /// Where the worker is, or `None` after saying why there is none.
    pub fn program(&self) -> Option<PathBuf> {
        let (kind, name): (&str, &str) = match self {
            Self::Cpp(library) => ("cpp", library),
            Self::Global(library) => ("global", library),
            Self::Revision(revision) => ("revision", revision),
        };
        let program = Path::new(FOLDER).join(format!("{kind}-{}", name.replace('/', "-")));
        let outcome: Outcome = match self {
            Self::Cpp(library) => cpp(library, &program),
            Self::Global(library) => global(library, &program),
            Self::Revision(revision) => at_revision(revision, &program),
        };
        let Err(cause) = outcome else {
            return Some(program);
        };
        eprintln!("Leaving out {name}: {cause}");
        match name {
            "boost" => eprintln!("  On Debian it needs: g++ libboost1.81-dev"),
            "mimalloc" => eprintln!("  On Debian it needs: g++ libmimalloc-dev"),
            _ => {}
        }
        None
    }
}

/// What `command` printed, or the first error that it reported.
fn run(command: &mut Command) -> Outcome<String> {
    let output = command
        .output()
        .map_err(|error| format!("{}: {error}", command.get_program().to_string_lossy()))?;
    if output.status.success() {
        return Ok(String::from_utf8(output.stdout)?);
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    let first = errors.lines().find(|line| line.contains("error"));
    Err(first.unwrap_or(errors.trim()).into())
}

fn cpp(library: &str, program: &Path) -> Outcome {
    let sources: PathBuf = Path::new(ROOT).join("benches/compare/peers");
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    let mut files = fs::read_dir(&sources)?.flatten().map(|file| file.path());
    if files.all(|source| modified(&source) < modified(program)) {
        return Ok(());
    }
    let flags: &[&str] = match library {
        "boost" => &["-DWITH_BOOST"],
        "mimalloc" => &["-DWITH_MIMALLOC", "-lmimalloc"],
        _ => &[],
    };
    run(Command::new("g++")
        .args(["-O3", "-DNDEBUG", "-std=c++17", "-pthread", "-fno-plt"])
        .arg(sources.join("worker.cpp"))
        .args(flags)
        .arg("-o")
        .arg(program))?;
    Ok(())
}

/// Builds the one executable that `arguments` name in `package`, and copies it to `program`.
fn cargo(package: &Path, arguments: &[&str], program: &Path) -> Outcome {
    let messages: String = run(Command::new(env!("CARGO"))
        .current_dir(package)
        .args(["rustc", "--quiet"])
        .arg("--message-format=json-render-diagnostics")
        .arg(format!("--target-dir={FOLDER}/workers"))
        .args(arguments))?;
    let (_, rest) = (messages.rsplit_once(r#""executable":""#)).ok_or("cargo built no program")?;
    fs::copy(rest.split('"').next().unwrap_or(rest), program)?;
    Ok(())
}

fn global(library: &str, program: &Path) -> Outcome {
    let package: PathBuf = Path::new(ROOT).join("benches/programs");
    cargo(&package, &["--release", "--features", library], program)
}

/// The table of development dependencies in `manifest`.
fn dev_dependencies(manifest: &str) -> Outcome<&str> {
    let (_, rest) = (manifest.split_once("[dev-dependencies]")).ok_or("no dev-dependencies")?;
    Ok(rest.split("\n[").next().unwrap_or(rest))
}

/// Puts today's benchmark, and all that it needs but the library, in place of `package`'s own.
fn replace_benchmark(package: &Path) -> Outcome {
    fs::remove_dir_all(package.join("benches"))?;
    run(Command::new("cp")
        .current_dir(ROOT)
        .args(["-Rp", "benches", "examples", "Cargo.lock"])
        .arg(package))?;
    let today: String = fs::read_to_string(Path::new(ROOT).join("Cargo.toml"))?;
    let then: String = fs::read_to_string(package.join("Cargo.toml"))?;
    let manifest: String = then.replace(dev_dependencies(&then)?, dev_dependencies(&today)?);
    Ok(fs::write(package.join("Cargo.toml"), manifest)?)
}

fn at_revision(revision: &str, program: &Path) -> Outcome {
    let git = |arguments: &[&str]| run(Command::new("git").current_dir(ROOT).args(arguments));
    let commit: String = git(&["rev-parse", "--verify", &format!("{revision}^{{commit}}")])
        .map_err(|cause| format!("git finds no such revision ({cause})"))?;
    let package: String = format!("{FOLDER}/{}", commit.trim());
    let archive: String = format!("{package}.tar");
    git(&["archive", "--output", &archive, commit.trim()])?;
    fs::create_dir_all(&package)?;
    // With the commit's own dates, cargo would take another revision's build for this one's.
    run(Command::new("tar").args(["-xmf", &archive, "-C", &package]))?;
    replace_benchmark(Path::new(&package))?;

    let arguments = [
        "--profile=bench",
        "--bench=compare",
        "--features=allocator-api2",
    ];
    cargo(Path::new(&package), &arguments, program)
}
