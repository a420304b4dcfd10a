//! The block source over borrowed bytes.

use std::alloc::Layout;
use std::mem::MaybeUninit;

use segpool::{Buffer, Heap, Pool, PoolConfig, UserAllocator};

use crate::model::Filled;
use crate::support::check;

#[repr(align(64))]
struct Bytes([MaybeUninit<u8>; 8192]);

fn bytes() -> Box<Bytes> {
    Box::new(Bytes([MaybeUninit::uninit(); 8192]))
}

#[test]
fn blocks_are_disjoint_and_merge_back_into_the_whole() {
    fn holds(skip: u8, cut: u8, ops: Vec<(u16, u8, u8)>) {
        let mut bytes = bytes();
        let bytes = &mut bytes.0[usize::from(skip)..8192 - usize::from(cut)];
        let range = bytes.as_ptr_range();
        let (low, high) = (range.start.addr(), range.end.addr());
        let mut buffer = Buffer::new(bytes);
        let mut live: Vec<(Filled, Layout)> = Vec::new();
        let give_back = |buffer: &mut Buffer<'_>, (block, layout): (Filled, Layout)| {
            block.check();
            // SAFETY: it is live.
            unsafe { buffer.free(block.start, layout) };
        };
        for (size, choice, action) in ops {
            let size = usize::from(size % 700) + 1;
            let mut layout = Layout::from_size_align(size, 1 << (choice % 8)).unwrap();
            let start = if action % 3 == 0 || live.is_empty() {
                buffer.malloc(layout)
            } else {
                let (old, old_layout) = live.swap_remove(usize::from(choice) % live.len());
                if action % 3 == 1 {
                    give_back(&mut buffer, (old, old_layout));
                    continue;
                }
                layout = Layout::from_size_align(size, old_layout.align()).unwrap();
                // SAFETY: it is live.
                let resized = unsafe { buffer.realloc(old.start, old_layout, size) };
                assert!(size > old.bytes || resized == Some(old.start));
                if let Some(start) = resized {
                    let mut kept = old.part(0, size.min(old.bytes));
                    kept.start = start;
                    kept.check();
                } else {
                    live.push((old, old_layout));
                }
                resized
            };
            if let Some(start) = start {
                let address = start.addr().get();
                assert!(address >= low && address + size <= high && address % layout.align() == 0);
                // SAFETY: it was just handed out.
                live.push((unsafe { Filled::new(start, size) }, layout));
            }
        }
        live.into_iter()
            .for_each(|block| give_back(&mut buffer, block));
        let whole = high - low.next_multiple_of(8);
        assert_eq!(
            buffer.malloc(Layout::from_size_align(whole + 1, 1).unwrap()),
            None
        );
        assert!(
            buffer
                .malloc(Layout::from_size_align(whole, 1).unwrap())
                .is_some()
        );
    }
    check(500, holds as fn(_, _, _));
}

#[test]
fn a_buffer_of_the_announced_size_holds_the_block_again_and_again() {
    let config = PoolConfig::new(40).align(64).next_size(50);
    let mut bytes = bytes();
    let size = config.block_layout(50).unwrap().size();
    let mut pool = Pool::with_allocator(config, Buffer::new(&mut bytes.0[..size]));
    for _ in 0..100 {
        assert_eq!(std::iter::from_fn(|| pool.malloc()).count(), 50);
        assert!(pool.purge_memory());
    }
}

#[test]
fn a_gap_between_blocks_is_filled_to_the_byte() {
    let mut bytes = bytes();
    let mut buffer = Buffer::new(&mut bytes.0[..3 * 80 + 7]);
    let [exact, longer] = [80, 81].map(|size| Layout::from_size_align(size, 1).unwrap());
    let [_, middle, _] = [(); 3].map(|()| buffer.malloc(exact).unwrap());
    // SAFETY: it is live.
    unsafe { buffer.free(middle, exact) };
    assert_eq!(buffer.malloc(longer), None);
    assert_eq!(buffer.malloc(exact), Some(middle));
}

#[test]
fn the_last_block_needs_no_padding_but_starts_in_a_whole_unit() {
    let layout = Layout::from_size_align(4, 64).unwrap();
    for (size, blocks) in [(64 + 7, 1), (64 + 8, 2)] {
        let mut bytes = bytes();
        let mut buffer = Buffer::new(&mut bytes.0[..size]);
        // This leaves one gap, which starts below the second aligned address.
        buffer.malloc(Layout::new::<u64>()).unwrap();
        let more = std::iter::from_fn(|| buffer.malloc(layout)).take(9).count();
        assert_eq!(1 + more, blocks);
    }
}

#[test]
fn a_block_is_resized_where_it_lies_if_there_is_room() {
    let mut bytes = bytes();
    let mut buffer = Buffer::new(&mut bytes.0[..8189]);
    let layout = |size| Layout::from_size_align(size, 16).unwrap();
    let block = buffer.malloc(layout(5000)).unwrap();
    for (size, new_size) in [(5000, 8189), (8189, 8000), (8000, 4096)] {
        // SAFETY: it is live, with `size` bytes.
        let resized = unsafe { buffer.realloc(block, layout(size), new_size) };
        assert_eq!(resized, Some(block));
    }
    assert!(buffer.malloc(layout(8189 - 4096)).is_some());
    // SAFETY: likewise.
    assert_eq!(unsafe { buffer.realloc(block, layout(4096), 4097) }, None);
}

#[test]
fn a_buffer_too_small_for_one_chunk_gives_nothing() {
    let config = PoolConfig::new(16);
    for size in 0..config.block_layout(1).unwrap().size() {
        let mut bytes = bytes();
        assert_eq!(
            Pool::with_allocator(config, Buffer::new(&mut bytes.0[..size])).malloc(),
            None
        );
    }
}

#[test]
fn sources_refuse_empty_blocks() {
    let empty = Layout::new::<()>();
    assert_eq!(Buffer::new(&mut bytes().0).malloc(empty), None);
    assert_eq!(Heap.malloc(empty), None);
    assert_eq!(
        segpool::GlobalSource::new(&std::alloc::System).malloc(empty),
        None
    );
}
