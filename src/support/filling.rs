//! Building a slice from user code, in memory that can grow.

use core::alloc::Layout;
use core::iter::successors;
use core::mem::ManuallyDrop;
use core::ptr::NonNull;

use crate::OutOfMemory;

/// Memory that can grow. It drops nothing that is put in it.
///
/// # Safety
/// Once `grow_to` has succeeded, `start` is aligned as that call asked, and is this value's own for
/// `capacity` bytes, which is no fewer than it asked. The bytes it had before are still at the front.
/// A call that fails changes nothing.
pub(crate) unsafe trait Room {
    fn start(&self) -> NonNull<u8>;

    fn capacity(&self) -> usize;

    fn grow_to(&mut self, layout: Layout) -> Result<(), OutOfMemory>;
}

/// Adds `step` bytes to `room`, or if that is refused a half, a quarter and so on, down to just what is
/// `needed`. Going straight to that would ask a nearly full pool again for every item.
pub(crate) fn grow_generously(
    room: &mut impl Room,
    step: usize,
    needed: Layout,
) -> Result<(), OutOfMemory> {
    let capacity: usize = room.capacity();
    let grown: bool = successors(Some(step), |&added| (added > 0).then_some(added / 2))
        .map(|added| capacity.saturating_add(added))
        .take_while(|&bytes| bytes > needed.size())
        .filter_map(|bytes| Layout::from_size_align(bytes, needed.align()).ok())
        .any(|layout| room.grow_to(layout).is_ok());
    if grown { Ok(()) } else { room.grow_to(needed) }
}

/// Invariant: these values are initialised, and no one else will drop them.
struct Filled<T>(NonNull<[T]>);

impl<T> Filled<T> {
    #[inline]
    fn none_at(first: NonNull<T>) -> Self {
        Self(NonNull::slice_from_raw_parts(first, 0))
    }

    /// # Safety
    /// There is room for one more, for as long as this is held.
    #[inline]
    unsafe fn push(&mut self, value: T) {
        let (first, len): (NonNull<T>, usize) = (self.0.cast(), self.0.len());
        // SAFETY: the caller's promise.
        unsafe { first.as_ptr().wrapping_add(len).write(value) };
        self.0 = NonNull::slice_from_raw_parts(first, len + 1);
    }

    /// Gives the values up, once `maker` has been dropped: that is user code too, and may panic.
    #[inline]
    fn finish(self, maker: impl Sized) -> NonNull<[T]> {
        drop(maker);
        ManuallyDrop::new(self).0
    }
}

impl<T> Drop for Filled<T> {
    fn drop(&mut self) {
        // SAFETY: the invariant on `Filled`.
        unsafe { self.0.drop_in_place() }
    }
}

#[inline]
fn array_of<T>(len: usize) -> Result<Layout, OutOfMemory> {
    Layout::array::<T>(len).map_err(|_| OutOfMemory::POOL)
}

/// Writes `init(0)` to `init(len - 1)` at the start of `room`. If one panics, those before it are
/// dropped.
#[inline]
pub(crate) fn fill<T>(
    room: &mut impl Room,
    len: usize,
    mut init: impl FnMut(usize) -> T,
) -> Result<NonNull<[T]>, OutOfMemory> {
    room.grow_to(array_of::<T>(len)?)?;
    let mut filled: Filled<T> = Filled::none_at(room.start().cast());
    for index in 0..len {
        let value: T = init(index);
        // SAFETY: the room fits `len` of them.
        unsafe { filled.push(value) };
    }
    Ok(filled.finish(init))
}

/// Moves `items` to the start of `room`, which is left alone if there are none. After a failure or
/// a panic, those taken so far have been dropped.
pub(crate) fn gather<T>(
    room: &mut impl Room,
    mut items: impl Iterator<Item = T>,
) -> Result<NonNull<[T]>, OutOfMemory> {
    let mut filled: Filled<T> = Filled::none_at(NonNull::dangling());
    let mut fitting: usize = 0;
    while let Some(item) = items.next() {
        let len: usize = filled.0.len();
        if len == fitting {
            let coming: usize = items.size_hint().0.saturating_add(1);
            let needed: Layout = array_of::<T>(len.checked_add(coming).ok_or(OutOfMemory::POOL)?)?;
            grow_generously(room, room.capacity(), needed)?;
            filled.0 = NonNull::slice_from_raw_parts(room.start().cast(), len);
            fitting = room
                .capacity()
                .checked_div(size_of::<T>())
                .unwrap_or(usize::MAX);
        }
        // SAFETY: the room fits `fitting` of them, which is more than `len`.
        unsafe { filled.push(item) };
    }
    Ok(filled.finish(items))
}
