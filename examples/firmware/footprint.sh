#!/usr/bin/env bash
# Prints the flash and RAM that each heap adds to a minimal program, beyond its 8 KiB of memory.
source "$(dirname "$0")/../../.ci/lib.sh"
use_unstable_rust
export CARGO_TARGET_DIR=$PWD/target/cross
cd examples/firmware

# weigh TARGET FEATURE: prints flash and RAM.
weigh() {
  cargo build -q --locked --release -Zbuild-std=core,alloc --target "$1" --bin footprint --features "$2" &&
    size "$CARGO_TARGET_DIR/$1/release/footprint" | awk 'NR == 2 { print $1 + $2, $2 + $3 }'
}

echo "| Target | Heap | Flash, bytes | RAM, bytes |"
echo "|---|---|--:|--:|"
for target in thumbv6m-none-eabi thumbv7em-none-eabihf; do
  read -r bare_flash bare_ram < <(weigh $target "")
  for heap in fixed-heap rlsf; do
    read -r flash ram < <(weigh $target $heap)
    echo "| $target | ${heap/fixed-heap/segpool} | $((flash - bare_flash)) | $((ram - bare_ram)) |"
  done
done
