//! A tree node that is written into raw memory, with a value beside its links.

use core::cell::Cell;
use core::ptr::NonNull;

use super::tree::Node;

/// What lies in memory. Its owner needs this type only to leave room for it.
pub(crate) struct RecordFields<V> {
    children: [Cell<Option<Record<V>>>; 2],
    /// 0 until it joins a tree.
    height: Cell<u8>,
    value: V,
}

/// A handle to such a node. Its key in the tree is its own address.
pub(crate) struct Record<V> {
    /// Invariant: points at initialised fields, which are reached only through shared references.
    fields: NonNull<RecordFields<V>>,
}

impl<V> Record<V> {
    /// Writes a record with no children at `start`. The value is never dropped.
    ///
    /// # Safety
    /// `start` fits `RecordFields<V>`. Those bytes are the record's for as long as any handle to it
    /// is used, which includes the links of other records.
    #[inline]
    pub(crate) unsafe fn write(start: NonNull<u8>, value: V) -> Self {
        let fields: NonNull<RecordFields<V>> = start.cast();
        // SAFETY: the caller's promise.
        unsafe {
            fields.write(RecordFields {
                children: Default::default(),
                height: Cell::new(0),
                value,
            })
        };
        Self { fields }
    }

    /// Another handle to the record at `start`.
    ///
    /// # Safety
    /// `write` put one there, and what it requires still holds.
    #[inline]
    pub(crate) unsafe fn at(start: NonNull<u8>) -> Self {
        Self {
            fields: start.cast(),
        }
    }

    /// The pointer that `write` was given.
    #[inline]
    pub(crate) fn start(self) -> NonNull<u8> {
        self.fields.cast()
    }

    #[inline]
    pub(crate) fn value(&self) -> &V {
        &self.fields().value
    }

    #[inline]
    fn fields(&self) -> &RecordFields<V> {
        // SAFETY: the invariant on `fields`.
        unsafe { self.fields.as_ref() }
    }
}

// Deriving these would ask for `V: Copy`.
impl<V> Clone for Record<V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Record<V> {}

impl<V> Node for Record<V> {
    fn address(&self) -> usize {
        self.fields.addr().get()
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
