//! The least program that allocates, resizes and frees, for `footprint.sh` to weigh. Each heap has
//! 8 KiB, is locked by a critical section, and is chosen by a feature.
#![no_std]
#![no_main]

extern crate alloc;

use alloc::alloc::{Layout, alloc, dealloc, realloc};
use core::hint::black_box;

#[cfg(feature = "fixed-heap")]
segpool::static_heap! {
    #[global_allocator]
    static HEAP: [u8; 8192], segpool::CriticalSectionLock;
}

#[cfg(not(feature = "fixed-heap"))]
mod other {
    use core::alloc::{GlobalAlloc, Layout};
    use core::mem::MaybeUninit;

    static mut MEMORY: [MaybeUninit<u8>; 8192] = [MaybeUninit::uninit(); 8192];

    /// Blocks of up to 16 KiB, in 16 lists for each power of two.
    #[cfg(feature = "rlsf")]
    static mut STATE: rlsf::Tlsf<'static, u16, u16, 10, 16> = rlsf::Tlsf::new();

    struct Heap;

    #[global_allocator]
    static HEAP: Heap = Heap;

    /// # Safety
    /// It is called once, before any allocation.
    pub unsafe fn start() {
        let memory = &raw mut MEMORY;
        #[cfg(feature = "rlsf")]
        unsafe {
            (*&raw mut STATE).insert_free_block(&mut *memory)
        };
        core::hint::black_box(memory);
    }

    #[cfg(feature = "rlsf")]
    fn with<R>(action: impl FnOnce(&mut rlsf::Tlsf<'static, u16, u16, 10, 16>) -> R) -> R {
        // SAFETY: the section keeps out the only other users.
        critical_section::with(|_| action(unsafe { &mut *&raw mut STATE }))
    }

    #[cfg(feature = "rlsf")]
    unsafe impl GlobalAlloc for Heap {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            with(|heap| heap.allocate(layout)).map_or(core::ptr::null_mut(), |start| start.as_ptr())
        }

        unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
            with(|heap| unsafe {
                heap.deallocate(core::ptr::NonNull::new_unchecked(start), layout.align())
            });
        }

        unsafe fn realloc(&self, start: *mut u8, old: Layout, size: usize) -> *mut u8 {
            let new = unsafe { Layout::from_size_align_unchecked(size, old.align()) };
            with(|heap| unsafe { heap.reallocate(core::ptr::NonNull::new_unchecked(start), new) })
                .map_or(core::ptr::null_mut(), |start| start.as_ptr())
        }
    }

    /// The baseline, which refuses everything.
    #[cfg(not(feature = "rlsf"))]
    unsafe impl GlobalAlloc for Heap {
        unsafe fn alloc(&self, _: Layout) -> *mut u8 {
            core::ptr::null_mut()
        }

        unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
    }
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let [small, large] = black_box([Layout::new::<[u32; 5]>(), Layout::new::<[u32; 50]>()]);
    // SAFETY: the sizes are not 0, and a new heap of 8 KiB has room for them. The baseline is never run.
    unsafe {
        #[cfg(not(feature = "fixed-heap"))]
        other::start();
        let start = black_box(alloc(small));
        let start = black_box(realloc(start, small, large.size()));
        dealloc(start, large);
    }
    firmware::exit(Ok(()))
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    firmware::exit(Err(()))
}
