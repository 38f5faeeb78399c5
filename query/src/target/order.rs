//! An order of the nodes of a flow graph, which lets a search stay near where it starts.
//!
//! A question about one line that searched the whole function would make a question about every line
//! quadratic. The order is worked out once for a function, and tells a search where it need not go.

use smallvec::SmallVec;

/// The nodes that one node leads to.
pub(super) type Successors = SmallVec<[usize; 2]>;

/// A *rank* for each node, such that only the edges that close a loop lead to a lower one.
pub(super) struct Order {
    /// The reverse of the order in which a depth-first search from the entry is done with the nodes.
    ranks: Vec<usize>,
    /// For each node, the lowest rank among itself and all that it leads to.
    lowest: Vec<usize>,
    /// The nodes that the entry does not lead to have the ranks below this.
    rank_of_entry: usize,
}

impl Order {
    pub(super) fn new(successors: &[Successors], entry: Option<usize>) -> Self {
        let count = successors.len();
        let (mut finished, mut seen) = (Vec::with_capacity(count), vec![false; count]);
        let mut pending: Vec<(usize, bool)> =
            (0..count).rev().chain(entry).map(|root| (root, false)).collect();
        while let Some((node, is_done)) = pending.pop() {
            if is_done {
                finished.push(node);
            } else if !std::mem::replace(&mut seen[node], true) {
                pending.push((node, true));
                pending.extend(successors[node].iter().map(|&next| (next, false)));
            }
        }
        let mut predecessors = vec![Successors::new(); count];
        for (node, successors) in successors.iter().enumerate() {
            successors.iter().for_each(|&next| predecessors[next].push(node));
        }
        let (mut ranks, mut lowest) = (vec![0; count], vec![usize::MAX; count]);
        for (rank, &node) in finished.iter().rev().enumerate() {
            ranks[node] = rank;
            let mut earlier = vec![node];
            while let Some(next) = earlier.pop() {
                if lowest[next] == usize::MAX {
                    lowest[next] = rank;
                    earlier.extend(&predecessors[next]);
                }
            }
        }
        Self { rank_of_entry: entry.map_or(count, |entry| ranks[entry]), ranks, lowest }
    }

    pub(super) fn rank(&self, node: usize) -> usize {
        self.ranks[node]
    }

    /// False only if no path leads from `from` to `to`.
    pub(super) fn may_lead(&self, from: usize, to: usize) -> bool {
        self.lowest[from] <= self.ranks[to]
    }

    /// A test that holds only for nodes which the entry leads to past none of `gates`. The depth-first search
    /// came to a node through nodes of lower ranks alone.
    pub(super) fn ahead_of<G: Iterator<Item = usize>>(
        &self,
        gates: G,
    ) -> impl Fn(usize) -> bool + use<'_, G> {
        let first_gate = gates.map(|gate| self.ranks[gate]).filter(|&rank| rank >= self.rank_of_entry).min();
        let ahead = self.rank_of_entry..first_gate.unwrap_or(usize::MAX);
        move |node| ahead.contains(&self.ranks[node])
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const NODES: usize = 10;

    /// Whether a path that passes none of `gates` leads from `from` to `to`.
    fn has_path(successors: &[Successors], from: usize, to: usize, gates: &[usize]) -> bool {
        let (mut seen, mut pending) = (Vec::new(), vec![from]);
        while let Some(node) = pending.pop() {
            if !gates.contains(&node) && !seen.contains(&node) {
                seen.push(node);
                pending.extend(&successors[node]);
            }
        }
        seen.contains(&to)
    }

    #[test]
    fn nothing_after_a_branch_leads_back_to_it() {
        let diamond = [&[1, 2][..], &[3], &[3], &[]].map(Successors::from_slice);
        let order = Order::new(&diamond, Some(0));
        assert_eq!([1, 2, 3].map(|node| order.may_lead(node, 0)), [false; 3]);
        assert_eq!([0, 1, 2, 3].map(order.ahead_of([3].into_iter())), [true, true, true, false]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_short_cuts_agree_with_a_whole_search(edges in vec(vec(0..NODES, 0..3), NODES), gates in vec(0..NODES, 0..3)) {
            let successors: Vec<Successors> = edges.into_iter().map(Into::into).collect();
            let order = Order::new(&successors, Some(0));
            let is_ahead = order.ahead_of(gates.iter().copied());
            for node in 0..NODES {
                prop_assert!(!is_ahead(node) || has_path(&successors, 0, node, &gates));
                for other in 0..NODES {
                    prop_assert!(order.may_lead(node, other) || !has_path(&successors, node, other, &[]));
                }
            }
        }
    }
}
