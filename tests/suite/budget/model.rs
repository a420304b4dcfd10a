//! Random programs on a tree of budgets, against a model that adds everything up afresh at each step.

use std::task::Poll;

use segpool::{Budget, RunBuf, SingletonBox};

use super::Waiter;
use crate::support::check;

struct Node {
    /// `None` once it has been dropped, with all that was in it.
    budget: Option<Budget>,
    parent: Option<usize>,
    prepaid: Option<usize>,
    limit: usize,
}

enum Handle {
    /// With the bytes that it has consumed and still holds.
    Buffer(RunBuf<Budget>, usize),
    Boxed(SingletonBox<[u8], Budget>),
}

impl Handle {
    fn cost(&self) -> usize {
        match self {
            Self::Buffer(buffer, passed) => passed + buffer.capacity(),
            Self::Boxed(boxed) => boxed.len().max(1).next_multiple_of(64),
        }
    }
}

struct Waiting {
    waiter: Waiter,
    node: usize,
    bytes: usize,
    /// How many budgets of its chain it has been charged to.
    passed: usize,
    doomed: bool,
}

#[derive(Default)]
struct Model {
    nodes: Vec<Node>,
    handles: Vec<(usize, Handle)>,
    /// In the order of their first polls.
    waiting: Vec<Waiting>,
}

impl Model {
    fn chain(&self, node: usize) -> Vec<usize> {
        let up = |&node: &usize| {
            self.nodes[node]
                .parent
                .filter(|_| self.nodes[node].prepaid.is_none())
        };
        std::iter::successors(Some(node), up).collect()
    }

    fn used(&self, node: usize) -> usize {
        let handles = self
            .handles
            .iter()
            .map(|(owner, handle)| (self.chain(*owner), handle.cost()));
        let prepaid = (self.nodes.iter().filter(|child| child.budget.is_some()))
            .filter_map(|child| Some((self.chain(child.parent?), child.prepaid?)));
        let waiting = (self.waiting.iter())
            .map(|wait| (self.chain(wait.node)[..wait.passed].to_vec(), wait.bytes));
        let charges = handles.chain(prepaid).chain(waiting);
        charges
            .filter(|(chain, _)| chain.contains(&node))
            .map(|(_, bytes)| bytes)
            .sum()
    }

    fn left(&self, node: usize) -> usize {
        self.nodes[node].limit.saturating_sub(self.used(node))
    }

    fn available(&self, node: usize) -> usize {
        self.chain(node)
            .into_iter()
            .map(|node| self.left(node))
            .min()
            .unwrap()
    }

    fn add(&mut self, parent: Option<usize>, budget: Budget, prepaid: Option<usize>, limit: usize) {
        self.nodes.push(Node {
            budget: Some(budget),
            parent,
            prepaid,
            limit,
        });
    }

    fn is_hopeless(&self, node: usize, bytes: usize) -> bool {
        self.chain(node)
            .iter()
            .any(|&node| bytes > self.nodes[node].limit)
    }

    /// Children come after their parents, so this goes from the leaves to the root.
    fn serve(&mut self) {
        for node in (0..self.nodes.len()).rev() {
            for which in 0..self.waiting.len() {
                let wait = &self.waiting[which];
                if !wait.doomed && self.chain(wait.node).get(wait.passed) == Some(&node) {
                    if wait.bytes > self.left(node) {
                        break;
                    }
                    self.waiting[which].passed += 1;
                }
            }
        }
    }

    fn is_done(&self, wait: &Waiting) -> bool {
        wait.doomed || wait.passed == self.chain(wait.node).len()
    }

