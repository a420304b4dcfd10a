//! A global allocator that keeps books for each thread, and refuses as that thread tells it to.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    pub static HELD: Cell<usize> = const { Cell::new(0) };
    pub static REQUESTS: Cell<usize> = const { Cell::new(0) };
    /// The number of the first request to be refused. All after it are too.
    pub static REFUSE_FROM: Cell<usize> = const { Cell::new(usize::MAX) };
    /// As a system that overcommits does, it refuses a request only for its own size.
    pub static LARGEST: Cell<usize> = const { Cell::new(1 << 31) };
    /// The bytes that may still be taken. A free adds to it.
    pub static BUDGET: Cell<usize> = const { Cell::new(usize::MAX / 2) };
    /// It runs inside the next request, as an out-of-memory handler would.
    pub static HANDLER: Cell<Option<fn()>> = const { Cell::new(None) };
}

struct Counting;

// SAFETY: forwards to `System`, or refuses.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HANDLER.take().into_iter().for_each(|handler| handler());
        let number = REQUESTS.replace(REQUESTS.get() + 1);
        if number >= REFUSE_FROM.get() || layout.size() > LARGEST.get().min(BUDGET.get()) {
            return std::ptr::null_mut();
        }
        BUDGET.set(BUDGET.get() - layout.size());
        HELD.set(HELD.get().wrapping_add(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        BUDGET.set(BUDGET.get() + layout.size());
        HELD.set(HELD.get().wrapping_sub(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static HEAP: Counting = Counting;
