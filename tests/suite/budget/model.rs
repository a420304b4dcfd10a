//! Random programs on a tree of budgets, against a model that adds everything up afresh at each step.

use std::task::Poll;
use std::time::Duration;

use segpool::{Budget, BudgetReport, Reservation, RunBuf, SingletonBox};

use super::{Polled, Waiter};
use crate::support::check;

fn whole(bytes: usize) -> usize {
    bytes.next_multiple_of(64)
}

struct Node {
    /// `None` once it has been dropped, with all that was in it.
    budget: Option<Budget>,
    parent: Option<usize>,
    /// What was paid, less what has moved out.
    prepaid: Option<usize>,
    limit: usize,
    /// The most that it has used after any step since the peak was reset.
    peak: usize,
}

enum Handle {
    /// With the bytes that it has consumed and still holds.
    Buffer(RunBuf<Budget>, usize),
    Boxed(SingletonBox<[u8], Budget>),
    /// With the bytes that it should have.
    Reserved(Reservation, usize),
}

impl Handle {
    fn cost(&self) -> usize {
        match self {
            Self::Buffer(buffer, passed) => passed + buffer.capacity(),
            Self::Boxed(boxed) => whole(boxed.len().max(1)),
            Self::Reserved(_, bytes) => whole(*bytes),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// In the line of the budget so far up its chain.
    Waits(usize),
    Served,
    Doomed,
}

struct Waiting {
    /// `None` if it is a thread, whose time is about to run out.
    waiter: Option<Waiter<Reservation>>,
    node: usize,
    bytes: usize,
    state: State,
}

#[derive(Default)]
struct Model {
    nodes: Vec<Node>,
    handles: Vec<(usize, Handle)>,
    /// In the order of their first polls.
    waiting: Vec<Waiting>,
    watchers: Vec<(usize, Polled<usize>)>,
}

/// The figures.
impl Model {
    fn lineage(&self, node: usize) -> Vec<usize> {
        std::iter::successors(Some(node), |&node| self.nodes[node].parent).collect()
    }

    fn chain(&self, node: usize) -> Vec<usize> {
        let mut lineage = self.lineage(node);
        let prepaid = lineage
            .iter()
            .position(|&node| self.nodes[node].prepaid.is_some());
        lineage.truncate(prepaid.map_or(usize::MAX, |at| at + 1));
        lineage
    }

    fn children(&self, node: usize) -> impl DoubleEndedIterator<Item = usize> {
        let is_child = move |child: &Node| child.parent == Some(node) && child.budget.is_some();
        (0..self.nodes.len()).filter(move |&child| is_child(&self.nodes[child]))
    }

    fn used(&self, node: usize) -> usize {
        let handles = self.handles.iter().filter(|handle| handle.0 == node);
        let served =
            (self.waiting.iter()).filter(|wait| wait.node == node && wait.state == State::Served);
        let child = |child: usize| self.used(child).max(self.nodes[child].prepaid.unwrap_or(0));
        (handles.map(|(_, handle)| handle.cost()))
            .chain(served.map(|wait| whole(wait.bytes)))
            .chain(self.children(node).map(child))
            .sum()
    }

    /// Those in its line, or those that have `passed` it.
    fn waiters(&self, node: usize, passed: bool) -> impl Iterator<Item = (usize, usize)> {
        let is_there = move |wait: &Waiting| match wait.state {
            State::Waits(at) if passed => self.chain(wait.node)[..at].contains(&node),
            State::Waits(at) => self.chain(wait.node)[at] == node,
            _ => false,
        };
        let waits = self
            .waiting
            .iter()
            .enumerate()
            .filter(move |(_, wait)| is_there(wait));
        waits.map(|(which, wait)| (which, whole(wait.bytes)))
    }

    /// What is used, or kept for a waiter.
    fn taken(&self, node: usize) -> usize {
        self.used(node)
            + self
                .waiters(node, true)
                .map(|(_, bytes)| bytes)
                .sum::<usize>()
    }

    fn left(&self, node: usize) -> usize {
        match self
            .waiters(node, false)
            .chain(self.waiters(node, true))
            .next()
        {
            Some(_) => 0,
            None => self.nodes[node].limit.saturating_sub(self.used(node)),
        }
    }

    fn available(&self, node: usize) -> usize {
        let lefts = self.chain(node).into_iter().map(|node| self.left(node));
        lefts.min().unwrap() / 64 * 64
    }

    fn shortfall(&self, node: usize) -> usize {
        let queued: usize = self.waiters(node, false).map(|(_, bytes)| bytes).sum();
        whole((self.taken(node) + queued).saturating_sub(self.nodes[node].limit))
    }

    fn compare(&mut self, node: usize, report: &BudgetReport) {
        let budget = self.nodes[node].budget.clone().unwrap();
        let (used, limit) = (self.used(node), self.nodes[node].limit);
        let waiters = self.waiters(node, false).count() + self.waiters(node, true).count();
        assert_eq!((budget.used(), budget.limit()), (used, limit));
        assert_eq!(
            (report.used, report.limit, report.waiters),
            (used, limit, waiters)
        );
        assert_eq!(budget.available(), self.available(node));
        assert_eq!(budget.shortfall(), self.shortfall(node));
        self.nodes[node].peak = self.nodes[node].peak.max(used);
        assert_eq!([budget.peak(), report.peak], [self.nodes[node].peak; 2]);

        let children = Vec::from_iter(self.children(node));
        assert_eq!(report.children.len(), children.len());
        for (child, report) in children.into_iter().zip(&report.children) {
            assert_eq!(report.name.as_deref(), Some(&*child.to_string()));
            self.compare(child, report);
        }
    }

    fn compare_all(&mut self) {
        self.compare(0, &self.nodes[0].budget.as_ref().unwrap().report());
        for wait in &self.waiting {
            let is_woken = wait.waiter.as_ref().unwrap().is_woken();
            assert_eq!(is_woken, !matches!(wait.state, State::Waits(_)));
        }
        for (node, watcher) in &self.watchers {
            assert!(watcher.is_woken() || self.shortfall(*node) == 0);
        }
        for (_, handle) in &self.handles {
            if let Handle::Reserved(reservation, bytes) = handle {
                assert_eq!(reservation.bytes(), *bytes);
            }
        }
    }
}

/// The lines.
impl Model {
    fn serve(&mut self, lowest: usize) {
        for node in self.lineage(lowest) {
            while let Some((first, bytes)) = { self.waiters(node, false).next() } {
                let (chain, home) = (
                    self.chain(self.waiting[first].node),
                    self.waiting[first].node,
                );
                let at = chain.iter().position(|&payer| payer == node).unwrap();
                let is_short = |&below: &usize| self.used(below) + bytes > self.nodes[below].limit;
                let is_stuck = self.taken(node) + bytes > self.nodes[node].limit;
                let obstacle = (at + 1..chain.len()).find(|&above| self.left(chain[above]) < bytes);
                if (is_stuck || obstacle.is_none()) && chain[..at].iter().any(is_short) {
                    self.waiting[first].state = State::Waits(0);
                    return self.serve(home);
                }
                if is_stuck {
                    break;
                }
                self.waiting[first].state = obstacle.map_or(State::Served, State::Waits);
                self.note_peaks();
            }
        }
    }

    fn note_peaks(&mut self) {
        for node in 0..self.nodes.len() {
            self.nodes[node].peak = self.nodes[node].peak.max(self.used(node));
        }
    }

    /// Dooms the waiters of `member` and its descendants that the limit of `node` can never hold.
    fn doom(&mut self, node: usize, member: usize) {
        for which in 0..self.waiting.len() {
            let wait = &self.waiting[which];
            if wait.node == member
                && matches!(wait.state, State::Waits(_))
                && self.chain(member).contains(&node)
                && whole(wait.bytes) > self.nodes[node].limit
            {
                self.waiting[which].state = State::Doomed;
                self.serve(member);
            }
        }
        for child in Vec::from_iter(self.children(member).rev()) {
            self.doom(node, child);
        }
    }

    fn set_limit(&mut self, node: usize, limit: usize) {
        self.nodes[node].limit = limit.min(self.nodes[node].prepaid.unwrap_or(usize::MAX));
        self.doom(node, node);
        self.serve(node);
    }

    /// Adds a waiter at the back.
    fn join(&mut self, node: usize, bytes: usize, waiter: Option<Waiter<Reservation>>) {
        let is_hopeless =
            (self.chain(node).iter()).any(|&node| whole(bytes) > self.nodes[node].limit);
        let state = match bytes {
            0 => State::Served,
            _ if is_hopeless => State::Doomed,
            _ => State::Waits(0),
        };
        self.waiting.push(Waiting {
            waiter,
            node,
            bytes,
            state,
        });
        self.serve(node);
    }

    /// Takes a waiter out, with what the budget has given it.
    fn leave(&mut self, which: usize, given: Option<Reservation>) {
        let Waiting { node, bytes, .. } = self.waiting.remove(which);
        (self.handles).extend(given.map(|given| (node, Handle::Reserved(given, bytes))));
        self.serve(node);
    }

    fn poll(&mut self, which: usize) {
        let wait = &mut self.waiting[which];
        let Poll::Ready(outcome) = wait.waiter.as_mut().unwrap().poll() else {
            return assert!(matches!(wait.state, State::Waits(_)));
        };
        assert!(
            wait.state
                == if outcome.is_ok() {
                    State::Served
                } else {
                    State::Doomed
                }
        );
        self.leave(which, outcome.ok());
    }
}

/// The calls.
impl Model {
    fn add(&mut self, parent: Option<usize>, budget: Budget, prepaid: Option<usize>, limit: usize) {
        let budget = Some(budget.named(self.nodes.len().to_string()));
        self.nodes.push(Node {
            budget,
            parent,
            prepaid,
            limit,
            peak: 0,
        });
    }

    fn apply(&mut self, call: u8, which: usize, number: usize) {
        let alive = (0..self.nodes.len()).filter(|&node| self.nodes[node].budget.is_some());
        let alive = Vec::from_iter(alive);
        let node = alive[which % alive.len()];
        let budget = self.nodes[node].budget.clone().unwrap();
        let fits = whole(number) <= self.available(node);
        match call % 32 {
            0 | 1 => self.add(Some(node), budget.child(number * 4), None, number * 4),
            2 => {
                let child = budget.prepay(number);
                assert_eq!(child.is_ok(), fits);
                if let Ok(child) = child {
                    self.add(Some(node), child, Some(whole(number)), whole(number));
                }
            }
            3 | 4 => {
                let buffer = RunBuf::try_with_capacity_in(number, budget);
                assert_eq!(buffer.is_ok(), fits);
                (self.handles).extend(buffer.map(|buffer| (node, Handle::Buffer(buffer, 0))));
            }
            5 => {
                let boxed = SingletonBox::try_from_fn_in(number, |_| 1, budget);
                assert_eq!(boxed.is_ok(), whole(number.max(1)) <= self.available(node));
                (self.handles).extend(boxed.map(|boxed| (node, Handle::Boxed(boxed))));
            }
            6 | 7 => {
                let paid = budget.reserve(number);
                assert_eq!(paid.is_ok(), fits);
                (self.handles).extend(paid.map(|paid| (node, Handle::Reserved(paid, number))));
            }
            8 => {
                budget.set_limit(number * 4);
                self.set_limit(node, number * 4);
            }
            9..=11 => {
                self.join(node, number, Some(Polled::of(budget.reserve_async(number))));
                self.poll(self.waiting.len() - 1);
            }
            12 => {
                let given = budget.reserve_timeout(number, Duration::ZERO).ok();
                self.join(node, number, None);
                let last = self.waiting.len() - 1;
                assert_eq!(given.is_some(), self.waiting[last].state == State::Served);
                self.leave(last, given);
            }
            13 if !self.waiting.is_empty() => self.leave(which % self.waiting.len(), None),
            14 | 15 if !self.waiting.is_empty() => self.poll(which % self.waiting.len()),
            16 => {
                assert_eq!(
                    budget.pressure_blocking(Duration::ZERO),
                    self.shortfall(node)
                );
                self.watchers.push((node, Polled::of(budget.pressure())));
                for (node, mut watcher) in std::mem::take(&mut self.watchers) {
                    match watcher.poll() {
                        Poll::Ready(bytes) => assert!(bytes > 0 && bytes == self.shortfall(node)),
                        Poll::Pending => self.watchers.push((node, watcher)),
                    }
                }
            }
            17 => {
                budget.reset_peak();
                self.nodes[node].peak = 0;
            }
            18 if node > 0 => {
                let holders = (self.handles.iter().map(|handle| handle.0))
                    .chain(self.waiting.iter().map(|wait| wait.node));
                if self.children(node).count() + holders.filter(|&of| of == node).count() == 0 {
                    self.watchers.retain(|watcher| watcher.0 != node);
                    self.nodes[node].budget = None;
                    self.serve(self.nodes[node].parent.unwrap());
                }
            }
            call @ 19.. if !self.handles.is_empty() => {
                let which = (which + number / 8) % self.handles.len();
                let home = self.handles[which].0;
                match call {
                    19..=21 => drop(self.handles.swap_remove(which)),
                    22..=24 => self.move_handle(which, node),
                    _ => self.change_handle(which, call, number),
                }
                self.serve(home);
            }
            _ => {}
        }
    }

    fn move_handle(&mut self, which: usize, target: usize) {
        let (home, cost) = (self.handles[which].0, self.handles[which].1.cost());
        let (up, down) = (self.lineage(home), self.lineage(target));
        let mut payers = self
            .chain(target)
            .into_iter()
            .filter(|node| !up.contains(node));
        let fits = payers.all(|node| cost <= self.left(node));
        let budget = self.nodes[target].budget.clone().unwrap();
        let moved = match &mut self.handles[which].1 {
            Handle::Buffer(buffer, _) => {
                let start = buffer.as_ptr();
                let moved = buffer.move_to(&budget);
                assert_eq!(buffer.as_ptr(), start);
                moved
            }
            Handle::Reserved(reservation, _) => reservation.move_to(&budget),
            Handle::Boxed(_) => return,
        };
        assert_eq!(moved.is_ok(), fits);
        if !fits {
            return;
        }
        let left_behind = up.into_iter().filter(|node| !down.contains(node));
        let overdrafts = Vec::from_iter(left_behind.filter_map(|node| {
            Some((
                node,
                self.used(node).saturating_sub(self.nodes[node].prepaid?),
            ))
        }));
        self.handles[which].0 = target;
        for &(node, overdraft) in &overdrafts {
            let (taken_along, node) = (cost.saturating_sub(overdraft), &mut self.nodes[node]);
            node.prepaid = node.prepaid.map(|paid| paid - taken_along);
            node.limit = node.limit.saturating_sub(taken_along);
        }
        overdrafts
            .iter()
            .for_each(|&(node, _)| self.doom(node, node));
    }

    fn change_handle(&mut self, which: usize, call: u8, number: usize) {
        let (home, available) = (self.handles[which].0, self.available(self.handles[which].0));
        match (&mut self.handles[which].1, call) {
            (Handle::Buffer(buffer, passed), _) => {
                let (len, capacity) = (buffer.len(), buffer.capacity());
                if call < 28 {
                    let added = (len + number).saturating_sub(*passed + capacity);
                    let grown = buffer.try_resize(len + number, 1).is_ok();
                    assert_eq!(grown, whole(added) <= available);
                    *passed *= usize::from(!grown || len + number <= capacity);
                } else if call < 30 {
                    buffer.advance(number % (len + 1));
                    *passed += number % (len + 1);
                } else {
                    buffer.shrink_to_fit();
                    *passed %= 64;
                }
                *passed *= usize::from(buffer.capacity() > 0);
            }
            (Handle::Reserved(paid, bytes), 25) => {
                let fits = whole(*bytes + number) - whole(*bytes) <= available;
                assert_eq!(paid.try_grow(number).is_ok(), fits);
                *bytes += number * usize::from(fits);
            }
            (Handle::Reserved(paid, bytes), 26) => {
                paid.overdraw(number);
                *bytes += number;
            }
            (Handle::Reserved(paid, bytes), 27) => {
                paid.shrink(number);
                *bytes = bytes.saturating_sub(number);
            }
            (Handle::Reserved(paid, bytes), 28) => {
                let (part, rest) = (paid.try_split(number), bytes.checked_sub(number));
                let fits = |rest: &usize| whole(*rest) + whole(number) - whole(*bytes) <= available;
                assert_eq!(part.is_ok(), rest.filter(fits).is_some());
                *bytes -= number * usize::from(part.is_ok());
                (self.handles).extend(part.map(|part| (home, Handle::Reserved(part, number))));
            }
            (Handle::Reserved(..), _) => self.consume(which, call),
            (Handle::Boxed(_), _) => {}
        }
    }

    fn consume(&mut self, which: usize, call: u8) {
        let (home, Handle::Reserved(paid, bytes)) = self.handles.swap_remove(which) else {
            unreachable!()
        };
        let other = self.handles.iter_mut().find_map(|handle| match handle {
            (node, Handle::Reserved(other, sum)) if *node == home => Some((other, sum)),
            _ => None,
        });
        match (call, other) {
            (29, Some((other, sum))) => {
                other.merge(paid);
                *sum += bytes;
            }
            (29 | 30, _) => {
                let buffer = paid.into_buf().unwrap();
                assert_eq!(buffer.capacity(), whole(bytes));
                self.handles.push((home, Handle::Buffer(buffer, 0)));
            }
            _ => self.add(
                Some(home),
                paid.into_budget(),
                Some(whole(bytes)),
                whole(bytes),
            ),
        }
    }
}

fn holds(program: Vec<(u8, u8, u16)>) {
    let (root, mut model) = (Budget::new(3000), Model::default());
    model.add(None, root.clone(), None, 3000);
    for (call, which, number) in program {
        model.apply(call, which.into(), usize::from(number % 1000));
        model.compare_all();
    }
    drop(model);
    assert_eq!((root.used(), root.report().children.len()), (0, 0));
}

#[test]
fn trees_of_budgets_match_their_model() {
    check(1000, holds as fn(_));
}