    fn apply(&mut self, call: u8, which: usize, number: usize) {
        let alive =
            Vec::from_iter((0..self.nodes.len()).filter(|&node| self.nodes[node].budget.is_some()));
        let node = alive[which % alive.len()];
        let (budget, cost) = (
            self.nodes[node].budget.clone().unwrap(),
            number.next_multiple_of(64),
        );
        let fits = cost <= self.available(node);
        match call % 14 {
            0 => self.add(Some(node), budget.child(number * 4), None, number * 4),
            1 => {
                let child = budget.prepay(number);
                assert_eq!(child.is_ok(), fits);
                child
                    .into_iter()
                    .for_each(|child| self.add(Some(node), child, Some(cost), cost));
            }
            2 | 3 => {
                let buffer = RunBuf::try_with_capacity_in(number, budget);
                assert_eq!(buffer.is_ok(), fits);
                self.handles
                    .extend(buffer.map(|buffer| (node, Handle::Buffer(buffer, 0))));
            }
            4 => {
                let boxed = SingletonBox::try_from_fn_in(number, |_| 1, budget);
                assert_eq!(boxed.is_ok(), cost.max(64) <= self.available(node));
                self.handles
                    .extend(boxed.map(|boxed| (node, Handle::Boxed(boxed))));
            }
            5 if !self.handles.is_empty() => {
                drop(self.handles.swap_remove(which % self.handles.len()))
            }
            6 | 7 if !self.handles.is_empty() => {
                let which = which % self.handles.len();
                let available = self.available(self.handles[which].0);
                if let Handle::Buffer(buffer, passed) = &mut self.handles[which].1 {
                    let (len, capacity) = (buffer.len(), buffer.capacity());
                    if call % 14 == 6 {
                        let added = (len + number).saturating_sub(*passed + capacity);
                        let grown = buffer.try_resize(len + number, 1).is_ok();
                        assert_eq!(grown, added.next_multiple_of(64) <= available);
                        *passed *= usize::from(!grown || len + number <= capacity);
                    } else if number % 2 == 0 {
                        buffer.advance(number % (len + 1));
                        *passed += number % (len + 1);
                    } else {
                        buffer.shrink_to_fit();
                        *passed %= 64;
                    }
                    *passed *= usize::from(buffer.capacity() > 0);
                }
            }
            8 => {
                let limit = (number * 4).min(self.nodes[node].prepaid.unwrap_or(usize::MAX));
                budget.set_limit(number * 4);
                self.nodes[node].limit = limit;
                for which in 0..self.waiting.len() {
                    let wait = &self.waiting[which];
                    if !self.is_done(wait) && self.is_hopeless(wait.node, wait.bytes) {
                        (self.waiting[which].doomed, self.waiting[which].passed) = (true, 0);
                    }
                }
            }
            9 | 10 if cost > 0 => {
                let (waiter, doomed) = (Waiter::new(&budget, number), self.is_hopeless(node, cost));
                self.waiting.push(Waiting {
                    waiter,
                    node,
                    bytes: cost,
                    passed: 0,
                    doomed,
                });
                self.serve();
                self.poll(self.waiting.len() - 1);
            }
            11 if !self.waiting.is_empty() => drop(self.waiting.remove(which % self.waiting.len())),
            12 if !self.waiting.is_empty() => self.poll(which % self.waiting.len()),
            13 if node > 0 => {
                let has_child = alive
                    .iter()
                    .any(|&child| self.nodes[child].parent == Some(node));
                let holders = self.handles.iter().map(|handle| handle.0);
                if !has_child
                    && !holders
                        .chain(self.waiting.iter().map(|wait| wait.node))
                        .any(|of| of == node)
                {
                    self.nodes[node].budget = None;
                }
            }
            _ => {}
        }
    }

    fn poll(&mut self, which: usize) {
        let done = self.is_done(&self.waiting[which]);
        let Poll::Ready(outcome) = self.waiting[which].waiter.poll() else {
            return assert!(!done);
        };
        let Waiting {
            node,
            bytes,
            doomed,
            ..
        } = self.waiting.remove(which);
        assert!(done && outcome.is_err() == doomed);
        outcome
            .into_iter()
            .for_each(|child| self.add(Some(node), child, Some(bytes), bytes));
    }

    fn compare(&self) {
        for (node, Node { budget, limit, .. }) in self.nodes.iter().enumerate() {
            let Some(budget) = budget else { continue };
            let figures = (budget.used(), budget.limit(), budget.available());
            assert_eq!(figures, (self.used(node), *limit, self.available(node)));
        }
        for wait in &self.waiting {
            assert_eq!(wait.waiter.is_woken(), self.is_done(wait));
        }
    }
}

fn holds(program: Vec<(u8, u8, u16)>) {
    let (root, mut model) = (Budget::new(3000), Model::default());
    model.add(None, root.clone(), None, 3000);
    for (call, which, number) in program {
        model.apply(call, which.into(), usize::from(number % 1000));
        model.serve();
        model.compare();
    }
    drop(model);
    assert_eq!(root.used(), 0);
}

#[test]
fn trees_of_budgets_match_their_model() {
    check(400, holds as fn(_));
}
