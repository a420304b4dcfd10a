//! `RunBuf` as a stream buffer, against `Vec<u8>`.

use std::io::{self, ErrorKind, Read};

use segpool::{Budget, PoolConfig, RunBuf, SingletonPool, SingletonRef};

use super::fixtures::panics;
use crate::support::{check, scaled};

/// What a program runs on.
struct Setting {
    chunk: usize,
    /// Its sizes are up to 700 times this.
    scale: usize,
    /// A budget may move what is left of a cut. A pool does not.
    may_move: bool,
}

/// It looks at all its room, so that a sanitizer sees any that was never written. No buffer here holds a `POISON`.
struct Inspecting<'a>(&'a [u8]);

const POISON: u8 = 255;

impl Read for Inspecting<'_> {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        assert!(!room.contains(&POISON));
        self.0.read(room)
    }
}

/// Runs `program` on buffers in `pool`, of which `used` is in use.
fn holds_in<P: SingletonRef + Clone>(
    pool: P,
    Setting {
        chunk,
        scale,
        may_move,
    }: Setting,
    used: impl Fn() -> usize,
    program: &[(u8, u8, u16)],
) {
    let mut pairs = Vec::<(RunBuf<P>, Vec<u8>)>::new();
    let room = |pairs: &[(RunBuf<P>, Vec<u8>)]| -> usize {
        let capacities = pairs.iter().map(|(buffer, _)| buffer.capacity());
        capacities.map(|bytes| bytes.next_multiple_of(chunk)).sum()
    };
    let pattern = Vec::from_iter(0..251u8).repeat(700 * scale / 251 + 2);
    for (step, &(call, which, number)) in program.iter().enumerate() {
        if pairs.is_empty() {
            pairs.push((RunBuf::new_in(pool.clone()), Vec::new()));
        }
        let (which, number) = (
            usize::from(which) % pairs.len(),
            usize::from(number % 700) * scale,
        );
        let (buffer, model) = &mut pairs[which];
        let bytes = &pattern[step % 251..][..number];
        let (len, start, before) = (model.len(), buffer.as_ptr(), used());
        let at = number % (len + 1);
        let at_boundary = at == 0 || (buffer.capacity() - at) % chunk == 0;
        match call % 13 {
            0 => model.extend(
                buffer
                    .try_extend_from_slice(bytes)
                    .map_or(&[][..], |()| bytes),
            ),
            1 | 2 => match buffer.read_from(&mut Inspecting(bytes), 500 * scale) {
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
                let Ok(front) = buffer.try_split_to(at) else {
                    assert!(!at_boundary && at < len);
                    continue;
                };
                let front_stays = at == 0 || front.as_ptr() == start;
                let rest_stays = at == len || buffer.as_ptr() == start.wrapping_add(at);
                let needs_no_copy = at_boundary && at >= 4096;
                assert!(may_move || front_stays || rest_stays);
                assert!(may_move || !needs_no_copy || front_stays && rest_stays);
                assert!(front.capacity() < at + chunk);
                let rest = model.split_off(at);
                let model = std::mem::replace(model, rest);
                pairs.push((front, model));
            }
            6 => {
                let tail = buffer.try_split_off(at);
                assert!(!at_boundary || tail.is_ok() && used() == before);
                let tail = tail.map(|tail| (tail, model.split_off(at)));
                pairs.extend(tail);
            }
            7 => {
                buffer.shrink_to(number);
                assert!(buffer.capacity() < number.max(len) + chunk && used() <= before);
            }
            8 => {
                buffer.truncate(at);
                model.truncate(at);
                // It stands for bytes that are not initialised.
                (buffer.spare_capacity_mut()).fill(std::mem::MaybeUninit::new(POISON));
            }
            9 => {
                let range = at / 2..at;
                let extended = buffer.try_extend_from_within(range.clone());
                extended
                    .into_iter()
                    .for_each(|()| model.extend_from_within(range.clone()));
            }
            // The last is often what was cut from this one.
            10 | 11 if which + 1 < pairs.len() => {
                let ((other, bytes), (buffer, model)) = (pairs.pop().unwrap(), &mut pairs[which]);
                match buffer.try_unsplit(other) {
                    Ok(()) => model.extend(bytes),
                    Err(refusal) => pairs.push((refusal.into_inner(), bytes)),
                }
            }
            _ => drop(pairs.swap_remove(which)),
        }
        assert!(pairs.iter().all(|(buffer, model)| buffer == model));
        assert!(used() >= room(&pairs));
    }
    // All that is held beyond their room is what they have consumed.
    (pairs.iter_mut()).for_each(|(buffer, _)| buffer.shrink_to(usize::MAX));
    assert!(pairs.iter().all(|(buffer, model)| buffer == model));
    assert_eq!(used(), room(&pairs));
    drop(pairs);
    assert_eq!(used(), 0);
}

