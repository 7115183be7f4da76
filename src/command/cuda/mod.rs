//! The CUDA back end.
//!
//! A program is planned as CUDA graphs, with everything that is nested laid out in place, since a graph with
//! a conditional node cannot be a child. Usually there is one graph, and a replay is one launch. The host
//! steps in only for its own functions, and for conditionals that the driver cannot run. A capture that the
//! driver would refuse as a child is launched by itself.

mod api;
mod capture;
mod executable;
mod graph;
mod host_driven;
mod plan;

pub use self::capture::{Capture, Captured};
pub use self::executable::{Executable, SharedState};
