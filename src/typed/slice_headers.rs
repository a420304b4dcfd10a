//! The headers by which an `ObjectPool` tells a slice's chunks from single objects.

use core::cell::Cell;
use core::mem;
use core::ptr::NonNull;

use crate::storage::tree::{self, HIGH, LOW, Node};

/// Starts the run of a slice.
struct Fields {
    /// Its neighbours in the list of new slices, or its children in the tree.
    links: [Cell<Option<Header>>; 2],
    /// 0 while it is in the list.
    height: Cell<u8>,
    len: Cell<usize>,
}

/// Invariant: points at the `Fields` of an enrolled slice. None leaves this file.
#[derive(Clone, Copy)]
struct Header(NonNull<Fields>);

impl Header {
    fn fields(&self) -> &Fields {
        // SAFETY: the invariant on `Header`.
        unsafe { self.0.as_ref() }
    }
}

impl Node for Header {
    fn address(&self) -> usize {
        self.0.addr().get()
    }

    fn child(&self, side: usize) -> Option<Self> {
        self.fields().links[side].get()
    }

    fn set_child(&self, side: usize, child: Option<Self>) {
        self.fields().links[side].set(child);
    }

    fn height(&self) -> u8 {
        self.fields().height.get()
    }

    fn set_height(&self, height: u8) {
        self.fields().height.set(height);
    }
}

/// The slices that are filled and not being dropped. Most are never looked up, so they wait in a
/// list, at O(1), and move to a tree only when a search comes.
pub(super) struct Slices {
    /// Invariant: unless `header_size` is 0, each enrolled slice is in the list or in the tree.
    newest: Cell<Option<Header>>,
    root: Cell<Option<Header>>,
    /// Invariant: 0, or room for `Fields`.
    header_size: usize,
}

impl Slices {
    /// For slices of `T` in slots of this size and alignment. They need no header if their elements can
    /// be taken for single objects: one to a slot, and with nothing to drop.
    #[inline]
    pub(super) fn new<T>(alloc_size: usize, align: usize) -> Self {
        let bare: bool = size_of::<T>() == alloc_size && !mem::needs_drop::<T>();
        Self {
            newest: Cell::new(None),
            root: Cell::new(None),
            header_size: if bare {
                0
            } else {
                size_of::<Fields>().next_multiple_of(align)
            },
        }
    }

    /// The bytes of a run before the slice's first element.
    #[inline]
    pub(super) fn header_size(&self) -> usize {
        self.header_size
    }

    /// # Safety
    /// `run` is aligned for pointers, and its first `header_size` bytes are ours until its length is
    /// set to 0 or all are cleared.
    #[inline]
    pub(super) unsafe fn enrol(&self, run: NonNull<u8>, len: usize) {
        if self.header_size == 0 {
            return;
        }
        let header: Header = Header(run.cast());
        let older: Option<Header> = self.newest.replace(Some(header));
        // SAFETY: the caller's promise, and the invariant on `header_size`.
        unsafe {
            header.0.write(Fields {
                links: [Cell::new(older), Cell::new(None)],
                height: Cell::new(0),
                len: Cell::new(len),
            })
        };
        if let Some(older) = older {
            older.set_child(HIGH, Some(header));
        }
    }

    /// A length of 0 ends the enrolment.
    ///
    /// # Safety
    /// `run` is enrolled.
    #[inline]
    pub(super) unsafe fn set_len(&self, run: NonNull<u8>, len: usize) {
        if self.header_size == 0 {
            return;
        }
        let header: Header = Header(run.cast());
        header.fields().len.set(len);
        if len == 0 {
            self.remove(header);
        }
    }

    fn remove(&self, header: Header) {
        if header.height() > 0 {
            return self.root.set(tree::remove(self.root.get(), header));
        }
        let (older, newer): (Option<Header>, Option<Header>) =
            (header.child(LOW), header.child(HIGH));
        if let Some(older) = older {
            older.set_child(HIGH, newer);
        }
        match newer {
            Some(newer) => newer.set_child(LOW, older),
            None => self.newest.set(older),
        }
    }

    /// The first element and the length of the slice whose header is at `chunk`.
    #[inline]
    pub(super) fn find(&self, chunk: NonNull<u8>) -> Option<(NonNull<u8>, usize)> {
        while let Some(header) = self.newest.get() {
            self.remove(header);
            self.root.set(Some(tree::insert(self.root.get(), header)));
        }
        let header: Header = tree::find(self.root.get(), chunk.addr().get())?;
        // SAFETY: the invariant on `Header`; its run has that many bytes before the elements.
        let first: NonNull<u8> = unsafe { header.0.byte_add(self.header_size) }.cast();
        Some((first, header.fields().len.get()))
    }

    pub(super) fn clear(&self) {
        self.newest.set(None);
        self.root.set(None);
    }
}
