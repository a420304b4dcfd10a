//! `ObjectPool` against a register of which values are alive.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;

use segpool::{ObjectPool, PoolBox};

use super::source::{PLACEMENTS, Placement, Source};
use super::{Decode, length, pick};

#[derive(Default)]
struct Register {
    alive: BTreeSet<u32>,
    issued: u32,
    /// The address of each value dropped.
    dropped: Vec<usize>,
    /// How many more constructors and destructors run before one panics.
    fuse: Option<usize>,
}

thread_local!(static REGISTER: RefCell<Register> = RefCell::default());

fn burn_fuse() {
    let lit = REGISTER.with_borrow_mut(|register| {
        let lit = register.fuse == Some(0);
        register.fuse = register.fuse.and_then(|left| left.checked_sub(1));
        lit
    });
    if lit {
        resume_unwind(Box::new(Injected));
    }
}

struct Injected;

/// Runs `action`, letting through any panic that was not injected.
fn surviving(action: impl FnOnce()) {
    match catch_unwind(AssertUnwindSafe(action)) {
        Err(panic) if !panic.is::<Injected>() => resume_unwind(panic),
        _ => {}
    }
}

/// `Shape` gives it a size and an alignment.
struct Counted<Shape>(u32, Shape);

impl<Shape: Default> Counted<Shape> {
    fn new() -> Self {
        burn_fuse();
        REGISTER.with_borrow_mut(|register| {
            register.issued += 1;
            register.alive.insert(register.issued);
            Self(register.issued, Shape::default())
        })
    }
}

impl<Shape> Drop for Counted<Shape> {
    fn drop(&mut self) {
        REGISTER.with_borrow_mut(|register| {
            assert!(
                register.alive.remove(&self.0),
                "dropped twice, or never built"
            );
            register.dropped.push((&raw const *self).addr());
        });
        burn_fuse();
    }
}

trait Erased {}

impl<Shape> Erased for Counted<Shape> {}

#[derive(Default)]
#[repr(align(64))]
struct Line;

#[derive(Clone, Debug)]
pub struct Setup {
    shape: u8,
    next_size: usize,
    max_size: usize,
    placement: Placement,
}

