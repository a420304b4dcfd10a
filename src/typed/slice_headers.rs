//! The headers by which an `ObjectPool` tells a slice's chunks from single objects.

use core::cell::Cell;
use core::ptr::NonNull;

use crate::storage::tree::{self, HIGH, LOW, Node};

/// Starts the run of a slice.
pub(super) struct Fields {
    /// Its neighbours in the list of new slices, or its children in the tree.
    links: [Cell<Option<Header>>; 2],
    /// 0 while it is in the list.
    height: Cell<u8>,
    len: Cell<usize>,
}

/// Invariant: points at the `Fields` of a run that is in use.
#[derive(Clone, Copy)]
pub(super) struct Header(NonNull<Fields>);

impl Header {
    /// # Safety
    /// `Slices::add` was given `run`, and it has not been removed.
    pub(super) unsafe fn at(run: NonNull<u8>) -> Self {
        Self(run.cast())
    }

    fn fields(&self) -> &Fields {
        // SAFETY: the invariant on `Header`.
        unsafe { self.0.as_ref() }
    }

    pub(super) fn len(&self) -> &Cell<usize> {
        &self.fields().len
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

/// The live slices. Most are dropped without ever being looked up, so they wait in a list, at O(1),
/// and move to a tree only when a search comes.
#[derive(Default)]
pub(super) struct Slices {
    newest: Cell<Option<Header>>,
    root: Cell<Option<Header>>,
}

impl Slices {
    /// # Safety
    /// `run` starts with room for `Fields` that is ours until `remove` or `clear`.
    pub(super) unsafe fn add(&self, run: NonNull<u8>, len: usize) {
        let header: Header = Header(run.cast());
        let older: Option<Header> = self.newest.replace(Some(header));
        let links: [Cell<Option<Header>>; 2] = [Cell::new(older), Cell::new(None)];
        // SAFETY: the caller's promise.
        unsafe {
            header.0.write(Fields {
                links,
                height: Cell::new(0),
                len: Cell::new(len),
            })
        };
        if let Some(older) = older {
            older.fields().links[HIGH].set(Some(header));
        }
    }

    pub(super) fn remove(&self, header: Header) {
        if header.height() > 0 {
            return self.root.set(tree::remove(self.root.get(), header));
        }
        let (older, newer): (Option<Header>, Option<Header>) =
            (header.child(LOW), header.child(HIGH));
        if let Some(older) = older {
            older.fields().links[HIGH].set(newer);
        }
        newer
            .as_ref()
            .map_or(&self.newest, |newer| &newer.fields().links[LOW])
            .set(older);
    }

    /// The slice whose run starts at `chunk`.
    pub(super) fn find(&self, chunk: NonNull<u8>) -> Option<Header> {
        while let Some(header) = self.newest.get() {
            self.remove(header);
            self.root.set(Some(tree::insert(self.root.get(), header)));
        }
        tree::find(self.root.get(), chunk.addr().get())
    }

    pub(super) fn clear(&self) {
        self.newest.set(None);
        self.root.set(None);
    }
}
