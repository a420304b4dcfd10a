//! `SimpleSegregatedStorage` against a list of chunk numbers.

use std::ptr::NonNull;

use segpool::SimpleSegregatedStorage;

use super::{Decode, Filled, pick};

const CHUNKS: usize = 96;

#[derive(Clone, Debug)]
pub struct Setup {
    requested_size: usize,
}

impl Decode for Setup {
    fn decode(bytes: [u8; 4]) -> Self {
        Self {
            requested_size: pick(&[0, 1, 8, 12, 24, 33], bytes[0]),
        }
    }
}

/// Chunks to list are the unlisted ones from `at` on, at most `chunks` of them.
#[derive(Clone, Debug)]
pub enum Op {
    AddBlock {
        ordered: bool,
        at: usize,
        chunks: usize,
        spare_bytes: usize,
    },
    Free {
        ordered: bool,
        at: usize,
        chunks: usize,
    },
    Malloc,
    MallocN(usize),
}

impl Decode for Op {
    fn decode([kind, at, chunks, spare]: [u8; 4]) -> Self {
        let (ordered, at, chunks) = (
            kind & 0x30 != 0,
            usize::from(at) % CHUNKS,
            usize::from(chunks % 8),
        );
        match kind % 4 {
            0 => Self::AddBlock {
                ordered,
                at,
                chunks,
                spare_bytes: usize::from(spare % 4),
            },
            1 => Self::Free {
                ordered,
                at,
                chunks,
            },
            2 => Self::Malloc,
            _ => Self::MallocN(chunks),
        }
    }
}

pub fn run(setup: Setup, ops: Vec<Op>) {
    let mut storage = SimpleSegregatedStorage::new(setup.requested_size);
    let stride = storage.alloc_size();
    assert_eq!(
        stride,
        setup
            .requested_size
            .max(1)
            .next_multiple_of(size_of::<usize>())
    );
    let mut memory = vec![0usize; (CHUNKS + 1) * stride];
    let base = NonNull::new(memory.as_mut_ptr().cast::<u8>()).unwrap();
    let chunk = |index: usize| base.map_addr(|address| address.saturating_add(index * stride));
    // SAFETY: only unlisted chunks of `memory` are filled.
    let fill = |index: usize| Some(unsafe { Filled::new(chunk(index), stride) });
    let mut unlisted: Vec<Option<Filled>> = (0..CHUNKS).map(fill).collect();
    let mut list: Vec<usize> = Vec::new();

    for op in ops {
        match op {
            Op::AddBlock {
                ordered,
                at,
                chunks,
                ..
            }
            | Op::Free {
                ordered,
                at,
                chunks,
            } => {
                let n = unlisted[at..]
                    .iter_mut()
                    .take(chunks)
                    .map_while(Option::take)
                    .count();
                // SAFETY: these `n` chunks are unlisted, and all derive from `base`.
                unsafe {
                    match (op, ordered, n) {
                        (Op::AddBlock { spare_bytes, .. }, false, _) => {
                            storage.add_block(chunk(at), n * stride + spare_bytes)
                        }
                        (Op::AddBlock { spare_bytes, .. }, true, _) => {
                            storage.add_ordered_block(chunk(at), n * stride + spare_bytes)
                        }
                        (_, false, 1) => storage.free(chunk(at)),
                        (_, true, 1) => storage.ordered_free(chunk(at)),
                        (_, false, _) => storage.free_n(chunk(at), n),
                        (_, true, _) => storage.ordered_free_n(chunk(at), n),
                    }
                }
                let place = list
                    .iter()
                    .take_while(|&&index| ordered && index < at)
                    .count();
                list.splice(place..place, at..at + n);
            }
            Op::Malloc | Op::MallocN(_) => {
                let (n, got) = match op {
                    Op::MallocN(n) => (n, storage.malloc_n(n)),
                    _ => (1, storage.malloc()),
                };
                let adjacent = |run: &[usize]| run.windows(2).all(|pair| pair[1] == pair[0] + 1);
                let fit = (n > 0)
                    .then(|| list.windows(n).position(adjacent))
                    .flatten();
                assert_eq!(got, fit.map(|place| chunk(list[place])));
                for index in list.drain(fit.map_or(0..0, |place| place..place + n)) {
                    unlisted[index] = fill(index);
                }
            }
        }
        assert!(storage.free_chunks().eq(list.iter().copied().map(chunk)));
        assert_eq!(storage.is_empty(), list.is_empty());
        unlisted.iter().flatten().for_each(Filled::check);
    }
}
