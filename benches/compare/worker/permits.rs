//! Reservations, beside the permits of tokio's semaphore. Earlier libraries lack both them and this feature.

use std::hint::black_box;

use segpool::Budget;
use tokio::sync::Semaphore;

use super::handles::{Plan, serve_replacing};

const LIMIT: usize = 1 << 30;

pub fn serve(contestant: &str, numbers: &[u32]) {
    let (plan, budget) = (Plan::new(numbers), Budget::new(LIMIT));
    let (child, semaphore) = (budget.child(LIMIT), black_box(Semaphore::new(LIMIT)));
    match contestant {
        "Reservation" => serve_replacing(plan, |bytes| Some(budget.reserve(bytes).expect("room"))),
        "Reservation in a child" => {
            serve_replacing(plan, |bytes| Some(child.reserve(bytes).expect("room")));
        }
        _ => serve_replacing(plan, |bytes| {
            Some(semaphore.try_acquire_many(bytes as u32).expect("room"))
        }),
    }
}