impl Decode for Setup {
    fn decode([shape, next, max, placement]: [u8; 4]) -> Self {
        Self {
            shape: shape % 4,
            next_size: pick(&[1, 2, 32, 65], next),
            max_size: pick(&[0, 3, 64], max),
            placement: pick(&PLACEMENTS, placement),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Op {
    Construct { with_closure: bool },
    Slice(usize),
    Collect(usize),
    Destroy(usize),
    TakeOut(usize),
    DropSlice(usize),
    Truncate { nth: usize, len: usize },
    Release { trim: bool },
    Visit,
    Clear,
    PanicAfter(usize),
    Refuse(usize),
}

impl Decode for Op {
    fn decode([kind, a, b, c]: [u8; 4]) -> Self {
        let nth = usize::from(a);
        match kind % 32 {
            0..=9 => Self::Construct {
                with_closure: a % 2 == 0,
            },
            10..=12 => Self::Slice(length(b, c) % 200),
            13..=14 => Self::Collect(length(b, c) % 200),
            15..=18 => Self::Destroy(nth),
            19 => Self::TakeOut(nth),
            20..=21 => Self::DropSlice(nth),
            22..=24 => Self::Truncate {
                nth,
                len: length(b, c),
            },
            25 => Self::Release { trim: a % 2 == 0 },
            26..=27 => Self::Visit,
            28 => Self::Clear,
            29..=30 => Self::PanicAfter(nth % 8),
            _ => Self::Refuse(nth % 12),
        }
    }
}

pub fn run(setup: Setup, ops: Vec<Op>) {
    run_on(Source::new(setup.placement), setup, ops);
}

pub fn run_on(source: Source, setup: Setup, ops: Vec<Op>) {
    match setup.shape {
        0 => run_with::<()>(source, setup, ops),
        1 => run_with::<[u32; 2]>(source, setup, ops),
        2 => run_with::<[u64; 4]>(source, setup, ops),
        _ => run_with::<Line>(source, setup, ops),
    }
}

struct Model<Shape> {
    pool: ObjectPool<Counted<Shape>, Source>,
    singles: Vec<NonNull<Counted<Shape>>>,
    slices: Vec<NonNull<[Counted<Shape>]>>,
    /// Free slots that were last used by single objects.
    vacated: BTreeSet<usize>,
}

fn run_with<Shape: Default>(source: Source, setup: Setup, ops: Vec<Op>) {
    REGISTER.take();
    let mut model = Model::<Shape> {
        pool: ObjectPool::new_in(source.clone()),
        singles: Vec::new(),
        slices: Vec::new(),
        vacated: BTreeSet::new(),
    };
    model.pool.set_next_size(setup.next_size);
    model.pool.set_max_size(setup.max_size);
    for op in ops {
        surviving(|| model.apply(op, &source));
        model.compare();
    }
    let addresses = model.addresses();
    expect_drops(addresses, || drop(model));
    assert_eq!(source.held(), 0);
}

fn expect_drops(addresses: Vec<usize>, action: impl FnOnce()) {
    REGISTER.with_borrow_mut(|register| register.dropped.clear());
    surviving(action);
    REGISTER.with_borrow(|register| {
        assert_eq!((&register.dropped, register.alive.len()), (&addresses, 0))
    });
}

fn pluck<T>(list: &mut Vec<T>, nth: usize) -> Option<T> {
    nth.checked_rem(list.len())
        .map(|index| list.swap_remove(index))
}

impl<Shape: Default> Model<Shape> {
    fn apply(&mut self, op: Op, source: &Source) {
        let pool = &self.pool;
        match op {
            Op::Construct { with_closure } => {
                let built = if with_closure {
                    pool.try_construct_with(Counted::new).ok()
                } else {
                    pool.try_construct(Counted::new()).ok()
                };
                let address = built
                    .as_deref()
                    .map_or(usize::MAX, |object| (&raw const *object).addr());
                assert!(
                    self.vacated.first().is_none_or(|&lowest| address <= lowest),
                    "not the lowest slot"
                );
                self.vacated.remove(&address);
                self.singles.extend(built.map(PoolBox::into_raw));
            }
            Op::Slice(len) | Op::Collect(len) => {
                self.vacated.clear();
                let built = match op {
                    Op::Slice(_) => pool.try_construct_slice(len, |_| Counted::new()),
                    _ => pool.try_collect((0..len).filter(|_| true).map(|_| Counted::new())),
                };
                self.slices.extend(
                    built
                        .inspect(|slice| assert_eq!(slice.len(), len))
                        .map(PoolBox::into_raw),
                );
            }
            Op::Destroy(nth) | Op::TakeOut(nth) => {
                let Some(object) = pluck(&mut self.singles, nth) else {
                    return;
                };
                self.vacated.insert(object.addr().get());
                // SAFETY: it is live and has been struck off.
                unsafe {
                    match op {
                        Op::Destroy(nth) if nth % 2 == 0 => pool.destroy(object),
                        Op::Destroy(_) => drop(segpool::unsize!(
                            PoolBox::from_raw(object, pool),
                            dyn Erased
                        )),
                        _ => drop(PoolBox::into_inner(PoolBox::from_raw(object, pool))),
                    }
                }
            }
            // SAFETY: it is live and has been struck off.
            Op::DropSlice(nth) => drop(
                pluck(&mut self.slices, nth).map(|slice| unsafe { PoolBox::from_raw(slice, pool) }),
            ),
            Op::Truncate { nth, len } => {
                let Some(raw) = pluck(&mut self.slices, nth) else {
                    return;
                };
                // SAFETY: it is live and has been struck off.
                let mut slice = unsafe { PoolBox::from_raw(raw, pool) };
                surviving(|| slice.truncate(len));
                assert_eq!(slice.len(), len.min(raw.len()));
                self.slices.push(PoolBox::into_raw(slice));
            }
            Op::Release { trim } => {
                match trim {
                    true => _ = pool.trim(),
                    false => _ = pool.release_memory(),
                }
                self.vacated
                    .retain(|&address| pool.is_from(std::ptr::without_provenance(address)));
            }
            Op::Visit => {
                let expected = self.addresses();
                assert_eq!(
                    Vec::from_iter(
                        self.pool
                            .iter_mut()
                            .map(|object| (&raw const *object).addr())
                    ),
                    expected
                );
            }
            Op::Clear => {
                expect_drops(self.addresses(), || self.pool.clear());
                self.singles.clear();
                self.slices.clear();
            }
            Op::PanicAfter(calls) => {
                REGISTER.with_borrow_mut(|register| register.fuse = Some(calls))
            }
            Op::Refuse(count) => source.refuse_next(count),
        }
    }

    fn objects(&self) -> impl Iterator<Item = &Counted<Shape>> {
        // SAFETY: both lists have only live objects.
        unsafe {
            self.singles
                .iter()
                .map(|object| object.as_ref())
                .chain(self.slices.iter().flat_map(|slice| slice.as_ref()))
        }
    }

    fn addresses(&self) -> Vec<usize> {
        let mut addresses =
            Vec::from_iter(self.objects().map(|object| (&raw const *object).addr()));
        addresses.sort_unstable();
        addresses
    }

    fn compare(&self) {
        self.pool.validate();
        let ids = BTreeSet::from_iter(self.objects().map(|object| object.0));
        REGISTER.with_borrow(|register| assert_eq!(register.alive, ids));
        assert!(
            self.objects()
                .all(|object| (&raw const *object).is_aligned() && self.pool.is_from(object))
        );

        let (size, align) = (size_of::<Counted<Shape>>(), align_of::<Counted<Shape>>());
        let stride = size.next_multiple_of(size_of::<usize>());
        let header = (4 * size_of::<usize>()).next_multiple_of(align);
        let runs = self
            .slices
            .iter()
            .filter(|slice| !slice.is_empty())
            .map(|slice| (header + slice.len() * size).div_ceil(stride));
        assert_eq!(
            self.pool.stats().in_use,
            self.singles.len() + runs.sum::<usize>(),
            "a slot was lost"
        );
    }
}
