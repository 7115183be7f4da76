//! One loop, shared with whichever workers are idle.
//!
//! The caller starts at once and never waits for a helper to arrive, so busy workers cost it nothing. It
//! waits only for pieces that a helper has taken.

use std::ops::Range;
use std::sync::OnceLock;
use std::task::Waker;
use std::time::Instant;

use crate::device::{Fault, Outcome};
use crate::executor::{Awaited, Deadline, Executor, Signal, Wakers, sleep};
use crate::sync::{Arc, AtomicU64, AtomicUsize, Lock, Ordering::*};
use crate::tuning::{BLOCK_JOIN_SPIN, BLOCK_PIECES};

type Body<'a> = dyn Fn(Range<u64>) -> Outcome + Sync + 'a;

struct Spread {
    /// Dangles once every index has been taken and finished, so only the taker of a piece may use it.
    body: *const Body<'static>,
    executor: Arc<Executor>,
    count: u64,
    next: AtomicU64,
    unfinished: AtomicU64,
    helpers: AtomicUsize,
    fault: OnceLock<Fault>,
    waiters: Lock<Wakers>,
}

// SAFETY: the body is `Sync`, and the other fields are safe to share.
unsafe impl Send for Spread {}
// SAFETY: as above.
unsafe impl Sync for Spread {}

/// Calls `body` on pieces of `0..count`. After a failure, the pieces not yet begun are skipped.
#[inline]
pub fn spread(executor: &Arc<Executor>, count: u64, body: impl Fn(Range<u64>) -> Outcome + Sync) -> Outcome {
    if count <= 1 || executor.num_workers() == 1 { body(0..count) } else { share(executor, count, &body) }
}

fn share(executor: &Arc<Executor>, count: u64, body: &Body) -> Outcome {
    let spread = Arc::new(Spread {
        // SAFETY: only the lifetime changes, and this call outlasts every use.
        body: unsafe { std::mem::transmute::<*const Body, *const Body<'static>>(body) },
        executor: executor.clone(),
        count,
        next: AtomicU64::new(0),
        unfinished: AtomicU64::new(count),
        helpers: AtomicUsize::new(0),
        fault: OnceLock::new(),
        waiters: Lock::default(),
    });
    spread.work();
    if !spread.is_set() {
        spread.join();
    }
    spread.fault.get().cloned().map_or(Ok(()), Err)
}

impl Spread {
    fn work(self: &Arc<Self>) {
        let Some(mut piece) = self.take() else { return };
        // Each participant calls two more, so a short loop wakes few and a long one soon has all.
        for _ in 0..(self.count - piece.end).min(2) {
            if self.helpers.fetch_add(1, Relaxed) + 1 < self.executor.num_workers() {
                let spread = self.clone();
                // Without the helper the loop only takes longer.
                let _ = self.executor.spawn_job(&[], move || spread.work());
            }
        }
        let mut finished = 0;
        loop {
            finished += piece.end - piece.start;
            // SAFETY: this piece is unfinished, so `share` has not returned.
            if let Err(fault) = unsafe { (*self.body)(piece) } {
                self.fault.get_or_init(|| fault);
                finished += self.count - self.next.swap(self.count, Relaxed);
            }
            let Some(next) = self.take() else { break };
            piece = next;
        }
        if self.unfinished.fetch_sub(finished, AcqRel) == finished {
            self.waiters.lock().wake_all();
        }
    }

    /// Pieces shrink towards the end, so that all participants finish together.
    fn take(&self) -> Option<Range<u64>> {
        let pieces = BLOCK_PIECES * self.executor.num_workers() as u64;
        let end = |start: u64| start + (self.count - start).div_ceil(pieces);
        let start = self.next.fetch_update(Relaxed, Relaxed, |next| (next < self.count).then(|| end(next)));
        start.ok().map(|start| start..end(start))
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

impl Signal for Spread {
    fn is_set(&self) -> bool {
        self.unfinished.load(Acquire) == 0
    }

    fn watch(&self, waker: &Waker) {
        self.waiters.lock().add(waker);
    }

    fn unwatch(&self, waker: &Waker) {
        self.waiters.lock().remove(waker);
    }
}
