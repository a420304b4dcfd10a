//! The calls that manage a pool's memory, under `Pool`'s names, for every type built on one.

/// Defines the named calls in an `impl` block. Docs before a name are added to that call's own.
///
/// Each is passed to what the type's private `manage` lends to a closure. The exceptions are
/// `reserve`, which needs `try_reserve`, and `blocks`, which needs a private `block_above`.
macro_rules! management_calls {
    ($($(#[$more:meta])* $name:ident),* $(,)?) => {
        $($crate::typed::management_calls!(@define $name $(#[$more])*);)*
    };
    (@define release_memory $(#[$more:meta])*) => {
        $crate::typed::management_calls!(@pass "Returns the empty blocks, and says whether there was one"
            $(#[$more])* release_memory() -> bool);
    };
    (@define trim $(#[$more:meta])*) => {
        $crate::typed::management_calls!(@pass "Gives up empty blocks and whole free pages, and counts their bytes"
            $(#[$more])* trim() -> usize);
    };
    (@define stats $(#[$more:meta])*) => {
        $crate::typed::management_calls!(@pass "Counts what is held and what is in use"
            $(#[$more])* stats() -> $crate::Stats);
    };
    (@define occupancy $(#[$more:meta])*) => {
        $crate::typed::management_calls!(@pass "A map of the used and free stretches"
            $(#[$more])* occupancy() -> $crate::Occupancy);
    };
    (@define validate $(#[$more:meta])*) => {
        $crate::typed::management_calls!(@pass "Scans the bookkeeping"
            $(#[$more])* validate());
    };
    (@define byte_limit $(#[$more:meta])*) => {
        $crate::typed::management_calls!(@pass "The most bytes that may be held from the source"
            $(#[$more])* byte_limit() -> usize);
    };
    (@define set_byte_limit $(#[$more:meta])*) => {
        $crate::typed::management_calls!(@pass "Limits the bytes held from the source"
            $(#[$more])* set_byte_limit(bytes: usize));
    };
    (@define chunk_limit $(#[$more:meta])*) => {
        $crate::typed::management_calls!(@pass "The most chunks that there may be, free or not"
            $(#[$more])* chunk_limit() -> usize);
    };
    (@define set_chunk_limit $(#[$more:meta])*) => {
        $crate::typed::management_calls!(@pass "Limits the number of chunks"
            $(#[$more])* set_chunk_limit(chunks: usize));
    };
    (@define align $(#[$more:meta])*) => {
        $crate::typed::management_calls!(@pass "The alignment that every chunk has"
            $(#[$more])* align() -> usize);
    };
    (@define try_reserve $(#[$more:meta])*) => {
        $crate::typed::management_calls!(@pass "Like [`reserve`](Self::reserve), but returns the failure"
            $(#[$more])* try_reserve(chunks: usize) -> Result<(), $crate::OutOfMemory>);
    };
    (@define reserve $(#[$more:meta])*) => {
        /// Makes sure that at least `chunks` chunks are free; see
        /// [`Pool::reserve`](crate::Pool::reserve), also for the cost.
        ///
        $(#[$more])*
        ///
        /// # Panics
        /// If the pool is out of memory.
        #[track_caller]
        pub fn reserve(&self, chunks: usize) {
            $crate::error::or_panic(self.try_reserve(chunks));
        }
    };
    (@define blocks $(#[$more:meta])*) => {
        /// The blocks, in address order. Each step sees them as they are then, and is O(log blocks).
        ///
        $(#[$more])*
        pub fn blocks(&self) -> impl Iterator<Item = $crate::PodPtr> {
            let mut last: usize = 0;
            core::iter::from_fn(move || {
                self.block_above(last).inspect(|block| last = block.begin().addr().get())
            })
        }
    };
    (@pass $summary:literal $(#[$more:meta])* $name:ident($($argument:ident: $type:ty)?) $(-> $result:ty)?) => {
        #[doc = concat!(
            $summary, "; see [`Pool::", stringify!($name), "`](crate::Pool::", stringify!($name),
            "), also for the cost."
        )]
        #[doc = ""]
        $(#[$more])*
        pub fn $name(&self $(, $argument: $type)?) $(-> $result)? {
            self.manage(|inner| inner.$name($($argument)?))
        }
    };
}

pub(crate) use management_calls;
