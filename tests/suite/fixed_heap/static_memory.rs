//! `static_pool!` and `static_heap!`.
#![forbid(unsafe_code)]

use std::iter::from_fn;

use segpool::{DefaultLock, SingletonBox, static_heap, static_pool};

use super::support::{Piece, layout};

#[derive(Default)]
#[repr(align(256))]
struct Aligned<T>(T);

#[test]
fn a_static_pool_has_exactly_its_chunks_and_no_byte_to_spare() {
    macro_rules! check {
        ($($chunk:ty),*) => {$(check!($chunk; 1, 7, 64, 65, 513, 5000);)*};
        ($chunk:ty; $($count:expr),*) => {$({
            static_pool! {
                static POOL: [$chunk; $count], DefaultLock;
            }
            let take = || SingletonBox::try_new_in(<$chunk>::default(), &POOL).ok();
            for _ in 0..2 {
                let boxes = Vec::from_iter(from_fn(take));
                assert_eq!(boxes.len(), $count);
                assert!(boxes.iter().all(|value| (&raw const **value).is_aligned()));
                assert_eq!(POOL.inspect_allocator(|buffer| buffer.free_bytes()), 0);
                drop(boxes);
                assert!(POOL.release_memory());
            }
        })*};
    }
    check!((), u8, [u8; 13], u128, Aligned<()>, Aligned<u8>);
}

#[test]
fn boxes_of_a_static_pool_cross_threads() {
    const DEPTH: usize = 4;
    static_pool! {
        /// Attributes, visibility and several pools are all accepted.
        pub(crate) static WORDS: [u64; DEPTH], DefaultLock;
        static OTHERS: [u64; DEPTH], DefaultLock;
    }
    let word = SingletonBox::new_in(7u64, &WORDS);
    let other = std::thread::spawn(move || SingletonBox::new_in(*word + 1, &OTHERS));
    assert_eq!(*other.join().unwrap(), 8);
    assert_eq!((WORDS.stats().in_use, OTHERS.stats().capacity), (0, DEPTH));
}

#[test]
fn a_static_heap_has_exactly_its_bytes() {
    static_heap! {
        static HEAP: [u8; 4096], DefaultLock;
    }
    assert!(Piece::take(&HEAP, layout(4097, 1)).is_none());
    assert!(Piece::take(&HEAP, layout(4096, 8)).is_some());
}

#[test]
#[allow(non_upper_case_globals)]
fn the_macros_take_any_name_and_an_elided_lifetime() {
    const bytes: usize = 16;
    type T = &'static u8;
    static_pool! {
        static NAMES: [(&str, T); bytes], DefaultLock;
    }
    static_heap! {
        static HEAP: [u8; bytes], DefaultLock;
    }
    assert_eq!(from_fn(|| NAMES.malloc()).count(), bytes);
    assert!(Piece::take(&HEAP, layout(bytes, 8)).is_some());
}
