//! The CUDA back end.
//!
//! The GPU never waits for the host, and the driver never calls back. Completion is found by a monitor
//! thread that polls events, and work that has to follow host work is held back on the host.

mod context;
mod current;
mod driver;
mod event;
mod gpu;
mod module;
mod monitor;
mod point;
mod queue;
pub mod raw;
mod submit;
mod timing;

pub use cudarc::driver::sys::CUstream;

pub use self::context::{Context, Handle};
pub use self::current::Current;
pub use self::driver::Driver;
pub(crate) use self::driver::entry_points;
pub use self::event::NativeEvent;
pub(super) use self::gpu::Gpu;
pub use self::gpu::driver_version;
pub use self::module::{Function, Loaded, Module};
pub(super) use self::point::Point;
pub(super) use self::queue::Queue;
pub use self::submit::submit;
