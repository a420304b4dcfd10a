//! Appending what a reader gives.

#[cfg(feature = "tokio")]
use core::{
    pin::Pin,
    task::{Context, Poll},
};
use std::io;

#[cfg(feature = "tokio")]
use tokio::io::{AsyncRead, ReadBuf};

use crate::shared::RunSource;
use crate::{RunBuf, SingletonRef};

/// The most bytes that one read makes room for, and so zeroes.
const LONGEST_READ: usize = 1 << 20;

/// # Reading
impl<P: SingletonRef> RunBuf<P> {
    /// Makes room for up to `at_most` bytes, and says how many. It is 0 only for 0.
    #[inline]
    fn room_to_read(&mut self, at_most: usize) -> io::Result<usize> {
        let mut offered: usize = at_most.min(LONGEST_READ);
        let missing: usize = offered.saturating_sub(self.spare() + self.run.passed());
        // The last of a budget would be given up at the next cut, and the buffer be copied to regain it at each read.
        if (1..=offered / 2).contains(&missing)
            && missing > self.pool().runs().growth_step(usize::MAX)
        {
            offered -= missing;
        }
        while let Err(refusal) = self.try_reserve(offered) {
            offered = (offered / 2).max(self.spare());
            if offered == 0 {
                return Err(refusal.into());
            }
        }
        Ok(offered)
    }

    /// Appends what one `read` gives, and says how many bytes that was. 0 is the end of the stream, unless
    /// `at_most` is 0.
    ///
    /// It offers the reader `at_most` bytes, but no more than 1 MiB, and near a limit what it has or can get. If
    /// there is no room for even one byte it fails with `ErrorKind::OutOfMemory`, and has read nothing. The
    /// reader's errors, `Interrupted` among them, are passed on. Amortised O(1) for each byte read: the room is zeroed
    /// when it is first offered, and later holds what the buffer held there.
    ///
    /// Choose `at_most` so that a limit still has room for the copy that [`split_to`](Self::split_to) may make.
    #[inline]
    pub fn read_from(
        &mut self,
        reader: &mut (impl io::Read + ?Sized),
        at_most: usize,
    ) -> io::Result<usize> {
        let offered: usize = self.room_to_read(at_most)?;
        // SAFETY: the invariant on `len`, and there is room.
        let count: usize = reader.read(unsafe { self.run.initialised(self.len, offered) })?;
        if count > offered {
            return Err(io::Error::other(
                "the reader claimed more bytes than it was offered",
            ));
        }
        self.len += count;
        Ok(count)
    }

    /// Like [`read_from`](Self::read_from), at the same cost, for tokio's readers. A full budget is an error here, where
    /// tokio's own `read_buf` panics. If the future is dropped, nothing has been read.
    ///
    /// It does not wait for memory, and holds its room while it waits for bytes.
    ///
    /// ```
    /// use segpool::{Budget, RunBuf};
    /// use std::io::ErrorKind;
    ///
    /// # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
    /// let budget = Budget::new(64);
    /// let (mut socket, mut input) = (&[7; 100][..], RunBuf::new_in(&budget));
    ///
    /// assert_eq!(input.read_from_async(&mut socket, 4096).await?, 64);
    /// let refused = input.read_from_async(&mut socket, 4096).await.unwrap_err();
    /// assert_eq!((refused.kind(), socket.len()), (ErrorKind::OutOfMemory, 36));
    /// # Ok::<(), std::io::Error>(()) })?;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    #[cfg(feature = "tokio")]
    pub async fn read_from_async(
        &mut self,
        reader: &mut (impl AsyncRead + Unpin + ?Sized),
        at_most: usize,
    ) -> io::Result<usize> {
        core::future::poll_fn(|context| {
            self.poll_read_from(Pin::new(&mut *reader), context, at_most)
        })
        .await
    }

    /// [`read_from_async`](Self::read_from_async) for a future that is written by hand, at the same cost.
    #[cfg(feature = "tokio")]
    pub fn poll_read_from(
        &mut self,
        reader: Pin<&mut (impl AsyncRead + ?Sized)>,
        context: &mut Context<'_>,
        at_most: usize,
    ) -> Poll<io::Result<usize>> {
        let offered: usize = self.room_to_read(at_most)?;
        // SAFETY: the invariant on `len`, and there is room.
        let mut room: ReadBuf<'_> =
            ReadBuf::new(unsafe { self.run.initialised(self.len, offered) });
        let start: *const u8 = room.filled().as_ptr();
        core::task::ready!(reader.poll_read(context, &mut room))?;
        let count: usize = room.filled().len();
        if room.filled().as_ptr() != start || count > offered {
            return Poll::Ready(Err(io::Error::other(
                "the reader filled a buffer of its own",
            )));
        }
        self.len += count;
        Poll::Ready(Ok(count))
    }
}
