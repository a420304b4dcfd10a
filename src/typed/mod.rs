//! The typed layer: safe shells over a pool, used through `&self`.

mod forwarding;
mod management;
mod memory_pool;
mod object_pool;
mod pool_box;
mod slice_headers;
mod slots;
mod store;
mod unwind;

pub(crate) use forwarding::forward_to_target;
pub(crate) use management::management_calls;
pub use memory_pool::MemoryPool;
pub use object_pool::ObjectPool;
pub use pool_box::{PoolBox, TypedPool};
pub(crate) use unwind::{Finally, fill};
