//! What a budget keeps resident, and what else it takes of its process.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io;
use std::sync::Barrier;
use std::time::Duration;

use segpool::{Budget, RunBuf, SingletonBox};

use crate::child::passes_in_children;
use crate::full_cache::full_cache;
use crate::heap::Heap;
use crate::status::{resident_growth, resident_vec, status_bytes};

const MIB: usize = 1 << 20;
/// For tables, and for the test's own thread.
const SLACK: usize = 2 * MIB;

fn alone(body: impl FnOnce()) {
    passes_in_children(&[Heap::TwoLevel], body);
}

fn filled(bytes: usize, budget: &Budget) -> Option<RunBuf<&Budget>> {
    let mut buffer = RunBuf::try_with_capacity_in(bytes, budget).ok()?;
    buffer.resize(bytes, 1);
    Some(buffer)
}

/// Keeps what `piece` gives until it gives nothing, by when the budget is full. At most `most` is resident then,
/// and after they are dropped.
fn fills_within<'b>(
    budget: &'b Budget,
    most: usize,
    piece: impl FnMut() -> Option<RunBuf<&'b Budget>>,
) {
    let mut kept = resident_vec(budget.limit() / 64);
    let growth = resident_growth();
    kept.extend(std::iter::from_fn(piece));
    assert!(budget.used() >= budget.limit() / 8 * 5, "{budget:?}");
    assert!(
        (budget.used() / 2..most + SLACK).contains(&growth()),
        "{}",
        growth()
    );
    kept.clear();
    assert!(growth() < most + SLACK, "{}", growth());
}

#[test]
fn the_first_bytes_of_each_read_are_kept() {
    alone(|| {
        let budget = Budget::new(16 * MIB);
        fills_within(&budget, 24 * MIB, || {
            filled(8 << 10, &budget)?.try_split_to(64).ok()
        });
    });
}

#[test]
fn each_read_is_shrunk_and_kept() {
    alone(|| {
        for (limit, read, kept) in [(16, 8 << 10, 64), (8, 4 << 10, 40), (8, 32 << 10, 4200)] {
            let budget = Budget::new(limit * MIB);
            fills_within(&budget, limit * MIB * 3 / 2, || {
                let mut buffer = filled(read, &budget)?;
                buffer.truncate(kept);
                buffer.shrink_to_fit();
                Some(buffer)
            });
        }
    });
}

#[test]
fn one_record_in_a_hundred_is_kept() {
    alone(|| {
        let budget = Budget::new(if cfg!(debug_assertions) {
            2 * MIB
        } else {
            16 * MIB
        });
        let mut input = RunBuf::new_in(&budget);
        let mut record = || {
            while input.len() < 64 {
                input.read_from(&mut io::repeat(1), 8 << 10).ok()?;
            }
            input.try_split_to(64).ok()
        };
        fills_within(&budget, budget.limit() * 3 / 2, || {
            (0..100).map(|_| record()).last()?
        });
    });
}

#[test]
fn the_end_of_each_read_is_kept_under_a_root_with_no_limit() {
    alone(|| {
        let child = Budget::new(usize::MAX).child(8 * MIB);
        fills_within(&child, 32 * MIB, || {
            let mut buffer = filled(16 << 10, &child)?;
            buffer.advance(buffer.len() - 100);
            buffer.shrink_to_fit();
            Some(buffer)
        });
    });
}

#[test]
fn the_first_page_of_each_large_buffer_is_kept() {
    alone(|| {
        let budget = Budget::new(8 * MIB);
        fills_within(&budget, 12 * MIB, || {
            let mut buffer = filled(4096, &budget)?;
            buffer.try_reserve_exact(MIB).ok()?;
            buffer.try_reserve_exact(2 * MIB).ok()?;
            buffer.shrink_to_fit();
            Some(buffer)
        });
    });
}

#[test]
fn a_spike_goes_back_by_itself_under_a_large_limit() {
    alone(|| {
        for (bytes, spike) in [(1000, 100), (20_000, 200), (100_000, 700), (7 * MIB, 700)] {
            let (budget, count) = (Budget::new(1 << 30), spike * MIB / bytes);
            let mut buffers = resident_vec(count);
            let growth = resident_growth();
            buffers.extend((0..count).map(|_| filled(bytes, &budget)));
            assert!(growth() > spike * MIB / 10 * 9);
            // The factor is prime, so each goes once.
            (0..count).for_each(|turn| buffers[turn * 7919 % count] = None);
            assert!(growth() < 32 * MIB + SLACK, "{} for {bytes}", growth());
        }
    });
}

