//! The typed pools and their Rust peers, holding 32-byte values.

use std::ptr::NonNull;
use std::sync::Arc;

use segpool::{MemoryPool, ObjectPool, SingletonBox, SingletonPool};

use super::loops::{Chunks, escape, serve_chunks};
use super::protocol::{ready, serve_each};

type Value = [u64; 4];

/// Anything whose handles free their value when dropped.
struct Boxes<F>(F);

impl<F: Fn(Value) -> H, H: std::ops::Deref<Target = Value>> Chunks for Boxes<F> {
    type Handle = H;

    #[inline]
    fn take(&mut self, tag: u64) -> H {
        let handle: H = (self.0)([tag; 4]);
        escape(&raw const *handle);
        handle
    }

    #[inline]
    unsafe fn give(&mut self, handle: H) {
        drop(handle);
    }
}

impl Chunks for slab::Slab<Value> {
    type Handle = usize;

    #[inline]
    fn take(&mut self, tag: u64) -> usize {
        let key: usize = self.insert([tag; 4]);
        // SAFETY: it has just been inserted.
        escape(unsafe { self.get_unchecked(key) });
        key
    }

    #[inline]
    unsafe fn give(&mut self, key: usize) {
        self.remove(key);
    }
}

/// It cannot free one value, so it frees them all at the end of the batch.
impl Chunks for bumpalo::Bump {
    type Handle = NonNull<Value>;

    #[inline]
    fn take(&mut self, tag: u64) -> NonNull<Value> {
        let value: NonNull<Value> = NonNull::from(self.alloc([tag; 4]));
        escape(value.as_ptr());
        value
    }

    #[inline]
    unsafe fn give(&mut self, _: NonNull<Value>) {}

    fn end_batch(&mut self) {
        self.reset();
    }
}

/// A value that keeps a pool of its own alive, as a connection might.
fn in_its_own_pool(value: Value) -> SingletonBox<Value, Arc<SingletonPool>> {
    SingletonBox::new_in(value, Arc::new(SingletonPool::new(size_of::<Value>())))
}

pub fn serve(contestant: &str, shape: &str, numbers: &[u32]) {
    match contestant {
        "ObjectPool" => {
            let pool: ObjectPool<Value> = ObjectPool::new();
            serve_chunks(Boxes(|value| pool.construct(value)), shape, numbers);
        }
        "MemoryPool" => {
            let pool: MemoryPool<Value> = MemoryPool::new();
            serve_chunks(Boxes(|value| pool.new_element(value)), shape, numbers);
        }
        "SingletonBox" if shape == "pools" => {
            let values = || (0..numbers[0]).map(|tag| in_its_own_pool([tag.into(); 4]));
            ready();
            serve_each(|| escape(Vec::from_iter(values()).as_ptr()));
        }
        "SingletonBox" => {
            static POOL: SingletonPool = SingletonPool::new(size_of::<Value>());
            serve_chunks(
                Boxes(|value| SingletonBox::new_in(value, &POOL)),
                shape,
                numbers,
            );
        }
        "shared_arena" => {
            let pool: shared_arena::Pool<Value> = shared_arena::Pool::new();
            serve_chunks(Boxes(|value| pool.alloc(value)), shape, numbers);
        }
        "Box" => serve_chunks(Boxes(Box::new), shape, numbers),
        "slab" => serve_chunks(slab::Slab::new(), shape, numbers),
        "bumpalo" => serve_chunks(bumpalo::Bump::new(), shape, numbers),
        _ => panic!("no contestant {contestant}"),
    }
}
