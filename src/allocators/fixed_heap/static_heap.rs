//! A heap in static memory, declared in safe code.

/// Declares a `static` [`OwnedTwoLevelAllocator`](crate::OwnedTwoLevelAllocator) over `N` bytes of
/// `.bss`, with no `unsafe`.
///
/// `static NAME: [u8; N], L;` gives `NAME` the type `OwnedTwoLevelAllocator<Buffer<'static>, L>`. If
/// interrupt handlers allocate, let `L` be `CriticalSectionLock`.
///
/// ```standalone_crate
/// #![forbid(unsafe_code)]
///
/// segpool::static_heap! {
///     #[global_allocator]
///     static HEAP: [u8; 64 << 10], segpool::DefaultLock;
/// }
///
/// fn main() {
///     let greeting = String::from("from the buffer");
///     assert!(HEAP.stats().bytes_in_use >= greeting.len());
/// }
/// ```
#[macro_export]
macro_rules! static_heap {
    ($($(#[$attribute:meta])* $visibility:vis static $name:ident: [u8; $bytes:expr], $lock:ty;)+) => {$(
        $(#[$attribute])*
        $visibility static $name: $crate::OwnedTwoLevelAllocator<$crate::Buffer<'static>, $lock> = {
            #[repr(C, align(8))]
            struct __SegpoolBlock([::core::mem::MaybeUninit<u8>; $bytes]);
            static mut __SEGPOOL_BLOCK: __SegpoolBlock =
                __SegpoolBlock([::core::mem::MaybeUninit::uninit(); $bytes]);
            // SAFETY: nothing else can name the block, and a `static` is initialised once.
            let bytes = unsafe { &mut *&raw mut __SEGPOOL_BLOCK.0 };
            $crate::OwnedTwoLevelAllocator::with_custom_lock($crate::Buffer::new(bytes))
        };
    )+};
}