#[test]
fn free_pages_make_way_for_what_is_prepaid() {
    alone(|| {
        let (budget, growth) = (Budget::new(16 * MIB), resident_growth());
        let fill = |budget| {
            drop(Vec::from_iter(std::iter::from_fn(|| {
                filled(50_000, budget)
            })))
        };
        fill(&budget);
        assert!(growth() > 15 * MIB);
        let elsewhere = budget.prepay(16 * MIB).unwrap();
        assert!(16 * MIB + growth() < 24 * MIB + SLACK, "{}", growth());
        fill(&elsewhere);
        assert!(16 * MIB + growth() < 24 * MIB + SLACK, "{}", growth());
    });
}

#[test]
fn free_pages_make_way_however_a_reservation_grows() {
    alone(|| {
        let (budget, growth) = (Budget::new(16 * MIB), resident_growth());
        for overdraws in [false, true] {
            drop(Vec::from_iter(std::iter::from_fn(|| {
                filled(50_000, &budget)
            })));
            let mut elsewhere = budget.reserve(0).unwrap();
            assert!(growth() > 15 * MIB);
            match overdraws {
                true => elsewhere.overdraw(16 * MIB),
                false => (0..4096).for_each(|_| elsewhere.try_grow(4096).unwrap()),
            }
            assert!(16 * MIB + growth() < 24 * MIB + SLACK, "{}", growth());
        }
    });
}

#[test]
fn tiny_frames_that_are_each_waited_for_are_kept() {
    alone(|| {
        let budget = Budget::new(16 * MIB);
        let (mut frames, growth) = (resident_vec(16 * MIB / 64), resident_growth());
        while let Ok(paid) = budget.reserve_timeout(20, Duration::ZERO) {
            let mut frame = paid.into_buf().unwrap();
            frame.resize(20, 1);
            frames.push(frame);
        }
        assert_eq!(frames.len(), 16 * MIB / 64);
        assert!(growth() < 24 * MIB + SLACK, "{}", growth());
    });
}

#[test]
fn pages_that_survivors_pinned_go_back_after_them() {
    alone(|| {
        let budget = Budget::new(8 * MIB);
        let mut small = resident_vec(8 * MIB / 64);
        let growth = resident_growth();
        small.extend(std::iter::from_fn(|| filled(64, &budget)));
        let mut turn = 0..;
        small.retain(|_| turn.next().unwrap() % 64 == 0);
        let _large = Vec::from_iter(std::iter::from_fn(|| filled(MIB, &budget)));
        assert!(
            (14 * MIB..16 * MIB + SLACK).contains(&growth()),
            "{}",
            growth()
        );
        small.clear();
        assert!(growth() < 12 * MIB + SLACK / 4, "{}", growth());
    });
}

#[test]
fn a_limit_that_was_once_lowered_leaves_no_trace() {
    alone(|| {
        let (budget, growth) = (Budget::new(90 * MIB), resident_growth());
        let buffers = Vec::from_iter(std::iter::from_fn(|| filled(MIB, &budget)));
        budget.set_limit(MIB);
        budget.set_limit(90 * MIB);
        drop(buffers);
        assert!(growth() < 32 * MIB + SLACK, "{}", growth());
    });
}

#[test]
fn what_was_once_pinned_excuses_nothing_later() {
    alone(|| {
        let (budget, growth) = (Budget::new(256 * MIB), resident_growth());
        let last = filled(2 * MIB, &budget);
        let buffers = Vec::from_iter((0..15).map(|_| filled(16 * MIB, &budget)));
        budget.set_limit(128 * MIB);
        budget.set_limit(256 * MIB);
        for buffer in buffers {
            drop(buffer);
            budget.trim();
        }
        drop(last);
        budget.set_limit(64 << 10);
        assert!(growth() < MIB, "{}", growth());
    });
}

#[test]
fn a_buffer_that_is_dropped_while_the_limit_falls_goes_back() {
    alone(|| {
        let growth = resident_growth();
        for round in 0..100 {
            let (budget, both) = (Budget::new(20 * MIB), Barrier::new(2));
            let buffer = filled(10 * MIB, &budget);
            // These pages keep `set_limit` busy.
            drop(filled(8 * MIB, &budget));
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    both.wait();
                    while budget.limit() > MIB {
                        std::hint::spin_loop();
                    }
                    (0..round % 10 * 200).for_each(|_| std::hint::spin_loop());
                    drop(buffer);
                });
                both.wait();
                std::thread::sleep(Duration::from_millis(1));
                budget.set_limit(MIB);
            });
            assert!(growth() < 3 * MIB / 2 + SLACK, "{}", growth());
        }
    });
}

