//! A global allocator that the environment chooses. Left alone, it is `TwoLevelAllocator`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use segpool::{
    Buffer, DefaultLock, GlobalSource, OwnedTwoLevelAllocator, TwoLevelAllocator, UserAllocator,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Heap {
    TwoLevel = 1,
    /// On a buffer too small for a backtrace.
    Fixed,
    /// On a `Hooked` source.
    Owned,
}

pub const ALL: [Heap; 3] = [Heap::TwoLevel, Heap::Fixed, Heap::Owned];

pub static TWO_LEVEL: TwoLevelAllocator = TwoLevelAllocator::new();
pub static OWNED: OwnedTwoLevelAllocator<Hooked, DefaultLock> =
    OwnedTwoLevelAllocator::with_custom_lock(Hooked);
static mut MEMORY: [MaybeUninit<u8>; 256 << 10] = [MaybeUninit::uninit(); 256 << 10];
#[allow(clippy::deref_addrof, reason = "it is a `static mut`")]
pub static FIXED: OwnedTwoLevelAllocator<Buffer<'static>, DefaultLock> =
    // SAFETY: nothing else refers to `MEMORY`.
    OwnedTwoLevelAllocator::with_custom_lock(Buffer::new(unsafe { &mut *&raw mut MEMORY }));

/// `System`, after running the hook if one is set.
pub struct Hooked;

static HOOK: Mutex<Option<fn()>> = Mutex::new(None);

/// Has the next call to a `Hooked` source run `hook`.
pub fn in_the_source(hook: fn()) {
    *HOOK.lock().unwrap() = Some(hook);
}

fn run_hook() {
    let hook = HOOK.lock().unwrap_or_else(PoisonError::into_inner).take();
    hook.inspect(|hook| hook());
}

// SAFETY: forwards to `System`.
unsafe impl UserAllocator for Hooked {
    fn malloc(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        run_hook();
        GlobalSource::new(&System).malloc(layout)
    }

    unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) {
        run_hook();
        // SAFETY: the caller's promise.
        unsafe { GlobalSource::new(&System).free(block, layout) }
    }
}

fn chosen() -> &'static dyn GlobalAlloc {
    static CHOICE: AtomicU8 = AtomicU8::new(0);
    if CHOICE.load(Relaxed) == 0 {
        // SAFETY: nothing here changes the environment.
        let value = NonNull::new(unsafe { libc::getenv(c"CHILD_HEAP".as_ptr()) });
        // SAFETY: it is a C string.
        let choice = match value.map(|value| unsafe { CStr::from_ptr(value.as_ptr()) }.to_bytes()) {
            Some(b"Fixed") => Heap::Fixed,
            Some(b"Owned") => Heap::Owned,
            _ => Heap::TwoLevel,
        };
        CHOICE.store(choice as u8, Relaxed);
    }
    match ALL[usize::from(CHOICE.load(Relaxed)) - 1] {
        Heap::TwoLevel => &TWO_LEVEL,
        Heap::Fixed => &FIXED,
        Heap::Owned => &OWNED,
    }
}

struct Chosen;

#[global_allocator]
static GLOBAL: Chosen = Chosen;

// SAFETY: forwards to one allocator, the same throughout.
unsafe impl GlobalAlloc for Chosen {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { chosen().alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { chosen().alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { chosen().dealloc(start, layout) }
    }

    unsafe fn realloc(&self, start: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { chosen().realloc(start, layout, size) }
    }
}
