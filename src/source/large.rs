//! Allocations that go straight to a source, remembered so that none outlives its owner.

use core::alloc::Layout;
use core::cell::Cell;
use core::ptr::NonNull;

use super::UserAllocator;
use crate::fault::Fault;
use crate::storage::tree::{self, Node};

/// Follows the allocation's own bytes.
struct Fields {
    children: [Cell<Option<Record>>; 2],
    height: Cell<u8>,
    start: NonNull<u8>,
    /// What the source was asked for, these fields included.
    outer: Layout,
}

/// Invariant: points at the `Fields` of an allocation that has not gone back to the source.
#[derive(Clone, Copy)]
struct Record(NonNull<Fields>);

impl Record {
    fn fields(&self) -> &Fields {
        // SAFETY: the invariant on `Record`.
        unsafe { self.0.as_ref() }
    }
}

impl Node for Record {
    fn address(&self) -> usize {
        self.fields().start.addr().get()
    }

    fn child(&self, side: usize) -> Option<Self> {
        self.fields().children[side].get()
    }

    fn set_child(&self, side: usize, child: Option<Self>) {
        self.fields().children[side].set(child);
    }

    fn height(&self) -> u8 {
        self.fields().height.get()
    }

    fn set_height(&self, height: u8) {
        self.fields().height.set(height);
    }
}

/// A set of allocations. Its owner passes the same source every time, and calls `free_all` in the
/// end. Each call is O(log allocations).
pub(crate) struct LargeSet {
    root: Option<Record>,
    count: usize,
    bytes: usize,
}

// SAFETY: the records belong to this set alone.
unsafe impl Send for LargeSet {}

fn outer_layout(layout: Layout) -> Option<Layout> {
    Some(layout.extend(Layout::new::<Fields>()).ok()?.0)
}

impl LargeSet {
    pub(crate) const fn new() -> Self {
        Self {
            root: None,
            count: 0,
            bytes: 0,
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// The bytes held from the source.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn contains(&self, address: usize) -> bool {
        tree::last_up_to(self.root, address).is_some_and(|record| address < record.0.addr().get())
    }

    /// Whether `start` is a whole allocation of this set, made for `layout`.
    #[cfg(feature = "std")]
    pub(crate) fn has(&self, start: NonNull<u8>, layout: Layout) -> bool {
        tree::find(self.root, start.addr().get())
            .is_some_and(|record| Some(record.fields().outer) == outer_layout(layout))
    }

    pub(crate) fn malloc(
        &mut self,
        layout: Layout,
        source: &mut impl UserAllocator,
    ) -> Option<NonNull<u8>> {
        let outer: Layout = outer_layout(layout)?;
        let start: NonNull<u8> = source.malloc(outer)?;
        // SAFETY: the source has just given it.
        unsafe { self.remember(start, outer) };
        Some(start)
    }

    /// # Safety
    /// `start` is one of this set's allocations and is not used again.
    pub(crate) unsafe fn free(&mut self, start: NonNull<u8>, source: &mut impl UserAllocator) {
        let (start, outer) = self.forget(start);
        // SAFETY: the source gave it with this layout.
        unsafe { source.free(start, outer) }
    }

    /// # Safety
    /// `start` is one of this set's allocations and, on success, is not used again. It was made
    /// with the alignment of `layout`.
    pub(crate) unsafe fn realloc(
        &mut self,
        start: NonNull<u8>,
        layout: Layout,
        source: &mut impl UserAllocator,
    ) -> Option<NonNull<u8>> {
        let wanted: Layout = outer_layout(layout)?;
        let (start, outer) = self.forget(start);
        // SAFETY: the source gave it with `outer`, and `wanted` has the same alignment.
        let moved: Option<NonNull<u8>> = unsafe { source.realloc(start, outer, wanted.size()) };
        let (start, outer) = moved.map_or((start, outer), |moved| (moved, wanted));
        // SAFETY: whichever of the two is live.
        unsafe { self.remember(start, outer) };
        moved
    }

    /// # Safety
    /// None of the allocations is used again.
    pub(crate) unsafe fn free_all(&mut self, source: &mut impl UserAllocator) {
        while let Some(record) = self.root {
            // SAFETY: the caller's promise.
            unsafe { self.free(record.fields().start, source) };
        }
    }

    /// # Safety
    /// `start` is ours and fits `outer`, which `outer_layout` gave.
    unsafe fn remember(&mut self, start: NonNull<u8>, outer: Layout) {
        // SAFETY: `outer` ends with room for aligned `Fields`.
        let fields: NonNull<Fields> =
            unsafe { start.add(outer.size() - size_of::<Fields>()) }.cast();
        // SAFETY: as above.
        unsafe {
            fields.write(Fields {
                children: Default::default(),
                height: Cell::new(0),
                start,
                outer,
            })
        };
        self.root = Some(tree::insert(self.root, Record(fields)));
        self.count += 1;
        self.bytes += outer.size();
    }

    /// Returns the source's own pointer, since the caller's may cover less, and its layout.
    fn forget(&mut self, start: NonNull<u8>) -> (NonNull<u8>, Layout) {
        let address: usize = start.addr().get();
        let record: Record =
            tree::find(self.root, address).unwrap_or_else(|| Fault::UnknownLarge.report(address));
        self.root = tree::remove(self.root, record);
        self.count -= 1;
        self.bytes -= record.fields().outer.size();
        (record.fields().start, record.fields().outer)
    }
}
