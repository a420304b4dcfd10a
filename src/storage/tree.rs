//! An intrusive AVL tree ordered by address. It needs no memory, and a search or a change is
//! O(log nodes).

pub(crate) const LOW: usize = 0;
pub(crate) const HIGH: usize = 1;

/// A handle to something that carries its own tree links.
pub(crate) trait Node: Copy {
    /// The key. No two nodes of a tree share one.
    fn address(&self) -> usize;

    fn child(&self, side: usize) -> Option<Self>;

    fn set_child(&self, side: usize, child: Option<Self>);

    fn height(&self) -> u8;

    fn set_height(&self, height: u8);

    /// Recomputes whatever the node records about its subtree, after its children changed.
    fn summarise(&self) {}

    /// The side on which `address` belongs.
    #[inline]
    fn side_of(&self, address: usize) -> usize {
        usize::from(address > self.address())
    }
}

/// Adds `node` and returns the new root.
pub(crate) fn insert<N: Node>(root: Option<N>, node: N) -> N {
    let Some(root) = root else {
        node.set_child(LOW, None);
        node.set_child(HIGH, None);
        return refresh(node);
    };
    let side: usize = root.side_of(node.address());
    root.set_child(side, Some(insert(root.child(side), node)));
    rebalance(root)
}

/// A tree of the next `count` of `nodes`, which ascend. O(count).
pub(crate) fn build<N: Node>(nodes: &mut impl Iterator<Item = N>, count: usize) -> Option<N> {
    let others: usize = count.checked_sub(1)?;
    let low: Option<N> = build(nodes, others / 2);
    let root: N = nodes.next()?;
    root.set_child(LOW, low);
    root.set_child(HIGH, build(nodes, others - others / 2));
    Some(refresh(root))
}

/// Takes `node` out and returns the new root.
pub(crate) fn remove<N: Node>(root: Option<N>, node: N) -> Option<N> {
    let root: N = root?;
    if root.address() != node.address() {
        let side: usize = root.side_of(node.address());
        root.set_child(side, remove(root.child(side), node));
        return Some(rebalance(root));
    }
    let Some(heir) = first_from(root.child(HIGH), 0) else {
        return root.child(LOW);
    };
    heir.set_child(HIGH, remove(root.child(HIGH), heir));
    heir.set_child(LOW, root.child(LOW));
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

/// Calls `summarise` on the node at `address` and then on each node above it.
pub(crate) fn resummarise<N: Node>(root: N, address: usize) {
    if root.address() != address {
        if let Some(child) = root.child(root.side_of(address)) {
            resummarise(child, address);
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
    node.map_or(0, |node| node.height())
}

fn refresh<N: Node>(node: N) -> N {
    node.set_height(1 + height(node.child(LOW)).max(height(node.child(HIGH))));
    node.summarise();
    node
}

/// Lifts `child`, which is on `side` of `node`, above it.
fn rotate<N: Node>(node: N, side: usize, child: N) -> N {
    node.set_child(side, child.child(1 - side));
    child.set_child(1 - side, Some(refresh(node)));
    refresh(child)
}

fn rebalance<N: Node>(node: N) -> N {
    let (low, high): (u8, u8) = (height(node.child(LOW)), height(node.child(HIGH)));
    let tall: usize = usize::from(high > low);
    let Some(mut child) = node.child(tall).filter(|_| low.abs_diff(high) > 1) else {
        return refresh(node);
    };
    let outer: u8 = height(child.child(tall));
    if let Some(inner) = child.child(1 - tall).filter(|inner| inner.height() > outer) {
        child = rotate(child, 1 - tall, inner);
    }
    rotate(node, tall, child)
}
