//! What the system says of this process's memory.

#[path = "../../examples/support/process_status.rs"]
mod process_status;

pub use process_status::status_bytes;

/// The bytes by which the resident data has grown since this was called.
pub fn resident_growth() -> impl Fn() -> usize {
    let start = status_bytes("RssAnon:");
    move || status_bytes("RssAnon:").saturating_sub(start)
}

/// An empty vector whose room is resident already, so that filling it does not count.
pub fn resident_vec<T>(capacity: usize) -> Vec<T> {
    let mut items = Vec::<T>::with_capacity(capacity);
    // SAFETY: it is the vector's own room.
    unsafe { items.as_mut_ptr().write_bytes(1, capacity) };
    std::hint::black_box(items)
}
