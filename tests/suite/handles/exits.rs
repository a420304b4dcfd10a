//! `process::exit` from user code that a pool has called. glibc then runs the destructor of a pool in
//! a `thread_local!` on top of that call. Each case runs in a process of its own.

use std::alloc::Layout;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::process;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Mutex;

use segpool::{
    Heap, MemoryPool, NullLock, ObjectPool, PoolBox, PoolConfig, RunBuf, SingletonBox,
    SingletonPool, UserAllocator,
};

const CLEAN_EXIT: i32 = 42;

fn exit<T>() -> T {
    process::exit(CLEAN_EXIT)
}

/// Runs `case` in a child that runs only the calling test.
fn exits_cleanly(case: impl FnOnce()) {
    if std::env::var_os("SEGPOOL_CHILD").is_some() {
        // A child that hangs must fail.
        std::thread::spawn(|| {
            std::thread::sleep(std::time::Duration::from_secs(30));
            process::abort();
        });
        return case();
    }
    let output = crate::this_program::this_program(&[])
        .args([std::thread::current().name().unwrap(), "--exact"])
        .arg("--nocapture")
        .env("SEGPOOL_CHILD", "1")
        .env("ASAN_OPTIONS", "detect_leaks=0")
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(CLEAN_EXIT), "{said}");
}

static ALIVE: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

/// Panics if it is dropped without being alive. Number 0 exits when it is dropped.
#[derive(Debug)]
struct Value(u64);

impl Value {
    const MARK: u64 = 0x5E6_9001_0000;

    fn new(number: usize) -> Self {
        ALIVE.lock().unwrap().insert(Self::MARK + number as u64);
        Self(Self::MARK + number as u64)
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        let was_alive = ALIVE.lock().unwrap().remove(&self.0);
        assert!(was_alive, "dropped twice, or never built");
        if self.0 == Self::MARK {
            exit()
        }
    }
}

fn third_exits(index: usize) -> Value {
    if index == 2 {
        exit()
    } else {
        Value::new(index + 1)
    }
}

fn with_pool(case: impl FnOnce(&ObjectPool<Value>)) {
    thread_local!(static POOL: ObjectPool<Value> = ObjectPool::new());
    exits_cleanly(|| {
        POOL.with(|pool| {
            PoolBox::leak(pool.construct(Value::new(100)));
            case(pool);
        })
    });
}

#[test]
fn in_an_initialiser() {
    with_pool(|pool| drop(pool.construct_with(exit)));
}

#[test]
fn in_an_initialiser_after_a_nested_one_has_returned() {
    with_pool(|pool| {
        pool.construct_with(|| {
            drop(pool.construct_with(|| Value::new(1)));
            exit()
        });
    });
}

#[test]
fn in_the_initialiser_of_a_slice() {
    with_pool(|pool| drop(pool.construct_slice(4, third_exits)));
}

#[test]
fn in_an_iterator_of_known_length() {
    with_pool(|pool| drop(pool.construct_from_iter((0..4).map(third_exits))));
}

#[test]
fn in_an_iterator_of_unknown_length() {
    with_pool(|pool| drop(pool.collect((0..4).filter(|_| true).map(third_exits))));
}

#[test]
fn in_the_destructor_of_a_value() {
    with_pool(|pool| drop(pool.construct(Value::new(0))));
}

#[test]
fn in_the_destructor_of_a_trait_object() {
    with_pool(|pool| {
        drop(segpool::unsize!(
            pool.construct(Value::new(0)),
            dyn std::fmt::Debug
        ))
    });
}

#[test]
fn in_the_destructor_of_a_slice() {
    with_pool(|pool| drop(pool.construct_from_iter([1, 0, 2].map(Value::new))));
}

#[test]
fn in_a_destructor_under_truncate() {
    with_pool(|pool| {
        pool.construct_from_iter([1, 2, 0, 3].map(Value::new))
            .truncate(1)
    });
}

#[test]
fn in_a_destructor_under_clear() {
    thread_local!(static POOL: RefCell<ObjectPool<Value>> = RefCell::default());
    exits_cleanly(|| {
        POOL.with_borrow_mut(|pool| {
            PoolBox::leak(pool.construct_from_iter([1, 0, 2].map(Value::new)));
            PoolBox::leak(pool.construct(Value::new(3)));
            pool.clear();
        })
    });
}

