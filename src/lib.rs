//! Tutti, a task runtime for CPUs and GPUs.
//!
//! The crate's only interface is the C ABI in `ffi`. A module uses only those in groups above its own;
//! `docs/architecture.md` has the tour.

mod tuning;

mod sync;
mod text;
mod tsan;

mod error;

mod sys;

mod trace;

mod task;

mod executor;

mod group;

mod copy;

mod device;

mod array;
mod compiler;

mod command;

mod scheduler;

mod parla;

mod ffi;
