//! Keeping memory and code until the work that may use them is over.
//!
//! An address can hide in any argument, or in a launch that the host makes on a native stream, so uses
//! are not tracked and a launch counts no references. Instead, what the host lets go of is kept until
//! every stream that could reach it has finished what it had at that moment.
//!
//! A free looks only at the streams that have been given work since the last one. Their marks make an epoch, which
//! also lasts as long as the epoch before it, and the newest epoch keeps what is freed. So idle streams cost nothing,
//! and a busy one costs one mark for all the frees until its next work.

use std::sync::Weak;

use super::Mark;
use crate::sync::{Arc, AtomicBool, Lock, Ordering::*};
use crate::sys::fork::PerProcess;

/// The part of a stream that lives until its work is over.
pub trait Backlog: Send + Sync {
    /// The end of its work, unless that is known to have been reached. It must be listed again before it has more.
    fn unfinished(self: Arc<Self>, list: &Users) -> Option<Mark>;
}

/// The streams that can reach some kind of memory or code.
#[derive(Default)]
pub struct Users {
    /// False only if no stream is listed and no epoch lasts. It changes under the lock.
    may_have_work: AtomicBool,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    listed: Vec<Weak<dyn Backlog>>,
    newest: Weak<Epoch>,
}

/// It is held by each of its marks, by the epoch before it, and by the thread that is still taking its marks.
#[derive(Default)]
struct Epoch(Lock<Kept>);

#[derive(Default)]
struct Kept {
    values: Vec<Box<dyn Send>>,
    next: Option<Arc<Epoch>>,
}

impl Users {
    /// The streams of the CPU and of all simulated devices.
    pub fn on_cpu() -> &'static Self {
        static USERS: PerProcess<Users> = PerProcess::new();
        USERS.get()
    }

    pub fn on_gpus() -> &'static Self {
        static USERS: PerProcess<Users> = PerProcess::new();
        USERS.get()
    }

    /// The caller holds the stream's lock, under which it knows whether it is listed.
    #[cold]
    pub fn list(&self, stream: Weak<dyn Backlog>) {
        let listed = &mut self.state.lock().listed;
        if listed.len() == listed.capacity() {
            listed.retain(|stream| stream.strong_count() > 0);
            listed.reserve(listed.len());
        }
        listed.push(stream);
        self.may_have_work.store(true, Relaxed);
    }

    /// Drops `value` once these streams have caught up. Hold no stream's lock.
    pub fn retire(&self, value: impl Send + 'static) {
        if let Some(epoch) = self.may_have_work.load(Acquire).then(|| self.epoch_until_now()).flatten() {
            epoch.0.lock().values.push(Box::new(value));
        }
    }

    fn epoch_until_now(&self) -> Option<Arc<Epoch>> {
        let mut state = self.state.lock();
        let (listed, last) = (std::mem::take(&mut state.listed), state.newest.upgrade());
        if listed.is_empty() {
            self.may_have_work.store(last.is_some(), Release);
            return last;
        }
        // Another thread's free may find it before its marks are taken, and those then cover that thread's work too.
        let epoch = Arc::<Epoch>::default();
        state.newest = Arc::downgrade(&epoch);
        drop(state);
        last.inspect(|last| last.0.lock().next = Some(epoch.clone()));
        for mark in listed.iter().filter_map(|stream| stream.upgrade()?.unfinished(self)) {
            let epoch = epoch.clone();
            mark.when_done(move |_| drop(epoch));
        }
        Some(epoch)
    }
}

/// The same for all streams.
pub fn retire_everywhere(value: impl Send + Sync + 'static) {
    let value = Arc::new(value);
    Users::on_cpu().retire(value.clone());
    Users::on_gpus().retire(value);
}

impl Drop for Epoch {
    /// In a loop, since any number of epochs may be waiting for this one.
    fn drop(&mut self) {
        let mut kept = std::mem::take(self.0.get_mut());
        loop {
            kept.values.clear();
            let Some(mut next) = kept.next.and_then(Arc::into_inner) else { return };
            kept = std::mem::take(next.0.get_mut());
        }
    }
}