#[cfg(feature = "allocator-api2")]
#[test]
fn the_pages_that_a_growing_run_has_left_go_back() {
    use allocator_api2::alloc::Allocator;
    alone(|| {
        let (budget, growth) = (Budget::new(16 * MIB), resident_growth());
        let layout = Layout::array::<u8>(16 * MIB).unwrap();
        let run = budget.allocate_zeroed(layout).unwrap().cast::<u8>();
        let stricter = layout.align_to(2 << run.addr().trailing_zeros()).unwrap();
        // SAFETY: it is the budget's, with that layout.
        unsafe { budget.grow(run, layout, stricter) }.unwrap();
        assert!(
            (15 * MIB..24 * MIB + SLACK).contains(&growth()),
            "{}",
            growth()
        );
    });
}

fn faults() -> libc::c_long {
    // SAFETY: all zeros are a valid `rusage`.
    let mut usage = unsafe { std::mem::zeroed() };
    // SAFETY: it is ours to write.
    unsafe { libc::getrusage(libc::RUSAGE_SELF, &mut usage) };
    usage.ru_minflt
}

fn faults_of_a_full_cache(make: impl Fn(usize, &Budget) -> RunBuf<Budget>) -> libc::c_long {
    let (budget, growth, before) = (Budget::new(32 * MIB), resident_growth(), faults());
    let _cache = full_cache(&budget, 200_000, |bytes| {
        let mut value = make(bytes, &budget);
        value.resize(bytes, 1);
        value
    });
    assert!(growth() < 48 * MIB + SLACK, "{}", growth());
    faults() - before
}

#[test]
fn a_full_cache_of_mixed_sizes_seldom_faults_even_if_it_reserves_first() {
    alone(|| {
        let direct =
            faults_of_a_full_cache(|bytes, budget| RunBuf::with_capacity_in(bytes, budget.clone()));
        let reserving = faults_of_a_full_cache(|bytes, budget| {
            budget.reserve(bytes).unwrap().into_buf().unwrap()
        });
        assert!(
            direct < 100_000 && reserving < direct / 4 * 5,
            "{direct} {reserving}"
        );
    });
}

#[test]
fn shorter_buffers_that_take_the_places_of_longer_ones_keep_the_promise() {
    alone(|| {
        let (budget, growth) = (Budget::new(64 * MIB), resident_growth());
        for pages in [11, 12, 13, 14, 16, 18] {
            let mut kept = Vec::new();
            while let Some(longer) = filled(pages * 4096, &budget) {
                drop(longer);
                kept.extend(filled(8 * 4096 + 1, &budget));
            }
            assert!(growth() < 96 * MIB + SLACK, "{} at {pages}", growth());
        }
    });
}

#[test]
fn buffers_in_the_places_of_longer_ones_give_all_of_those_back() {
    alone(|| {
        let (budget, growth) = (Budget::new(4 * MIB), resident_growth());
        for round in 0..5000 {
            // The budget is nearly full and busy, and only a longer run waits.
            let ballast = RunBuf::with_capacity_in(3 * MIB, &budget);
            (0..200).for_each(|_| drop(filled(64, &budget)));
            let bytes = [48 * 512, 16 * 4096][round % 2];
            drop(filled(bytes + bytes / 8, &budget));
            let shorter = || filled(bytes, &budget).unwrap();
            match round % 7 {
                0 => drop(shorter().split_off(bytes / 2)),
                1 => shorter().resize(bytes + 1, 1),
                2 => shorter().reserve_exact(5 * bytes),
                3 => shorter().reserve_exact(bytes / 8),
                4 => {
                    let mut buffer = shorter();
                    buffer.truncate(bytes / 8 * 7);
                    buffer.shrink_to_fit();
                }
                5 => {
                    let mut front = filled(3 * bytes, &budget).unwrap();
                    drop(front.split_off(3 * bytes - (bytes + bytes / 8)));
                    front.unsplit(shorter());
                }
                _ => drop(SingletonBox::from_fn_in(bytes, |_| 1u8, &budget)),
            }
            drop(ballast);
            budget.trim();
        }
        assert!(growth() < MIB / 2, "{}", growth());
    });
}

