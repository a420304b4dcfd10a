//! The budget layer: a tree of counters over one ladder of pools.
//!
//! ```text
//! FrameReader          waits for each frame's memory (frames)
//! Reservation          a charge with no memory behind it; `reserving` has the calls that make one and wait
//! Budget (handle)      a clone is another counted reference to the same account
//!  └─ Account          a limit and what is used of it, under a parent or none (accounts)
//!      └─ Tree         what a root and its descendants share:
//!          ├─ Family   which accounts there are, for a `report`
//!          ├─ Lines    who waits, and at which account
//!          └─ Memory   the ladder, and when its free pages go back (memory)
//!              └─ Bands    which rung serves which size (bands); `placing` moves runs between them
//! ```
//!
//! Take a query's budget of 1 MiB under a process's of 8 MiB, and a buffer of 100 bytes in the query.
//! That is two chunks, so 128 is added to the query's counter and then to the process's. Only then is
//! the lowest rung asked, which has no limit of its own. When the buffer is dropped the chunks go back, and 128
//! comes off both counters. If one of those shows that somebody waits there, the waiter is served.

mod accounts;
mod bands;
#[cfg(feature = "tokio")]
mod frames;
mod handle;
mod memory;
mod placing;
mod report;
mod reservation;
mod reserving;
mod runs;
mod sync;

#[cfg(feature = "tokio")]
pub use frames::FrameReader;
pub use handle::Budget;
pub use report::BudgetReport;
pub use reservation::Reservation;
