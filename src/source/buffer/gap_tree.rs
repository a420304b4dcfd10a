//! The free stretches of an arena, in a tree that lives inside them.
//!
//! It is a priority search tree: a heap by length, and a binary trie by where a gap ends. At depth
//! `d`, bit `d` of that position (from the top) picks the child. So all gaps under a low child lie
//! below all gaps under its sibling, and no gap is longer than its parent:
//!
//! ```text
//!                     20..27                  in an arena of 31 units
//!       ends below 16 /    \ ends from 16
//!                  9..12    28..30
//!         below 8  /   \ from 8
//!               1..3   13..14
//! ```
//!
//! The depth is at most the number of bits in a position, and every change goes from the root down,
//! so nothing recurses or rebalances. The AVL tree of `storage` would not do: two links fill the
//! smallest gap, and leave no room for a height.

use core::mem::swap;

use super::units::Units;
use crate::fault::{CHECKED, Fault};

/// No gap ends at 0.
const NONE: u32 = 0;
const LOW: usize = 0;
const HIGH: usize = 1;

/// The units `start..end`.
#[derive(Clone, Copy)]
pub(super) struct Gap {
    pub(super) start: u32,
    pub(super) end: u32,
}

/// A copy of a node, which lasts for one call on the tree.
///
/// The node's links fill its gap's last unit, so it stays put when a block is cut from the front.
/// Its length is in the unit before. A gap with no such unit stores its links in descending order.
///
/// Invariant: its units are the tree's, and each child is `NONE` or the end of a written node.
#[derive(Clone, Copy)]
struct Node {
    end: u32,
    length: u32,
    children: [u32; 2],
}

impl Node {
    fn gap(self) -> Gap {
        Gap {
            start: self.end - self.length,
            end: self.end,
        }
    }
}

/// What checked builds keep beside a length, to notice a write to the gap.
#[inline(always)]
fn seal_of(end: u32, length: u32, [low, high]: [u32; 2]) -> u32 {
    let mix = |seal: u32, word: u32| (seal ^ word).wrapping_mul(0x9E37_79B9).rotate_left(15);
    if CHECKED {
        [length, low, high].into_iter().fold(end, mix)
    } else {
        0
    }
}

/// Where a node hangs: on one side of a parent, or at the root.
type Place = Option<(Node, usize)>;

pub(super) struct GapTree {
    units: Units,
    /// Invariant: `NONE`, or the end of a written node. No two gaps touch.
    root: u32,
}

impl GapTree {
    /// A tree with no gaps yet.
    pub(super) const fn new(units: Units) -> Self {
        Self { units, root: NONE }
    }

    #[inline]
    pub(super) fn units(&self) -> Units {
        self.units
    }

    #[inline]
    pub(super) fn longest(&self) -> u32 {
        self.root().map_or(0, |root| root.length)
    }

    /// The lowest gap of at least `length` units that ends at or above `from`.
    pub(super) fn first_fit(&self, from: u32, length: u32) -> Option<Gap> {
        let fits = |node: &Node| node.length >= length;
        let mut best = u32::MAX;
        // The lowest subtree that lies wholly at or above `from`, unless `best` is below it.
        let mut above = self.root;
        if from > 0 {
            above = NONE;
            let (mut next, mut bit) = (self.root(), self.top_bit());
            while let Some(node) = next.filter(fits) {
                if node.end >= from {
                    (best, above) = (best.min(node.end), NONE);
                }
                let (side, high) = (usize::from(from & bit != 0), node.children[HIGH]);
                // Every gap has one unit, so a search for a neighbour need not look.
                let high_fits =
                    length == 1 || self.child(&node, HIGH).is_some_and(|high| fits(&high));
                if (side == LOW) & (high != NONE) & high_fits {
                    above = high;
                }
                (next, bit) = (self.child(&node, side), bit >> 1);
            }
        }
        // SAFETY: it is the root, a child or `NONE`.
        let mut next = unsafe { self.read(above) }.filter(fits);
        while let Some(node) = next {
            best = best.min(node.end);
            let fitting = |side| self.child(&node, side).filter(fits);
            next = fitting(LOW).or_else(|| fitting(HIGH));
        }
        // SAFETY: if it has changed, it is the end of a node.
        unsafe { self.read(if best == u32::MAX { NONE } else { best }) }.map(Node::gap)
    }

    /// # Safety
    /// The gap is not empty, is not at the very end, touches no other, and is now the tree's to write.
    pub(super) unsafe fn insert(&mut self, gap: Gap) {
        let (mut end, mut length) = (gap.end, gap.end - gap.start);
        let (mut place, mut next, mut bit) = (None, self.root(), self.top_bit());
        while let Some(mut node) = next {
            if length > node.length {
                swap(&mut end, &mut node.end);
                swap(&mut length, &mut node.length);
                self.hang(place, node);
            }
            let side = usize::from(end & bit != 0);
            (place, next, bit) = (Some((node, side)), self.child(&node, side), bit >> 1);
        }
        let children = [NONE; 2];
        self.hang(
            place,
            Node {
                end,
                length,
                children,
            },
        );
    }

