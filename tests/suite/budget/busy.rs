//! A budget that is busy, so that its threads have shards. A buffer may then lie in a run that is longer than its capacity.

use std::collections::HashSet;
use std::sync::mpsc;

use segpool::{Budget, RunBuf, SingletonBox};

use super::MIB;
use crate::support::check;

type Pair<'b> = (RunBuf<&'b Budget>, Vec<u8>);

/// From 64 bytes to 100 KiB. Half of them are whole pages.
fn size(number: u8) -> usize {
    let bytes = (64 << (number % 11)) * (16 + usize::from(number / 24)) / 16;
    bytes.next_multiple_of(if number % 2 == 0 { 4096 } else { 1 })
}

fn apply<'b>((buffer, model): &mut Pair<'b>, call: u8, bytes: usize, tag: u8) -> Option<Pair<'b>> {
    let len = model.len();
    let at = (bytes % (len + 1)) / 64 * 64;
    match call {
        0 | 1 => {
            let added = if call == 0 { len / 8 } else { bytes };
            buffer.try_reserve_exact(added).ok()?;
            buffer.resize(len + added, tag);
            model.resize(len + added, tag);
        }
        2 => {
            buffer.truncate(len - len / 8);
            buffer.shrink_to_fit();
            model.truncate(len - len / 8);
        }
        3 => {
            buffer.advance(at);
            buffer.shrink_to_fit();
            model.drain(..at);
        }
        4 => return Some((buffer.try_split_off(at).ok()?, model.split_off(at))),
        _ => return Some((buffer.try_split_to(at).ok()?, model.drain(..at).collect())),
    }
    None
}

fn holds(program: Vec<(u8, u8, u8)>) {
    let budget = Budget::new(MIB);
    drop(RunBuf::with_capacity_in(MIB, &budget));
    (0..1100).for_each(|_| drop(RunBuf::with_capacity_in(64, &budget)));
    let mut pairs = Vec::<Pair>::new();
    for ((call, which, number), tag) in program.into_iter().zip((0..=u8::MAX).cycle()) {
        let (bytes, which) = (size(number), usize::from(which) % pairs.len().max(1));
        drop(RunBuf::try_with_capacity_in(bytes + bytes / 9, &budget));
        match call % 14 {
            6 => drop(SingletonBox::try_from_fn_in(bytes, |_| tag, &budget)),
            call if call > 10 || pairs.is_empty() => {
                let mut buffer = RunBuf::new_in(&budget);
                if buffer.try_resize(bytes, tag).is_ok() {
                    assert_eq!(buffer.capacity(), bytes.next_multiple_of(64));
                    pairs.push((buffer, vec![tag; bytes]));
                }
            }
            7 | 8 => drop(pairs.swap_remove(which)),
            9 | 10 if which + 1 < pairs.len() => {
                let ((back, more), (front, model)) = (pairs.remove(which + 1), &mut pairs[which]);
                if front.try_unsplit(back).is_ok() {
                    model.extend(more);
                }
            }
            call => {
                let new = apply(&mut pairs[which], call % 6, bytes, tag);
                pairs.splice(which + 1..which + 1, new);
            }
        }
        assert!(pairs.iter().all(|(buffer, model)| buffer == model));
    }
    drop(pairs);
    assert_eq!(budget.used(), 0);
}

#[test]
#[cfg_attr(miri, ignore = "too long")]
fn the_buffers_of_a_busy_budget_match_vectors() {
    check(200, holds as fn(_));
}

#[test]
#[cfg_attr(miri, ignore = "too long")]
fn producers_of_different_sizes_do_not_hoard_each_others_runs() {
    let budget = Budget::new(usize::MAX);
    // The survivors of a spike keep its blocks, so no miss empties the shards.
    let mut spike = Vec::from_iter((0..2000).map(|_| RunBuf::with_capacity_in(30_000, &budget)));
    let _survivors = Vec::from_iter(spike.drain(..).step_by(50));
    budget.trim();
    let mut touched = HashSet::new();
    std::thread::scope(|scope| {
        let producers = [5000, 6000].map(|bytes| {
            let ((ask, asked), (send, made), budget) = (mpsc::channel(), mpsc::channel(), &budget);
            let batch =
                move || Vec::from_iter((0..100).map(|_| RunBuf::with_capacity_in(bytes, budget)));
            scope.spawn(move || asked.iter().for_each(|()| send.send(batch()).unwrap()));
            (ask, made)
        });
        for (ask, made) in producers.iter().cycle().take(200) {
            ask.send(()).unwrap();
            touched.extend(
                made.recv()
                    .unwrap()
                    .iter()
                    .map(|buffer| buffer.as_ptr().addr()),
            );
        }
    });
    assert!(touched.len() < 1500, "{}", touched.len());
}
