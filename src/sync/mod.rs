//! Atomics, locks and shared values.
//!
//! The lock-free protocols import theirs from here, and `tests/loom` compiles the same source files
//! against loom's versions instead.

mod fence;
mod lock;
mod shared;
mod wakers;

pub use std::sync::Arc;
pub use std::sync::atomic::{
    AtomicBool, AtomicI32, AtomicI64, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence,
};

pub use crossbeam_utils::Backoff;
pub use parking_lot::MutexGuard;

pub use self::fence::{fence_after_exchange, heavy_fence, light_fence, prepare_fences};
pub use self::lock::{Lock, Parker, note_fork};
pub use self::shared::{Attachment, SpareRefs};
pub use self::wakers::Wakers;
