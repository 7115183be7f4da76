//! The operating system and the processor: everything that makes the library a good guest.

pub mod clock;
pub mod cpus;
pub mod elf;
pub mod env;
pub mod files;
pub mod fork;
pub mod library;
pub mod mapping;
pub mod memory;
pub mod numa;
pub mod process;
pub mod sysfs;
pub mod thread;
pub mod thread_word;
pub mod valgrind;
