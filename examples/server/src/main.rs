//! Serves frames on a free port of the loopback interface, and prints its address.
#![forbid(unsafe_code)]

use std::io;
use std::time::Duration;

use segpool::Budget;
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on {}", listener.local_addr()?);
    server::serve(listener, Budget::new(8 << 20), Duration::from_secs(10)).await
}
