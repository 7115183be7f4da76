//! Joining the nodes of a graph that are of one kind, without closing a cycle.

/// A node's *stage* is how often a path to it changes between kinds. The nodes of one kind and stage make a group, so
/// each is in the earliest one that it can be in. Edges lead from earlier nodes, and so they do from earlier groups.
pub fn group_by_stage<'a, Kind: Ord + Copy>(nodes: impl Iterator<Item = (Kind, &'a [u32])>) -> Vec<Vec<u32>> {
    let mut order = Vec::<(u32, Kind, u32)>::new();
    for (index, (kind, after)) in (0..).zip(nodes) {
        let behind = |&earlier: &u32| {
            let (stage, other, _) = order[earlier as usize];
            stage + u32::from(other != kind)
        };
        order.push((after.iter().map(behind).max().unwrap_or(0), kind, index));
    }
    order.sort_unstable();
    let groups = order.chunk_by(|one, other| (one.0, one.1) == (other.0, other.1));
    groups.map(|group| group.iter().map(|&(.., node)| node).collect()).collect()
}
