//! Laying a program out as strands: runs of steps that one thread goes through without looking up.
//!
//! The code of a program has one way in, at its first step, and one way out, past its last. So whatever is
//! nested in it is laid out in place.

use rustc_hash::FxHashMap;

use super::code::{Call, Code, Gate, Label, Layer, Step};
use crate::command::condition::Rule;
use crate::command::program::{Action, Conditional, Program, Traced};
use crate::device::{Operation, Work};
use crate::sync::AtomicU32;
use crate::sys::memory::prefer_huge_pages_for;

pub fn link(program: &Program) -> Code {
    let code = Code {
        steps: Vec::new(),
        calls: Vec::with_capacity(program.extent.commands),
        arguments: Vec::with_capacity(program.extent.commands),
        tables: Vec::new(),
        gates: Vec::new(),
        layers: Vec::new(),
        choices: Vec::new(),
    };
    prefer_huge_pages_for(&code.calls);
    let mut linker = Linker { code, last_label: 0 };
    linker.program(program);
    linker.code.steps.push(Step::Arrive(0..0));
    let mut code = linker.code;
    for step in 0..code.steps.len() {
        if let Some(layer) = layer_at(&code, step) {
            code.steps[step] = Step::Layer(code.layers.len() as u32);
            code.layers.push(layer);
        }
    }
    code
}

/// The layer that this step forks into, if it does.
fn layer_at(code: &Code, step: usize) -> Option<Layer> {
    let Step::Arrive(fork) = &code.steps[step] else { return None };
    // The only call of a gate's strand, and the only gate that it arrives at.
    let member = |&gate: &u32| {
        let Gate { start, arrivals } = code.gates[gate as usize];
        match &code.steps[start as usize..] {
            [Step::Calls(calls), Step::Arrive(next), ..]
                if (arrivals, calls.len(), next.len()) == (1, 1, 1) =>
            {
                Some((calls.start, code.tables[next.start as usize]))
            }
            _ => None,
        }
    };
    let (gates, width) = (&code.tables[fork.start as usize..fork.end as usize], fork.end - fork.start);
    let (first, join) = gates.first().filter(|_| width > 1).and_then(member)?;
    let is_layer = code.gates[join as usize].arrivals == width
        && (first..).zip(gates).all(|(call, gate)| member(gate) == Some((call, join)));
    is_layer.then_some(Layer { step: step as Label, calls: first..first + width, gates: fork.start, join })
}

/// A program's edges, forwards, with a vertex before all its nodes and one after them.
struct Graph {
    entry: usize,
    exit: usize,
    arrivals: Vec<u32>,
    /// Where each vertex's part of `successors` starts.
    starts: Vec<usize>,
    successors: Vec<u32>,
}

impl Graph {
    fn of(program: &Program) -> Self {
        let (entry, exit) = (program.nodes.len(), program.nodes.len() + 1);
        let (mut arrivals, mut starts) = (Vec::with_capacity(exit + 1), vec![0; exit + 2]);
        // The nodes are large, so they are read only once.
        let mut edges = Vec::with_capacity(2 * exit);
        for (to, node) in (0..).zip(&program.nodes) {
            let after = if node.after.is_empty() { &[entry as u32] } else { &node.after[..] };
            arrivals.push(after.len() as u32);
            for &from in after {
                starts[from as usize] += 1;
                edges.push((from, to));
            }
        }
        arrivals.extend([0, 0]);
        for (end, count) in (0..).zip(&mut starts[..exit]).filter(|(_, count)| **count == 0) {
            (*count, arrivals[exit]) = (1, arrivals[exit] + 1);
            edges.push((end, exit as u32));
        }
        // Each count becomes the end of its vertex's part, and then its start as that is filled backwards.
        (0..=exit).for_each(|vertex| starts[vertex + 1] += starts[vertex]);
        let mut successors = vec![0; edges.len()];
        for &(from, to) in edges.iter().rev() {
            starts[from as usize] -= 1;
            successors[starts[from as usize]] = to;
        }
        Self { entry, exit, arrivals, starts, successors }
    }

    fn successors(&self, vertex: usize) -> &[u32] {
        &self.successors[self.starts[vertex]..self.starts[vertex + 1]]
    }

    /// The vertex that follows in the same strand.
    fn next(&self, vertex: usize) -> Option<usize> {
        match *self.successors(vertex) {
            [next] if self.arrivals[next as usize] == 1 => Some(next as usize),
            _ => None,
        }
    }

