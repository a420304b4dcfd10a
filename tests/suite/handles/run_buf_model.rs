//! Random programs on several `RunBuf`s of one pool, against as many `Vec<u8>`s.

use std::io::Write;

use quickcheck::{Gen, QuickCheck};
use segpool::{NullLock, PoolConfig, RunBuf, SingletonPool};

use crate::model::source::{PLACEMENTS, Source};

type Pool = SingletonPool<Source, NullLock>;
type Pair<'p> = (RunBuf<&'p Pool>, Vec<u8>);

/// Applies one call to both. A refusal changes neither. It may give a new pair.
fn apply<'p>((buffer, model): &mut Pair<'p>, call: u8, number: usize, tag: u8) -> Option<Pair<'p>> {
    let (chunk, start, len) = (buffer.pool().alloc_size(), buffer.as_ptr(), model.len());
    let bytes = || Vec::from_iter((0..number).map(|index| tag.wrapping_add(index as u8)));
    match call {
        0 => buffer.try_push(tag).map(|()| model.push(tag)).ok()?,
        1 => assert_eq!(buffer.pop(), model.pop()),
        2 | 3 => buffer
            .write_all(&bytes())
            .map(|()| model.extend(bytes()))
            .ok()?,
        4 => {
            buffer.try_resize(number, tag).ok()?;
            model.resize(number, tag);
        }
        5 => {
            buffer.truncate(number);
            model.truncate(number);
        }
        6 => {
            buffer.try_reserve(number).ok()?;
            buffer.extend(bytes().into_iter().filter(|byte| byte % 3 > 0));
            model.extend(bytes().into_iter().filter(|byte| byte % 3 > 0));
        }
        7 => {
            let expected = buffer
                .capacity()
                .max((len + number).next_multiple_of(chunk));
            buffer.try_reserve_exact(number).ok()?;
            assert_eq!(buffer.capacity(), expected);
            buffer.spare_capacity_mut()[..number].fill(std::mem::MaybeUninit::new(tag));
            // SAFETY: they have just been filled.
            unsafe { buffer.set_len(len + number) };
            model.resize(len + number, tag);
        }
        8 => {
            buffer.shrink_to_fit();
            assert_eq!(buffer.capacity(), len.next_multiple_of(chunk));
            assert!(len == 0 || buffer.as_ptr() == start);
        }
        9 => {
            let expected = buffer
                .capacity()
                .min(number.max(len).next_multiple_of(chunk));
            buffer.shrink_to(number);
            assert_eq!(buffer.capacity(), expected);
        }
        10 => {
            let (at, capacity) = (number % (len / chunk + 1) * chunk, buffer.capacity());
            let tail = buffer.split_off(at);
            assert_eq!((buffer.capacity(), tail.capacity()), (at, capacity - at));
            assert!(at == capacity || tail.as_ptr() == start.wrapping_add(at));
            return Some((tail, model.split_off(at)));
        }
        11 => {
            let at = number % (len + 1);
            return Some((buffer.try_split_off(at).ok()?, model.split_off(at)));
        }
        12 => return Some((buffer.try_clone().ok()?, model.clone())),
        _ => {
            buffer.clear();
            model.clear();
        }
    }
    None
}

fn holds((shape, placement, limit): (u8, u8, u8), program: Vec<(u8, u8, u16)>) {
    let (size, align) = [(1, 1), (24, 8), (64, 64), (100, 32)][usize::from(shape % 4)];
    let config = PoolConfig::new(size)
        .align(align)
        .next_size(4)
        .byte_limit([usize::MAX, 3000, 12_000][usize::from(limit % 3)]);
    let source = Source::new(PLACEMENTS[usize::from(placement % 3)]);
    let pool = Pool::with_custom_lock(config, source.clone());
    let mut pairs = Vec::<Pair>::new();
    for (step, (call, which, number)) in program.into_iter().enumerate() {
        if pairs.is_empty() {
            pairs.push((RunBuf::new_in(&pool), Vec::new()));
        }
        let (which, number) = (usize::from(which) % pairs.len(), usize::from(number % 600));
        match call % 19 {
            14 | 15 => drop(pairs.swap_remove(which)),
            16 => {
                pairs.extend(RunBuf::try_with_capacity_in(number, &pool).map(|new| (new, vec![])))
            }
            17 => source.refuse_next(number % 8),
            18 => _ = pool.trim(),
            call => {
                let new = apply(&mut pairs[which], call, number, step as u8);
                pairs.extend(new);
            }
        }
        pool.validate();
        for (buffer, model) in &pairs {
            assert_eq!(buffer, model);
            assert!(
                buffer.len() <= buffer.capacity() && buffer.as_ptr().addr() % pool.align() == 0
            );
        }
        let capacities = pairs.iter().map(|(buffer, _)| buffer.capacity());
        assert_eq!(pool.stats().bytes_in_use, capacities.sum());
    }
    drop(pairs);
    pool.release_memory();
    assert_eq!(source.held(), 0);
}

#[test]
fn run_bufs_match_vectors() {
    QuickCheck::new()
        .rng(Gen::from_size_and_seed(120, 0x5E6_9001))
        .tests(if cfg!(miri) { 4 } else { 400 })
        .quickcheck(holds as fn(_, _));
}
