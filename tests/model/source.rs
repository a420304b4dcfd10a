//! A block source that places blocks where it is told, refuses on demand and keeps books.

use std::alloc::Layout;
use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::rc::Rc;

use segpool::{Heap, UserAllocator};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    Ascending,
    Descending,
    /// Anywhere, addresses of returned blocks included.
    Scattered,
}

pub const PLACEMENTS: [Placement; 3] = [
    Placement::Ascending,
    Placement::Descending,
    Placement::Scattered,
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Granted(usize, Layout),
    Refused(Layout),
    Returned(usize),
}

pub struct Books {
    pub live: BTreeMap<usize, Layout>,
    pub events: Vec<Event>,
    pub discarded: Vec<std::ops::Range<usize>>,
    pub requests: usize,
    /// The numbers of the requests to refuse, counted from 0.
    pub refused: std::ops::Range<usize>,
    pub largest_block: usize,
    pub budget: usize,
    held: usize,
    placement: Placement,
    arena: NonNull<u8>,
    arena_layout: Layout,
    used: usize,
}

/// Clones share their books, so a test can watch a source that a pool owns.
#[derive(Clone)]
pub struct Source(Rc<RefCell<Books>>);

impl Source {
    pub fn new(placement: Placement) -> Self {
        Self::with_arena(placement, if cfg!(miri) { 1 << 18 } else { 4 << 20 })
    }

    pub fn with_arena(placement: Placement, bytes: usize) -> Self {
        let arena_layout = Layout::from_size_align(bytes, 1 << 16).unwrap();
        Self(Rc::new(RefCell::new(Books {
            live: BTreeMap::new(),
            events: Vec::new(),
            discarded: Vec::new(),
            requests: 0,
            refused: 0..0,
            largest_block: usize::MAX,
            budget: usize::MAX,
            held: 0,
            placement,
            arena: Heap.malloc(arena_layout).unwrap(),
            arena_layout,
            used: 0,
        })))
    }

    pub fn books(&self) -> RefMut<'_, Books> {
        self.0.borrow_mut()
    }

    pub fn refuse_next(&self, count: usize) {
        let mut books = self.books();
        books.refused = books.requests..books.requests.saturating_add(count);
    }

    pub fn take_events(&self) -> Vec<Event> {
        std::mem::take(&mut self.books().events)
    }

    pub fn held(&self) -> usize {
        self.books().held
    }
}

impl Books {
    fn place(&mut self, layout: Layout) -> Option<usize> {
        let (base, size) = (self.arena.addr().get(), self.arena_layout.size());
        let room = size.checked_sub(self.used + layout.size() + layout.align())?;
        let round_down = |address: usize| address & !(layout.align() - 1);
        match self.placement {
            Placement::Ascending => {
                let start = (base + self.used).next_multiple_of(layout.align());
                self.used = start + layout.size() - base;
                Some(start)
            }
            Placement::Descending => {
                let start = round_down(base + size - self.used - layout.size());
                self.used = base + size - start;
                Some(start)
            }
            Placement::Scattered => (0..16)
                .map(|attempt| (self.requests * 16 + attempt) as u64)
                .map(|seed| (seed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 33) as usize % (room + 1))
                .map(|offset| round_down(base + layout.align() + offset))
                .find(|&start| {
                    let below = self.live.range(..start + layout.size()).next_back();
                    below.is_none_or(|(other, other_layout)| other + other_layout.size() <= start)
                }),
        }
    }
}

// SAFETY: blocks are disjoint, aligned parts of an arena that lives as long as any clone.
unsafe impl UserAllocator for Source {
    fn malloc(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        let mut books = self.books();
        let allowed = !books.refused.contains(&books.requests)
            && layout.size() <= books.largest_block.min(books.budget - books.held);
        books.requests += 1;
        let Some(start) = allowed.then(|| books.place(layout)).flatten() else {
            books.events.push(Event::Refused(layout));
            return None;
        };
        books.held += layout.size();
        books.live.insert(start, layout);
        books.events.push(Event::Granted(start, layout));
        Some(books.arena.with_addr(start.try_into().unwrap()))
    }

    unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) {
        let mut books = self.books();
        let granted = books.live.remove(&block.addr().get());
        assert_eq!(
            granted,
            Some(layout),
            "a block comes back once, with its layout"
        );
        books.held -= layout.size();
        books.events.push(Event::Returned(block.addr().get()));
        // Spoil the trailer, so that a pool which reads it again goes wrong at once.
        let spoilt = layout.size().min(4096);
        // SAFETY: the block is ours again.
        unsafe { block.add(layout.size() - spoilt).write_bytes(0xDD, spoilt) };
    }

    unsafe fn discard(&mut self, start: NonNull<u8>, bytes: usize) -> bool {
        self.books()
            .discarded
            .push(start.addr().get()..start.addr().get() + bytes);
        // SAFETY: their contents are not needed.
        unsafe { start.write_bytes(0xDD, bytes) };
        true
    }
}

impl Drop for Books {
    fn drop(&mut self) {
        // SAFETY: `with_arena` got it with this layout.
        unsafe { Heap.free(self.arena, self.arena_layout) };
        assert!(
            self.live.is_empty() || std::thread::panicking(),
            "blocks never came back"
        );
    }
}
