//! `RunBuf` as a stream buffer, against `VecDeque<u8>`.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};

use segpool::{Budget, PoolConfig, RunBuf, SingletonPool, SingletonRef};

use super::fixtures::panics;
use crate::support::{check, scaled};

/// Runs `program` on buffers in `pool`, whose chunks are `chunk` apart and of which `used` is in use.
fn holds_in<P: SingletonRef + Clone>(
    pool: P,
    chunk: usize,
    used: impl Fn() -> usize,
    program: &[(u8, u8, u16)],
) {
    let mut pairs = Vec::<(RunBuf<P>, VecDeque<u8>)>::new();
    for (step, &(call, which, number)) in program.iter().enumerate() {
        if pairs.is_empty() {
            pairs.push((RunBuf::new_in(pool.clone()), VecDeque::new()));
        }
        let (which, number) = (usize::from(which) % pairs.len(), usize::from(number % 700));
        let (buffer, model) = &mut pairs[which];
        let bytes = Vec::from_iter((0..number).map(|index| (step + index) as u8));
        let (len, start) = (model.len(), buffer.as_ptr());
        let at = number % (len + 1);
        match call % 10 {
            0 => model.extend(
                buffer
                    .try_extend_from_slice(&bytes)
                    .map_or(&[][..], |()| &bytes),
            ),
            1 | 2 => match buffer.read_from(&mut &bytes[..], 500) {
                Ok(count) => model.extend(&bytes[..count]),
                Err(error) => {
                    assert!(error.kind() == ErrorKind::OutOfMemory && buffer.capacity() == len)
                }
            },
            3 => {
                buffer.advance(at);
                model.drain(..at);
                assert!(buffer.capacity() == 0 || buffer.as_ptr() == start.wrapping_add(at));
            }
            4 | 5 => {
                let at_boundary = at == 0 || (buffer.capacity() - at) % chunk == 0;
                let Ok(front) = buffer.try_split_to(at) else {
                    assert!(!at_boundary && at < len);
                    continue;
                };
                let front_stays = at == 0 || front.as_ptr() == start;
                let rest_stays = at == len || buffer.as_ptr() == start.wrapping_add(at);
                assert!(if at > len - at {
                    front_stays
                } else {
                    rest_stays
                });
                assert!(
                    (!at_boundary || front_stays && rest_stays) && front.capacity() < at + chunk
                );
                let model = model.drain(..at).collect();
                pairs.push((front, model));
            }
            6 => {
                let tail = buffer
                    .try_split_off(at)
                    .map(|tail| (tail, model.split_off(at)));
                pairs.extend(tail);
            }
            7 => {
                buffer.shrink_to(number);
                assert!(buffer.capacity() < number.max(len) + chunk);
            }
            8 => {
                buffer.truncate(at);
                model.truncate(at);
            }
            _ => drop(pairs.swap_remove(which)),
        }
        assert!(pairs.iter().all(|(buffer, model)| buffer.iter().eq(model)));
        assert_eq!(
            used(),
            pairs
                .iter()
                .map(|(buffer, _)| buffer.capacity().next_multiple_of(chunk))
                .sum()
        );
    }
    drop(pairs);
    assert_eq!(used(), 0);
}

fn holds((shape, limit): (u8, u8), program: Vec<(u8, u8, u16)>) {
    let config = PoolConfig::new([1, 24, 64, 100][usize::from(shape % 4)]).next_size(4);
    let (chunk, limit) = (
        config.alloc_size().unwrap(),
        [usize::MAX, 1500, 6000][usize::from(limit % 3)],
    );
    let (pool, budget) = (
        SingletonPool::with_config(config.byte_limit(limit)),
        Budget::with_config(config, limit),
    );
    holds_in(&pool, chunk, || pool.stats().bytes_in_use, &program);
    holds_in(budget.clone(), chunk, || budget.used(), &program);
    pool.validate();
}

#[test]
fn stream_buffers_match_deques() {
    check(400, holds as fn(_, _));
}

#[test]
fn cutting_frames_copies_each_byte_at_most_once_and_frees_as_it_goes() {
    let (total, budget) = (scaled(1 << 20), Budget::new(2 << 20));
    let mut input = RunBuf::new_in(&budget);
    input.resize(total, 7);
    let mut copied = 0;
    while input.len() >= 100 {
        let start = input.as_ptr();
        let frame = input.split_to(100);
        copied += if frame.as_ptr() == start { 0 } else { 100 };
        copied += if input.as_ptr() == start.wrapping_add(100) {
            0
        } else {
            input.len()
        };
        assert!(budget.used() < input.len() + 5 * 64);
    }
    assert!(copied <= total, "{copied}");
}

#[test]
fn bad_counts_and_bad_readers_lose_nothing() {
    struct Reader(io::Result<usize>);
    impl Read for Reader {
        fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
            assert!(room.iter().all(|&byte| byte == 0));
            std::mem::replace(&mut self.0, Ok(0))
        }
    }
    let budget = Budget::new(128);
    let mut buffer = RunBuf::new_in(&budget);
    buffer.extend(b"abc");
    assert!(panics(|| buffer.advance(4)) && panics(|| buffer.split_to(4)));
    assert!(buffer.read_from(&mut Reader(Ok(11)), 10).is_err());
    let failed = buffer.read_from(&mut Reader(Err(ErrorKind::Interrupted.into())), 10);
    assert_eq!(
        (failed.unwrap_err().kind(), &buffer[..]),
        (ErrorKind::Interrupted, &b"abc"[..])
    );

    let mut endless = io::repeat(1);
    while buffer.read_from(&mut endless, usize::MAX).is_ok() {}
    assert_eq!(
        (buffer.len(), buffer.read_from(&mut endless, 0).unwrap()),
        (128, 0)
    );
}

#[test]
#[cfg(feature = "bytes")]
fn it_is_a_buf() {
    use bytes::{Buf, BufMut};

    let budget = Budget::new(4096);
    let mut buffer = RunBuf::new_in(&budget);
    (0..100).for_each(|number| buffer.put_u32(number));
    assert!((0..90).all(|number| buffer.get_u32() == number));
    assert_eq!((buffer.remaining(), budget.used()), (40, 192));
}
