//! `MemoryPool`'s raw calls against a stack of freed slots.

use segpool::MemoryPool;

use super::source::{PLACEMENTS, Placement, Source};
use super::{Decode, Filled, length, pick};

const BLOCK_SIZE: usize = 512;
type Element = [u64; 3];
type Slots = MemoryPool<Element, BLOCK_SIZE, Source>;

#[derive(Clone, Debug)]
pub struct Setup(Placement);

impl Decode for Setup {
    fn decode(bytes: [u8; 4]) -> Self {
        Self(pick(&PLACEMENTS, bytes[0]))
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Op {
    Allocate(usize),
    Deallocate(usize),
    Release,
    Trim,
    Reserve(usize),
    Limit(usize),
    Refuse(usize),
}

impl Decode for Op {
    fn decode([kind, a, b, c]: [u8; 4]) -> Self {
        match kind % 19 {
            0..=5 => Self::Allocate(1),
            6..=8 => Self::Allocate(length(b, c)),
            9..=13 => Self::Deallocate(a.into()),
            14 => Self::Release,
            15 => Self::Trim,
            16 => Self::Reserve(length(b, c) % 200),
            17 => Self::Limit(pick(&[usize::MAX, 1000, 10_000], a)),
            _ => Self::Refuse(usize::from(a % 8)),
        }
    }
}

pub fn run(setup: Setup, ops: Vec<Op>) {
    run_on(Source::new(setup.0), setup, ops);
}

pub fn run_on(source: Source, _: Setup, ops: Vec<Op>) {
    let pool = Slots::new_in(source.clone());
    let mut live: Vec<Filled> = Vec::new();
    let mut freed: Vec<usize> = Vec::new();
    let count = |run: &Filled| run.bytes / size_of::<Element>();
    let pooled = |run: &&Filled| count(run) <= Slots::SLOTS_PER_BLOCK;
    for op in ops {
        let held = source.held();
        match op {
            Op::Allocate(n) => {
                let got = pool.allocate(n);
                if n != 1 {
                    freed.clear();
                } else if let Some(last_freed) = freed.pop() {
                    assert_eq!(got.unwrap().addr().get(), last_freed);
                }
                // SAFETY: the slots were just handed out.
                live.extend(
                    got.map(|slots| unsafe { Filled::new(slots.cast(), n * size_of::<Element>()) }),
                );
            }
            Op::Deallocate(nth) if !live.is_empty() => {
                let run = live.swap_remove(nth % live.len());
                run.check();
                // SAFETY: it is live and has been struck off.
                unsafe { pool.deallocate(run.start.cast(), count(&run)) };
                if pooled(&&run) {
                    freed.extend(
                        (0..count(&run))
                            .rev()
                            .map(|index| run.address() + index * size_of::<Element>()),
                    );
                }
            }
            Op::Deallocate(_) => {}
            Op::Release => {
                pool.release_memory();
                freed.clear();
            }
            Op::Trim => {
                pool.trim();
                freed.clear();
            }
            Op::Reserve(slots) => {
                match pool.try_reserve(slots) {
                    Ok(()) => assert!(pool.stats().capacity - pool.stats().in_use >= slots),
                    Err(_) => assert!(source.held() <= held),
                }
                freed.clear();
            }
            Op::Limit(bytes) => pool.set_byte_limit(bytes),
            Op::Refuse(requests) => source.refuse_next(requests),
        }
        pool.validate();
        let stats = pool.stats();
        assert_eq!(stats.in_use, live.iter().filter(pooled).map(count).sum());
        assert_eq!(stats.bytes_held, source.held());
        assert!(stats.bytes_held <= held.max(pool.byte_limit()));
        assert_eq!(stats.blocks, source.books().live.len());
        assert!(
            live.iter()
                .all(|run| run.bytes == 0 || pool.is_from(run.start.as_ptr().cast()))
        );
        let oversized = source
            .books()
            .live
            .values()
            .filter(|block| block.size() > BLOCK_SIZE)
            .count();
        assert!(oversized <= live.len() - live.iter().filter(pooled).count());
    }
    live.iter().for_each(Filled::check);
    drop(pool);
    assert_eq!(source.held(), 0);
}
