//! `Budget`, and the calls that read and set it.

use core::alloc::Layout;
use core::fmt;
use core::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use super::accounts::{Account, AccountRef};
use super::memory::Memory;
use crate::error::or_panic;
use crate::shared::Sealed;
use crate::{ConfigError, PoolConfig};

/// A limit on the bytes that buffers, boxes and collections hold, with the memory to go with it.
/// [`RunBuf`](crate::RunBuf) and [`SingletonBox`](crate::SingletonBox) take a `Budget` or a `&Budget` in
/// place of a pool, and so do collections as their allocator. Clones are the same budget.
///
/// ```
/// use segpool::{Budget, RunBuf};
///
/// let process = Budget::new(8 << 20);
/// let query = process.child(1 << 20);
///
/// let mut column = RunBuf::new_in(&query);
/// column.try_resize(600 << 10, 0)?;
/// assert_eq!(process.used(), 600 << 10);
///
/// let refused = column.try_reserve(600 << 10).unwrap_err();
/// assert_eq!(refused.limit(), Some(1 << 20));
///
/// drop(column);
/// assert_eq!(process.used(), 0);
/// # Ok::<(), segpool::OutOfMemory>(())
/// ```
///
/// - **It counts what is alive:** the whole chunks that handles hold, with their spare capacity and what a
///   buffer has [consumed](crate::RunBuf::advance). Any request that fits in what is left is served, whatever
///   was freed before, as long as the system has memory. Growing charges only the difference, and shrinking
///   needs no room.
/// - **Its memory follows.** Between calls, at most 1.5 times the root's limit is resident, or 128 KiB more
///   than a small limit, less what is reserved or prepaid and not in use. Nor is more resident than twice what handles
///   hold, plus 32 MiB, so a spike goes back by itself. Its own tables, sized below, come on top.
/// - **There is one exception.** Handles of up to 32 KiB share pages with others of about their size. The holes
///   that they leave between others stay resident, until later small handles fill them again. The promise allows
///   for holes of a quarter of the limit. More cost at most what small handles once took together. Where pages
///   have 64 KiB, *small* means up to 512 KiB. And the promise needs a system that can
///   [discard](crate::UserAllocator::discard) pages.
/// - **It nests,** with [`child`](Self::child), and draws its tree in a [`report`](Self::report).
/// - **Work can [`reserve`](Self::reserve) its memory, or [wait](Self::reserve_async) for it** in turn. A cache learns of
///   that [`pressure`](Self::pressure), and can make way.
/// - **It works in the child of a `fork`,** whatever other threads were doing. What those held stays charged there,
///   and their waiters lose their places.
///
/// A call costs what it does in a [`SingletonPool`](crate::SingletonPool), plus one atomic operation for each
/// budget from this one up to the root, or to the first that is prepaid; that number is the *depth*. A handle
/// that owns a clone pays for that too, so lend `&Budget` where you can. Handles of up to 256 KiB mostly take no lock and
/// cost O(1), unless the budget is nearly full. A call that finds too much resident gives back as many free pages as it
/// must, at the cost of [`trim`](Self::trim) for those.
///
/// A root takes about 4 KiB for itself, and once it is busy up to 80 KiB, 5 KiB a thread and about 0.3% of the size of
/// its blocks, all outside its limit.
#[derive(Clone)]
pub struct Budget(pub(super) AccountRef<Memory>);

/// For the calls that cannot say that the heap has refused them an account.
pub(super) fn or_abort<T>(made: Option<T>) -> T {
    made.unwrap_or_else(|| std::alloc::handle_alloc_error(Layout::new::<Account<Memory>>()))
}

impl Budget {
    /// A budget of `limit` bytes, counted in chunks of 64 that are aligned to 64. It suits buffers of any size,
    /// and takes no chunks yet. O(1).
    pub fn new(limit: usize) -> Self {
        Self::with_config(PoolConfig::new(64).align(64).next_size(16), limit)
    }

