//! Random programs on a tree of budgets, against the promise about resident memory.

use quickcheck::{Gen, QuickCheck};
use segpool::{Budget, RunBuf, SingletonBox};

use crate::child::passes_in_children;
use crate::heap::Heap;
use crate::status::{resident_growth, resident_vec};

const MIB: usize = 1 << 20;
const MOST_HANDLES: usize = 20_000;
/// The longest buffer that can share a page with another.
const SMALL: usize = 32 << 10;

/// All its bytes are the `tag` that it is kept with.
enum Handle {
    Buffer(RunBuf<Budget>),
    Slice(SingletonBox<[[u8; 64]], Budget>),
    #[cfg(feature = "allocator-api2")]
    Vector(allocator_api2::vec::Vec<u8, Budget>),
}

impl Handle {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Buffer(buffer) => buffer,
            Self::Slice(slice) => slice.as_flattened(),
            #[cfg(feature = "allocator-api2")]
            Self::Vector(vector) => vector,
        }
    }

    /// Reads `read` bytes, and keeps `kept` of them in one of several ways.
    fn new(way: u8, (read, kept): (usize, usize), tag: u8, budget: &Budget) -> Option<Self> {
        #[cfg(feature = "allocator-api2")]
        if way == 6 {
            let mut vector = allocator_api2::vec::Vec::new_in(budget.clone());
            vector.try_reserve(read).ok()?;
            vector.resize(kept, tag);
            vector.shrink_to_fit();
            return Some(Self::Vector(vector));
        }
        if way == 5 {
            let lines = std::iter::repeat_n([tag; 64], kept / 64).filter(|_| true);
            return Some(Self::Slice(
                SingletonBox::try_collect_in(lines, budget.clone()).ok()?,
            ));
        }
        let mut buffer = match way {
            7 => budget.reserve(read).ok()?.into_buf().ok()?,
            _ => RunBuf::new_in(budget.clone()),
        };
        buffer.try_resize(read, tag).ok()?;
        match way {
            0 => buffer = buffer.try_split_to(kept).ok()?,
            1 => buffer = buffer.try_split_off(read - kept).ok()?,
            2 => buffer.truncate(kept),
            3 | 4 => buffer.advance(read - kept),
            _ => {}
        }
        if way != 4 {
            buffer.shrink_to_fit();
        }
        Some(Self::Buffer(buffer))
    }
}

/// Sizes from 16 bytes to 2 MiB, some of them whole chunks or pages.
fn size(number: u8) -> usize {
    (16 << (number % 17)) / 16 * [16, 16, 19, 31][usize::from(number / 64)]
}

fn keeps_the_promise(large: bool, program: Vec<(u8, u8, u8, u8)>) {
    let limit = if large { 96 * MIB } else { 8 * MIB };
    let mut handles: Vec<(Handle, u8)> = resident_vec(MOST_HANDLES);
    let (root, growth) = (Budget::new(limit), resident_growth());
    let (mut budgets, mut elsewhere, mut most_small) = (vec![root.clone()], Vec::new(), 0);
    for (&(call, which, first, second), tag) in program.iter().zip(1..) {
        let (budget, which) = (
            budgets[usize::from(which) % budgets.len()].clone(),
            usize::from(which),
        );
        let (read, kept) = (size(first).max(size(second)), size(first).min(size(second)));
        let mut turn = 0..;
        let mut is_chosen = || turn.next().unwrap() % (2 + which % 9) != 0;
        match call % 17 {
            way @ ..8 => {
                let count = (2 * limit / read)
                    .min(MOST_HANDLES - handles.len())
                    .min(4000);
                let made = (0..count).map_while(|_| Handle::new(way, (read, kept), tag, &budget));
                handles.extend(made.map(|handle| (handle, tag)));
            }
            8 | 9 => handles.retain(|_| !is_chosen()),
            10 => handles.truncate(handles.len() * which / 256),
            11 | 12 => {
                for (handle, tag) in handles.iter_mut().filter(|_| is_chosen()).take(2000) {
                    let Handle::Buffer(buffer) = handle else {
                        continue;
                    };
                    let _ = buffer.try_resize(if call % 17 == 11 { read } else { kept }, *tag);
                    buffer.shrink_to_fit();
                    let _ = buffer.move_to(&budget);
                }
            }
            13 => budgets.push(budget.child(limit * usize::from(first) / 256)),
            14 => elsewhere.extend(root.reserve(root.available() / 256 * usize::from(first))),
            15 => [kept, limit]
                .into_iter()
                .for_each(|bytes| root.set_limit(bytes)),
            _ => elsewhere.clear(),
        }

        let prepaid: usize = elsewhere
            .iter()
            .map(|paid| paid.bytes().next_multiple_of(64))
            .sum();
        let allowed = (limit * 3 / 2 - prepaid).min(2 * (root.used() - prepaid) + 32 * MIB);
        // The exception: small buffers may keep pages that others like them once filled.
        let lengths = handles.iter().map(|(handle, _)| handle.bytes().len());
        let small: usize = lengths
            .filter(|&len| len <= SMALL)
            .map(|len| len.next_multiple_of(64))
            .sum();
        most_small = most_small.max(small);
        let pinned = (most_small - small).min(handles.len() * 8192);
        assert!(
            growth() <= allowed + pinned + 2 * MIB,
            "{} of {allowed} + {pinned}",
            growth()
        );
    }
    for (handle, tag) in handles.drain(..) {
        assert!(handle.bytes().iter().step_by(61).all(|&byte| byte == tag));
    }
    drop(elsewhere);
    assert!(root.used() == 0 && growth() <= (limit * 3 / 2).min(32 * MIB) + 2 * MIB);
}

#[test]
fn random_programs_keep_the_promise() {
    passes_in_children(&[Heap::TwoLevel], || {
        QuickCheck::new()
            .rng(Gen::from_size_and_seed(40, 0x5E6_9001))
            .tests(if cfg!(debug_assertions) { 15 } else { 60 })
            .quickcheck(keeps_the_promise as fn(_, _));
    });
}
