//! Tutti, a task runtime for CPUs and GPUs.
//!
//! The crate's only interface is the C ABI in `ffi`. A module uses only those in groups above its own;
//! `docs/architecture.md` has the tour.

#[forbid(unsafe_code)]
mod tuning;

mod shield;
mod sync;
#[forbid(unsafe_code)]
mod text;
mod tsan;

mod error;

mod sys;

mod trace;

mod task;

mod executor;

mod group;
mod host;

mod copy;

mod device;

mod array;
mod compiler;

mod command;

mod place;

mod graph;

#[forbid(unsafe_code)]
mod stall;

#[forbid(unsafe_code)]
mod scheduler;

mod parla;

mod ffi;

// The only calls that go upwards. The executor knows these by their traits alone.
const GROUPS: &dyn executor::Groups = &group::Hooks;
const HOSTS: &dyn executor::Hosts = &host::Hooks;
const PLANNER: &dyn executor::Planner = &place::Hooks;
const STALLS: &dyn executor::Stalls = &stall::Hooks;
