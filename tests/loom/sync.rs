//! `src/sync`, on loom.

/// Not loom's: no protocol relies on the ordering of a count, and each would multiply the interleavings.
pub use std::sync::Arc;

pub use loom::sync::MutexGuard;
pub use loom::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence};
use loom::sync::{Condvar, Mutex};

#[derive(Default)]
pub struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap()
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }
}

#[derive(Default)]
pub struct Parker {
    token: Lock<bool>,
    changed: Condvar,
}

impl Parker {
    pub fn park(&self) {
        let mut token = self.token.lock();
        while !std::mem::take(&mut *token) {
            token = self.changed.wait(token).unwrap();
        }
    }

    pub fn unpark(&self) {
        *self.token.lock() = true;
        self.changed.notify_one();
    }
}

pub use crate::fences::{heavy_fence, light_fence};
pub use crate::real::wakers::Wakers;

pub fn fence_after_exchange() {
    fence(Ordering::SeqCst);
}

pub struct Backoff;

impl Backoff {
    pub fn new() -> Self {
        Self
    }

    pub fn snooze(&self) {
        loom::thread::yield_now();
    }
}
