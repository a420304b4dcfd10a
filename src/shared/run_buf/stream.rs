//! A buffer that is filled at the back and consumed from the front.

use core::mem;
#[cfg(feature = "std")]
use std::io;

use crate::error::or_panic;
use crate::{OutOfMemory, RunBuf, SingletonRef};

/// The most bytes that one `read_from` makes room for, and so zeroes.
#[cfg(feature = "std")]
const LONGEST_READ: usize = 1 << 20;

/// Fewer bytes than this are quicker to copy than to cut out of a buffer that is being consumed.
const SHORT_FRAME: usize = 4096;

/// # As a stream buffer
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
    /// [`split_off`](Self::split_off) does there, or the copy of under 4 KiB.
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
    #[inline]
    #[track_caller]
    pub fn split_to(&mut self, at: usize) -> Self
    where
        P: Clone,
    {
        or_panic(self.try_split_to(at))
    }

    /// Like [`split_to`](Self::split_to), at the same cost, but returns a failure to get memory.
    ///
    /// # Panics
    /// If `at` is greater than the length.
    #[inline]
    #[track_caller]
    pub fn try_split_to(&mut self, at: usize) -> Result<Self, OutOfMemory>
    where
        P: Clone,
    {
        let len = self.len;
        assert!(at <= len, "cannot split at {at} in a buffer of {len} bytes");
        match self.cut_front(at, false) {
            Err(_) => self.cut_front_at_limit(at),
            front => front,
        }
    }

    /// Gives up what has been consumed, which may make room, and cuts in the way that needs the least.
    #[cold]
    fn cut_front_at_limit(&mut self, at: usize) -> Result<Self, OutOfMemory>
    where
        P: Clone,
    {
        self.shrink_to(self.capacity());
        self.cut_front(at, true)
    }

    #[inline]
    fn cut_front(&mut self, at: usize, at_limit: bool) -> Result<Self, OutOfMemory>
    where
        P: Clone,
    {
        let len = self.len;
        // A short front is copied even where that could be spared, so that the room for the next read stays.
        let others: usize = match at_limit {
            true => len - at,
            false => self.run.passed() + self.capacity() - at,
        };
        let in_place: bool = at_limit || self.run.passed() == 0 || !(1..SHORT_FRAME).contains(&at);
        let rest = match in_place.then(|| self.run.split_off(at, at_limit)).flatten() {
            Some(run) => Self { run, len: len - at },
            None if at > others => self.copy_of(&self[at..])?,
            None => return self.copy_of(&self[..at]).inspect(|_| self.advance(at)),
        };
        let mut front = mem::replace(self, rest);
        front.len = at;
        front.shrink_to_fit();
        Ok(front)
    }

    /// Appends what one `read` gives, and says how many bytes that was. 0 is the end of the stream, unless
    /// `at_most` is 0.
    ///
    /// It offers the reader `at_most` bytes, but no more than 1 MiB, and near a limit only what it can get. If
    /// there is no room for even one byte it fails with `ErrorKind::OutOfMemory`, and has read nothing. The
    /// reader's errors, `Interrupted` among them, are passed on. O(the bytes offered), as they are zeroed first.
    ///
    /// Choose `at_most` so that a limit still has room for the copy that [`split_to`](Self::split_to) may make.
    #[cfg(feature = "std")]
    pub fn read_from(
        &mut self,
        reader: &mut (impl io::Read + ?Sized),
        at_most: usize,
    ) -> io::Result<usize> {
        let mut offered = at_most.min(LONGEST_READ);
        while let Err(refusal) = self.try_reserve(offered) {
            offered = (offered / 2).max(self.spare());
            if offered == 0 {
                return Err(refusal.into());
            }
        }
        let room = &mut self.spare_capacity_mut()[..offered];
        room.fill(mem::MaybeUninit::new(0));
        // SAFETY: they have just been initialised.
        let room = unsafe { core::slice::from_raw_parts_mut(room.as_mut_ptr().cast(), offered) };
        let count = reader.read(room)?;
        if count > offered {
            return Err(io::Error::other(
                "the reader claimed more bytes than it was offered",
            ));
        }
        self.len += count;
        Ok(count)
    }
}
