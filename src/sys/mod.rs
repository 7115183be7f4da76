//! The operating system and the processor: everything that makes the library a good guest.

pub mod cpus;
pub mod fence;
pub mod fork;
pub mod memory;
pub mod numa;
pub mod sysfs;
pub mod thread;
