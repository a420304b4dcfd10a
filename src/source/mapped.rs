//! Blocks that are resident only while they are held.

use core::alloc::Layout;
use core::ptr::NonNull;

use super::pages::{self, whole_pages};
use super::{Heap, UserAllocator};

/// On Linux each block is a mapping of its own, which the system can resize without a copy. Elsewhere, and
/// for an alignment above a page's, it comes from the heap. That may keep a block that it gets back, so
/// the pages are discarded first; and such a block is never resized.
pub(crate) struct Mapped;

// SAFETY: a mapping is aligned to a page, and the same layout always takes the same way.
unsafe impl UserAllocator for Mapped {
    fn malloc(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        #[cfg(all(target_os = "linux", not(miri)))]
        if is_mapped(layout) {
            let (access, kind) = (
                libc::PROT_READ | libc::PROT_WRITE,
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
            );
            // SAFETY: the system chooses the place, so nothing is replaced.
            return granted(unsafe {
                libc::mmap(core::ptr::null_mut(), layout.size(), access, kind, -1, 0)
            });
        }
        Heap.malloc(layout)
    }

    unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) {
        #[cfg(all(target_os = "linux", not(miri)))]
        if is_mapped(layout) {
            // SAFETY: the caller's promise.
            unsafe { libc::munmap(block.as_ptr().cast(), layout.size()) };
            return;
        }
        if let Some((start, bytes)) = whole_pages(block, layout.size()) {
            // SAFETY: the caller has done with them.
            unsafe { pages::discard(start, bytes) };
        }
        // SAFETY: the caller's promise.
        unsafe { Heap.free(block, layout) }
    }

    unsafe fn realloc(
        &mut self,
        block: NonNull<u8>,
        layout: Layout,
        new_size: usize,
    ) -> Option<NonNull<u8>> {
        #[cfg(all(target_os = "linux", not(miri)))]
        if is_mapped(layout) {
            let (start, size) = (block.as_ptr().cast(), layout.size());
            // A shorter block has to stay where it is. Given leave to move it, QEMU does.
            let flags = if new_size > size {
                libc::MREMAP_MAYMOVE
            } else {
                0
            };
            // SAFETY: the caller's promise.
            return granted(unsafe { libc::mremap(start, size, new_size, flags) });
        }
        // The heap might move a shorter block, and a copy is best made outside the pool's lock.
        let _ = (block, layout, new_size);
        None
    }

    unsafe fn discard(&mut self, start: NonNull<u8>, bytes: usize) -> bool {
        // SAFETY: the same contract.
        unsafe { pages::discard(start, bytes) }
    }
}

#[cfg(all(target_os = "linux", not(miri)))]
fn is_mapped(layout: Layout) -> bool {
    layout.align() <= pages::page_size()
}

#[cfg(all(target_os = "linux", not(miri)))]
fn granted(start: *mut libc::c_void) -> Option<NonNull<u8>> {
    NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED)
}
