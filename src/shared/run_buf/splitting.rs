//! Consuming a buffer from the front, cutting it and joining it again.

use core::mem;

use crate::error::or_panic;
use crate::{OutOfMemory, RunBuf, SingletonRef};

/// Fewer bytes than this are quicker to copy than to cut out of a buffer.
const SHORT_FRAME: usize = 4096;

/// # Consuming, cutting and joining
impl<P: SingletonRef> RunBuf<P> {
    /// Drops the first `count` bytes. O(1).
    ///
    /// The buffer keeps their room, which still counts against a limit, until [`reserve`](Self::reserve) uses it
    /// again or [`shrink_to_fit`](Self::shrink_to_fit) gives it back. If no capacity is left, it all goes back.
    ///
    /// # Panics
    /// If `count` is greater than the length.
    #[inline]
    #[track_caller]
    pub fn advance(&mut self, count: usize) {
        let len = self.len;
        assert!(
            count <= len,
            "cannot advance by {count} in a buffer of {len} bytes"
        );
        self.len -= count;
        self.run.skip(count);
    }

    /// Moves the first `at` bytes to a buffer of their own, which holds only the chunks that they lie in.
    /// So a frame that is kept does not keep the rest of what was read with it.
    ///
    /// It copies the front to a new run, and then does what [`advance`](Self::advance) does. If the front is most
    /// of the buffer's room, or the limit has none for it, it may copy the rest instead, and this buffer loses its
    /// spare capacity. Where a chunk ends at `at` it needs no room under a limit, and costs what
    /// [`split_off`](Self::split_off) does there, or the copy of under 4 KiB. Nor does it need room if the spare
    /// capacity has whole chunks for the front, which it then gives up.
    ///
    /// ```
    /// use segpool::{Budget, RunBuf};
    ///
    /// let budget = Budget::new(1 << 20);
    /// let (mut socket, mut input) = (&b"\x05hello\x05world"[..], RunBuf::new_in(&budget));
    /// input.read_from(&mut socket, 4096)?;
    ///
    /// let length = usize::from(input[0]);
    /// input.advance(1);
    /// let frame = input.try_split_to(length)?;
    /// assert_eq!((&frame[..], &input[..]), (&b"hello"[..], &b"\x05world"[..]));
    ///
    /// drop(input);
    /// assert_eq!(budget.used(), 64);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Panics
    /// If `at` is greater than the length, or the pool has no room for a copy.
    #[must_use = "`advance` discards the front without copying it"]
    #[inline(always)]
    #[track_caller]
    pub fn split_to(&mut self, at: usize) -> Self {
        or_panic(self.try_split_to(at))
    }

    /// Like [`split_to`](Self::split_to), at the same cost, but returns a failure to get memory.
    ///
    /// # Panics
    /// If `at` is greater than the length.
    #[inline(always)]
    #[track_caller]
    pub fn try_split_to(&mut self, at: usize) -> Result<Self, OutOfMemory> {
        let len = self.len;
        assert!(at <= len, "cannot split at {at} in a buffer of {len} bytes");
        // A short front is copied even where that could be spared, so that the room for the next read stays.
        let is_short: bool = (1..SHORT_FRAME).contains(&at);
        let cut = match !is_short && self.run.ends_chunk(at) || at > self.bytes_held() - at {
            true => self.cut_front(at, false).ok(),
            false => self.copy_front(at).ok(),
        };
        cut.map_or_else(|| self.cut_front_at_limit(at), Ok)
    }

    #[inline(always)]
    fn copy_front(&mut self, at: usize) -> Result<Self, OutOfMemory> {
        let front: Self = self.copy_of(&self[..at])?;
        self.advance(at);
        Ok(front)
    }

    /// Gives up what has been consumed, which may make room, and cuts in the way that needs the least. The last
    /// resort is to copy the front to the buffer's own spare chunks.
    #[cold]
    fn cut_front_at_limit(&mut self, at: usize) -> Result<Self, OutOfMemory> {
        self.shrink_to(self.capacity());
        self.cut_front(at, true).or_else(|refusal| {
            let run = self.run.split_spare(self.spare(), at).ok_or(refusal)?;
            let mut front: Self = Self { run, len: 0 };
            front.extend_from_slice(&self[..at]);
            self.advance(at);
            Ok(front)
        })
    }

    /// Cuts in place if it can, and otherwise copies the smaller side. Unless it is `at_limit`, spare room counts as
    /// part of the rest.
    #[inline(never)]
    fn cut_front(&mut self, at: usize, at_limit: bool) -> Result<Self, OutOfMemory> {
        let len: usize = self.len;
        let others: usize = if at_limit { len } else { self.bytes_held() } - at;
        let rest: Self = match self.run.split_off(at, at_limit) {
            Some(run) => Self { run, len: len - at },
            None if at > others => self.copy_of(&self[at..])?,
            None => return self.copy_front(at),
        };
        let mut front: Self = mem::replace(self, rest);
        front.len = at;
        front.shrink_to_fit();
        Ok(front)
    }

    /// Moves the bytes from `at` on to a buffer of their own.
    ///
    /// If a chunk ends at `at`, as one does at each multiple of the pool's
    /// [`alloc_size`](crate::SingletonPool::alloc_size) until the front is moved, this is
    /// O(1) and needs no room under a limit: the new buffer takes over the chunks from there on, spare ones too.
    /// A budget needs no room either, but may copy the smaller side or one of under 32 KiB; see [the type](Self).
    /// Anywhere else the bytes are copied to a new run, and this buffer keeps its capacity.
    ///
    /// # Panics
    /// If `at` is greater than the length, or the pool has no room for a copy.
    #[must_use = "`truncate` discards the tail without copying it"]
    #[track_caller]
    pub fn split_off(&mut self, at: usize) -> Self {
        or_panic(self.try_split_off(at))
    }

    /// Like [`split_off`](Self::split_off), at the same cost, but returns a failure to get memory.
    ///
    /// # Panics
    /// If `at` is greater than the length.
    #[track_caller]
    pub fn try_split_off(&mut self, at: usize) -> Result<Self, OutOfMemory> {
        let len: usize = self.len;
        assert!(at <= len, "cannot split at {at} in a buffer of {len} bytes");
        let tail: Self = match self.run.split_off(at, true) {
            Some(run) => Self { run, len: len - at },
            None => self.copy_of(&self[at..])?,
        };
        self.len = at;
        Ok(tail)
    }

    /// Appends the bytes of `other`, which undoes a cut. If both are of one pool or budget, and this one is empty or
    /// they are the two sides of a cut that copied nothing, it takes over the chunks: that is O(1) and needs no
    /// room under a limit. Otherwise it costs an [`extend_from_slice`](Self::extend_from_slice).
    ///
    /// # Panics
    /// If the pool has no room for a copy.
    #[track_caller]
    pub fn unsplit(&mut self, other: Self) {
        or_panic(self.try_unsplit(other));
    }

    /// Like [`unsplit`](Self::unsplit), at the same cost, but returns the failure, and `other` in it.
    pub fn try_unsplit(&mut self, mut other: Self) -> Result<(), OutOfMemory<Self>> {
        if self.spare() == 0 && self.run.join(&mut other.run).is_some() {
            self.len += mem::take(&mut other.len);
        } else if self.is_empty() && !other.is_empty() && self.run.is_beside(&other.run) {
            *self = other;
        } else if let Err(refusal) = self.try_extend_from_slice(&other) {
            return Err(refusal.with(other));
        }
        Ok(())
    }
}