#[test]
fn growing_by_exact_steps_beside_others_is_linear() {
    alone(|| {
        let (budget, length) = (Budget::new(usize::MAX), 12 * MIB);
        let mut buffers = [(); 4].map(|()| RunBuf::new_in(&budget));
        let (mut others, mut moved) = (Vec::new(), 0);
        for _ in 0..length / 4096 {
            for buffer in &mut buffers {
                let start = buffer.as_ptr();
                buffer.reserve_exact(4096);
                moved += buffer.len() * usize::from(buffer.as_ptr() != start);
                buffer.extend_from_slice(&[1; 4096]);
            }
            others.push(RunBuf::with_capacity_in(40_000, &budget));
            assert!(moved / buffers.len() < 25 * length);
        }
    });
}

#[test]
fn workers_that_take_turns_share_their_free_pages() {
    alone(|| {
        let (budget, growth) = (Budget::new(16 * MIB), resident_growth());
        let (turn, all_done) = (std::sync::Mutex::new(()), std::sync::Barrier::new(8));
        let work = |bytes| {
            let my_turn = turn.lock().unwrap();
            (0..3).for_each(|_| {
                drop(Vec::from_iter(std::iter::from_fn(|| {
                    filled(bytes, &budget)
                })))
            });
            let resident = growth();
            drop(my_turn);
            all_done.wait();
            assert!(resident < 24 * MIB + SLACK, "{resident}");
        };
        std::thread::scope(|scope| (0..8).for_each(|n| _ = scope.spawn(move || work(3000 << n))));
    });
}

#[test]
fn small_budgets_take_no_mappings_of_their_own() {
    let mappings = || {
        std::fs::read_to_string("/proc/self/maps")
            .unwrap()
            .lines()
            .count()
    };
    alone(|| {
        let before = mappings();
        let small = |_| Some(RunBuf::with_capacity_in(100, Budget::new(MIB)));
        let mut buffers = Vec::from_iter((0..160_000).map(small));
        buffers
            .iter_mut()
            .step_by(2)
            .for_each(|buffer| *buffer = None);
        assert!(mappings() < before + 100);
        std::thread::spawn(|| ()).join().unwrap();
    });
}

fn limit_address_space(room: usize) {
    let bytes = (status_bytes("VmSize:") + room) as libc::rlim_t;
    let limit = libc::rlimit {
        rlim_cur: bytes,
        rlim_max: bytes,
    };
    // SAFETY: it only reads `limit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
}

#[test]
fn appending_until_the_system_refuses_takes_few_steps() {
    alone(|| {
        let budget = Budget::new(usize::MAX);
        let (mut buffer, mut growths) = (RunBuf::new_in(&budget), 0);
        limit_address_space(500 * MIB);
        let refusal = loop {
            growths += usize::from(buffer.capacity() - buffer.len() < 100);
            if let Err(refusal) = buffer.try_extend_from_slice(&[1; 100]) {
                break refusal;
            }
        };
        let (len, used) = (buffer.len(), budget.used());
        drop(buffer);
        budget.trim();
        assert!(refusal.limit().is_none() && len > 400 * MIB && used < len + 200);
        assert!(growths < 100, "{growths}");
    });
}

#[test]
fn address_space_passes_from_one_size_to_another() {
    alone(|| {
        let (budget, mut buffers) = (Budget::new(64 * MIB), resident_vec(40_000));
        limit_address_space(100 * MIB);
        for bytes in [2000, 20_000, 200_000, 8 * MIB] {
            buffers.extend(std::iter::from_fn(|| filled(bytes, &budget)));
            let left = budget.available();
            buffers.clear();
            assert!(left < bytes + 64, "{left} for {bytes}");
        }
    });
}

#[test]
fn shrinking_succeeds_when_the_system_has_no_memory() {
    alone(|| {
        let budget = Budget::new(4 * MIB);
        let mut buffer = filled(MIB, &budget).unwrap();
        #[cfg(feature = "allocator-api2")]
        let mut vector = allocator_api2::vec::from_elem_in(1u8, MIB, &budget);
        limit_address_space(0);
        for size in (1..=1024).rev() {
            let layout = Layout::array::<u8>(size).unwrap();
            // SAFETY: the size is not 0.
            while !std::hint::black_box(unsafe { System.alloc(layout) }).is_null() {}
        }
        assert!(filled(100, &budget).is_none());

        buffer.truncate(100);
        buffer.shrink_to_fit();
        #[cfg(feature = "allocator-api2")]
        {
            vector.truncate(100);
            vector.shrink_to_fit();
            assert!(budget.used() == 256 && vector == [1; 100]);
            drop(vector);
        }
        assert!(budget.used() == 128 && buffer == [1; 100]);
        drop(buffer);
        // Every block is empty, so each run went back to where it came from.
        assert!(budget.trim() >= MIB && budget.trim() == 0);
    });
}
