//! A pool in static memory, declared in safe code.

use core::alloc::Layout;

use crate::PoolConfig;
use crate::block::{MOST_CHUNKS, block_layout};

/// Declares a `static` [`SingletonPool`](crate::SingletonPool) of exactly `N` chunks, each of which
/// fits a `T`. It needs no heap and no `unsafe`.
///
/// `static NAME: [T; N], L;` gives `NAME` the type `SingletonPool<Buffer<'static>, L>`. The compiler
/// sizes its one block, which lies in `.bss`. For untyped chunks, let `T` be an array of bytes. With
/// `CriticalSectionLock` as `L`, boxes can pass between interrupt handlers and the main program.
/// Attributes apply to `NAME` and not to the block, so for a linker section of your own pass a
/// [`Buffer`](crate::Buffer) by hand.
///
/// ```
/// #![forbid(unsafe_code)]
/// use segpool::{DefaultLock, SingletonBox, static_pool};
///
/// struct Packet([u8; 60]);
///
/// static_pool! {
///     static PACKETS: [Packet; 2], DefaultLock;
/// }
///
/// let take = || SingletonBox::try_new_in(Packet([0; 60]), &PACKETS);
/// let (first, second) = (take(), take());
/// assert!(first.is_ok() && second.is_ok() && take().is_err());
/// drop(first);
/// assert!(take().is_ok());
/// ```
///
/// A pool that could not be built does not compile:
///
/// ```compile_fail,E0080
/// segpool::static_pool! {
///     static NOTHING: [u64; 0], segpool::DefaultLock;
/// }
/// ```
#[macro_export]
macro_rules! static_pool {
    ($($(#[$attribute:meta])* $visibility:vis static $name:ident: [$chunk:ty; $count:expr], $lock:ty;)+) => {$(
        $(#[$attribute])*
        $visibility static $name: $crate::SingletonPool<$crate::Buffer<'static>, $lock> = {
            const __SEGPOOL_PLAN: ($crate::PoolConfig, usize) =
                $crate::PoolConfig::__exactly(::core::alloc::Layout::new::<$chunk>(), $count);
            #[repr(C, align(8))]
            struct __SegpoolBlock<T>([::core::mem::MaybeUninit<T>; 0], [::core::mem::MaybeUninit<u8>; __SEGPOOL_PLAN.1]);
            static mut __SEGPOOL_BLOCK: __SegpoolBlock<$chunk> =
                __SegpoolBlock([], [::core::mem::MaybeUninit::uninit(); __SEGPOOL_PLAN.1]);
            // This does not compile if an attribute has made it thread-local, and so more than one.
            let _ = &raw const $name;
            $crate::SingletonPool::with_custom_lock(
                __SEGPOOL_PLAN.0,
                // SAFETY: no other safe code can reach the block, and a `static` is initialised once.
                $crate::Buffer::new(unsafe { &mut *&raw mut __SEGPOOL_BLOCK.1 }),
            )
        };
    )+};
}

impl PoolConfig {
    /// For `static_pool!`: a config for one block of `count` chunks, and that block's size.
    #[doc(hidden)]
    pub const fn __exactly(chunk: Layout, count: usize) -> (Self, usize) {
        assert!(count > 0, "a static pool needs at least one chunk");
        let config = Self::new(chunk.size()).align(chunk.align());
        // `alloc_size`, which is not `const`. A type's size is already a multiple of its alignment.
        let stride = match chunk.size() {
            0 if chunk.align() > size_of::<usize>() => chunk.align(),
            _ => config.requested_size.next_multiple_of(size_of::<usize>()),
        };
        match block_layout(count, stride, chunk.align()) {
            Some(block) if count <= MOST_CHUNKS => {
                (config.next_size(count).chunk_limit(count), block.size())
            }
            _ => panic!("a static pool of this size is impossible"),
        }
    }
}
