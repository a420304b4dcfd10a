//! `RunBuf` in the terms of the `bytes` crate.

use bytes::buf::UninitSlice;
use bytes::{Buf, BufMut, Bytes};

use crate::{RunBuf, SingletonRef};

/// In a `Budget`, `copy_to_bytes` is a [`split_to`](RunBuf::split_to), so its bytes stay in the budget, and it panics
/// if that refuses, as when it is full or somebody waits. Each `Bytes` also has a record of about 64 bytes on the heap,
/// which no limit counts. To decode a frame, make it `Bytes` first: their pieces share its run, and need neither.
///
/// `Bytes` cannot hold on to a `SingletonPool` that may be borrowed, so there they are a copy on the heap.
impl<P: SingletonRef> Buf for RunBuf<P> {
    #[inline]
    fn remaining(&self) -> usize {
        self.len()
    }

    #[inline]
    fn chunk(&self) -> &[u8] {
        self
    }

    #[inline]
    fn advance(&mut self, count: usize) {
        Self::advance(self, count);
    }

    #[track_caller]
    fn copy_to_bytes(&mut self, len: usize) -> Bytes {
        let Some(owner) = self.pool().owner().filter(|_| len > 0) else {
            let copy: Bytes = Bytes::copy_from_slice(&self[..len]);
            self.advance(len);
            return copy;
        };
        let mut front: Self = self.split_to(len);
        // SAFETY: an owner leads to the same source.
        let run = unsafe { front.run.hand_over(owner) };
        let len: usize = core::mem::take(&mut front.len);
        Bytes::from_owner(RunBuf { run, len })
    }
}

/// It grows as it is written to, and panics if the pool is out of memory: an empty `chunk_mut` would read
/// as the end of a stream. After a [`try_reserve`](RunBuf::try_reserve), that many bytes can be written
/// without one. In place of tokio's `read_buf`, use `read_from_async`, of the `tokio` feature.
// SAFETY: `chunk_mut` is the spare capacity, never empty, and `advance_mut` moves through it.
unsafe impl<P: SingletonRef> BufMut for RunBuf<P> {
    #[inline]
    fn remaining_mut(&self) -> usize {
        isize::MAX.unsigned_abs() - self.len()
    }

    #[inline]
    unsafe fn advance_mut(&mut self, count: usize) {
        assert!(count <= self.spare(), "cannot advance past the capacity");
        // SAFETY: it is within the capacity, and the caller has initialised the bytes.
        unsafe { self.set_len(self.len() + count) }
    }

    #[inline]
    fn chunk_mut(&mut self) -> &mut UninitSlice {
        self.reserve(1);
        self.spare_capacity_mut().into()
    }

    #[inline]
    fn put_slice(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    #[inline]
    fn put_bytes(&mut self, value: u8, count: usize) {
        self.resize(self.len().saturating_add(count), value);
    }
}

/// Shares the bytes where they are, for one small allocation on the heap. The whole run goes back
/// when the last clone or slice is dropped, so [shrink](RunBuf::shrink_to_fit) it first. O(1).
impl<P: SingletonRef + Send + 'static> From<RunBuf<P>> for Bytes {
    fn from(buffer: RunBuf<P>) -> Self {
        Self::from_owner(buffer)
    }
}
