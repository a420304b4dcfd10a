//! The system's pages.

use core::ptr::NonNull;

/// A power of two.
pub(crate) fn page_size() -> usize {
    #[cfg(all(unix, feature = "alloc"))]
    // SAFETY: it only reads a setting, which POSIX requires every system to have.
    return unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    #[cfg(not(all(unix, feature = "alloc")))]
    4096
}

/// The start and the size of the whole pages among `bytes` bytes at `start`, if there is one.
pub(crate) fn whole_pages(start: NonNull<u8>, bytes: usize) -> Option<(NonNull<u8>, usize)> {
    let within_page = page_size() - 1;
    let skipped = start.addr().get().wrapping_neg() & within_page;
    let whole = bytes.checked_sub(skipped)? & !within_page;
    (whole > 0).then(|| {
        (
            start.map_addr(|address| address.saturating_add(skipped)),
            whole,
        )
    })
}

/// Gives the memory of whole pages back to the system, which only Linux is asked to take, and says
/// whether it did. They stay mapped.
///
/// # Safety
/// They are the caller's, and their contents are not needed.
#[cfg(feature = "alloc")]
pub(crate) unsafe fn discard(_start: NonNull<u8>, _bytes: usize) -> bool {
    #[cfg(all(target_os = "linux", not(miri)))]
    // SAFETY: this changes nothing but their contents.
    return unsafe { libc::madvise(_start.as_ptr().cast(), _bytes, libc::MADV_DONTNEED) } == 0;
    #[cfg(not(all(target_os = "linux", not(miri))))]
    false
}
