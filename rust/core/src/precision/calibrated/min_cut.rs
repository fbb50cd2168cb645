//! The cheapest way to part a graph in two, by the method of Edmonds and Karp.

use std::collections::VecDeque;

pub const SOURCE: usize = 0;
pub const SINK: usize = 1;
pub const UNBREAKABLE: f64 = f64::INFINITY;

pub struct FlowGraph {
    /// The edges that leave each vertex.
    leaving: Vec<Vec<usize>>,
    /// Each edge's end, and the capacity that it has left. The edges `2n` and `2n + 1` are each other's reverse.
    edges: Vec<(usize, f64)>,
}

impl FlowGraph {
    pub fn new() -> Self {
        FlowGraph { leaving: vec![Vec::new(); 2], edges: Vec::new() }
    }

    pub fn add_vertex(&mut self) -> usize {
        self.leaving.push(Vec::new());
        self.leaving.len() - 1
    }

    /// The cost is paid if `from` ends on the side of the source, and `to` on that of the sink.
    pub fn add_edge(&mut self, from: usize, to: usize, cost: f64) {
        self.leaving[from].push(self.edges.len());
        self.leaving[to].push(self.edges.len() + 1);
        // Whole numbers keep the subtractions exact.
        self.edges.extend([(to, cost.round()), (from, 0.0)]);
    }

    /// For each vertex, whether it is on the side of the source. Of equally cheap cuts, that side is the smallest.
    pub fn source_side(mut self) -> Vec<bool> {
        loop {
            let arrivals = self.search();
            if arrivals[SINK].is_none() {
                return arrivals.iter().enumerate().map(|(at, edge)| at == SOURCE || edge.is_some()).collect();
            }
            let path = Vec::from_iter(std::iter::successors(arrivals[SINK], |&edge| arrivals[self.edges[edge ^ 1].0]));
            let flow = path.iter().map(|&edge| self.edges[edge].1).fold(UNBREAKABLE, f64::min);
            for edge in path {
                self.edges[edge].1 -= flow;
                self.edges[edge ^ 1].1 += flow;
            }
        }
    }

    /// The edge by which the shortest path with capacity left arrives at each vertex.
    fn search(&self) -> Vec<Option<usize>> {
        let mut arrivals = vec![None; self.leaving.len()];
        let mut waiting = VecDeque::from([SOURCE]);
        while let Some(vertex) = waiting.pop_front().filter(|_| arrivals[SINK].is_none()) {
            for &edge in &self.leaving[vertex] {
                let (end, capacity) = self.edges[edge];
                if capacity > 0.0 && end != SOURCE && arrivals[end].is_none() {
                    arrivals[end] = Some(edge);
                    waiting.push_back(end);
                }
            }
        }
        arrivals
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two layers that each gain 3 on the side of the source, between a way in and a way out.
    fn chain(conversion: f64) -> Vec<bool> {
        let mut graph = FlowGraph::new();
        let layers = [graph.add_vertex(), graph.add_vertex()];
        for layer in layers {
            graph.add_edge(SOURCE, layer, 3.0);
            graph.add_edge(layer, SINK, conversion);
        }
        graph.add_edge(layers[0], layers[1], conversion);
        graph.add_edge(layers[1], layers[0], conversion);
        graph.source_side()[2..].to_vec()
    }

    #[test]
    fn neighbours_share_their_conversions() {
        assert_eq!(chain(2.0), [true, true]);
        assert_eq!(chain(3.0), [false, false]);
    }
}
