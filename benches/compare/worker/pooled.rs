//! Safe handles in a `static` pool with the default lock and a `byte_limit`.

use std::sync::OnceLock;

use segpool::{PoolConfig, RunBuf, SingletonBox, SingletonPool, SingletonRef};

use super::escape::escape;
use super::handles::{self, Plan, Value};

static POOL: OnceLock<SingletonPool> = OnceLock::new();

#[inline(always)]
pub fn buffer<P: SingletonRef>(bytes: usize, pool: P) -> Option<RunBuf<P>> {
    let mut buffer: RunBuf<P> = RunBuf::try_with_capacity_in(bytes, pool).ok()?;
    buffer.push(1);
    escape(buffer.as_ptr());
    Some(buffer)
}

/// The chunk size and the limit follow the plan in `numbers`. Its last words are the most bytes that the
/// pool held, and how many requests it refused.
pub fn serve(contestant: &str, shape: &str, numbers: &[u32]) {
    let config = PoolConfig::new(numbers[4] as usize).byte_limit(numbers[5] as usize);
    let pool: &SingletonPool = POOL.get_or_init(|| SingletonPool::with_config(config));
    let plan: Plan = Plan::new(numbers);
    let refusals: u64 = match contestant {
        "RunBuf" => handles::serve(shape, plan, |bytes| buffer(bytes, pool)),
        "SingletonBox" => handles::serve(shape, plan, |tag| {
            let value = SingletonBox::try_new_in([tag as u64; 6], pool).ok()?;
            escape::<Value>(&*value);
            Some(value)
        }),
        #[cfg(feature = "allocator-api2")]
        "&SingletonPool" => handles::serve(shape, plan, |bytes| {
            let mut vector = allocator_api2::vec::Vec::with_capacity_in(bytes, pool);
            vector.push(1u8);
            escape(vector.as_ptr());
            Some(vector)
        }),
        _ => panic!("no contestant {contestant}"),
    };
    println!("{}\n{refusals}", pool.stats().peak_bytes_held);
}
