//! What a cut or a shrink does with the piece that is kept.

use segpool::{Budget, PoolConfig, RunBuf, SingletonBox};

use super::MIB;

fn numbered(bytes: usize, budget: &Budget) -> RunBuf<&Budget> {
    let mut buffer = RunBuf::with_capacity_in(bytes, budget);
    buffer.extend((0..bytes).map(|index| (index % 251) as u8));
    buffer
}

fn is_numbered(bytes: &[u8], from: usize) -> bool {
    (bytes.iter().zip(from..)).all(|(&byte, index)| byte == (index % 251) as u8)
}

#[test]
#[cfg_attr(miri, ignore = "too long")]
fn shrinking_needs_no_room_and_leaves_the_charge_of_a_new_buffer() {
    for whole in [128, 4096, 4160, 32 << 10, 33 << 10, MIB] {
        for kept in [1, 64, 2000, 4096, 4097, 20_000, 40_000].map(|kept: usize| kept.min(whole)) {
            let budget = Budget::new(whole);
            let mut buffer = numbered(whole, &budget);
            budget.set_limit(0);
            buffer.truncate(kept);
            buffer.shrink_to_fit();
            let cost = kept.next_multiple_of(64);
            assert_eq!(
                (buffer.capacity(), budget.used(), budget.peak()),
                (cost, cost, whole)
            );
            assert!(buffer.len() == kept && is_numbered(&buffer, 0));
        }
    }
}

#[test]
#[cfg_attr(miri, ignore = "too long")]
fn page_aligned_buffers_are_cut_at_pages_without_a_copy() {
    let pages = PoolConfig::new(4096).align(4096);
    for budget in [Budget::new(MIB), Budget::with_config(pages, MIB)] {
        let mut rest = numbered(MIB, &budget);
        let start = rest.as_ptr().addr();
        let last = rest.split_off(MIB - 4096);
        let fronts = Vec::from_iter((0..255).map(|_| rest.split_to(4096)));
        for (page, number) in fronts.iter().chain([&last]).zip(0..) {
            assert_eq!(page.as_ptr().addr(), start + number * 4096);
            assert!(start % 4096 == 0 && is_numbered(page, number * 4096));
        }
    }
}

#[test]
#[cfg_attr(miri, ignore = "too long")]
fn a_whole_page_stays_when_the_other_side_has_to_move() {
    let budget = Budget::new(MIB);
    let mut page = numbered((36 << 10) + 64, &budget).split_off(20 << 10);
    let start = page.as_ptr();
    let rest = page.split_off(4096);
    assert_eq!(page.as_ptr(), start);
    assert!(is_numbered(&page, 20 << 10) && is_numbered(&rest, 24 << 10));
}

#[test]
#[cfg_attr(miri, ignore = "too long")]
fn a_steady_queue_leaves_room_for_others() {
    for length in [MIB / 2, MIB / 10 * 6, MIB / 10 * 9] {
        let budget = Budget::new(MIB);
        let mut queue = numbered(length, &budget);
        for _ in 0..5000 {
            queue.advance(500);
            queue.extend_from_slice(&[1; 500]);
        }
        assert!(budget.available() > (MIB - length) / 8, "{budget:?}");
    }
}

#[test]
fn every_size_has_the_alignment_of_the_config() {
    for (size, align) in [(8, 8), (100, 32), (512, 512), (1500, 2048), (64, 8192)] {
        let budget = Budget::with_config(PoolConfig::new(size).align(align), usize::MAX);
        for bytes in [1, 5000, 40_000, 300_000] {
            let mut buffer = RunBuf::with_capacity_in(bytes, &budget);
            assert_eq!(buffer.as_ptr().addr() % align, 0);
            buffer.shrink_to(bytes / 3 + 1);
            assert_eq!(buffer.as_ptr().addr() % align, 0);
        }
    }
}

#[test]
#[cfg_attr(miri, ignore = "too long")]
fn a_collected_slice_costs_its_size_and_keeps_its_alignment() {
    #[repr(align(256))]
    struct Aligned(usize);
    let budget = Budget::new(MIB);
    for count in [0, 1, 9, 16, 17, 100, 129, 1100] {
        let values = SingletonBox::collect_in((0..count).filter(|_| true).map(Aligned), &budget);
        assert!(values.as_ptr().is_aligned() && values.iter().map(|value| value.0).eq(0..count));
        assert_eq!(budget.used(), (count * 256).max(64));
    }
    assert_eq!(budget.used(), 0);
}
