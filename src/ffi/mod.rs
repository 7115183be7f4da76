//! The C ABI, and nothing else: check, convert, call. One file for each C object.
//!
//! `tutti.h` is generated from this module, so items have their C names and comments address C programmers.
//! A heading below starts a section of it, and `tutti.h.in` has the rules at its top.
//! Every function's safety contract is its comment and those rules.

// Each export is one `unsafe` block, justified by that contract alone.
#![allow(non_camel_case_types, clippy::undocumented_unsafe_blocks)]

mod convert;
mod object;
mod shared;

/// # Version
mod version;

/// # Statuses
mod status;

/// # Common types
mod body;

/// # Schedulers
mod scheduler;

/// # Tasks
mod spawn;

mod task;

/// # Task groups
mod task_group;

/// # Loops
mod loops;

/// # Progress
mod progress;

/// # Contexts
mod context;

/// # Failures
mod failure;

/// # Polling
/// Tasks for work elsewhere whose end has to be asked for, such as the requests of another library.
mod poll;

/// # Barriers
mod barrier;

/// # Spaces
mod space;

/// # Host workers
mod worker;

/// # Copy engines
mod copy_engine;

/// # NUMA
/// The machine's nodes, and putting memory and threads on them. A node or CPU that the machine lacks gives
/// `TUTTI_INVALID_ARGUMENT`.
mod numa;

/// # Devices
mod device;

/// # Memory
mod memory;

/// # Kernels
mod kernel;

/// # Events
mod event;

/// # Streams
mod stream;

/// # Placements
mod placement;

mod flight;

/// # Arrays
/// A declared array is moved by the host, and a managed one by the library. A call for one kind gives
/// `TUTTI_INVALID_ARGUMENT` for the other.
mod array;

/// # Managed arrays
mod managed;

/// # Shapes and tiles
mod shape;

/// # Reductions and data flow
mod dataflow;

/// # Scopes
mod scope;

/// # Instructions
mod instruction;

/// # Compilers
mod compiler;

mod compilation;

/// # Command buffers
mod command_buffer;

/// # Branches, loops and captures
mod command_builder;

/// # Graphs
mod graph;

/// # Traces
mod trace;

/// cbindgen:ignore
mod parla;