    /// A budget of `limit` bytes, counted in the chunks that `config` describes, whose alignment every handle
    /// has until a buffer's front is moved off a chunk. Its `byte_limit` and `chunk_limit` are ignored. Chunks under
    /// 64 bytes are quick only for handles of up to 4,096 of them. O(1).
    ///
    /// # Panics
    /// With the text of a [`ConfigError`], if `config` is impossible.
    #[track_caller]
    pub fn with_config(config: PoolConfig, limit: usize) -> Self {
        or_panic(Self::try_with_config(config, limit))
    }

    /// Like [`with_config`](Self::with_config), but returns the failure. O(1).
    pub fn try_with_config(config: PoolConfig, limit: usize) -> Result<Self, ConfigError> {
        Ok(Self(or_abort(AccountRef::root(
            limit,
            Memory::new(config)?,
        ))))
    }

    /// A budget inside this one, on the same memory. What it uses, this one uses too. Its limit may be the
    /// larger; the tightest refuses. It sets nothing aside. O(1): it takes the tree's lock, and about 270 bytes
    /// of the heap that no limit counts.
    #[must_use]
    pub fn child(&self, limit: usize) -> Self {
        Self(or_abort(self.0.child(limit)))
    }

    /// Gives this budget, and so all its clones, the name under which a [`report`](Self::report) shows it. O(1).
    #[must_use]
    pub fn named(self, name: impl Into<Arc<str>>) -> Self {
        self.0.set_name(name.into());
        self
    }

    /// The bytes of the chunks that are alive in this budget and its descendants, plus what is reserved or
    /// prepaid. It is exact whenever no call is running, and above the limit only if that was lowered or
    /// [overdrawn](crate::Reservation::overdraw). O(1).
    pub fn used(&self) -> usize {
        self.0.used()
    }

    /// The most that [`used`](Self::used) has been. O(1).
    pub fn peak(&self) -> usize {
        self.0.peak()
    }

    /// Makes this budget's [`peak`](Self::peak) what it uses now. Its relatives keep theirs. O(1).
    pub fn reset_peak(&self) {
        self.0.reset_peak();
    }

    /// This budget's own limit, in bytes. O(1).
    pub fn limit(&self) -> usize {
        self.0.limit()
    }

    /// The bytes that are left under the tightest of its own and its ancestors' limits, in whole chunks, so that all
    /// of them can be had. It is 0 while somebody waits at one of those budgets. O(depth).
    pub fn available(&self) -> usize {
        let (left, chunk) = (self.0.available(), self.0.memory().bands.unit);
        left - left % chunk
    }

    /// Changes the limit. What is in use stays, even above it. Waiters that now fit are served, and those that
    /// no longer ever could get an error. A prepaid budget's limit stays within what was paid, which stays
    /// charged.
    ///
    /// O(1) beside the waiters that it serves, and O(descendants and their waiters) if it goes below the size of one.
    /// Lowering a root's limit may also give pages back.
    pub fn set_limit(&self, limit: usize) {
        self.0.set_limit(limit);
        self.0.enforce_allowance();
    }

    /// Gives the free pages of this budget's whole tree back to the system now, and says how many bytes that
    /// was, at the cost of [`Pool::trim`](crate::Pool::trim). The limit needs no such call.
    pub fn trim(&self) -> usize {
        self.0.memory().trim()
    }
}

impl Sealed for Budget {
    type Runs = Account<Memory>;

    #[inline(always)]
    fn runs(&self) -> &Self::Runs {
        &self.0
    }

    #[cfg(feature = "bytes")]
    type Owner = Self;

    #[cfg(feature = "bytes")]
    fn owner(&self) -> Option<Self> {
        Some(self.clone())
    }
}

impl Sealed for &Budget {
    type Runs = Account<Memory>;

    #[inline(always)]
    fn runs(&self) -> &Self::Runs {
        &self.0
    }

    #[cfg(feature = "bytes")]
    type Owner = Budget;

    #[cfg(feature = "bytes")]
    fn owner(&self) -> Option<Budget> {
        Some(Budget::clone(self))
    }
}

// No user code runs while its state is half changed.
impl UnwindSafe for Budget {}
impl RefUnwindSafe for Budget {}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget")
            .field("used", &self.used())
            .field("limit", &self.limit())
            .field("peak", &self.peak())
            .finish_non_exhaustive()
    }
}
