//! Atomics and locks.
//!
//! The lock-free protocols import theirs from here, and `tests/loom` compiles the same source files
//! against loom's versions instead.

pub use std::sync::atomic::{
    AtomicBool, AtomicI64, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence,
};
pub use std::sync::{Arc, MutexGuard};
use std::sync::{Condvar, Mutex, PoisonError, TryLockError};
use std::time::Instant;

pub use crate::sys::fence::{fence_after_exchange, heavy_fence, light_fence};

/// A mutex without poisoning. It is a bare futex, with no global table that a fork could leave locked.
#[derive(Default)]
pub struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}

/// Puts one thread to sleep. An `unpark` that comes first is remembered.
///
/// Unlike `std::thread::park` it needs no thread-local state, so it works while a thread is exiting.
#[derive(Default)]
pub struct Parker {
    token: Lock<bool>,
    changed: Condvar,
}

impl Parker {
    pub fn park(&self) {
        let token = self.changed.wait_while(self.token.lock(), |token| !*token);
        *token.unwrap_or_else(PoisonError::into_inner) = false;
    }

    pub fn park_until(&self, deadline: Option<Instant>) {
        let Some(deadline) = deadline else { return self.park() };
        let left = deadline.saturating_duration_since(Instant::now());
        let token = self.changed.wait_timeout_while(self.token.lock(), left, |token| !*token);
        *token.unwrap_or_else(PoisonError::into_inner).0 = false;
    }

    pub fn unpark(&self) {
        *self.token.lock() = true;
        self.changed.notify_one();
    }
}
