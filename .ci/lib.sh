# Shared by the CI scripts: strict mode, the repository root, and installing what is missing.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD
cache=${XDG_CACHE_HOME:-$HOME/.cache}/segpool
host=$(rustc -vV | sed -n 's/^host: //p')

# Reports still name functions. For line numbers, set this to line-tables-only.
export CARGO_PROFILE_DEV_DEBUG=${CARGO_PROFILE_DEV_DEBUG:-false} CARGO_INCREMENTAL=0
# Compiling the tests is most of CI's time, and every code unit optimises its own copy of what is
# inlined. The lanes keep the cores busy.
export CARGO_PROFILE_{TEST,RELEASE}_CODEGEN_UNITS=1
export RUSTC_WRAPPER=$root/.ci/quick_rustc

# The test profile without its checks: the code of a release build, shards included, but
# quicker to compile. Only this package differs, so its dependencies are not built again.
unchecked=(--config profile.test.package.segpool.debug-assertions=false)

# The tests of how costs grow. The `test` and `release` scripts run them.
without_scale=(-- --skip scale)

# Every feature but `checked` and `valgrind`, which change the code that is tested.
integrations=(--features allocator-api2,bytes,critical-section,tokio)

# `run_lanes` installs ahead what any line that starts with this call names.
need_debian() {
  dpkg -s "$@" >/dev/null 2>&1 && return
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# use_rust VERSION [PACKAGE...]: puts that compiler from conda-forge first on PATH.
use_rust() {
  local prefix=$cache/rust-$1
  if [ ! -x "$prefix/bin/cargo" ]; then
    command -v micromamba >/dev/null || { echo "Rust $1 is installed with micromamba; install that first" >&2; exit 1; }
    micromamba create -q -y -p "$prefix" -c conda-forge "rust=$1" "${@:2}"
  fi
  export PATH=$prefix/bin:$PATH
}

use_oldest_rust() { use_rust 1.85 rust=1.85.0; }

# A pinned compiler with its sources and unstable flags, for sanitizers and other targets.
use_unstable_rust() {
  use_rust 1.96 rust-src=1.96 rust-std-wasm32-unknown-unknown=1.96
  export RUSTC_BOOTSTRAP=1
}

# The newest compiler for which conda-forge has a built std for all of these.
use_cross_rust() {
  use_rust 1.93 rust=1.93.1 \
    rust-std-{aarch64-{unknown-linux-gnu,linux-android,apple-darwin},x86_64-pc-windows-msvc}=1.93.1
}

# Prints this folder's manifest as a workspace of its own, without the dev-dependencies that only the
# benchmark uses. Cargo would build them all for any test.
lean_manifest() {
  local used
  used=$(grep -rhoE --include='*.rs' --include='*.md' '\w+::' "$root"/{README.md,docs,src} examples tests | sort -u)
  awk -v used=" ${used//$'\n'/ } " '
    /^\[/ { among_dev = /dev-dependencies\]/; print; next }
    { name = $1; gsub("-", "_", name) }
    !among_dev || index(used, " " name ":: ")
    END { print "[workspace]" }' Cargo.toml
}

# enter_lean_package NAME: moves to target/NAME, a view of this package with that manifest.
enter_lean_package() {
  local view=$root/target/$1
  mkdir -p "$view"
  ln -sf "$root"/{build.rs,README.md,benches,docs,examples,src,tests} "$view"
  cp Cargo.lock "$view"
  lean_manifest >"$view/Cargo.toml"
  cd "$view"
}

# test_under RUNNER TARGET OPTION...: the quick form of the tests, built for TARGET with the checks off.
# It leaves out the long ones, and those that `also_skip` names.
test_under() {
  local skipped=(scale million ${also_skip:-})
  SEGPOOL_FEW_CASES=1 SEGPOOL_EMULATED=1 cargo test --tests --no-fail-fast "${integrations[@]}" "${unchecked[@]}" \
    --config "target.$2.runner='$1'" --target "${@:2}" -- "${skipped[@]/#/--skip=}"
}

example_names() {
  local file
  for file in examples/*.rs examples/*/main.rs; do basename "${file%/main.rs}" .rs; done
}
