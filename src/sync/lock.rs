//! The lock of every object, and the way in which one thread sleeps.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_utils::Backoff;
use parking_lot::{Mutex, MutexGuard};

static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// This process is the child of a `fork`.
pub fn note_fork() {
    IS_FORKED.store(true, Relaxed);
}

/// A mutex of one byte, with no poisoning. All zero is unlocked.
///
/// parking_lot keeps its sleepers in a global table, which a `fork` may copy while it is locked. So in a forked
/// child nobody sleeps on a lock, and then neither locking nor unlocking reaches that table.
#[derive(Default)]
pub struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    #[inline(always)]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        if IS_FORKED.load(Relaxed) { self.poll_until_locked() } else { self.0.lock() }
    }

    #[cold]
    fn poll_until_locked(&self) -> MutexGuard<'_, T> {
        let backoff = Backoff::new();
        loop {
            match self.try_lock() {
                Some(guard) => return guard,
                // The kernel rounds this up to its timers' slack.
                None if backoff.is_completed() => std::thread::sleep(Duration::from_nanos(1)),
                None => backoff.snooze(),
            }
        }
    }

    #[inline(always)]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock()
    }

    /// The value of a lock whose guard has been forgotten.
    #[inline(always)]
    pub fn as_ptr(&self) -> *mut T {
        self.0.data_ptr()
    }

    /// # Safety
    /// The calling thread has locked it, and has forgotten the guard.
    #[inline(always)]
    pub unsafe fn force_unlock(&self) {
        // SAFETY: the caller's contract.
        unsafe { self.0.force_unlock() }
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }
}

/// Puts one thread to sleep. An `unpark` that comes first is remembered.
///
/// It is made of bare futexes. Unlike `std::thread::park` it needs no thread-local state, so it works while a
/// thread is exiting, and unlike parking_lot it needs no global table, so it works in a forked child.
#[derive(Default)]
pub struct Parker {
    token: std::sync::Mutex<bool>,
    changed: Condvar,
}

impl Parker {
    fn token(&self) -> std::sync::MutexGuard<'_, bool> {
        self.token.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn park(&self) {
        let token = self.changed.wait_while(self.token(), |token| !*token);
        *token.unwrap_or_else(PoisonError::into_inner) = false;
    }

    pub fn park_until(&self, deadline: Option<Instant>) {
        let Some(deadline) = deadline else { return self.park() };
        let left = deadline.saturating_duration_since(Instant::now());
        let token = self.changed.wait_timeout_while(self.token(), left, |token| !*token);
        *token.unwrap_or_else(PoisonError::into_inner).0 = false;
    }

    pub fn unpark(&self) {
        *self.token() = true;
        self.changed.notify_one();
    }
}
