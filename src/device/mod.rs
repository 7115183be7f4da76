//! Devices: the CPU, simulated devices and CUDA GPUs, behind one interface.
//!
//! Work is checked here, the same way for every device, and then goes to one of the two back ends.

mod allocation;
mod arguments;
mod backend;
mod completion;
mod copy_commands;
mod cpu;
pub mod cuda;
mod descriptor;
mod event;
mod facade;
mod fault;
mod geometry;
mod heap;
mod kernel;
mod link;
mod mark;
mod memory;
mod operation;
mod pinning;
mod pool;
mod retire;
mod room;
mod stream;
mod strided;
mod transfer;
mod values;

pub use self::arguments::Argument;
pub use self::completion::{Completion, Replay};
pub use self::copy_commands::why_no_command;
pub use self::cpu::{Block, BlockWaits, Entry, HostCode, poll_grid, sync_grid};
pub use self::cuda::Purpose;
pub use self::descriptor::{Architecture, Capacity, Device, Hardware, Origin, Place};
pub use self::event::Event;
pub use self::facade::Facade;
pub use self::fault::{Callback, Fault, Outcome, set_failure_reason};
pub use self::geometry::{Dim3, Geometry, Limits};
pub use self::kernel::{Kernel, KernelParts};
pub use self::link::LinkCopy;
pub use self::mark::{Mark, StreamId};
pub use self::memory::{Loans, Memory};
pub use self::operation::{Launch, Operation, Work};
pub use self::pinning::{HostRange, Pinning, set_pinned_limit};
pub use self::pool::{Lease, Pool};
pub use self::stream::{Recorder, Stream};
pub use self::strided::{Pattern, Repeat, Strided};
pub use self::transfer::{Address, Fill, Region, Transfer};