#[test]
fn before_the_pools_owner_visits_and_clears_it() {
    struct Owner<T>(ObjectPool<T>);
    impl<T> Drop for Owner<T> {
        fn drop(&mut self) {
            assert_eq!(self.0.iter_mut().count(), 0, "an empty slot was visited");
            self.0.clear();
        }
    }
    thread_local! {
        static PLAIN: Owner<&'static str> = Owner(ObjectPool::new());
        static VALUES: Owner<Value> = Owner(ObjectPool::new());
    }
    exits_cleanly(|| {
        PLAIN.with(|plain| {
            plain.0.construct_with(|| {
                VALUES.with(|values| {
                    values.0.construct_with(exit);
                    ""
                })
            });
        })
    });
}

/// Exits in its next call once armed, and must not be used after that.
#[derive(Default)]
struct Exiting {
    inside: Cell<bool>,
}

thread_local!(static ARMED: Cell<bool> = const { Cell::new(false) });

impl Exiting {
    fn enter(&self) {
        assert!(!self.inside.get(), "the source was used from inside itself");
        if ARMED.take() {
            std::hint::black_box(&self.inside).set(true);
            exit()
        }
    }
}

// SAFETY: every block comes from `Heap`.
unsafe impl UserAllocator for Exiting {
    fn malloc(&mut self, layout: Layout) -> Option<NonNull<u8>> {
        self.enter();
        Heap.malloc(layout)
    }

    unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) {
        self.enter();
        // SAFETY: the caller's promise.
        unsafe { Heap.free(block, layout) }
    }
}

impl Drop for Exiting {
    fn drop(&mut self) {
        self.enter();
    }
}

thread_local! {
    static OBJECTS: ObjectPool<Value, Exiting> = ObjectPool::default();
    static SLOTS: MemoryPool<u64, 4096, Exiting> = MemoryPool::default();
}

#[test]
fn in_the_source_of_a_growing_pool() {
    exits_cleanly(|| {
        OBJECTS.with(|pool| {
            PoolBox::leak(pool.construct(Value::new(1)));
            ARMED.set(true);
            pool.reserve(1000);
        })
    });
}

#[test]
fn in_the_source_while_a_block_goes_back() {
    exits_cleanly(|| {
        SLOTS.with(|pool| {
            let count = 3 * MemoryPool::<u64>::SLOTS_PER_BLOCK as u64;
            drop(Vec::from_iter(
                (0..count).map(|value| pool.new_element(value)),
            ));
            ARMED.set(true);
            pool.release_memory();
        })
    });
}

#[test]
fn in_the_source_of_a_large_allocation() {
    exits_cleanly(|| {
        SLOTS.with(|pool| {
            PoolBox::leak(pool.new_element(1));
            ARMED.set(true);
            _ = pool.allocate(10_000);
        })
    });
}

#[test]
fn in_the_source_of_a_locked_pool_with_a_box_in_a_thread_local() {
    static POOL: SingletonPool<Exiting> = SingletonPool::with_allocator(
        PoolConfig::new(8),
        Exiting {
            inside: Cell::new(false),
        },
    );
    thread_local! {
        static KEPT: SingletonBox<Value, &'static SingletonPool<Exiting>> =
            SingletonBox::new_in(Value::new(1), &POOL);
    }
    exits_cleanly(|| {
        KEPT.with(|_| ARMED.set(true));
        POOL.reserve(1000);
    });
}

fn unshared_pool() -> SingletonPool<Exiting, NullLock> {
    SingletonPool::with_custom_lock(PoolConfig::new(8), Exiting::default())
}

#[test]
fn in_the_source_of_a_locked_pool_in_a_thread_local() {
    thread_local!(static POOL: SingletonPool<Exiting, NullLock> = unshared_pool());
    exits_cleanly(|| {
        POOL.with(|pool| {
            pool.reserve(1);
            ARMED.set(true);
            pool.reserve(1000);
        })
    });
}

#[test]
fn in_the_source_of_a_locked_pool_that_only_a_buffer_keeps() {
    thread_local! {
        static BUFFER: RefCell<RunBuf<Rc<SingletonPool<Exiting, NullLock>>>> =
            RefCell::new(RunBuf::with_capacity_in(8, Rc::new(unshared_pool())));
    }
    exits_cleanly(|| {
        BUFFER.with_borrow_mut(|buffer| {
            ARMED.set(true);
            buffer.reserve(10_000);
        })
    });
}
