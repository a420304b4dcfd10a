//! A pool's blocks, by address and by the longest run each may hold.

use core::cell::Cell;
use core::iter::successors;

use super::lanes::{self, Bound, Group, LANES};
use crate::block::Block;
use crate::storage::tree::{self, HIGH, LOW, Node};

const SLOTS: usize = 2 * LANES;

/// The most blocks that are spread over the slots again, which bounds the pause it causes.
const MOST_SPREAD: usize = 1024;

/// A block, and the slot whose tree it is in. It holds until a block is added or removed.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    slot: usize,
    pub(crate) block: Block,
}

/// Sixteen slots that divide the address space, each with a tree of blocks.
///
/// A pool that doubles its blocks seldom has more than sixteen. Each then has a slot to itself, and
/// is found with a few comparisons and no branch. Further blocks deepen the trees.
pub(crate) struct Directory {
    /// The lowest address in each slot, ascending; `usize::MAX` for a slot that is not in use.
    starts: [usize; SLOTS],
    roots: [Option<Block>; SLOTS],
    /// The `subtree_bound` of each root.
    bounds: [Group; SLOTS / LANES],
    used: usize,
    /// How many more blocks may be removed, or added with every slot in use, before a spread.
    until_spread: usize,
    /// The head of the PODptr list, which ascends.
    first: Option<Block>,
}

impl Directory {
    #[inline]
    pub(crate) const fn new() -> Self {
        Self {
            starts: [usize::MAX; SLOTS],
            roots: [None; SLOTS],
            bounds: [const { [const { Cell::new(0) }; LANES] }; SLOTS / LANES],
            used: 0,
            until_spread: 0,
            first: None,
        }
    }

    /// The blocks in ascending order. Each link is read before its block is yielded, so the caller
    /// may give that block back.
    #[inline]
    pub(crate) fn blocks(&self) -> impl Iterator<Item = Block> + Clone + use<> {
        successors(self.first, |block| block.next())
    }

    /// The slot in which `address` belongs.
    #[inline]
    fn slot_of(&self, address: usize) -> usize {
        let passed = |slot: usize| usize::from(self.starts[slot] <= address);
        let quarter: usize = 4 * (passed(4) + passed(8) + passed(12));
        quarter + passed(quarter + 1) + passed(quarter + 2) + passed(quarter + 3)
    }

    /// The block that spans `address`.
    #[inline]
    pub(crate) fn find(&self, address: usize) -> Option<Place> {
        let slot: usize = self.slot_of(address);
        let mut block: Block = self.roots[slot]?;
        while !block.spans(address) {
            block = block.child(block.side_of(address))?;
        }
        Some(Place { slot, block })
    }

    pub(crate) fn place_of(&self, block: Block) -> Place {
        Place {
            slot: self.slot_of(block.address()),
            block,
        }
    }

    /// The highest block that starts at or below `address`.
    fn last_up_to(&self, address: usize) -> Option<Block> {
        tree::last_up_to(self.roots[self.slot_of(address)], address)
    }

    /// The lowest block that starts above `address`.
    pub(crate) fn first_above(&self, address: usize) -> Option<Block> {
        self.successor(self.last_up_to(address))
    }

    /// The block after `previous`, or the first.
    fn successor(&self, previous: Option<Block>) -> Option<Block> {
        previous.map_or(self.first, Block::next)
    }

    /// The lowest block that starts at or above `from` and whose bound is at least `need`.
    #[inline]
    pub(crate) fn first_candidate(&self, from: usize, need: Bound) -> Option<Place> {
        let mut slots: u32 = lanes::at_least(&self.bounds[0], need)
            | lanes::at_least(&self.bounds[1], need) << LANES;
        while slots != 0 {
            let slot: usize = slots.trailing_zeros() as usize % SLOTS;
            let root: Block = self.roots[slot]?;
            let alone: bool = root.height().get() == 1 && root.address() >= from;
            if let Some(block) = if alone {
                Some(root)
            } else {
                first_candidate_below(root, from, need)
            } {
                return Some(Place { slot, block });
            }
            slots &= slots - 1;
        }
        None
    }

    /// Takes note that the bound of a block may have changed.
    #[inline]
    pub(crate) fn update(&self, Place { slot, block }: Place) {
        if self.roots[slot] == Some(block) && block.height().get() == 1 {
            block.subtree_bound.set(block.bound.get());
            self.set_bound(slot, block.bound.get());
        } else {
            self.update_tree(slot, block);
        }
    }

    #[inline(never)]
    fn update_tree(&self, slot: usize, block: Block) {
        // If the block's own subtree keeps its bound, so do all that contain it.
        if let Some(root) =
            self.roots[slot].filter(|_| block.subtree_bound.get() != block.bound_with_children())
        {
            tree::resummarise(root, block);
            self.set_bound(slot, root.subtree_bound.get());
        }
    }

