//! When a size class gets a block, and when it gives blocks and pages back.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::{Class, ClassPools, FIRST_BLOCK, SweepPosition};
use crate::allocators::retention::Retention;
use crate::allocators::sharing::{Demand, Schedule, Sharing};
use crate::allocators::size_classes::size_of_class;
use crate::pool::WithSource;
use crate::source::LimitedSource;
use crate::{OutOfMemory, UserAllocator};

/// Fewer free bytes than this among a class's survivors are not worth the system calls.
const LEAST_DISCARDED_UNASKED: usize = 2 << 20;

/// Where the blocks of a class that holds `bytes` stop doubling. With small blocks, a few survivors of
/// a spike pin little, and the last block overshoots the need by little. With large ones, a free finds
/// its block sooner, and fewer pages go on bookkeeping.
fn largest_block(bytes: usize) -> usize {
    match bytes >> 20 {
        ..4 => (bytes / 3).clamp(64 << 10, 256 << 10),
        _ => (bytes / 16).min(1 << 20),
    }
}

impl<A: UserAllocator, const N: usize> ClassPools<A, N> {
    #[cold]
    pub(super) fn grow_and_take(&mut self, class: usize) -> Option<NonNull<u8>> {
        let chunk = self.grow(class, |mut pool| pool.malloc())?;
        self.get_mut(class)?.in_use += 1;
        Some(chunk)
    }

    #[cold]
    pub(super) fn grow_and_sweep(&mut self, class: usize) -> Option<NonNull<u8>> {
        let before = self.get(class).map_or(0, Class::bytes_held);
        let chunk = self.grow_and_take(class)?;
        if self.sweeping {
            self.sweep_after_growth(self.get(class)?.bytes_held().saturating_sub(before));
        }
        Some(chunk)
    }

    /// Makes sure that `chunks` chunks of `class` are free, and that other sizes leave them alone.
    pub(in crate::allocators) fn reserve(
        &mut self,
        class: usize,
        chunks: usize,
    ) -> Result<(), OutOfMemory> {
        let attempt = |pools: &mut Self| pools.grow(class, |mut pool| pool.reserve(chunks).ok());
        attempt(self)
            .or_else(|| self.release_unpromised(class).then(|| attempt(self))?)
            .and_then(|()| self.get_mut(class))
            .map(|class| class.retention.promised = class.bytes_held())
            .ok_or(OutOfMemory::POOL)
    }

    /// Returns the empty blocks that classes other than `spared` were not asked to reserve, and says
    /// whether there was one.
    fn release_unpromised(&mut self, spared: usize) -> bool {
        let release = |class| {
            let promised = self.get(class)?.retention.promised;
            Some(self.with_source(class)?.release_empty_blocks(promised))
        };
        (0..N)
            .filter(|&class| class != spared)
            .filter_map(release)
            .sum::<usize>()
            > 0
    }

    /// Runs `action`, which may add a block to `class`, once the other classes have shared theirs.
    fn grow<R>(
        &mut self,
        class: usize,
        action: impl FnOnce(WithSource<'_, LimitedSource<A>>) -> Option<R>,
    ) -> Option<R> {
        self.note_shortage(class);
        if let Some(class) = self.get_mut(class) {
            (class.trimmed, class.sweep) = (0, None);
        }
        self.share(Demand::Pool(class));
        if self.classes[class].is_none() {
            self.classes[class] = Some(self.new_class(class)?);
        }

        // The pool gets what is left of the limits, so that its last block is cut to fit.
        let capacity: usize = self.iter().map(|class| class.pool.capacity()).sum();
        let spare_chunks = self.chunk_limit.saturating_sub(capacity);
        let spare_bytes = self.supply.source.room();
        let growing = self.get_mut(class)?;
        let (chunks, bytes) = (growing.pool.capacity(), growing.bytes_held());
        let growth = growing.pool.growth_mut();
        growth.set_max_size(largest_block(bytes) / size_of_class(class));
        // A class that has given blocks up doubles again from what it has left.
        if growth.next_size() > chunks + FIRST_BLOCK {
            growth.set_next_size(chunks + FIRST_BLOCK).ok()?;
        }
        growth.set_chunk_limit(chunks.saturating_add(spare_chunks));
        growth.set_byte_limit(bytes.saturating_add(spare_bytes));

        let result = action(self.with_source(class)?)?;
        let added = self.get(class)?.bytes_held().saturating_sub(bytes);
        self.note_growth(class, added);
        Some(result)
    }

    /// Takes memory of its own for `layout`, once the classes have returned what it could use.
    pub(in crate::allocators) fn malloc_large(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        self.share_if_due();
        self.supply.malloc_large(layout)
    }

    /// Call it before a large request.
    #[inline]
    pub(in crate::allocators) fn share_if_due(&mut self) {
        if self.schedule.is_due() {
            self.share(Demand::LargeRequest);
        }
    }

    /// Returns every empty block, and every class that is left with none. No class retains
    /// anything afterwards.
    pub(in crate::allocators) fn release_memory(&mut self) -> bool {
        let mut released = false;
        for class in 0..N {
            released |= self
                .with_source(class)
                .is_some_and(|mut pool| pool.release_memory());
            if let Some(left) = self.get_mut(class) {
                left.retention = Retention::NONE;
                if left.pool.capacity() == 0 {
                    // SAFETY: it has no chunks.
                    unsafe { self.remove_class(class) };
                }
            }
        }
        released
    }

    /// Returns the bytes released or discarded.
    pub(in crate::allocators) fn trim(&mut self) -> usize {
        let before = self.supply.source.meter.held;
        self.release_memory();
        let released = before - self.supply.source.meter.held;
        released
            + (0..N)
                .filter_map(|class| self.trim_class(class))
                .sum::<usize>()
    }

    fn trim_class(&mut self, class: usize) -> Option<usize> {
        let bytes = self.with_source(class)?.trim();
        let class = self.get_mut(class)?;
        (class.trimmed, class.sweep) = (class.free_bytes(), None);
        Some(bytes)
    }
}

impl<A: UserAllocator, const N: usize> Sharing<N> for ClassPools<A, N> {
    #[inline]
    fn schedule(&mut self) -> &mut Schedule {
        &mut self.schedule
    }

    fn retention(&mut self, class: usize) -> Option<&mut Retention> {
        Some(&mut self.get_mut(class)?.retention)
    }

    fn free_bytes(&self, class: usize) -> usize {
        self.get(class).map_or(0, Class::free_bytes)
    }

    fn release_beyond(&mut self, class: usize, keep: usize, demand: Demand) -> Option<usize> {
        let released = self.with_source(class)?.release_empty_blocks(keep);
        let left = self.get_mut(class)?;
        if released > 0 {
            left.high_water = 0;
        }
        // A few survivors keep a block from going back, but its free pages still can. Finding them
        // means walking the class, so that waits until over half of it is newly free.
        left.trimmed = left.trimmed.min(left.free_bytes());
        let newly_free = (left.free_bytes() - left.trimmed).saturating_sub(keep);
        let worthwhile = newly_free > LEAST_DISCARDED_UNASKED.max(left.bytes_held() / 2);
        if worthwhile && demand != Demand::LargeRequest {
            (left.trimmed, left.sweep) = (left.free_bytes(), Some(SweepPosition::default()));
            self.sweeping = true;
        }
        Some(released)
    }
}
