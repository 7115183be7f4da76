//! What a task is made of: a slot, its two atomic words, its edges and its record.
//!
//! Nothing here runs a task; the executor does. These rules say who may touch what:
//!
//! 1. Slots, records and extensions are never freed, so a handle of any age can be followed safely. Whether it still
//!    names the slot's task is decided by the generation in [`links`] or [`gate`].
//! 2. A slot is *pinned* for whoever took it from the free list and has not yet published it, holds one
//!    of its unfired edges, or moved its gate to `Running` or `Ending`. A pinned slot is not reused.
//! 3. The body, argument and flags are written only by the thread that took the slot, under the record's
//!    lock while the task is `Created`, or by the thread that moved the gate to `Running`.
//! 4. A free slot's record and extension own nothing but history and spare room.

mod edges;
mod free;
mod gate;
mod handle;
mod history;
mod kind;
mod links;
mod notes;
mod outcome;
mod record;
pub mod sanitizer;
mod slab;
mod slot;
mod sources;
mod vacancies;

pub use edges::{Edges, Successors, check_dependencies, dependents};
pub use free::{SlotCache, unfinished};
pub use gate::{Arrival, Phase, State};
pub use handle::Task;
pub use kind::Kind;
pub use links::{HandleState, Listeners, Milestone};
pub use notes::rank;
pub use outcome::severity;
pub use record::{Continuation, EndCondition, Observer, Probe, Record};
pub use slab::{expect_bytes, has_headroom};
pub use slot::{Body, DropFn, INLINE_ARG_BYTES, Slot};
pub use sources::dependencies;
