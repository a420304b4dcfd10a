//! A tree of maxima with one leaf for each bitmap word.

use super::lanes::{self, Bound, Carry, Group, LANES};

/// Where the lanes of a summary lie.
///
/// Groups are stored level by level, like a heap. The root uses only as many lanes as it needs,
/// its last ones, so that no level is much larger than the leaves call for.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) first_leaf: usize,
    pub(crate) unused_lanes: usize,
}

impl Shape {
    #[inline]
    pub(crate) const fn new(leaves: usize) -> Self {
        let (mut root_lanes, mut levels_below): (usize, u32) = (leaves, 0);
        while root_lanes > LANES {
            root_lanes = root_lanes.div_ceil(LANES);
            levels_below += 1;
        }
        let unused_lanes: usize = LANES - root_lanes;
        let mut shape: Self = Self {
            first_leaf: unused_lanes,
            unused_lanes,
        };
        while levels_below > 0 {
            shape.first_leaf = shape.group_below(shape.first_leaf) * LANES;
            levels_below -= 1;
        }
        shape
    }

    #[inline]
    pub(crate) const fn groups(self, leaves: usize) -> usize {
        (self.first_leaf + leaves).div_ceil(LANES)
    }

    #[inline]
    const fn group_below(self, lane: usize) -> usize {
        lane + 1 - self.unused_lanes
    }

    #[inline]
    const fn lane_above(self, group: usize) -> usize {
        group - 1 + self.unused_lanes
    }
}

/// A group that can be searched: a cell, or a plain array that is only read.
pub(crate) trait Readable {
    fn read<T>(&self, look: impl FnOnce(&Group) -> T) -> T;
}

impl Readable for Group {
    #[inline(always)]
    fn read<T>(&self, look: impl FnOnce(&Group) -> T) -> T {
        look(self)
    }
}

impl Readable for [Bound; LANES] {
    #[inline(always)]
    fn read<T>(&self, look: impl FnOnce(&Group) -> T) -> T {
        look(&Group::new(*self))
    }
}

/// A view of a summary.
pub(crate) struct Summary<'a, G = Group> {
    /// Invariant: a lane that is not a leaf holds the largest lane of the group below it.
    groups: &'a [G],
    shape: Shape,
}

impl<G> Clone for Summary<'_, G> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<G> Copy for Summary<'_, G> {}

impl<'a, G: Readable> Summary<'a, G> {
    #[inline]
    pub(crate) fn new(groups: &'a [G], shape: Shape) -> Self {
        Self { groups, shape }
    }

    #[inline]
    fn lane(self, lane: usize) -> Bound {
        self.groups[lane / LANES].read(|group| lanes::cells(group)[lane % LANES].get())
    }

    #[inline]
    fn at_least(self, group: usize, need: Bound) -> u32 {
        self.groups[group].read(|group| lanes::at_least(group, need))
    }

    #[inline]
    pub(crate) fn get(self, leaf: usize) -> Bound {
        self.lane(self.shape.first_leaf + leaf)
    }

    /// The first leaf that is at least `need`.
    #[inline]
    pub(crate) fn first(self, need: Bound) -> Option<usize> {
        self.descend(0, self.at_least(0, need), need)
    }

    /// The first leaf after `leaf` that is at least `need`.
    pub(crate) fn next(self, leaf: usize, need: Bound) -> Option<usize> {
        let mut lane: usize = self.shape.first_leaf + leaf;
        loop {
            let group: usize = lane / LANES;
            let later: u32 = self.at_least(group, need) & (!1 << (lane % LANES));
            if later != 0 || group == 0 {
                return self.descend(group, later, need);
            }
            lane = self.shape.lane_above(group);
        }
    }

    /// Follows the first of `candidates`, a mask over `group`, down to a leaf.
    #[inline]
    fn descend(self, mut group: usize, mut candidates: u32, need: Bound) -> Option<usize> {
        while candidates != 0 {
            let lane: usize = group * LANES + candidates.trailing_zeros() as usize;
            if lane >= self.shape.first_leaf {
                return Some(lane - self.shape.first_leaf);
            }
            group = self.shape.group_below(lane);
            candidates = self.at_least(group, need);
        }
        None
    }

    /// Panics unless the invariant on `groups` holds; returns the largest leaf.
    pub(crate) fn validate(self) -> Bound {
        let largest = |group: usize| {
            self.groups[group]
                .read(Group::get)
                .into_iter()
                .fold(0, Bound::max)
        };
        for group in 1..self.groups.len() {
            assert_eq!(
                self.lane(self.shape.lane_above(group)),
                largest(group),
                "summary"
            );
        }
        largest(0)
    }
}

impl Summary<'_> {
    /// Makes `leaf` at least `bound`.
    ///
    /// This and `set` always climb to the root: stopping early costs more in mispredictions.
    #[inline]
    pub(crate) fn raise(self, leaf: usize, bound: Bound) {
        let bound: Carry = lanes::carry(bound);
        let mut lane: usize = self.shape.first_leaf + leaf;
        loop {
            lanes::raise(&self.groups[lane / LANES], lane % LANES, bound);
            if lane < LANES {
                return;
            }
            lane = self.shape.lane_above(lane / LANES);
        }
    }

    /// Sets `leaf` to `bound` and returns the largest leaf.
    #[inline]
    pub(crate) fn set(self, leaf: usize, bound: Bound) -> Bound {
        let mut largest: Carry = lanes::carry(bound);
        let mut lane: usize = self.shape.first_leaf + leaf;
        loop {
            largest = lanes::replace(&self.groups[lane / LANES], lane % LANES, largest);
            if lane < LANES {
                return lanes::bound_in(largest);
            }
            lane = self.shape.lane_above(lane / LANES);
        }
    }
}
