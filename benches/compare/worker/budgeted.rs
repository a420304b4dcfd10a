//! `Budget` as a contestant. A refusal ends the worker, unless it is what the work looks for.

use std::collections::VecDeque;
use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use segpool::{Budget, OutOfMemory, PoolConfig, RunBuf, SingletonPool, SingletonRef};

use super::handles::{self, Plan, serve_replacing};
use super::pooled::buffer;
use super::protocol::{ready, serve_each};
use super::streams::{READ, Socket, serve_frames, serve_growing};

/// A limit that no work comes near.
const ROOMY: usize = 1 << 30;
/// The size of `Budget::new`'s chunks.
const CHUNK: usize = 64;

type Waiter = Pin<Box<dyn Future<Output = Result<Budget, OutOfMemory>>>>;

fn poll(waiter: &mut Waiter) -> Poll<Result<Budget, OutOfMemory>> {
    (waiter.as_mut()).poll(&mut Context::from_waker(Waker::noop()))
}

fn waiting(budget: &Budget, bytes: usize) -> Waiter {
    let mut waiter: Waiter = Box::pin(budget.prepay_async(bytes));
    assert!(poll(&mut waiter).is_pending());
    waiter
}

/// Each step frees the room for the first of `count` waiters, and adds one at the back.
fn serve_queue(count: usize, steps: usize, join: impl Fn(&Budget) -> Waiter) {
    let budget: Budget = Budget::new(CHUNK);
    let mut served: Option<Budget> = budget.prepay(CHUNK).ok();
    ready();
    let mut queue: VecDeque<Waiter> = (0..count).map(|_| join(&budget)).collect();
    serve_each(|| {
        for _ in 0..steps {
            served = None;
            let Poll::Ready(Ok(paid)) = poll(&mut queue.pop_front().expect("a waiter")) else {
                panic!("the first waiter was not served");
            };
            served = Some(paid);
            queue.push_back(join(&budget));
        }
    });
}

/// Calls on a budget that has `count` children or waiters.
fn serve_crowd(shape: &str, count: usize, steps: usize) {
    let budget: Budget = Budget::new(ROOMY);
    let plan = |live: usize| Plan {
        threads: 1,
        live,
        steps,
        longest: CHUNK,
    };
    // While this lives, nobody can have the whole limit.
    let _held: Budget = budget.prepay(CHUNK).expect("room");
    match shape {
        "children" => serve_replacing(plan(count), |bytes| {
            Some(buffer(bytes, budget.child(CHUNK)).expect("room"))
        }),
        "waiters cancelled" => serve_replacing(plan(count), |_| Some(waiting(&budget, ROOMY))),
        "waiters passed" => {
            let full: Budget = budget.child(CHUNK);
            let _held: Budget = full.prepay(CHUNK).expect("room");
            let _waiters: Vec<Waiter> = (0..count).map(|_| waiting(&full, CHUNK)).collect();
            serve_replacing(plan(1), |bytes| Some(buffer(bytes, &budget).expect("room")));
        }
        "waiters served" => serve_queue(count, steps, |root| waiting(root, CHUNK)),
        "waiters in children" => {
            serve_queue(count, steps, |root| waiting(&root.child(CHUNK), CHUNK));
        }
        _ => panic!("no shape {shape}"),
    }
}

/// A round grows `count` buffers in turn until one is refused. Its last word is the bytes in them.
fn serve_filling(count: u32, limit: u32) {
    let budget: Budget = Budget::new(limit as usize);
    let mut buffers: Vec<_> = (0..count).map(|_| RunBuf::new_in(&budget)).collect();
    let grow = |buffer: &mut RunBuf<_>| buffer.try_extend_from_slice(&[1; 1000]).is_ok();
    ready();
    serve_each(|| while buffers.iter_mut().all(grow) {});
    println!("{}", buffers.iter().map(RunBuf::len).sum::<usize>());
}

fn frames_in(pool: impl SingletonRef + Copy, numbers: &[u32]) {
    let new = || RunBuf::new_in(pool);
    let read = |input: &mut RunBuf<_>, socket: &mut Socket| {
        _ = input.read_from(socket, READ).expect("room")
    };
    serve_frames(numbers, new, read, RunBuf::split_to);
}

pub fn serve(contestant: &str, shape: &str, numbers: &[u32]) {
    static POOL: SingletonPool =
        SingletonPool::with_config(PoolConfig::new(CHUNK).byte_limit(ROOMY));
    match (contestant, shape) {
        ("Budget of 10", _) => serve_crowd(shape, 10, numbers[0] as usize),
        ("Budget of 10,000", _) => serve_crowd(shape, 10_000, numbers[0] as usize),
        ("RunBuf", "frames") => frames_in(&POOL, numbers),
        (_, "frames") => frames_in(&Budget::new(ROOMY), numbers),
        (_, "filling") => serve_filling(numbers[0], numbers[1]),
        (_, "growing") => {
            // A new budget for each round, so that none finds its pages already resident.
            let new = || {
                let budget: Budget = Budget::new(ROOMY);
                std::array::from_fn(|_| RunBuf::new_in(budget.clone()))
            };
            serve_growing(numbers, new, RunBuf::extend_from_slice);
        }
        _ => {
            let budget: Budget = Budget::new(numbers[5] as usize);
            let plan: Plan = Plan::new(numbers);
            let refusals: u64 = match contestant {
                "&Budget" => handles::serve(shape, plan, |bytes| buffer(bytes, &budget)),
                _ => handles::serve(shape, plan, |bytes| buffer(bytes, budget.clone())),
            };
            assert_eq!(refusals, 0);
        }
    }
}
