//! Ordering things that need one another. Nothing here recurses, so a chain may be of any length.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use petgraph::Direction::Incoming;
use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::NodeFiltered;

/// How many steps of a cycle are spelt out.
pub const MOST_SHOWN: usize = 20;

pub struct Sorted {
    /// Each comes after all that it needs, cycles aside, and otherwise as early as its index allows.
    pub order: Vec<usize>,
    /// One short cycle for each knot. Each member needs the next, and the last needs the first.
    pub cycles: Vec<Vec<usize>>,
}

/// `needs[i]` lists what must come before `i`.
pub fn sort(needs: &[Vec<usize>]) -> Sorted {
    let mut graph = DiGraph::<(), ()>::new();
    let nodes: Vec<_> = needs.iter().map(|_| graph.add_node(())).collect();
    for (from, needed) in needs.iter().enumerate() {
        graph.extend_with_edges(needed.iter().map(|to| (nodes[from], nodes[*to])));
    }
    let mut knots = vec![0; needs.len()];
    let mut firsts = Vec::new();
    for (knot, members) in kosaraju_scc(&graph).into_iter().enumerate() {
        members.iter().for_each(|member| knots[member.index()] = knot);
        firsts.extend(members.into_iter().min());
    }
    firsts.sort();
    let cycles = firsts.into_iter().filter_map(|first| cycle_through(&graph, first, &knots)).collect();

    let outside = |from: usize, to: usize| knots[from] != knots[to];
    let mut waiting: Vec<_> = needs
        .iter()
        .enumerate()
        .map(|(from, needed)| needed.iter().filter(|to| outside(from, **to)).count())
        .collect();
    let mut ready: BinaryHeap<_> =
        (0..needs.len()).filter(|index| waiting[*index] == 0).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(next)) = ready.pop() {
        order.push(next);
        for from in graph.neighbors_directed(nodes[next], Incoming).map(NodeIndex::index) {
            if outside(from, next) {
                waiting[from] -= 1;
                if waiting[from] == 0 {
                    ready.push(Reverse(from));
                }
            }
        }
    }
    Sorted { order, cycles }
}

fn cycle_through(graph: &DiGraph<(), ()>, first: NodeIndex, knots: &[usize]) -> Option<Vec<usize>> {
    let inside = |node: NodeIndex| knots[node.index()] == knots[first.index()];
    let second = graph.neighbors(first).filter(|node| inside(*node)).min()?;
    let (_, back) = astar(&NodeFiltered::from_fn(graph, inside), second, |node| node == first, |_| 1, |_| 0)?;
    let mut cycle: Vec<_> = back.into_iter().map(NodeIndex::index).collect();
    cycle.rotate_right(1);
    Some(cycle)
}

/// `a -> b -> a`, with the middle of a long path left out.
pub fn spell(path: &[&str]) -> String {
    match path {
        [.., last] if path.len() > MOST_SHOWN + 1 => {
            format!("{} -> ({} more) -> {last}", path[..MOST_SHOWN].join(" -> "), path.len() - MOST_SHOWN - 1)
        }
        _ => path.join(" -> "),
    }
}
