# Runs other scripts side by side, for .ci/run and .ci/thorough.
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# All installing comes first: apt may replace the linker's files, and takes one caller at a time.
install_for() {
  local scripts=("${@/#/.ci/}") debian compiler
  (need_debian $(sed -n 's/^need_debian //p' "${scripts[@]}" | tr ' ' '\n' | sort -u)) &
  debian=$!
  cargo fetch -q
  for compiler in use_oldest_rust use_cross_rust use_unstable_rust; do
    if grep -q $compiler "${scripts[@]}"; then ($compiler); fi
  done
  wait $debian
  echo "== installed in $SECONDS s"
}

run_lane() {
  local script log started
  for script in $1; do
    log=target/logs/$script started=$SECONDS
    if ! bash ".ci/$script" >"$log" 2>&1; then
      cat "$log"
      echo "== $script FAILED"
      return 1
    fi
    grep -h '^test result' "$log" || true
    echo "== $script passed in $((SECONDS - started)) s; its output is in $log"
  done
}
export -f run_lane

# run_lanes LANE...: a lane is one script or several, run in order. Name the longest first, and put
# scripts that share a target folder in one lane, so that none waits for another's lock.
run_lanes() {
  install_for $*
  mkdir -p target/logs
  # A lane more than there are cores, since linking and most tests keep only one core busy.
  printf '%s\0' "$@" | xargs -0 -n1 -P $(($(nproc) + 1)) bash -c 'run_lane "$0"' ||
    { echo "== FAILED in $SECONDS s; see above"; exit 1; }
  echo "== passed in $SECONDS s"
}
