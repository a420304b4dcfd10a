# Shared by the CI scripts: strict mode, the repository root, and installing what is missing.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

need_debian() {
  dpkg -s "$@" >/dev/null 2>&1 && return
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null
}

host=$(rustc -vV | sed -n 's/^host: //p')

# use_rust VERSION [PACKAGE...]: puts that compiler from conda-forge first on PATH.
use_rust() {
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/segpool/rust-$1
  if [ ! -x "$prefix/bin/cargo" ]; then
    command -v micromamba >/dev/null || { echo "Rust $1 is installed with micromamba; install that first" >&2; exit 1; }
    micromamba create -q -y -p "$prefix" -c conda-forge "rust=$1" "${@:2}"
  fi
  export PATH=$prefix/bin:$PATH
}

# A pinned compiler with its sources and unstable flags, for sanitizers and other targets.
use_unstable_rust() {
  use_rust 1.96 rust-src=1.96 rust-std-wasm32-unknown-unknown=1.96
  export RUSTC_BOOTSTRAP=1
}

# The test profile without its checks: the code of a release build, thread caches included, but
# quicker to compile.
unchecked=(--config profile.test.debug-assertions=false)
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=line-tables-only
