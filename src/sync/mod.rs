//! Atomics and locks.
//!
//! The lock-free protocols import theirs from here, and `tests/loom` compiles the same source files
//! against loom's versions instead.

mod fence;

pub use std::sync::atomic::{
    AtomicBool, AtomicI64, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence,
};
pub use std::sync::{Arc, MutexGuard};
use std::sync::{Condvar, Mutex, PoisonError, TryLockError};
use std::time::Instant;

pub use crossbeam_utils::Backoff;

pub use self::fence::{fence_after_exchange, heavy_fence, light_fence, prepare_fences};
use crate::tuning::{FIRST_BACKOFF, LAST_BACKOFF};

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

    /// For a lock that guards many cache lines and is taken again and again. A thread that finds it taken stays
    /// away for longer and longer, so the holder does several turns with a warm cache, and wakes nobody.
    #[inline]
    pub fn lock_patiently(&self) -> MutexGuard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.back_off())
    }

    #[cold]
    fn back_off(&self) -> MutexGuard<'_, T> {
        let start = Instant::now();
        let mut pause = FIRST_BACKOFF;
        while pause <= LAST_BACKOFF {
            while start.elapsed() < pause {
                // The holder may need this very core.
                if pause > 4 * FIRST_BACKOFF { std::thread::yield_now() } else { std::hint::spin_loop() }
            }
            if let Some(guard) = self.try_lock() {
                return guard;
            }
            pause += pause / 2;
        }
        self.lock()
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
