//! Bugs planted in a child process, which a checked build or AddressSanitizer must stop.
#![cfg(all(not(miri), any(debug_assertions, feature = "checked", segpool_asan)))]

use std::alloc::GlobalAlloc;

use segpool::{Buffer, OwnedTwoLevelAllocator};

use super::support::{Piece, layout, memory};

const PLANT: &str = "SEGPOOL_PLANT";

#[test]
#[ignore = "the other tests run it as their child"]
#[allow(clippy::undocumented_unsafe_blocks, reason = "each is a bug")]
fn child() {
    let Ok(plant) = std::env::var(PLANT) else {
        return;
    };
    let (state, bug) = plant.split_once(' ').unwrap();
    let mut bytes = memory(16 << 10);
    let heap = OwnedTwoLevelAllocator::new_in(Buffer::new(&mut bytes));
    let node = layout(if state == "recent" { 1004 } else { 44 }, 8);
    if matches!(state, "emptied" | "relieved") {
        let kept = usize::from(state == "relieved") * 100;
        let pieces = std::iter::from_fn(|| Piece::take(&heap, layout(64, 8)));
        Vec::from_iter(pieces).drain(kept..).for_each(Piece::give);
    }
    let [_, freed, live, _] = [(); 4].map(|()| unsafe { heap.alloc(node) });
    unsafe { heap.dealloc(freed, node) };
    match state {
        "listed" | "recent" | "emptied" | "relieved" => {}
        "merged" => assert!(heap.release_memory()),
        "full" => while Piece::take(&heap, layout(64, 8)).is_some() {},
        _ => panic!("no state called {state}"),
    }
    unsafe {
        match bug {
            "double" => heap.dealloc(freed, node),
            "resize" => _ = heap.realloc(freed, node, 48),
            "foreign" => heap.dealloc([0u64; 6].as_mut_ptr().cast(), node),
            "interior" => heap.dealloc(live.add(8), layout(36, 8)),
            "unaligned" => heap.dealloc(live.add(1), node),
            "size" => heap.dealloc(live, layout(16, 8)),
            "twice" => heap.dealloc(live, layout(96, 8)),
            "overwrite" => freed.write_bytes(0, 48),
            "read" => _ = freed.add(16).read_volatile(),
            "overrun" => _ = live.add(44).read_volatile(),
            _ => assert_eq!(bug, "none"),
        }
    }
    if bug == "overwrite" {
        Piece::take(&heap, node);
    }
}

/// What the child said, if it failed.
fn complaint(plant: &str) -> Option<String> {
    let output = crate::this_program::this_program(&[])
        .args([
            "fixed_heap::misuse::child",
            "--exact",
            "--ignored",
            "--nocapture",
        ])
        .env(PLANT, plant)
        .output()
        .unwrap();
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into())
}

fn expect(plant: &str, message: &str) {
    let said = complaint(plant).unwrap_or_default();
    assert!(said.contains(message), "{plant}: {said}");
}

#[test]
#[cfg(any(debug_assertions, feature = "checked"))]
fn a_checked_build_names_the_misuse() {
    for state in ["listed", "merged", "full", "relieved"] {
        assert_eq!(complaint(&format!("{state} none")), None);
        expect(&format!("{state} double"), "double free of the chunk");
        expect(&format!("{state} resize"), "double free of the chunk");
        expect(&format!("{state} foreign"), "foreign pointer");
        expect(&format!("{state} unaligned"), "middle of a chunk");
        if !cfg!(segpool_asan) {
            expect(&format!("{state} overwrite"), "use after free");
        }
    }
    assert_eq!(complaint("recent none"), None);
    expect("recent double", "double free of the chunk");
    expect("recent resize", "double free of the chunk");
    // The last two have been full, and then had all or most of their memory back.
    for state in ["listed", "emptied", "relieved"] {
        expect(&format!("{state} interior"), "middle of a chunk");
        expect(&format!("{state} size"), "foreign pointer");
        expect(&format!("{state} twice"), "foreign pointer");
    }
}

#[test]
#[cfg(segpool_asan)]
fn the_sanitizer_sees_which_bytes_are_free() {
    for plant in [
        "listed read",
        "recent read",
        "merged read",
        "full read",
        "listed overrun",
    ] {
        expect(plant, "ERROR: AddressSanitizer");
    }
}
