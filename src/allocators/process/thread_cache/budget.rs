//! The bytes that a thread may keep, and how they are lent to its bins.

use core::cell::Cell;

use super::bin::Bin;

/// The smallest loan. Smaller ones would have a bin asking again at once.
const LEAST_LENT: usize = 1 << 10;
/// If recalling all room yields less than this, the cache is full. The bins would only go on taking
/// crumbs from each other.
const LEAST_RECALLED: usize = 16 << 10;
/// A cache that has been full this often is too small for its thread's work, so its budget doubles.
const EVICTIONS_A_DOUBLING: usize = 256;

/// What is unlent, what the bins hold and the room that they have add up to `total`.
pub(super) struct Budget {
    unlent: Cell<usize>,
    total: Cell<usize>,
    /// How far `total` may grow.
    most: Cell<usize>,
    /// How often the cache has been full.
    evictions: Cell<usize>,
}

impl Budget {
    pub(super) const fn none() -> Self {
        Self {
            unlent: Cell::new(0),
            total: Cell::new(0),
            most: Cell::new(0),
            evictions: Cell::new(0),
        }
    }

    /// Starts it at `bytes`, from where it may grow to `most`.
    pub(super) fn grant(&self, bytes: usize, most: usize) {
        self.unlent.set(bytes);
        self.total.set(bytes);
        self.most.set(most);
    }

    /// Takes it back to at most `bytes`, from where it may grow again. The `bins` are empty.
    pub(super) fn restart(&self, bytes: usize, bins: &[Bin]) {
        if self.total.get() > bytes {
            bins.iter().for_each(|bin| self.recall(bin));
            self.grant(bytes, self.most.get());
        }
    }

    /// Ends it, and the loans to `bins`, which are empty.
    pub(super) fn withdraw(&self, bins: &[Bin]) {
        bins.iter().for_each(|bin| self.recall(bin));
        self.grant(0, 0);
    }

    #[inline]
    pub(super) fn unlent(&self) -> usize {
        self.unlent.get()
    }

    /// Gives `bin` room for up to `bytes` more.
    #[inline]
    pub(super) fn lend(&self, bin: &Bin, bytes: usize) {
        let count = bytes.min(self.unlent()) / bin.size();
        self.unlent.set(self.unlent() - count * bin.size());
        bin.add_room(count);
    }

    /// Takes back the room that `bin` is not using.
    #[inline]
    pub(super) fn recall(&self, bin: &Bin) {
        self.unlent.set(self.unlent() + bin.take_room());
    }

    /// Returns what is unlent, after recalling all room if that is less than `wanted`.
    #[inline]
    pub(super) fn gather(&self, wanted: usize, bins: &[Bin]) -> usize {
        if self.unlent() < wanted {
            let recalled: usize = bins.iter().map(Bin::take_room).sum();
            self.unlent.set(self.unlent() + recalled);
        }
        self.unlent()
    }

    /// Lends more to `bin`, one of `bins`, unless it is at its limit or the cache is full. Returns
    /// whether it now has room.
    #[inline]
    pub(super) fn widen(&self, bin: &Bin, bins: &[Bin]) -> bool {
        if !bin.is_at_limit() {
            self.recall(bin);
            let least = bin.size().max(LEAST_LENT);
            if self.unlent() >= least || self.gather(least, bins) >= least + LEAST_RECALLED {
                self.lend(
                    bin,
                    (self.unlent() / 4).max(least).min(bin.bytes_to_limit()),
                );
            }
        }
        bin.room() > 0
    }

    /// Notes that the cache is full, and returns how often it has been so before.
    pub(super) fn note_eviction(&self) -> usize {
        let before = self.evictions.replace(self.evictions.get().wrapping_add(1));
        if self.evictions.get() % EVICTIONS_A_DOUBLING == 0 {
            let added = self.total.get().min(self.most.get() - self.total.get());
            self.total.set(self.total.get() + added);
            self.unlent.set(self.unlent() + added);
        }
        before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_doubles_when_often_full_and_stops_at_its_bound() {
        let budget = Budget::none();
        budget.grant(100, 300);
        let after_each_round = [(); 3].map(|()| {
            (1..EVICTIONS_A_DOUBLING).for_each(|_| _ = budget.note_eviction());
            let just_before = budget.unlent();
            budget.note_eviction();
            (just_before, budget.unlent())
        });
        assert_eq!(after_each_round, [(100, 200), (200, 300), (300, 300)]);
    }

    #[test]
    fn a_withdrawn_budget_lends_nothing_however_often_it_is_full() {
        let (budget, bins) = (Budget::none(), [Bin::new(32)]);
        budget.grant(128 << 10, 2 << 20);
        assert!(budget.widen(&bins[0], &bins));
        budget.withdraw(&bins);
        (0..EVICTIONS_A_DOUBLING).for_each(|_| _ = budget.note_eviction());
        assert!(!budget.widen(&bins[0], &bins));
    }
}
