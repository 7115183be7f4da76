//! Copies and fills of host memory, on the CPU or on Intel's Data Streaming Accelerator.

mod split;
mod stream;
mod transfer;

pub use self::split::run;
pub use self::transfer::Transfer;