fn holds((shape, limit, scale): (u8, u8, u8), program: Vec<(u8, u8, u16)>) {
    let config = PoolConfig::new([1, 24, 64, 100][usize::from(shape % 4)]).next_size(4);
    let scale = [1, 1, 13, 64, 512][usize::from(scale) % if cfg!(miri) { 3 } else { 5 }];
    let limit = [usize::MAX, 1500 * scale, 6000 * scale][usize::from(limit % 3)];
    let setting = |may_move| Setting {
        chunk: config.alloc_size().unwrap(),
        scale,
        may_move,
    };
    let (pool, budget) = (
        SingletonPool::with_config(config.byte_limit(limit)),
        Budget::with_config(config, limit),
    );
    holds_in(
        &pool,
        setting(false),
        || pool.stats().bytes_in_use,
        &program,
    );
    holds_in(budget.clone(), setting(true), || budget.used(), &program);
    pool.validate();
}

#[test]
fn stream_buffers_match_vectors() {
    check(400, holds as fn(_, _));
}

#[test]
fn cutting_frames_copies_each_byte_about_once_and_needs_little_room() {
    let total = scaled(1 << 20).next_multiple_of(64);
    for (frame, limit) in [(100, 2 * total), (100, total + 256), (64, total)] {
        let budget = Budget::new(limit);
        let mut input = RunBuf::new_in(&budget);
        input.resize(total, 7);
        let (mut copied, mut kept) = (0, Vec::new());
        while input.len() >= frame {
            let start = input.as_ptr();
            let front = input.split_to(frame);
            copied += usize::from(front.as_ptr() != start) * frame;
            copied += usize::from(input.as_ptr() != start.wrapping_add(frame)) * input.len();
            // Frames of whole chunks take no more room than they did in the buffer.
            kept.extend((frame == 64).then_some(front));
        }
        assert!(copied <= total + (64 << 10), "{copied}");
    }
}

#[test]
fn a_queue_reuses_the_room_that_it_has_consumed() {
    let budget = Budget::new(1 << 20);
    let (mut queue, mut moved) = (RunBuf::new_in(&budget), 0);
    queue.resize(10_000, 1);
    for _ in 0..scaled(100_000) {
        let start = queue.as_ptr();
        queue.extend_from_slice(&[1; 100]);
        moved += usize::from(queue.as_ptr() != start) * queue.len();
        queue.advance(100);
    }
    assert!(budget.peak() <= 45_000 && moved <= 150 * scaled(100_000) + 45_000);
}

#[test]
fn short_reads_zero_each_byte_once() {
    /// Counts the zeroes in its room, and leaves none.
    struct Trickle(usize);
    impl Read for Trickle {
        fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
            self.0 += room.iter().filter(|&&byte| byte == 0).count();
            room.fill(1);
            Ok(7)
        }
    }
    for frame in [50, usize::MAX] {
        let budget = Budget::new(1 << 20);
        let (mut input, mut socket) = (RunBuf::new_in(&budget), Trickle(0));
        for _ in 0..scaled(3000) {
            input.read_from(&mut socket, 1000).unwrap();
            input.push(1);
            drop((input.len() >= frame).then(|| input.split_to(frame)));
        }
        assert!((1000..=budget.peak()).contains(&socket.0), "{}", socket.0);
    }
}

#[test]
fn a_stream_in_a_full_budget_is_not_moved_at_every_read() {
    for frame in [64, 4096] {
        let budget = Budget::new(128 << 10);
        let (mut input, mut growths) = (RunBuf::new_in(&budget), 0);
        for _ in 0..scaled(1000) {
            let held = budget.used();
            input
                .read_from(&mut &[1; 4096][..frame], 128 << 10)
                .unwrap();
            growths += usize::from(budget.used() > held);
            drop(input.split_to(frame));
        }
        assert!(
            growths <= 1 + scaled(1000) * frame / (64 << 10),
            "{growths}"
        );
    }
}

#[test]
fn text_is_written_whole_or_refused() {
    use std::fmt::Write;
    let budget = Budget::new(64);
    let mut text = RunBuf::new_in(&budget);
    write!(text, "{}é", 12).unwrap();
    assert!(text.write_str(&"x".repeat(61)).is_err());
    assert!(panics(|| text.extend_from_within(2..5)));
    text.extend_from_within(..=1);
    assert_eq!(text, "12é12".as_bytes());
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
    buffer.shrink_to_fit();
    assert_eq!((buffer.remaining(), budget.used()), (40, 128));
}

#[test]
#[cfg(feature = "bytes")]
fn what_is_copied_to_bytes_stays_in_the_budget() {
    use bytes::Buf;

    let budget = Budget::new(64 << 10);
    let (mut input, mut kept) = (RunBuf::new_in(&budget), Vec::new());
    while kept.len() < 100 && input.try_resize(1000, kept.len() as u8).is_ok() {
        kept.push(input.copy_to_bytes(1000));
    }
    drop(input);
    assert_eq!((kept.len(), budget.used()), (64, 64 << 10));
    assert!((kept.into_iter().zip(0..)).all(|(bytes, number)| bytes[..] == [number; 1000]));
    assert_eq!(budget.used(), 0);

    let pool = SingletonPool::new(64);
    let mut input = RunBuf::new_in(&pool);
    input.extend(b"abc");
    assert!(panics(|| input.copy_to_bytes(4)) && input.copy_to_bytes(2) == "ab" && input == b"c");
}
