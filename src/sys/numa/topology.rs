//! The machine's nodes, as sysfs describes them at first use.

use crate::error::{Result, error};
use crate::sys::fork::PerProcess;
use crate::sys::{cpus, memory, sysfs};

/// The kernel's largest configurations.
pub(super) const MAX_NODES: usize = 1024;
const MAX_CPUS: usize = 8192;

const NODES: &str = "/sys/devices/system/node";

pub struct Node {
    pub id: usize,
    /// In order, and empty for a node that is only memory.
    pub cpus: Vec<usize>,
    pub memory_bytes: u64,
    /// To each node of the topology, in its order.
    distances: Vec<u32>,
}

/// At least one node, in the order of their numbers, which may have gaps.
pub struct Topology(Vec<Node>);

impl Default for Topology {
    fn default() -> Self {
        let ids = sysfs::list(format!("{NODES}/online"), MAX_NODES).unwrap_or_default();
        let nodes = ids.into_iter().map(Node::read).collect::<Option<Vec<_>>>();
        Self(nodes.filter(|nodes| !nodes.is_empty()).unwrap_or_else(|| vec![Node::whole_machine()]))
    }
}

impl Node {
    fn read(id: usize) -> Option<Self> {
        let file = |name: &str| format!("{NODES}/node{id}/{name}");
        let meminfo = sysfs::text(file("meminfo")).unwrap_or_default();
        let total = meminfo.split_whitespace().skip_while(|&word| word != "MemTotal:").nth(1);
        let distances = sysfs::text(file("distance")).unwrap_or_default();
        Some(Self {
            id,
            cpus: sysfs::list(file("cpulist"), MAX_CPUS)?,
            memory_bytes: total.and_then(|kib| kib.parse().ok()).unwrap_or(0_u64).saturating_mul(1024),
            distances: distances.split_whitespace().map_while(|word| word.parse().ok()).collect(),
        })
    }

    /// For a kernel without NUMA, or a sandbox without sysfs.
    fn whole_machine() -> Self {
        let online = sysfs::list("/sys/devices/system/cpu/online", MAX_CPUS);
        let cpus = online.filter(|cpus| !cpus.is_empty()).unwrap_or_else(cpus::allowed);
        Self { id: 0, cpus, memory_bytes: memory::physical_bytes(), distances: Vec::new() }
    }

    pub fn has_cpu(&self, cpu: usize) -> bool {
        self.cpus.binary_search(&cpu).is_ok()
    }
}

impl Topology {
    pub fn get() -> &'static Self {
        static TOPOLOGY: PerProcess<Topology> = PerProcess::new();
        TOPOLOGY.get()
    }

    pub fn nodes(&self) -> &[Node] {
        &self.0
    }

    /// Checks a node's number that comes from the host.
    pub fn node(&self, id: i32) -> Result<&Node> {
        self.0.iter().find(|node| node.id as i32 == id).ok_or_else(|| {
            let ids: Vec<_> = self.0.iter().map(|node| node.id).collect();
            error!(
                InvalidArgument,
                "there is no NUMA node {id}; this machine has {}",
                sysfs::format_list(&ids)
            )
        })
    }

    pub fn node_of_cpu(&self, cpu: usize) -> Option<&Node> {
        self.0.iter().find(|node| node.has_cpu(cpu))
    }

    /// The node nearest to node `id`, itself included, among those that are `suitable`.
    pub fn nearest(&self, id: usize, suitable: impl Fn(&Node) -> bool) -> Option<&Node> {
        let from = self.0.iter().find(|node| node.id == id)?;
        let candidates = self.0.iter().enumerate().filter(|(_, node)| suitable(node));
        let distance = |index| from.distances.get(index).copied().unwrap_or(u32::MAX);
        candidates.min_by_key(|&(index, node)| (node.id != id, distance(index))).map(|(_, node)| node)
    }
}
