//! A block source over borrowed bytes.

use core::alloc::Layout;
use core::fmt;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ptr::NonNull;

use super::UserAllocator;
use super::user_allocator::realloc_by_copy;

/// The header of a free stretch of the buffer. Positions and lengths count units of its own size,
/// so that the smallest leftover can hold one.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct Gap {
    length: u32,
    next: u32,
}

/// A block together with any gap directly above it, as `unit..end`, and the gaps on either side.
struct Surroundings {
    previous: u32,
    unit: u32,
    end: u32,
    next: u32,
}

const UNIT: usize = size_of::<Gap>();
const NONE: u32 = u32::MAX;

/// A block source that carves a borrowed byte buffer, for pools with no heap.
///
/// Returned blocks are merged with their neighbours and reused. The source keeps nothing in the
/// buffer beside the blocks, so a suitably aligned buffer of
/// [`block_layout(n)`](crate::PoolConfig::block_layout) bytes holds a block of `n` chunks. It uses
/// the first 32 GiB at most. A block shrinks where it lies, and grows there if the bytes after it
/// are free.
///
/// Taking, resizing or returning a block costs one step for each gap below it that earlier returns
/// left. Returning blocks in ascending order, as purge and release do, is O(1) a block.
///
/// ```
/// use core::mem::MaybeUninit;
/// use segpool::{Buffer, Pool, PoolConfig};
///
/// let mut bytes = [MaybeUninit::uninit(); 2048];
/// let mut pool = Pool::with_allocator(PoolConfig::new(32), Buffer::new(&mut bytes));
/// for _ in 0..1000 {
///     assert!(pool.ordered_malloc_n(40).is_some());
///     pool.purge_memory();
/// }
/// ```
pub struct Buffer<'a> {
    /// Invariant: valid for `len` bytes, which are ours for `'a` apart from the blocks given out.
    bytes: NonNull<u8>,
    len: usize,
    /// Invariant: heads a list of `Gap`s inside the buffer that ascend and do not touch.
    first: u32,
    /// Invariant: a listed gap, or `NONE`. The search for a returned block's place may start here.
    finger: u32,
    /// Whether the first gap has been written, which a `const fn` cannot do for want of addresses.
    started: bool,
    borrow: PhantomData<&'a mut [MaybeUninit<u8>]>,
}

// SAFETY: it stands for a `&mut [MaybeUninit<u8>]`, which is `Send`.
unsafe impl Send for Buffer<'_> {}

impl<'a> Buffer<'a> {
    /// A source over `bytes`. O(1).
    ///
    /// They are `MaybeUninit` because stored values may leave padding behind, which a `[u8]` must
    /// not hold.
    pub const fn new(bytes: &'a mut [MaybeUninit<u8>]) -> Self {
        Self {
            len: bytes.len(),
            // SAFETY: a slice's pointer is not null.
            bytes: unsafe { NonNull::new_unchecked(bytes.as_mut_ptr().cast()) },
            first: NONE,
            finger: NONE,
            started: false,
            borrow: PhantomData,
        }
    }

    /// Aligns the buffer's start and lists it as one gap.
    fn start(&mut self) {
        self.started = true;
        let skipped: usize = self.bytes.addr().get().wrapping_neg() % UNIT;
        let units: usize = self.len.saturating_sub(skipped) / UNIT;
        if units > 0 {
            // SAFETY: `skipped` is below `len`.
            self.bytes = unsafe { self.bytes.add(skipped) };
            self.len -= skipped;
            let length: u32 = u32::try_from(units).unwrap_or(NONE).min(NONE - 1);
            self.first = self.list(0, length, NONE);
        }
    }

    fn at(&self, unit: u32) -> NonNull<Gap> {
        // SAFETY: units come from the list or from blocks given out, so they lie inside `bytes`.
        unsafe { self.bytes.cast::<Gap>().add(unit as usize) }
    }

    fn gap(&self, unit: u32) -> Gap {
        // SAFETY: only listed units are read, and by the invariant on `first` they hold a `Gap`.
        unsafe { self.at(unit).read() }
    }

    /// Makes `length` free units a gap ahead of `next`, and returns the head of the resulting list.
    fn list(&mut self, unit: u32, length: u32, next: u32) -> u32 {
        if length == 0 {
            return next;
        }
        // SAFETY: free units are ours, by the invariant on `bytes`.
        unsafe { self.at(unit).write(Gap { length, next }) };
        unit
    }

