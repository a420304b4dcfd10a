//! Frames from an `AsyncRead`, each paid for before it is read.

use core::future::poll_fn;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::{fmt, mem};
use std::io::{self, ErrorKind};

use tokio::io::{AsyncRead, ReadBuf};

use super::handle::Budget;
use super::reserving::Reserving;
use crate::RunBuf;

const PREFIX: usize = 4;

enum Stage {
    /// With so many bytes of the prefix read.
    Prefix(usize),
    Waiting(Reserving),
    Body(RunBuf<Budget>),
}

/// Reads frames that each follow their length, which is four bytes, big-endian, and does not count itself.
///
/// If buffers grew as bytes arrived, half-read frames could fill a budget and all wait for each other. So this
/// [waits](Budget::reserve_async) until a whole frame is paid for, and only then reads it. Meanwhile it holds none of the
/// budget, and the transport holds the sender back. A frame that is longer than a limit is an error at once, so give each
/// connection a [child](Budget::child) whose limit is the most that it may hold.
///
/// ```
/// use segpool::{Budget, FrameReader};
/// use std::io::ErrorKind;
///
/// # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
/// let server = Budget::new(8 << 20);
/// let socket = &b"\0\0\0\x05hello\xff\xff\xff\xff"[..];
/// let mut frames = FrameReader::new(socket, server.child(1 << 20));
///
/// assert_eq!(frames.read_frame().await?.unwrap(), b"hello");
/// assert_eq!(frames.read_frame().await.unwrap_err().kind(), ErrorKind::OutOfMemory);
/// # Ok::<(), std::io::Error>(()) })?;
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// It reads nothing beyond the frame, so each takes two reads or more. For small ones, put a `BufReader` under it.
///
/// # Cancelling and errors
/// Its futures may be dropped at any point, as `select!` and `timeout` do, and the next call goes on from there. So it
/// does after an error. Until then the reader keeps its place in the budget's line, or the frame's memory; drop the
/// reader to give those up.
pub struct FrameReader<R> {
    reader: R,
    budget: Budget,
    spare: usize,
    prefix: [u8; PREFIX],
    stage: Stage,
}

impl<R> FrameReader<R> {
    /// Frames from `reader`, in `budget`. O(1).
    pub fn new(reader: R, budget: Budget) -> Self {
        Self {
            reader,
            budget,
            spare: 0,
            prefix: [0; PREFIX],
            stage: Stage::Prefix(0),
        }
    }

    /// Pays for `bytes` of spare capacity with each frame. Appending that much to it cannot be refused, and nor can
    /// [cutting off](RunBuf::split_to) a header that fits in the whole chunks of it. O(1).
    #[must_use]
    pub fn with_spare(self, bytes: usize) -> Self {
        Self {
            spare: bytes,
            ..self
        }
    }

    /// The reader. O(1).
    pub fn get_ref(&self) -> &R {
        &self.reader
    }

    /// The reader, as for writing to a socket. O(1).
    pub fn get_mut(&mut self) -> &mut R {
        &mut self.reader
    }

    /// The reader. What has been read of an unfinished frame is lost. O(1).
    pub fn into_inner(self) -> R {
        self.reader
    }

    fn length(&self) -> usize {
        u32::from_be_bytes(self.prefix) as usize
    }
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    /// The next frame, or `None` if the stream ends before one. It costs a reservation, a run and O(length).
    ///
    /// A frame that can never fit is `ErrorKind::OutOfMemory`, and a stream that ends inside one is `UnexpectedEof`.
    pub async fn read_frame(&mut self) -> io::Result<Option<RunBuf<Budget>>> {
        poll_fn(|context| self.poll_frame(context)).await
    }

    /// Does the first half of [`read_frame`](Self::read_frame), with its errors: reads the next length, and waits until
    /// that much is paid for. Call it first and then `read_frame` with a time-out, so that a silent sender cannot keep the
    /// memory. It costs a reservation and a run.
    pub async fn admit_frame(&mut self) -> io::Result<Option<usize>> {
        poll_fn(|context| self.poll_admission(context)).await
    }

    /// [`read_frame`](Self::read_frame) for a `Stream` or a future that is written by hand, at the same cost.
    pub fn poll_frame(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<Option<RunBuf<Budget>>>> {
        let admitted: Option<usize> = ready!(self.poll_admission(context))?;
        let (Some(length), Stage::Body(frame)) = (admitted, &mut self.stage) else {
            return Poll::Ready(Ok(None));
        };
        while frame.len() < length {
            let reader: Pin<&mut R> = Pin::new(&mut self.reader);
            if ready!(frame.poll_read_from(reader, context, length - frame.len()))? == 0 {
                return Poll::Ready(Err(ErrorKind::UnexpectedEof.into()));
            }
        }
        Poll::Ready(Ok(match mem::replace(&mut self.stage, Stage::Prefix(0)) {
            Stage::Body(frame) => Some(frame),
            _ => None,
        }))
    }

    fn poll_admission(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Option<usize>>> {
        loop {
            self.stage = match self.stage {
                Stage::Prefix(PREFIX) => {
                    let bytes: usize = self.length().saturating_add(self.spare);
                    Stage::Waiting(Reserving::new(&self.budget, bytes))
                }
                Stage::Prefix(filled) => {
                    let mut rest: ReadBuf<'_> = ReadBuf::new(&mut self.prefix[filled..]);
                    ready!(Pin::new(&mut self.reader).poll_read(context, &mut rest))?;
                    match (filled, rest.filled().len()) {
                        (0, 0) => return Poll::Ready(Ok(None)),
                        (_, 0) => return Poll::Ready(Err(ErrorKind::UnexpectedEof.into())),
                        (_, added) => Stage::Prefix(PREFIX.min(filled + added)),
                    }
                }
                Stage::Waiting(ref mut reserving) => {
                    Stage::Body(ready!(reserving.poll(context))?.into_buf()?)
                }
                Stage::Body(_) => return Poll::Ready(Ok(Some(self.length()))),
            };
        }
    }
}

impl<R: fmt::Debug> fmt::Debug for FrameReader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FrameReader")
            .field("reader", &self.reader)
            .field("budget", &self.budget)
            .finish_non_exhaustive()
    }
}
