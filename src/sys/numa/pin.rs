//! Pinning threads, always within the CPUs that they have been given.

use std::cell::RefCell;

use super::{Node, Placement, Topology};
use crate::error::{Result, error};
use crate::sys::cpus;
use crate::sys::sysfs::format_list;
use crate::sys::thread::{PerThread, per_thread};

/// The calling thread's last pin. Without it a thread could be pinned once, and never moved.
#[derive(Default)]
struct LastPin(RefCell<Pin>);

#[derive(Default)]
struct Pin {
    before: Vec<usize>,
    after: Vec<usize>,
}

per_thread!(LastPin);

/// The CPUs that the calling thread was given: those it had before it was pinned here, unless something
/// else has set them since.
fn given_cpus() -> Vec<usize> {
    let (now, last) = (cpus::allowed(), LastPin::get().0.borrow());
    if last.after == now { last.before.clone() } else { now }
}

fn pin(given: Vec<usize>, chosen: &[usize], shortfall: Option<String>) -> Placement {
    let refusal = cpus::confine(chosen).err();
    let cpus = cpus::allowed();
    LastPin::get().0.replace(Pin { before: given, after: cpus.clone() });
    let node = cpus.first().and_then(|&cpu| Topology::get().node_of_cpu(cpu));
    Placement {
        node: node.filter(|node| cpus.iter().all(|&cpu| node.has_cpu(cpu))).map(|node| node.id),
        shortfall: refusal
            .map(|cause| format!("the kernel refused to pin the thread: {cause}"))
            .or(shortfall),
        cpus,
    }
}

fn within(node: &Node, cpus: &[usize]) -> Vec<usize> {
    cpus.iter().copied().filter(|&cpu| node.has_cpu(cpu)).collect()
}

/// The given CPUs on the node nearest to `node` that has any.
fn given_near(node: &Node, given: &[usize]) -> Vec<usize> {
    let nearest = Topology::get().nearest(node.id, |node| !within(node, given).is_empty());
    nearest.map_or_else(|| given.to_vec(), |node| within(node, given))
}

/// Pins the calling thread to `cpu`, or if that is not among its CPUs to one near it that is.
pub fn pin_to_cpu(cpu: i32) -> Result<Placement> {
    let topology = Topology::get();
    let found = usize::try_from(cpu).ok().and_then(|cpu| Some((cpu, topology.node_of_cpu(cpu)?)));
    let (cpu, node) = found.ok_or_else(|| {
        let mut all: Vec<_> = topology.nodes().iter().flat_map(|node| node.cpus.clone()).collect();
        all.sort_unstable();
        error!(InvalidArgument, "there is no CPU {cpu}; this machine has {}", format_list(&all))
    })?;
    let given = given_cpus();
    if given.contains(&cpu) {
        return Ok(pin(given, &[cpu], None));
    }
    // Threads that ask for consecutive CPUs stay apart as far as they can.
    let near = given_near(node, &given);
    let substitute: Vec<_> = near.iter().copied().cycle().skip(cpu).take(1).collect();
    let shortfall = format!("CPU {cpu} is not among the thread's CPUs, {}", format_list(&given));
    Ok(pin(given, &substitute, Some(shortfall)))
}

/// Pins the calling thread to those of its CPUs that are on `node`, or on the nearest node that has any.
pub fn pin_to_node(node: i32) -> Result<Placement> {
    let node = Topology::get().node(node)?;
    let (id, given) = (node.id, given_cpus());
    let shortfall = if node.cpus.is_empty() {
        Some(format!("node {id} has no CPUs"))
    } else if within(node, &given).is_empty() {
        Some(format!("node {id} has none of the thread's CPUs, {}", format_list(&given)))
    } else {
        None
    };
    let chosen = given_near(node, &given);
    Ok(pin(given, &chosen, shortfall))
}

/// Gives the calling thread back the CPUs that it had before it was pinned.
pub fn unpin() -> Placement {
    let given = given_cpus();
    pin(given.clone(), &given, None)
}

/// Keeps the calling thread on a node until dropped. It holds the CPUs to go back to.
pub struct TemporaryPin(Vec<usize>);

impl TemporaryPin {
    /// Nothing if the thread cannot run on `node`, or cannot run anywhere else.
    pub fn to(node: &Node) -> Option<Self> {
        let before = cpus::allowed();
        let there = within(node, &before);
        (!there.is_empty() && there != before && cpus::confine(&there).is_ok()).then(|| Self(before))
    }
}

impl Drop for TemporaryPin {
    fn drop(&mut self) {
        // This fails only if all those CPUs have been taken away, and then the kernel has chosen others.
        let _ = cpus::confine(&self.0);
    }
}
