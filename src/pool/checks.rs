//! The checks of a checked build.
//!
//! They need no memory. A chunk in the head of the free list has its bitmap bit set as well, which
//! the index does not notice, because it is only searched when the head is empty.

use core::ptr::NonNull;

use crate::block::{AddressIndex, Block};
use crate::fault::Fault;

/// Reports a fault unless `first` starts `length` chunks that are all in use.
pub(super) fn expect_in_use(tail: &AddressIndex, first: NonNull<u8>, length: usize) {
    let address: usize = first.addr().get();
    let Some((block, index)) = tail.chunk_at(address) else {
        tail.block_of(address)
            .map_or(Fault::Foreign, |_| Fault::Interior)
            .report(address);
    };
    let room: usize = block.chunks() - index;
    match block.first_free_in(index..index + length.min(room)) {
        Some(free) if free > index => {
            Fault::RunIntoFree.report(tail.chunk(block, free).addr().get())
        }
        Some(_) if index < block.handed_out.get() => Fault::DoubleFree.report(address),
        Some(_) => Fault::NeverHandedOut.report(address),
        None if length > room => Fault::RunPastBlock.report(address),
        None => {}
    }
}

/// Reports a fault unless the link of `chunk`, at `position` in the list, is the list's end or
/// another free chunk. A list longer than the pool has a loop.
pub(super) fn expect_sound_link(
    tail: &AddressIndex,
    chunk: NonNull<u8>,
    link: Option<NonNull<u8>>,
    position: usize,
) {
    let is_free = |(block, index): (Block, usize)| block.first_free_in(index..index + 1).is_some();
    let is_sound = |next: NonNull<u8>| tail.chunk_at(next.addr().get()).is_some_and(is_free);
    if position >= tail.capacity() || !link.is_none_or(is_sound) {
        Fault::LinkOverwritten.report(chunk.addr().get());
    }
}

/// Notes that `length` chunks at `first` have been in use.
pub(super) fn note_handed_out(tail: &AddressIndex, first: NonNull<u8>, length: usize) {
    if let Some((block, index)) = tail.chunk_at(first.addr().get()) {
        block
            .handed_out
            .set(block.handed_out.get().max(index + length));
    }
}
