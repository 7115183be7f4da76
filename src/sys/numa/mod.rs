//! NUMA nodes, and putting memory and threads on them.
//!
//! Containers and batch systems refuse or narrow such requests, so each one reports what took effect.

mod pages;
mod pin;
mod topology;

pub use self::pages::{allocate, free, node_of};
pub use self::pin::{Placement, Visit, pin_to_cpu, pin_to_node};
pub use self::topology::{Node, Topology};
