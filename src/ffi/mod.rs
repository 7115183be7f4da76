//! The C ABI, and nothing else: check, convert, call. One file for each C object.
//!
//! `tutti.h` is generated from this module, so items have their C names and comments address C programmers.
//! Every function's safety contract is its comment and the rules at the top of that header.

// Each export is one `unsafe` block, justified by that contract alone.
#![allow(non_camel_case_types, clippy::undocumented_unsafe_blocks)]

mod convert;
mod object;
mod shared;

mod status;

mod scheduler;

mod task;

mod closure;

mod progress;

mod context;

mod poll;

mod failure;

mod barrier;

mod space;

mod worker;

mod copy_engine;

mod numa;

mod device;

mod placement;

mod array;
mod managed;

mod flight;

mod memory;

mod kernel;

mod event;

mod stream;

mod scope;

mod instruction;

mod compilation;

mod compiler;

mod command_buffer;

mod command_builder;

mod trace;

/// cbindgen:ignore
mod parla;
