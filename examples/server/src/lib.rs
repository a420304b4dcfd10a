//! A server whose frames, those of all connections together, stay within one `Budget`.
//!
//! A frame is a length of four bytes, big-endian, and then that many bytes. The answer is a line: `ok` and
//! the frame's CRC-32, or `error:` and the reason, after which the connection is closed.
//!
//! A connection's `FrameReader` waits until its whole frame is paid for, and only then reads it. Meanwhile it holds none of
//! the budget, and TCP holds the client back.
#![forbid(unsafe_code)]

use std::io;
use std::time::Duration;

use segpool::{Budget, FrameReader};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

/// The longest frame, in bytes.
pub const LONGEST_FRAME: usize = 1 << 20;

/// Answers clients for ever. Once a frame is paid for, its client has `patience` to send it.
pub async fn serve(listener: TcpListener, budget: Budget, patience: Duration) -> ! {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                tokio::spawn(converse(socket, budget.child(LONGEST_FRAME), patience));
            }
            Err(error) => {
                eprintln!("cannot accept a client: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn converse(socket: TcpStream, budget: Budget, patience: Duration) -> io::Result<()> {
    let mut frames: FrameReader<TcpStream> = FrameReader::new(socket, budget);
    let error: io::Error = loop {
        match next_checksum(&mut frames, patience).await {
            Ok(Some(checksum)) => {
                let answer: String = format!("ok {checksum:08x}\n");
                frames.get_mut().write_all(answer.as_bytes()).await?;
            }
            Ok(None) => return Ok(()),
            Err(error) => break error,
        }
    };

    // This gives up the memory of an unfinished frame.
    let mut socket: TcpStream = frames.into_inner();
    let answer = format!("error: {error}\n");
    socket.write_all(answer.as_bytes()).await?;
    socket.shutdown().await?;
    // Closing with bytes unread would reset the connection, and the client could lose the answer.
    let mut nowhere = tokio::io::sink();
    timeout(patience, tokio::io::copy(&mut socket, &mut nowhere)).await??;
    Ok(())
}

/// The frame is dropped before its answer is written, so a client that does not read holds nothing.
async fn next_checksum(
    frames: &mut FrameReader<TcpStream>,
    patience: Duration,
) -> io::Result<Option<u32>> {
    // A length above the connection's limit fails at once, instead of waiting.
    if frames.admit_frame().await?.is_none() {
        return Ok(None);
    }
    // Without a deadline, a few silent clients could hold the whole budget.
    let frame = timeout(patience, frames.read_frame()).await??;
    Ok(frame.map(|frame| crc32fast::hash(&frame)))
}
