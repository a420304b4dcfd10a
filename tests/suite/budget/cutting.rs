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
        assert!(budget.available() > (MIB - length) / 12, "{budget:?}");
    }
}

#[test]
#[cfg_attr(miri, ignore = "too long")]
fn a_queue_moves_each_byte_as_often_as_the_docs_say() {
    for (percent, most) in [(25, 1.1), (50, 1.4), (75, 4.5), (90, 11.0), (97, 45.0)] {
        let budget = Budget::new(MIB);
        let (mut queue, mut moved) = (numbered(MIB / 100 * percent, &budget), 0);
        for step in 0..24_000 {
            let (start, len) = (queue.as_ptr(), queue.len());
            queue.extend_from_slice(&[1; 500]);
            moved += len * usize::from(step >= 4000 && queue.as_ptr() != start);
            queue.advance(500);
        }
        assert!(moved as f64 / 1e7 < most, "{moved} at {percent}%");
    }
}

#[test]
fn a_header_is_cut_from_a_frame_that_has_paid_for_it() {
    for length in [5, 64, 65, 1000, 4096, 5000, 40_000] {
        for header in [1, 4, 64].map(|header: usize| header.min(length)) {
            let budget = Budget::new(MIB);
            let mut frame = budget.reserve(length + 64).unwrap().into_buf().unwrap();
            frame.extend((0..length).map(|index| (index % 251) as u8));
            let paid = budget.used();
            budget.set_limit(0);
            let front = frame.try_split_to(header).unwrap();
            assert_eq!((front.len(), frame.len()), (header, length - header));
            assert!(is_numbered(&front, 0) && is_numbered(&frame, header) && budget.used() <= paid);
        }
    }
}

#[test]
fn a_cut_is_undone_in_a_full_budget_and_a_refused_join_loses_nothing() {
    let budget = Budget::new(16 << 12);
    let mut front = numbered(16 << 12, &budget);
    let (start, mut middle) = (front.as_ptr(), front.split_off(4096));
    let back = middle.split_off(4096);
    let back = front.try_unsplit(back).unwrap_err().into_inner();
    front.unsplit(middle);
    front.unsplit(back);
    assert!(front.as_ptr() == start && front.len() == 16 << 12 && is_numbered(&front, 0));
}

#[test]
fn neighbours_of_different_budgets_are_joined_by_a_copy() {
    let root = Budget::new(MIB);
    let (ours, theirs) = (root.child(MIB), root.child(MIB));
    let mut front = RunBuf::new_in(ours.clone());
    front.resize(16 << 12, 1);
    let mut back = front.split_off(8 << 12);
    back.move_to(&theirs).unwrap();
    front.unsplit(back);
    assert_eq!((ours.used(), theirs.used()), (front.capacity(), 0));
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
