//! A tree of budgets at one moment, and its drawing.

use core::fmt::{self, Write};
use std::string::String;
use std::sync::Arc;
use std::vec::Vec;

use super::handle::Budget;

/// The derived traits recurse, and more than this could overflow the stack.
const MOST_LEVELS: usize = 500;

/// The figures of a [`Budget`] and its descendants, from [`Budget::report`]. `Display` draws them as a tree.
///
/// ```
/// use segpool::Budget;
///
/// let server = Budget::new(8 << 20).named("server");
/// let (cache, _other) = (server.child(1 << 20).named("cache"), server.child(usize::MAX));
/// let _held = cache.reserve(1536)?;
/// assert!(cache.reserve(1 << 20).is_err());
///
/// assert_eq!(server.report().children[0].refusals, 1);
/// assert_eq!(
///     server.report().to_string(),
///     "server: 1.5 KiB of 8 MiB, peak 1.5 KiB
/// ├─ cache: 1.5 KiB of 1 MiB, peak 1.5 KiB, 1 refused
/// └─ (unnamed): 0 B, peak 0 B"
/// );
/// # Ok::<(), segpool::OutOfMemory>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BudgetReport {
    /// What [`Budget::named`] was given.
    pub name: Option<Arc<str>>,
    /// Its [`limit`](Budget::limit).
    pub limit: usize,
    /// What it [`used`](Budget::used).
    pub used: usize,
    /// Its [`peak`](Budget::peak).
    pub peak: usize,
    /// The calls on it or a descendant that wait for memory, but for those that a descendant's limit holds back.
    pub waiters: usize,
    /// The requests that this budget has refused, and the waits that timed out at it. A call that tries for less when
    /// it is refused counts each time.
    pub refusals: usize,
    /// Its children, prepaid ones too, the oldest first.
    pub children: Vec<BudgetReport>,
}

impl Budget {
    /// The figures of this budget and its descendants, down to 500 levels. They are exact if no other call is running.
    /// O(descendants), during which nobody in the tree can be served, or make or drop a child.
    pub fn report(&self) -> BudgetReport {
        let rows: Vec<(usize, BudgetReport)> = self.0.survey(|account, details| {
            let report: BudgetReport = BudgetReport {
                name: details.name,
                limit: account.limit(),
                used: account.used(),
                peak: account.peak(),
                waiters: details.waiters,
                refusals: details.refusals,
                children: Vec::new(),
            };
            (details.level, report)
        });
        // Read backwards, each comes just after its children.
        let mut orphans: Vec<(usize, BudgetReport)> = Vec::new();
        for (level, mut report) in rows.into_iter().rev().filter(|row| row.0 <= MOST_LEVELS) {
            let count: usize = orphans.iter().rev().take_while(|row| row.0 > level).count();
            let children = orphans.drain(orphans.len() - count..);
            report.children.extend(children.map(|(_, child)| child));
            orphans.push((level, report));
        }
        orphans.swap_remove(0).1
    }
}

/// Bytes in the largest unit that they fill, to a tenth of it.
struct Size(usize);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power: u32 = self.0.checked_ilog(1024).unwrap_or(0);
        let tenths: f64 = (self.0 as f64 * 10.0 / (1usize << (10 * power)) as f64).round();
        let unit: &str = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
        write!(f, "{} {unit}", tenths / 10.0)
    }
}

impl BudgetReport {
    fn draw(&self, f: &mut fmt::Formatter<'_>, margin: &mut String) -> fmt::Result {
        // A name may come from a client, and must not break the drawing.
        for letter in self.name.as_deref().unwrap_or("(unnamed)").chars() {
            match letter.is_control() || letter.is_whitespace() && letter != ' ' {
                true => write!(f, "{}", letter.escape_default())?,
                false => f.write_char(letter)?,
            }
        }
        write!(f, ": {}", Size(self.used))?;
        if self.limit < usize::MAX {
            write!(f, " of {}", Size(self.limit))?;
        }
        write!(f, ", peak {}", Size(self.peak))?;
        for (count, what) in [(self.waiters, "waiting"), (self.refusals, "refused")] {
            if count > 0 {
                write!(f, ", {count} {what}")?;
            }
        }
        let length: usize = margin.len();
        for (index, child) in self.children.iter().enumerate() {
            let is_last: bool = index + 1 == self.children.len();
            write!(f, "\n{margin}{}", if is_last { "└─ " } else { "├─ " })?;
            margin.push_str(if is_last { "   " } else { "│  " });
            child.draw(f, margin)?;
            margin.truncate(length);
        }
        Ok(())
    }
}

impl fmt::Display for BudgetReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.draw(f, &mut String::new())
    }
}
