//! Where ready tasks wait for a worker.
//!
//! An entry is only a hint that a task may be ready; the claim on its gate decides. So entries may be
//! stale or duplicated, but none may be lost. Only in a lazy stack does the entry itself own its task.

mod counts;
mod deque;
mod intake;
mod lane;
mod lazy;
mod shared;

pub use deque::Owner;
pub use intake::Intake;
pub use lane::{Lane, Lanes, Searches};
pub use shared::{ANY_RANK, ByPriority, HandedOver, Ranked, URGENT};
