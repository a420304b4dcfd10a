//! Safe handles in a `static` pool with the default lock and a `byte_limit`.

use std::sync::OnceLock;

use segpool::{PoolConfig, RunBuf, SingletonBox, SingletonPool, SingletonRef};

use super::escape::escape;
use super::handles::{self, Plan, Value};

static POOL: OnceLock<SingletonPool> = OnceLock::new();

#[inline(always)]
pub fn written<P: SingletonRef>(mut buffer: RunBuf<P>, bytes: usize, plan: Plan) -> RunBuf<P> {
    match plan.is_written {
        true => buffer.resize(bytes, 1),
        false => buffer.push(1),
    }
    escape(buffer.as_ptr());
    buffer
}

#[inline(always)]
pub fn buffer<P: SingletonRef>(bytes: usize, plan: Plan, pool: P) -> Option<RunBuf<P>> {
    Some(written(
        RunBuf::try_with_capacity_in(bytes, pool).ok()?,
        bytes,
        plan,
    ))
}

/// The size of a chunk follows the plan in `numbers`.
pub fn serve(contestant: &str, shape: &str, numbers: &[u32]) {
    let plan: Plan = Plan::new(numbers);
    let config = PoolConfig::new(numbers[7] as usize).byte_limit(plan.limit);
    let pool: &SingletonPool = POOL.get_or_init(|| SingletonPool::with_config(config));
    match contestant {
        "RunBuf" => handles::serve(
            shape,
            plan,
            #[inline(always)]
            |bytes| buffer(bytes, plan, pool),
        ),
        "SingletonBox" => handles::serve(
            shape,
            plan,
            #[inline(always)]
            |tag| {
                let value = SingletonBox::try_new_in([tag as u64; 6], pool).ok()?;
                escape::<Value>(&*value);
                Some(value)
            },
        ),
        _ => panic!("no contestant {contestant}"),
    }
}
