//! `Budget` as a contestant.

use segpool::{Budget, RunBuf};

use super::handles::{self, Plan};
use super::pooled::{buffer, written};
use super::streams::{READ, Socket, serve_frames, serve_growing, serve_keeping};

/// A limit that no work comes near.
const ROOMY: usize = 1 << 30;

fn serve_handles(contestant: &str, shape: &str, plan: Plan) {
    let budget: Budget = Budget::new(plan.limit);
    let child: Budget = budget.child(plan.limit);
    match contestant {
        "&Budget" => handles::serve(
            shape,
            plan,
            #[inline(always)]
            |bytes| buffer(bytes, plan, &budget),
        ),
        "&Budget/child" => handles::serve(
            shape,
            plan,
            #[inline(always)]
            |bytes| buffer(bytes, plan, &child),
        ),
        "Budget" => handles::serve(
            shape,
            plan,
            #[inline(always)]
            |bytes| buffer(bytes, plan, budget.clone()),
        ),
        #[cfg(feature = "tokio")]
        "Budget/reserved" => handles::serve(
            shape,
            plan,
            #[inline(always)]
            |bytes| {
                Some(written(
                    budget.reserve(bytes).ok()?.into_buf().ok()?,
                    bytes,
                    plan,
                ))
            },
        ),
        _ => panic!("no contestant {contestant}"),
    }
}

fn read(input: &mut RunBuf<&Budget>, socket: &mut Socket) -> Option<()> {
    input.read_from(socket, READ).ok().map(drop)
}

pub fn serve(contestant: &str, shape: &str, numbers: &[u32]) {
    match shape {
        "frames" => {
            let budget: Budget = Budget::new(ROOMY);
            serve_frames(numbers, || RunBuf::new_in(&budget), read, RunBuf::split_to);
        }
        "kept frames" => {
            let budget: Budget = Budget::new(numbers[0] as usize);
            let keep = |input: &mut RunBuf<_>, length: usize| input.try_split_to(length).ok();
            serve_keeping(|| RunBuf::new_in(&budget), read, RunBuf::advance, keep);
        }
        "growing" => {
            // A new budget for each round, so that none finds its pages already resident.
            let new = || {
                let budget: Budget = Budget::new(ROOMY);
                std::array::from_fn(|_| RunBuf::new_in(budget.clone()))
            };
            serve_growing(numbers, new, RunBuf::extend_from_slice);
        }
        _ => serve_handles(contestant, shape, Plan::new(numbers)),
    }
}
