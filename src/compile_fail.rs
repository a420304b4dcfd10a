//! Programs that would be unsound, and so must not compile. Stable rustdoc does not check the
//! error codes; `.ci/unstable` runs these where it does.

/// A box cannot outlive its pool,
/// ```compile_fail,E0597
/// let kept;
/// {
///     let pool = segpool::ObjectPool::new();
///     kept = pool.construct(1);
/// }
/// ```
/// nor can a leaked reference,
/// ```compile_fail,E0505
/// let pool = segpool::MemoryPool::new();
/// let leaked = segpool::PoolBox::leak(pool.new_element(1));
/// drop(pool);
/// *leaked = 2;
/// ```
/// nor a pool its buffer.
/// ```compile_fail,E0597
/// let pool: segpool::ObjectPool<u8, _>;
/// let mut bytes = [core::mem::MaybeUninit::uninit(); 512];
/// pool = segpool::ObjectPool::new_in(segpool::Buffer::new(&mut bytes));
/// ```
mod lifetimes {}

/// Nothing can be cleared
/// ```compile_fail,E0502
/// let mut pool = segpool::ObjectPool::new();
/// let value = pool.construct(1);
/// pool.clear();
/// ```
/// or visited while a box has it.
/// ```compile_fail,E0502
/// let mut pool = segpool::ObjectPool::new();
/// let value = pool.construct(1);
/// pool.iter_mut().count();
/// ```
mod exclusive_calls {}

/// A shorter lifetime cannot be smuggled into a pool,
/// ```compile_fail
/// fn shorten<'p, 'a>(pool: &'p segpool::ObjectPool<&'static str>) -> &'p segpool::ObjectPool<&'a str> {
///     pool
/// }
/// ```
/// ```compile_fail
/// fn shorten<'p, 'a>(pool: &'p segpool::MemoryPool<&'static str>) -> &'p segpool::MemoryPool<&'a str> {
///     pool
/// }
/// ```
/// or into a box,
/// ```compile_fail
/// fn shorten<'p, 'a>(value: segpool::PoolBox<'p, &'static str>) -> segpool::PoolBox<'p, &'a str> {
///     value
/// }
/// ```
/// though the borrow of the pool can shrink.
/// ```
/// fn shorten<'p>(value: segpool::PoolBox<'static, &'static str>) -> segpool::PoolBox<'p, &'static str> {
///     value
/// }
/// ```
mod variance {}

/// What an `ObjectPool` will drop cannot borrow anything that dies first,
/// ```compile_fail,E0597
/// let pool = segpool::ObjectPool::new();
/// let cell = core::cell::RefCell::new(1);
/// segpool::PoolBox::leak(pool.construct(cell.borrow()));
/// ```
/// the pool itself included.
/// ```compile_fail,E0597
/// struct Node<'p>(Option<segpool::PoolBox<'p, Node<'p>>>);
/// let pool = segpool::ObjectPool::new();
/// segpool::PoolBox::leak(pool.construct(Node(Some(pool.construct(Node(None))))));
/// ```
mod drop_order {}

/// A value cannot be pinned where its memory could end after the box was forgotten: in a borrowed
/// pool,
/// ```compile_fail,E0597
/// let pool = segpool::MemoryPool::new();
/// segpool::PoolBox::into_pin(pool.new_element(1));
/// ```
/// ```compile_fail,E0597
/// let pool = segpool::SingletonPool::new(8);
/// segpool::SingletonBox::pin_in(1, &pool);
/// ```
/// or over a borrowed source.
/// ```compile_fail,E0597
/// use segpool::{Buffer, PoolConfig, SingletonBox, SingletonPool};
/// let mut bytes = [core::mem::MaybeUninit::uninit(); 512];
/// let pool = SingletonPool::with_allocator(PoolConfig::new(8), Buffer::new(&mut bytes));
/// SingletonBox::pin_in(1, std::rc::Rc::new(pool));
/// ```
mod pinning {}

/// Neither a buffer
/// ```compile_fail,E0505
/// let pool = segpool::SingletonPool::new(8);
/// let buffer = segpool::RunBuf::new_in(&pool);
/// drop(pool);
/// ```
/// nor a leaked value outlives its pool,
/// ```compile_fail,E0505
/// let pool = segpool::SingletonPool::new(8);
/// let leaked = segpool::SingletonBox::leak(segpool::SingletonBox::new_in(1, &pool));
/// drop(pool);
/// *leaked = 2;
/// ```
/// or that pool's source.
/// ```compile_fail,E0506
/// use segpool::{Buffer, PoolConfig, SingletonBox, SingletonPool};
/// let mut bytes = [core::mem::MaybeUninit::uninit(); 512];
/// let pool = SingletonPool::with_allocator(PoolConfig::new(8), Buffer::new(&mut bytes));
/// let leaked = SingletonBox::leak(SingletonBox::new_in(1, std::rc::Rc::new(pool)));
/// bytes = [core::mem::MaybeUninit::zeroed(); 512];
/// *leaked = 2;
/// ```
mod shared_handles {}

/// `unsize!` does not cast,
/// ```compile_fail,E0308
/// let pool = segpool::MemoryPool::new();
/// segpool::unsize!(pool.new_element(1u8), u64);
/// ```
/// or dereference,
/// ```compile_fail,E0308
/// let pool = segpool::MemoryPool::new();
/// segpool::unsize!(pool.new_element(String::new()), str);
/// ```
/// or shorten a lifetime,
/// ```compile_fail
/// use segpool::PoolBox;
/// fn shorten<'p, 'a>(array: PoolBox<'p, [&'static str; 1]>) -> PoolBox<'p, [&'a str]> {
///     segpool::unsize!(array, [&'a str])
/// }
/// ```
/// or lengthen one,
/// ```compile_fail
/// use {segpool::PoolBox, std::fmt::Debug};
/// fn lengthen<'p>(text: PoolBox<'p, &str>) -> PoolBox<'p, dyn Debug + 'static> {
///     segpool::unsize!(text, dyn Debug)
/// }
/// ```
/// or lend its `unsafe` to the caller.
/// ```compile_fail,E0133
/// let pool = segpool::MemoryPool::new();
/// segpool::unsize!(pool.new_element(*std::ptr::null::<u8>()), dyn std::fmt::Debug);
/// ```
mod unsizing {}