    #[inline]
    pub(crate) fn insert(&mut self, block: Block) {
        if self.first.is_some() {
            return self.insert_among_others(block);
        }
        // The same outcome, but quick enough for pools that live for a few allocations.
        (self.first, self.roots[0], self.starts[0], self.used) =
            (Some(block), Some(block), block.address(), 1);
        self.update(Place { slot: 0, block });
    }

    fn insert_among_others(&mut self, block: Block) {
        let previous: Option<Block> = self.last_up_to(block.address());
        let next: Option<Block> = self.successor(previous);
        block.next.set(next);
        self.set_successor(previous, Some(block));

        let mut slot: usize = self.slot_of(block.address());
        let own_slot: usize = previous.map_or(0, |_| slot + 1);
        if self.used < SLOTS && next.is_none_or(|next| next.address() == self.starts[own_slot]) {
            slot = own_slot;
            for above in (slot..self.used).rev() {
                self.move_slot(above, above + 1);
            }
            self.roots[slot] = None;
            self.used += 1;
        }
        self.set_root(slot, Some(tree::insert(self.roots[slot], block)));
        if self.used == SLOTS {
            match self.until_spread.checked_sub(1) {
                Some(left) => self.until_spread = left,
                None => self.spread(),
            }
        }
    }

    /// Gives each slot an equal share, since new blocks tend to land in the same one. The blocks
    /// added or removed before the next time pay for it.
    fn spread(&mut self) {
        let count: usize = self.blocks().take(MOST_SPREAD + 1).count();
        self.until_spread = count / 4;
        if count <= MOST_SPREAD {
            let mut blocks = self.blocks();
            for slot in 0..SLOTS {
                self.set_root(slot, tree::build(&mut blocks, (count + slot) / SLOTS));
            }
        }
    }

    pub(crate) fn remove(&mut self, block: Block) {
        self.until_spread = self.until_spread.saturating_sub(1);
        self.set_successor(self.last_up_to(block.address() - 1), block.next());
        let slot: usize = self.slot_of(block.address());
        self.set_root(slot, tree::remove(self.roots[slot], block));
        if self.roots[slot].is_none() {
            self.used -= 1;
            for above in slot..self.used {
                self.move_slot(above + 1, above);
            }
            self.set_root(self.used, None);
        }
    }

    /// Panics unless the slots, their trees and the list agree.
    pub(crate) fn validate(&self) {
        let mut listed = self.blocks();
        for (slot, &root) in self.roots.iter().enumerate() {
            assert_eq!(root.is_some(), slot < self.used, "slots in use");
            let lowest: usize =
                tree::first_from(root, 0).map_or(usize::MAX, |block| block.address());
            assert_eq!(self.starts[slot], lowest, "start of a slot");
            let bound: Bound = root.map_or(0, |root| root.subtree_bound.get());
            assert_eq!(
                self.bounds.as_flattened()[slot].get(),
                bound,
                "bound of a slot"
            );
            tree::validate(root, &mut |block: Block| {
                assert!(
                    listed.next() == Some(block),
                    "the list and the trees differ"
                );
                assert_eq!(
                    block.subtree_bound.get(),
                    block.bound_with_children(),
                    "subtree bound"
                );
            });
        }
        assert!(listed.next().is_none(), "a listed block is in no tree");
        assert!(
            self.blocks().map(|block| block.address()).is_sorted(),
            "block order"
        );
    }

    fn set_successor(&mut self, previous: Option<Block>, next: Option<Block>) {
        match previous {
            Some(previous) => previous.next.set(next),
            None => self.first = next,
        }
    }

    fn set_root(&mut self, slot: usize, root: Option<Block>) {
        self.roots[slot] = root;
        self.starts[slot] = tree::first_from(root, 0).map_or(usize::MAX, |lowest| lowest.address());
        self.set_bound(slot, root.map_or(0, |root| root.subtree_bound.get()));
    }

    #[inline]
    fn set_bound(&self, slot: usize, bound: Bound) {
        lanes::replace(
            &self.bounds[slot / LANES],
            slot % LANES,
            lanes::carry(bound),
        );
    }

    fn move_slot(&mut self, from: usize, to: usize) {
        self.set_root(to, self.roots[from]);
    }
}

fn first_candidate_below(block: Block, from: usize, need: Bound) -> Option<Block> {
    let below = |side: usize| {
        let child: Block = block
            .child(side)
            .filter(|child| child.subtree_bound.get() >= need)?;
        first_candidate_below(child, from, need)
    };
    if block.address() < from {
        return below(HIGH);
    }
    below(LOW)
        .or_else(|| (block.bound.get() >= need).then_some(block))
        .or_else(|| below(HIGH))
}
