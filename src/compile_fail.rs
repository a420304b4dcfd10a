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
