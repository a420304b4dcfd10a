//! Receive buffers for a network card, on a budget. The block source registers each block and
//! fills in every buffer's header before the pool sees it.
//!
//! The shape is Ceph's; the operation counts and mixes are ours.

#[path = "support/random.rs"]
mod random;

use std::alloc::Layout;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use random::Random;
use segpool::{Heap, Pool, PoolConfig, Stats, UserAllocator};

const PAYLOAD: usize = 1024;
const FIRST_BLOCK: usize = 8192;
const BUDGET: usize = 32_768;
const CONFIG: PoolConfig = PoolConfig::new(size_of::<Chunk>())
    .align(align_of::<Chunk>())
    .next_size(FIRST_BLOCK)
    .chunk_limit(BUDGET);

#[repr(C)]
struct Chunk {
    /// The pool overwrites a free chunk's first word, so the header starts after it.
    _link: MaybeUninit<usize>,
    header: Header,
    payload: [u8; PAYLOAD],
}

#[derive(Clone, Copy)]
struct Header {
    /// Where the card is to write.
    address: usize,
    /// Counts up through all blocks.
    id: usize,
}

struct Registrar {
    registered: usize,
}

// SAFETY: every block comes from `Heap` and goes back to it.
unsafe impl UserAllocator for Registrar {
    fn malloc(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        let stride: usize = CONFIG.alloc_size()?;
        let block: NonNull<u8> = Heap.malloc(layout)?;
        for index in 0..CONFIG.chunks_in(layout) {
            // SAFETY: the block starts with that many aligned chunks, `stride` bytes apart.
            unsafe {
                let chunk: *mut Chunk = block.add(index * stride).cast().as_ptr();
                let address: usize = (&raw const (*chunk).payload).addr();
                (*chunk).header = Header {
                    address,
                    id: self.registered,
                };
            }
            self.registered += 1;
        }
        Some(block)
    }

    unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) {
        // SAFETY: `block` came from `Heap` with this layout.
        unsafe { Heap.free(block, layout) }
    }
}

struct Message {
    chunk: NonNull<Chunk>,
    fill: u8,
}

fn receive(pool: &mut Pool<Registrar>, fill: u8) -> Option<Message> {
    let chunk: NonNull<Chunk> = pool.malloc()?.cast();
    // SAFETY: the chunk was just taken.
    unsafe { (*chunk.as_ptr()).payload = [fill; PAYLOAD] };
    Some(Message { chunk, fill })
}

/// Checks a message, frees its chunk and returns the chunk's id.
fn finish(pool: &mut Pool<Registrar>, message: Message) -> usize {
    // SAFETY: the chunk is in use; the source wrote its header and `receive` its payload.
    let chunk: &Chunk = unsafe { message.chunk.as_ref() };
    let header: Header = chunk.header;
    assert_eq!(header.address, chunk.payload.as_ptr().addr());
    assert_eq!(chunk.payload, [message.fill; PAYLOAD]);
    // SAFETY: the chunk came from this pool, and its only `Message` ends here.
    unsafe { pool.free(message.chunk.cast()) };
    header.id
}

fn main() {
    let mut pool: Pool<Registrar> = Pool::with_allocator(CONFIG, Registrar { registered: 0 });
    let mut random: Random = Random::new();
    let mut live: Vec<Message> = Vec::new();
    let mut received: usize = 0;

    'budget: loop {
        // Two batches are taken for each one returned, so the budget is reached.
        let taking: bool = random.below(3) > 0;
        for _ in 0..1 + random.below(32) {
            if taking {
                let Some(message) = receive(&mut pool, received as u8) else {
                    break 'budget;
                };
                live.push(message);
                received += 1;
                assert!(live.len() <= BUDGET, "the budget was exceeded");
            } else if !live.is_empty() {
                let index: usize = random.below(live.len() as u32) as usize;
                finish(&mut pool, live.swap_remove(index));
            }
        }
    }

    let stats: Stats = pool.stats();
    assert_eq!(
        (stats.in_use, pool.allocator().registered),
        (BUDGET, BUDGET)
    );
    let mut ids: Vec<usize> = live
        .into_iter()
        .map(|message| finish(&mut pool, message))
        .collect();
    ids.sort_unstable();
    assert!(
        ids.into_iter().eq(0..BUDGET),
        "a registered chunk was not handed out"
    );
    assert!(pool.release_memory());
    assert_eq!(pool.stats().bytes_held, 0);
    println!(
        "{received} messages; all {BUDGET} buffers in use at once, in {} blocks of {} KiB in total",
        stats.blocks,
        stats.bytes_held / 1024
    );
}
