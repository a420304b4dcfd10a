//! A block source that remembers the most it lent, since plain runs give blocks back on the way.

use std::alloc::Layout;
use std::ptr::NonNull;

use segpool::{Heap, UserAllocator};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Held {
    pub bytes: usize,
    pub blocks: usize,
}

#[derive(Default)]
pub struct HighWater {
    now: Held,
    pub most: Held,
}

// SAFETY: every block comes from `Heap`.
unsafe impl UserAllocator for HighWater {
    fn malloc(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        let block = Heap.malloc(layout)?;
        self.now.bytes += layout.size();
        self.now.blocks += 1;
        self.most = self.most.max(self.now);
        Some(block)
    }

    unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) {
        self.now.bytes -= layout.size();
        self.now.blocks -= 1;
        // SAFETY: `block` came from `Heap` with this layout.
        unsafe { Heap.free(block, layout) }
    }
}
