//! A server whose frames, those of all connections together, stay within one `Budget`.
//!
//! A frame is a length of four bytes, big-endian, and then that many bytes. The answer is a line: `ok` and
//! the frame's CRC-32, or `error:` and the reason, after which the connection is closed.
//!
//! If buffers grew as bytes arrived, half-read frames could fill the budget and all wait for each other. So
//! a connection waits until its whole frame is paid for, and only then reads it. Meanwhile it holds none of
//! the budget, and TCP holds the client back.
#![forbid(unsafe_code)]

use std::io::{self, ErrorKind};
use std::time::Duration;

use segpool::{Budget, RunBuf};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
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

async fn converse(mut socket: TcpStream, budget: Budget, patience: Duration) -> io::Result<()> {
    let error = loop {
        let length = socket.read_u32().await? as usize;
        // The frame is dropped before the answer is written, so a client that does not read holds nothing.
        let checksum = match read_frame(&mut socket, length, &budget, patience).await {
            Ok(frame) => crc32fast::hash(&frame),
            Err(error) => break error,
        };
        let answer = format!("ok {checksum:08x}\n");
        socket.write_all(answer.as_bytes()).await?;
    };

    let answer = format!("error: {error}\n");
    socket.write_all(answer.as_bytes()).await?;
    socket.shutdown().await?;
    // Closing with bytes unread would reset the connection, and the client could lose the answer.
    let mut nowhere = tokio::io::sink();
    timeout(patience, tokio::io::copy(&mut socket, &mut nowhere)).await??;
    Ok(())
}

async fn read_frame(
    socket: &mut TcpStream,
    length: usize,
    budget: &Budget,
    patience: Duration,
) -> io::Result<RunBuf<Budget>> {
    // A length above the connection's limit fails at once, instead of waiting.
    let paid = budget.prepay_async(length).await?;

    // `read_buf` grows a full buffer, and panics if that is refused. So make the room first, where a
    // refusal is an error, and read only while some is left.
    let mut frame = RunBuf::try_with_capacity_in(length, paid)?;
    // The capacity is whole chunks, so it would take in the start of the next frame.
    let mut body = socket.take(length as u64);
    let fill = async {
        while frame.len() < length {
            if body.read_buf(&mut frame).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(frame)
    };
    // Without a deadline, a few silent clients could hold the whole budget.
    timeout(patience, fill).await?
}
