//! An intrusive AVL tree ordered by address. It needs no memory, and a search or a change is
//! O(log nodes).

use core::cell::Cell;

pub(crate) const LOW: usize = 0;
pub(crate) const HIGH: usize = 1;

/// A handle to something that carries its own tree links.
pub(crate) trait Node: Copy {
    /// The key. No two nodes of a tree share one.
    fn address(&self) -> usize;

    fn children(&self) -> &[Cell<Option<Self>>; 2];

    fn height(&self) -> &Cell<u8>;

    /// Recomputes whatever the node records about its subtree, after its children changed.
    fn summarise(&self) {}

    #[inline]
    fn child(&self, side: usize) -> Option<Self> {
        self.children()[side].get()
    }

    /// The side on which `address` belongs.
    #[inline]
    fn side_of(&self, address: usize) -> usize {
        usize::from(address > self.address())
    }
}

/// Adds `node` and returns the new root.
pub(crate) fn insert<N: Node>(root: Option<N>, node: N) -> N {
    let Some(root) = root else {
        node.children().iter().for_each(|child| child.set(None));
        return refresh(node);
    };
    let side: usize = root.side_of(node.address());
    root.children()[side].set(Some(insert(root.child(side), node)));
    rebalance(root)
}

/// A tree of the next `count` of `nodes`, which ascend. O(count).
pub(crate) fn build<N: Node>(nodes: &mut impl Iterator<Item = N>, count: usize) -> Option<N> {
    let others: usize = count.checked_sub(1)?;
    let low: Option<N> = build(nodes, others / 2);
    let root: N = nodes.next()?;
    root.children()[LOW].set(low);
    root.children()[HIGH].set(build(nodes, others - others / 2));
    Some(refresh(root))
}

/// Takes `node` out and returns the new root.
pub(crate) fn remove<N: Node>(root: Option<N>, node: N) -> Option<N> {
    let root: N = root?;
    if root.address() != node.address() {
        let side: usize = root.side_of(node.address());
        root.children()[side].set(remove(root.child(side), node));
        return Some(rebalance(root));
    }
    let Some(heir) = first_from(root.child(HIGH), 0) else {
        return root.child(LOW);
    };
    heir.children()[HIGH].set(remove(root.child(HIGH), heir));
    heir.children()[LOW].set(root.child(LOW));
    Some(rebalance(heir))
}

/// The node at `address`.
pub(crate) fn find<N: Node>(root: Option<N>, address: usize) -> Option<N> {
    first_from(root, address).filter(|node| node.address() == address)
}

/// The lowest node at or above `address`.
pub(crate) fn first_from<N: Node>(root: Option<N>, address: usize) -> Option<N> {
    nearest(root, LOW, |node| node.address() >= address)
}

/// The highest node at or below `address`.
pub(crate) fn last_up_to<N: Node>(root: Option<N>, address: usize) -> Option<N> {
    nearest(root, HIGH, |node| node.address() <= address)
}

/// The node furthest towards `side` among those that qualify.
#[inline]
fn nearest<N: Node>(mut next: Option<N>, side: usize, qualifies: impl Fn(N) -> bool) -> Option<N> {
    let mut best: Option<N> = None;
    while let Some(node) = next {
        let found: bool = qualifies(node);
        best = if found { next } else { best };
        next = node.child(side ^ usize::from(!found));
    }
    best
}

/// Calls `summarise` on `node` and then on each node above it.
pub(crate) fn resummarise<N: Node>(root: N, node: N) {
    if root.address() != node.address() {
        if let Some(child) = root.child(root.side_of(node.address())) {
            resummarise(child, node);
        }
    }
    root.summarise();
}

/// Visits the nodes in order, and panics unless the tree is balanced.
pub(crate) fn validate<N: Node>(root: Option<N>, visit: &mut impl FnMut(N)) {
    let Some(node) = root else { return };
    let (low, high): (u8, u8) = (height(node.child(LOW)), height(node.child(HIGH)));
    assert!(
        low.abs_diff(high) <= 1 && height(root) == 1 + low.max(high),
        "tree balance"
    );
    validate(node.child(LOW), visit);
    visit(node);
    validate(node.child(HIGH), visit);
}

fn height<N: Node>(node: Option<N>) -> u8 {
    node.map_or(0, |node| node.height().get())
}

fn refresh<N: Node>(node: N) -> N {
    node.height()
        .set(1 + height(node.child(LOW)).max(height(node.child(HIGH))));
    node.summarise();
    node
}

/// Lifts `child`, which is on `side` of `node`, above it.
fn rotate<N: Node>(node: N, side: usize, child: N) -> N {
    node.children()[side].set(child.child(1 - side));
    child.children()[1 - side].set(Some(refresh(node)));
    refresh(child)
}

fn rebalance<N: Node>(node: N) -> N {
    let (low, high): (u8, u8) = (height(node.child(LOW)), height(node.child(HIGH)));
    let tall: usize = usize::from(high > low);
    let Some(mut child) = node.child(tall).filter(|_| low.abs_diff(high) > 1) else {
        return refresh(node);
    };
    let outer: u8 = height(child.child(tall));
    if let Some(inner) = child
        .child(1 - tall)
        .filter(|inner| inner.height().get() > outer)
    {
        child = rotate(child, 1 - tall, inner);
    }
    rotate(node, tall, child)
}
