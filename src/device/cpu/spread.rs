//! One loop, shared with whichever workers are idle.
//!
//! The caller starts at once and never waits for a helper to arrive, so busy workers cost it nothing. It
//! waits only for pieces that a helper has taken. Each thread keeps its [`Helpers`] from loop to loop, so a
//! loop allocates nothing, and a helper that is too late for one serves the next.

use std::cell::Cell;
use std::ops::Range;
use std::sync::{OnceLock, Weak};
use std::task::Waker;
use std::time::Instant;

use super::pieces::Pieces;
use crate::device::{Fault, Outcome};
use crate::executor::{AtLimit, Awaited, Deadline, Executor, Signal, Wakers, sleep};
use crate::sync::{Arc, AtomicPtr, AtomicUsize, Lock, Ordering::*};
use crate::sys::thread::{PerThread, per_thread};
use crate::tsan::Key;
use crate::tuning::{BLOCK_JOIN_SPIN, BLOCK_PIECES};

type Body<'a> = dyn Fn(Range<u64>) -> Outcome + Sync + 'a;

/// On the caller's stack.
struct Loop<'a> {
    body: &'a Body<'a>,
    executor: &'a Arc<Executor>,
    count: u64,
    participants: AtomicUsize,
    fault: OnceLock<Fault>,
}

struct Helpers {
    executor: Weak<Executor>,
    workers: usize,
    /// Only a thread with an unfinished piece may follow it.
    current: AtomicPtr<Loop<'static>>,
    pieces: Pieces,
    /// Helpers that have been called and have not started.
    coming: AtomicUsize,
    waiters: Lock<Wakers>,
}

/// They are taken out while in use, since a kernel's wait can run another kernel.
#[derive(Default)]
struct IdleHelpers(Cell<Option<Arc<Helpers>>>);

per_thread!(IdleHelpers);

/// Calls `body` on pieces of `0..count`. After a failure, the pieces not yet begun are skipped.
#[inline]
pub fn spread(executor: &Arc<Executor>, count: u64, body: impl Fn(Range<u64>) -> Outcome + Sync) -> Outcome {
    if count <= 1 || executor.num_workers() == 1 { body(0..count) } else { share(executor, count, &body) }
}

fn share(executor: &Arc<Executor>, count: u64, body: &Body) -> Outcome {
    let idle = &IdleHelpers::get().0;
    let helpers = idle.take().filter(|helpers| helpers.executor.as_ptr() == Arc::as_ptr(executor));
    let helpers = helpers.unwrap_or_else(|| Helpers::new(executor));
    let current = Loop { body, executor, count, participants: AtomicUsize::new(0), fault: OnceLock::new() };
    helpers.current.store((&raw const current).cast_mut().cast(), Relaxed);
    Key::of(&helpers.current).release();
    helpers.pieces.open(count);
    helpers.work();
    if !helpers.is_set() {
        helpers.join();
    }
    Key::of(&helpers.waiters).acquire();
    idle.set(Some(helpers));
    current.fault.into_inner().map_or(Ok(()), Err)
}

impl Helpers {
    fn new(executor: &Arc<Executor>) -> Arc<Self> {
        Arc::new(Self {
            executor: Arc::downgrade(executor),
            workers: executor.num_workers(),
            current: AtomicPtr::default(),
            pieces: Pieces::default(),
            coming: AtomicUsize::new(0),
            waiters: Lock::default(),
        })
    }

    fn work(self: &Arc<Self>) {
        let take = || self.pieces.take(BLOCK_PIECES * self.workers as u64);
        let Some(first) = take() else { return };
        Key::of(&self.current).acquire();
        // SAFETY: this piece is unfinished until the end of the function, so `share` has not returned.
        let current = unsafe { &*self.current.load(Relaxed) };
        let participants = current.participants.fetch_add(1, Relaxed) + 1;
        // Each calls two more, so a short loop wakes few and a long one soon has all.
        (0..first.start.min(2)).for_each(|_| self.call_helper(current.executor, participants));
        let mut finished = 0;
        for piece in std::iter::once(first).chain(std::iter::from_fn(take)) {
            finished += piece.end - piece.start;
            if let Err(fault) = (current.body)(current.count - piece.end..current.count - piece.start) {
                current.fault.get_or_init(|| fault);
                finished += self.pieces.take_rest();
            }
        }
        Key::of(&self.waiters).release();
        if self.pieces.finish(finished) {
            self.waiters.lock().wake_all();
        }
    }

    fn call_helper(self: &Arc<Self>, executor: &Arc<Executor>, participants: usize) {
        let help = |helpers: Arc<Self>| {
            move || {
                helpers.coming.fetch_sub(1, AcqRel);
                helpers.work();
            }
        };
        // An update, and not a load: a helper that is counted here then sees the loop when it starts.
        let is_wanted = self.coming.fetch_add(1, AcqRel) + participants < self.workers;
        // Without the helper the loop only takes longer.
        if !is_wanted || executor.spawn_job(&[], help(self.clone())).is_err() {
            self.coming.fetch_sub(1, Relaxed);
        }
    }

    fn join(&self) {
        let start = Instant::now();
        while !self.is_set() {
            // A refused or interrupted sleep changes nothing: the body has to outlive the helpers' use.
            if start.elapsed() < BLOCK_JOIN_SPIN || sleep(self, Awaited::Other, &mut Deadline::Never).is_err()
            {
                std::thread::yield_now();
            }
        }
    }
}

impl Signal for Helpers {
    fn at_limit(&self) -> AtLimit {
        AtLimit::SleepUnlessLast
    }

    fn is_set(&self) -> bool {
        self.pieces.is_finished()
    }

    fn watch(&self, waker: &Waker) {
        self.waiters.lock().add(waker);
    }

    fn unwatch(&self, waker: &Waker) {
        self.waiters.lock().remove(waker);
    }
}
