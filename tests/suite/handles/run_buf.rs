//! What `RunBuf` promises beyond behaving as a `Vec<u8>`.

use std::collections::HashSet;
use std::io::{ErrorKind, IoSlice, Write};
use std::rc::Rc;
use std::sync::Arc;

use segpool::{Heap, NullLock, PoolConfig, RunBuf, SingletonPool};
use static_assertions::{assert_impl_all, assert_not_impl_any};

use super::fixtures::panics;

assert_impl_all!(RunBuf<Arc<SingletonPool>>: Send, Sync, Unpin, Clone, Ord);
assert_not_impl_any!(RunBuf<Rc<SingletonPool>>: Send, Sync);
assert_not_impl_any!(RunBuf<&'static SingletonPool<Heap, NullLock>>: Send, Sync);

/// One block of `chunks` chunks of 64 bytes, and never another.
fn capped(chunks: usize) -> SingletonPool {
    SingletonPool::with_config(PoolConfig::new(64).next_size(chunks).chunk_limit(chunks))
}

#[test]
fn an_empty_buffer_takes_nothing() {
    let pool = capped(4);
    let mut empty = RunBuf::with_capacity_in(0, &pool);
    empty.extend_from_slice(&[]);
    empty.shrink_to_fit();
    assert!(empty.split_off(0).is_empty() && empty.clone().is_empty());
    assert_eq!((empty.capacity(), pool.stats().bytes_held), (0, 0));
}

#[test]
fn it_grows_and_shrinks_in_place_up_to_the_whole_pool() {
    let pool = capped(100);
    let mut buffer = RunBuf::with_capacity_in(1, &pool);
    let start = buffer.as_ptr();
    let mut capacities = vec![];
    while buffer.try_push(buffer.len() as u8).is_ok() {
        capacities.push(buffer.capacity() / 64);
    }
    capacities.dedup();
    assert!(capacities.len() < 20, "{capacities:?}");
    assert!(
        buffer
            .iter()
            .copied()
            .eq((0..6400).map(|index| index as u8))
    );

    buffer.truncate(65);
    buffer.shrink_to_fit();
    assert_eq!((buffer.as_ptr(), pool.stats().in_use), (start, 2));
}

#[test]
fn a_full_pool_is_an_error_and_what_was_written_stays() {
    let pool = capped(2);
    let mut buffer = RunBuf::new_in(&pool);
    buffer.write_all(&[1; 100]).unwrap();
    let parts = [IoSlice::new(&[2; 20]), IoSlice::new(&[3; 8])];
    let refusals = [
        buffer.write(&[2; 29]).unwrap_err(),
        buffer.write_vectored(&[parts, parts].concat()).unwrap_err(),
        write!(buffer, "{}", "x".repeat(29)).unwrap_err(),
    ];
    assert!(
        refusals
            .iter()
            .all(|error| error.kind() == ErrorKind::OutOfMemory)
    );
    for too_many in [
        29,
        isize::MAX as usize - 100,
        isize::MAX as usize,
        usize::MAX,
    ] {
        assert!(
            buffer.try_reserve(too_many).is_err() && buffer.try_reserve_exact(too_many).is_err()
        );
    }
    assert!(buffer.try_split_off(1).is_err() && buffer.try_clone().is_err());
    assert!(panics(|| buffer.resize(129, 0)) && panics(|| buffer.split_off(101)));
    assert_eq!(buffer, [1; 100]);
    assert_eq!(buffer.write_vectored(&parts).unwrap(), 28);
    assert_eq!(buffer[119..121], [2, 3]);
}

#[test]
fn a_panicking_iterator_leaves_what_it_gave() {
    let pool = capped(8);
    let mut buffer = RunBuf::new_in(&pool);
    assert!(panics(
        || buffer.extend((0..200).inspect(|&byte| assert!(byte < 100)))
    ));
    assert_eq!(buffer, Vec::from_iter(0..100));
}

#[test]
fn threads_free_the_pieces_of_one_run() {
    let pool = Arc::new(capped(8));
    let mut buffer = RunBuf::new_in(Arc::clone(&pool));
    buffer.extend((0..8).flat_map(|piece| [piece; 64]).collect::<Vec<u8>>());
    let start = buffer.as_ptr().addr();
    std::thread::scope(|scope| {
        for number in (0..8).rev() {
            let piece = buffer.split_off(number * 64);
            assert_eq!(piece.as_ptr().addr(), start + number * 64);
            scope.spawn(move || assert_eq!(piece, [number as u8; 64]));
        }
    });
    assert_eq!(RunBuf::with_capacity_in(512, &*pool).as_ptr().addr(), start);
}

#[test]
fn it_compares_hashes_and_prints_as_its_bytes() {
    let pool = Rc::new(capped(8));
    let mut small = RunBuf::new_in(Rc::clone(&pool));
    small.extend(b"ab");
    let mut large = RunBuf::new_in(&*pool);
    large.push(b'b');
    assert!(small < large && small != large && small == b"ab");
    assert_eq!(format!("{small:?}"), "[97, 98]");
    for byte in &mut small {
        *byte += 1;
    }
    #[allow(clippy::mutable_key_type)]
    let set = HashSet::from([small]);
    assert!(set.contains(&b"bc"[..]));
}

#[test]
#[cfg(feature = "bytes")]
fn bytes_takes_the_run_over_without_a_copy() {
    use bytes::{BufMut, Bytes};

    let pool = Arc::new(capped(8));
    let mut buffer = RunBuf::new_in(Arc::clone(&pool));
    buffer.put_u16(0x0102);
    buffer.put_bytes(3, 62);
    buffer.put(Bytes::from_static(&[4; 70]));
    let (spare, start) = (buffer.chunk_mut().len(), buffer.as_ptr());
    // SAFETY: it checks the count first.
    assert!(panics(|| unsafe { buffer.advance_mut(spare + 1) }));

    let whole = Bytes::from(buffer);
    assert_eq!((whole.as_ptr(), whole.len()), (start, 134));
    let part = whole.slice(63..65);
    drop(whole);
    assert!(*part == [3, 4] && pool.stats().in_use > 0);
    drop(part);
    assert_eq!(pool.stats().in_use, 0);
}