    fn set_successor(&mut self, previous: u32, next: u32) {
        if previous == NONE {
            self.first = next;
        } else {
            self.list(previous, self.gap(previous).length, next);
        }
    }

    /// Whether `length` units from `unit` hold a block. The buffer's last unit brings with it the
    /// odd bytes that follow.
    fn holds(&self, unit: u32, length: usize, layout: Layout) -> bool {
        let last: bool = unit as usize + length == self.len / UNIT;
        let odd: usize = if last { self.len % UNIT } else { 0 };
        layout.size() <= length * UNIT + odd && self.span(unit, layout) <= length
    }

    /// The units a block occupies. Padding it to its alignment keeps slivers from piling up
    /// between blocks; only the buffer's end cuts that short.
    fn span(&self, unit: u32, layout: Layout) -> usize {
        let padded: usize = layout.pad_to_align().size().div_ceil(UNIT);
        padded.min(self.len / UNIT - unit as usize)
    }

    fn surroundings(&self, block: NonNull<u8>, layout: Layout) -> Surroundings {
        let unit: u32 = ((block.addr().get() - self.bytes.addr().get()) / UNIT) as u32;
        let mut end: u32 = unit + self.span(unit, layout) as u32;
        let (mut previous, mut next): (u32, u32) = (NONE, self.first);
        if self.finger < unit {
            next = self.finger;
        }
        while next < unit {
            (previous, next) = (next, self.gap(next).next);
        }
        if next == end {
            let above: Gap = self.gap(next);
            (end, next) = (end + above.length, above.next);
        }
        Surroundings {
            previous,
            unit,
            end,
            next,
        }
    }

    /// Puts a block at the start of the units `unit..end`, which hold it, and lists the rest ahead
    /// of `next`. Returns the head of the resulting list.
    fn occupy(&mut self, unit: u32, end: u32, next: u32, layout: Layout) -> u32 {
        let rest: u32 = unit + self.span(unit, layout) as u32;
        self.finger = NONE;
        self.list(rest, end - rest, next)
    }
}

// SAFETY: blocks are disjoint, aligned parts of a buffer that is borrowed, so it does not move.
unsafe impl UserAllocator for Buffer<'_> {
    fn malloc(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        if layout.size() == 0 {
            return None;
        }
        if !self.started {
            self.start();
        }
        let (mut previous, mut unit): (u32, u32) = (NONE, self.first);
        while unit != NONE {
            let gap: Gap = self.gap(unit);
            let length: usize = gap.length as usize;
            let skip: usize =
                (self.at(unit).addr().get().wrapping_neg() & (layout.align() - 1)) / UNIT;
            if skip < length && self.holds(unit + skip as u32, length - skip, layout) {
                let start: u32 = unit + skip as u32;
                let above: u32 = self.occupy(start, unit + gap.length, gap.next, layout);
                let below: u32 = self.list(unit, skip as u32, above);
                self.set_successor(previous, below);
                return Some(self.at(start).cast());
            }
            (previous, unit) = (unit, gap.next);
        }
        None
    }

    unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) {
        let Surroundings {
            previous,
            unit,
            end,
            next,
        } = self.surroundings(block, layout);
        if previous != NONE && previous + self.gap(previous).length == unit {
            self.finger = self.list(previous, end - previous, next);
        } else {
            self.finger = self.list(unit, end - unit, next);
            self.set_successor(previous, unit);
        }
    }

    unsafe fn realloc(
        &mut self,
        block: NonNull<u8>,
        layout: Layout,
        new_size: usize,
    ) -> Option<NonNull<u8>> {
        let wanted: Layout = Layout::from_size_align(new_size, layout.align()).ok()?;
        let Surroundings {
            previous,
            unit,
            end,
            next,
        } = self.surroundings(block, layout);
        if !self.holds(unit, (end - unit) as usize, wanted) {
            // SAFETY: the caller's promise.
            return unsafe { realloc_by_copy(self, block, layout, new_size) };
        }
        let above: u32 = self.occupy(unit, end, next, wanted);
        self.set_successor(previous, above);
        Some(self.at(unit).cast())
    }
}

impl fmt::Debug for Buffer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("len", &self.len)
            .finish_non_exhaustive()
    }
}
