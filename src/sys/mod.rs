//! The operating system and the processor: everything that makes the library a good guest.

pub mod cgroup;
pub mod clock;
pub mod cpus;
pub mod elf;
pub mod env;
pub mod files;
pub mod float;
pub mod fork;
pub mod library;
pub mod mapping;
pub mod memory;
pub mod numa;
mod openmp;
pub mod process;
pub mod signals;
pub mod sysfs;
pub mod thread;
mod thread_exit;
pub mod thread_word;
pub mod valgrind;