    fn strand(&self, head: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(head), |&vertex| self.next(vertex))
    }

    /// The first vertex of each strand. The entry's strand is the first, and the exit's the last.
    fn heads(&self) -> Vec<usize> {
        let mut is_head = vec![true; self.exit + 1];
        (0..self.exit).filter_map(|vertex| self.next(vertex)).for_each(|next| is_head[next] = false);
        // Every other strand leads to the exit's, so has an earlier head.
        let in_order = std::iter::once(self.entry).chain(0..self.entry).chain([self.exit]);
        in_order.filter(|&vertex| is_head[vertex]).collect()
    }
}

struct Linker {
    code: Code,
    /// No step before this one may grow, since something jumps in between.
    last_label: Label,
}

impl Linker {
    fn label(&mut self) -> Label {
        self.last_label = self.code.steps.len() as Label;
        self.last_label
    }

    fn program(&mut self, program: &Program) {
        let graph = Graph::of(program);
        let (heads, mut gates) = (graph.heads(), vec![0; graph.exit + 1]);
        // As a rule a strand has one run of calls and its arrival.
        self.code.steps.reserve(2 * heads.len());
        self.code.gates.reserve(heads.len());
        self.code.tables.reserve(graph.successors.len());
        for &head in &heads[1..] {
            gates[head] = self.code.gates.len() as u32;
            self.code.gates.push(Gate { start: 0, arrivals: graph.arrivals[head] });
        }
        // By the node of each conditional's test.
        let mut choices = FxHashMap::default();
        for head in heads {
            if head != graph.entry {
                self.code.gates[gates[head] as usize].start = self.label();
            }
            let mut last = head;
            for vertex in graph.strand(head) {
                last = vertex;
                let Some(node) = program.nodes.get(vertex) else { continue };
                match &node.action {
                    Action::Join => {}
                    Action::Work(operation) => self.operation(operation),
                    Action::Host(function) => self.code.steps.push(Step::Host(&**function)),
                    Action::Nested(nested) => self.program(nested),
                    Action::Traced(Traced::Operations(all)) => all.iter().for_each(|one| self.operation(one)),
                    Action::Traced(Traced::Captured(_)) => {
                        unreachable!("only a GPU captures through its driver")
                    }
                    Action::Test(conditional) => {
                        let choice = self.code.choices.len() as u32;
                        self.code.choices.push(AtomicU32::new(0));
                        choices.insert(vertex as u32, choice);
                        self.test(conditional, conditional.control.rule(), choice);
                    }
                    Action::Bodies => self.bodies(program.conditional_of(node), choices[&node.after[0]]),
                }
            }
            if last != graph.exit {
                let start = self.code.tables.len() as u32;
                self.code.tables.extend(graph.successors(last).iter().map(|&next| gates[next as usize]));
                self.code.steps.push(Step::Arrive(start..self.code.tables.len() as u32));
            }
        }
    }

    fn operation(&mut self, operation: &Operation) {
        let Code { steps, calls, arguments, .. } = &mut self.code;
        let Work::Launch(launch) = &operation.work else { return steps.push(Step::Work(operation)) };
        let Some((entry, block)) = launch.single_call() else { return steps.push(Step::Work(operation)) };
        let index = calls.len() as u32;
        calls.push(Call { entry, arguments: arguments.len(), block, launch });
        arguments.extend_from_slice(&launch.arguments());
        match &mut steps[self.last_label as usize..] {
            [.., Step::Calls(run)] => run.end += 1,
            _ => steps.push(Step::Calls(index..index + 1)),
        }
    }

    fn test(&mut self, conditional: &Conditional, rule: Rule, choice: u32) {
        conditional.condition.iter().for_each(|condition| self.program(condition));
        self.code.steps.push(Step::Test { rule, address: conditional.address(), choice });
    }

    fn bodies(&mut self, conditional: &Conditional, choice: u32) {
        let (table, count) = (self.code.tables.len(), conditional.bodies.len());
        let switch = || Step::Switch { choice, table: table as u32 };
        // One more, for a choice of no body.
        self.code.tables.resize(table + count + 1, 0);
        self.code.steps.push(switch());
        let mut exits = Vec::new();
        for (index, body) in conditional.bodies.iter().enumerate() {
            self.code.tables[table + index] = self.label();
            self.program(body);
            if conditional.control.is_loop() {
                self.test(conditional, conditional.control.rule().again(), choice);
                self.code.steps.push(switch());
            } else if index + 1 < count {
                exits.push(self.code.steps.len());
                self.code.steps.push(Step::Jump(0));
            }
        }
        let end = self.label();
        self.code.tables[table + count] = end;
        exits.into_iter().for_each(|exit| self.code.steps[exit] = Step::Jump(end));
    }
}
