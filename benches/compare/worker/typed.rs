//! The typed pools and their Rust peers, holding 32-byte values.

use segpool::{MemoryPool, ObjectPool, SingletonBox, SingletonPool};

use super::loops::{Chunks, escape, serve_chunks};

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

pub fn serve(contestant: &str, order: &[u32]) {
    match contestant {
        "ObjectPool" => {
            let pool: ObjectPool<Value> = ObjectPool::new();
            serve_chunks(Boxes(|value| pool.construct(value)), order);
        }
        "MemoryPool" => {
            let pool: MemoryPool<Value> = MemoryPool::new();
            serve_chunks(Boxes(|value| pool.new_element(value)), order);
        }
        "SingletonBox" => {
            static POOL: SingletonPool = SingletonPool::new(size_of::<Value>());
            serve_chunks(Boxes(|value| SingletonBox::new_in(value, &POOL)), order);
        }
        "shared_arena" => {
            let pool: shared_arena::Pool<Value> = shared_arena::Pool::new();
            serve_chunks(Boxes(|value| pool.alloc(value)), order);
        }
        "Box" => serve_chunks(Boxes(Box::new), order),
        "slab" => serve_chunks(slab::Slab::new(), order),
        _ => panic!("no contestant {contestant}"),
    }
}