    /// Gives the gap that ends where `gap` does that one's start. An empty gap leaves the tree.
    ///
    /// # Safety
    /// Any units that it gains touch no other gap, and are now the tree's to write.
    pub(super) unsafe fn resize(&mut self, gap: Gap) {
        let (mut place, mut next, mut bit): (Place, _, _) = (None, self.root(), self.top_bit());
        while let Some(node) = next.filter(|node| node.end != gap.end) {
            let side = usize::from(gap.end & bit != 0);
            (place, next, bit) = (Some((node, side)), self.child(&node, side), bit >> 1);
        }
        let Some(node) = next else { return };
        let length = gap.end - gap.start;
        let mut heir = self.longer_child(&node);
        let shortest = heir.map_or(1, |(child, _)| child.length);
        if length >= shortest && place.is_none_or(|(parent, _)| length <= parent.length) {
            return self.write(Node { length, ..node });
        }
        let mut children = node.children;
        while let Some((child, side)) = heir {
            heir = self.longer_child(&child);
            let raised = Node { children, ..child };
            self.hang(place, raised);
            (place, children) = (Some((raised, side)), child.children);
        }
        self.link(place, NONE);
        if length > 0 {
            // SAFETY: its units were the tree's, or the caller has given them.
            unsafe { self.insert(gap) };
        }
    }

    /// Panics unless a search finds `gap`, and no shorter one on the way.
    pub(super) fn validate_path(&self, gap: Gap) {
        let (mut next, mut bit) = (self.root(), self.top_bit());
        while let Some(node) = next.filter(|node| node.end != gap.end) {
            assert!(node.length >= gap.end - gap.start, "gap order by length");
            (next, bit) = (self.child(&node, usize::from(gap.end & bit != 0)), bit >> 1);
        }
        assert!(next.is_some(), "gap order by position");
    }

    fn top_bit(&self) -> u32 {
        1 << (self.units.count() | 1).ilog2()
    }

    #[inline]
    fn root(&self) -> Option<Node> {
        // SAFETY: the invariant on `root`.
        unsafe { self.read(self.root) }
    }

    fn child(&self, node: &Node, side: usize) -> Option<Node> {
        let [low, high] = node.children;
        // SAFETY: the invariant on `Node`.
        unsafe { self.read(if side == LOW { low } else { high }) }
    }

    fn longer_child(&self, node: &Node) -> Place {
        match (self.child(node, LOW), self.child(node, HIGH)) {
            (low, Some(high)) if low.is_none_or(|low| high.length > low.length) => {
                Some((high, HIGH))
            }
            (low, _) => Some((low?, LOW)),
        }
    }

    fn hang(&mut self, place: Place, node: Node) {
        self.write(node);
        self.link(place, node.end);
    }

    fn link(&mut self, place: Place, end: u32) {
        let Some((parent, side)) = place else {
            self.root = end;
            return;
        };
        let [low, high] = parent.children;
        let children = if side == LOW { [end, high] } else { [low, end] };
        self.write(Node { children, ..parent });
    }

    /// # Safety
    /// `end` is `NONE` or the end of a written node.
    #[inline]
    unsafe fn read(&self, end: u32) -> Option<Node> {
        let last = end.checked_sub(1)?;
        // SAFETY: `write` has filled the node's last unit.
        let [first, second] = unsafe { self.units.load(last) };
        let is_long = first < second;
        // SAFETY: links in ascending order say that it has filled the one before too.
        let [stored, seal] = unsafe { self.units.load(last.saturating_sub(is_long.into())) };
        let (length, low) = if is_long {
            (stored, first)
        } else {
            (1, second)
        };
        let children = [low, first.max(second).wrapping_add(1)];
        let intact = || match is_long {
            true => seal == seal_of(end, length, [first, second]),
            false => first != second && low.max(children[HIGH]) < self.units.count(),
        };
        if CHECKED && !intact() {
            Fault::LinkOverwritten.report(self.units.address(last));
        }
        Some(Node {
            end,
            length,
            children,
        })
    }

    fn write(&mut self, node: Node) {
        // Less one, a high link is still above the low one, and now is so even if it is `NONE`.
        let (low, high) = (node.children[LOW], node.children[HIGH].wrapping_sub(1));
        let is_long = node.length > 1;
        let length = [node.length, seal_of(node.end, node.length, [low, high])];
        // SAFETY: the invariant on `Node`. With one unit, the links then take the length's place.
        unsafe { self.units.store(node.end - 1 - u32::from(is_long), length) };
        let links = if is_long { [low, high] } else { [high, low] };
        // SAFETY: the invariant on `Node`.
        unsafe { self.units.store(node.end - 1, links) };
    }
}
