//! Command buffers: work that is recorded once and replayed many times.
//!
//! A [`Buffer`] checks each command as it comes, and its recording turns scopes and barriers into the edges
//! of a `Program`. That is the one form that both back ends read.

mod buffer;
mod condition;
mod cpu;
mod cuda;
mod host;
mod program;
mod recording;
mod trace;
mod turns;

pub use self::buffer::{Buffer, Mode, State};
pub use self::condition::Control;
pub use self::cpu::{Lane, Place};
pub use self::host::HostFunction;
pub use self::recording::Barrier;
pub use self::trace::StreamTrace;
