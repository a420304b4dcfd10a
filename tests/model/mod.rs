//! Operations, and plain models that say what each must do. The property tests and the fuzz target
//! both drive these.

#[cfg(feature = "allocator-api2")]
pub mod allocators;
pub mod families;
pub mod objects;
pub mod pool;
pub mod ranges;
pub mod slots;
pub mod source;
pub mod storage;

/// Something made from four arbitrary bytes.
pub trait Decode: Clone + std::fmt::Debug + 'static {
    fn decode(bytes: [u8; 4]) -> Self;
}

pub fn pick<T: Copy>(choices: &[T], byte: u8) -> T {
    choices[usize::from(byte) % choices.len()]
}

/// A length that is mostly small, and often near a bitmap word or a summary group.
pub fn length(scale: u8, offset: u8) -> usize {
    let near = |edge: usize| edge - 2 + usize::from(offset % 5);
    match scale % 16 {
        0..=6 => usize::from(offset % 6),
        7..=10 => usize::from(offset % 40),
        11 => near(64),
        12 => near(128),
        13 => usize::from(offset),
        14 => near(512),
        _ => near(if cfg!(miri) { 192 } else { 4096 }),
    }
}

/// Memory filled with one byte, which must still be there when it is given back.
#[derive(Clone, Copy, Debug)]
pub struct Filled {
    pub start: std::ptr::NonNull<u8>,
    pub bytes: usize,
    tag: u8,
}

impl Filled {
    /// # Safety
    /// The memory is the caller's for as long as the result is checked.
    pub unsafe fn new(start: std::ptr::NonNull<u8>, bytes: usize) -> Self {
        let tag = (start.addr().get() / 8 % 251) as u8 + 1;
        // SAFETY: the caller's promise.
        unsafe { start.write_bytes(tag, bytes) };
        Self { start, bytes, tag }
    }

    pub fn address(&self) -> usize {
        self.start.addr().get()
    }

    /// The bytes from `from` to `to`.
    pub fn part(&self, from: usize, to: usize) -> Self {
        let start = self.start.map_addr(|address| address.saturating_add(from));
        Self {
            start,
            bytes: to - from,
            ..*self
        }
    }

    pub fn check(&self) {
        // SAFETY: the promise made to `new`.
        let bytes = unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.bytes) };
        let intact = bytes
            .first()
            .is_none_or(|&first| first == self.tag && bytes[1..] == bytes[..self.bytes - 1]);
        assert!(intact, "live memory at {:p} was overwritten", self.start);
    }
}
