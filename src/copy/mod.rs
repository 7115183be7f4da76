//! Copies and fills of host memory, on the CPU or on Intel's Data Streaming Accelerator.

mod batch;
mod dsa;
mod engine;
mod split;
mod stream;
mod transfer;

pub use self::batch::{Batch, Entry};
pub use self::engine::{Engine, Options, Path};
pub use self::split::run;
pub use self::transfer::Transfer;
