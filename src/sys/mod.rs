//! The operating system and the processor: everything that makes the library a good guest.

pub mod cpus;
pub mod fork;
pub mod memory;
#[allow(dead_code, unused_imports)]
pub mod numa;
#[allow(dead_code)]
pub mod sysfs;
pub mod thread;
