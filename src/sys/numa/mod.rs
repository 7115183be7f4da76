//! NUMA nodes, and putting memory and threads on them.
//!
//! Containers and batch systems refuse or narrow such requests, so each one reports what took effect.

mod pages;
mod pin;
mod topology;

pub use self::pages::{allocate, free, node_of};
pub use self::pin::{TemporaryPin, pin_to_cpu, pin_to_node, unpin};
pub use self::topology::{Node, Topology};

/// Where memory is, or where a thread may run, as the kernel reports it after a request.
pub struct Placement {
    /// Empty for memory.
    pub cpus: Vec<usize>,
    /// The node of all those pages or CPUs, if they are known to share one.
    pub node: Option<usize>,
    /// Why that is not what was asked for.
    pub shortfall: Option<String>,
}
