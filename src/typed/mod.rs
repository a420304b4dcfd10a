//! The typed layer: safe shells over a pool, used through `&self`.

mod management;
mod memory_pool;
mod object_pool;
mod place;
mod pool_box;
mod slice_headers;
mod slots;
mod store;
mod unsize;

pub(crate) use management::management_calls;
pub use memory_pool::MemoryPool;
pub use object_pool::ObjectPool;
pub use pool_box::{PoolBox, TypedPool};
#[doc(hidden)]
pub use unsize::Unsize;
