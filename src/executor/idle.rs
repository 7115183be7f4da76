//! Putting workers to sleep without losing a wake-up.
//!
//! A worker thread is *busy*, *searching* (for work), *parked*, or *blocked* (in a wait inside a task).
//! Busy and searching ones are *awake*, and the aim is to keep `target` awake while there is work.
//!
//! Whoever queues a task fences, then reads the counts, and wakes a worker only if none is searching and
//! too few are awake. Whoever lowers either count fences, then looks at the queues again, and does the
//! same if it finds work. The bad interleaving would have the first see the old counts and the second
//! the old queue; the two sequentially consistent fences exclude it. So a queued task always has a
//! searcher, or `target` busy workers that will each look before they sleep.
//!
//! While enough workers are awake, a light fence does for the first side, and the one whose leaving makes
//! them too few pays with a heavy one.
//!
//! A woken worker is counted as searching by its waker, so a burst of tasks wakes workers one at a time:
//! each wakes the next as it stops searching. A blocked worker resumes at once, even if that makes too
//! many awake; the next worker to finish a task then retires.

use std::cmp::Reverse;

use crossbeam_utils::CachePadded;

use crate::sync::{Arc, AtomicU64, Lock, Ordering::*, Parker, fence, heavy_fence, light_fence};

const SEARCHING: u64 = 1;
const AWAKE: u64 = 1 << 32;

#[derive(Clone, Copy)]
struct Counts(u64);

impl Counts {
    #[inline(always)]
    fn searching(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    fn awake(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// Where one worker sleeps.
pub struct WorkerParker {
    number: usize,
    parker: Parker,
}

#[derive(Default)]
struct Parked {
    /// Lowest number last. Waking those first keeps work on few threads, and on the pinned ones.
    parkers: Vec<Arc<WorkerParker>>,
    closed: bool,
}

pub struct Idle {
    target: u32,
    counts: CachePadded<AtomicU64>,
    parked: Lock<Parked>,
    /// Called by whoever is about to wake a worker.
    before_waking: fn(),
    /// How often a worker has been woken, and how often one has paid with a heavy fence.
    pub wakeups: AtomicU64,
    pub heavy_fences: AtomicU64,
}

impl WorkerParker {
    pub fn new(number: usize) -> Arc<Self> {
        Arc::new(Self { number, parker: Parker::default() })
    }
}

impl Idle {
    pub fn new(target: usize, before_waking: fn()) -> Self {
        let (counts, parked, wakeups, heavy_fences) = Default::default();
        Self { target: target as u32, counts, parked, before_waking, wakeups, heavy_fences }
    }

    #[inline(always)]
    fn counts(&self) -> Counts {
        Counts(self.counts.load(Relaxed))
    }

    #[inline(always)]
    fn wants_searcher(&self) -> bool {
        let counts = self.counts();
        counts.searching() == 0 && counts.awake() < self.target
    }

    /// Call after queueing a task.
    #[inline(always)]
    pub fn announce_work(&self) {
        self.announce_work_if(|| true);
    }

    #[inline(always)]
    pub fn announce_work_if(&self, has_work: impl FnOnce() -> bool) {
        light_fence();
        if self.counts().awake() < self.target {
            self.look_again(has_work);
        }
    }

    #[cold]
    fn wake_one(&self) {
        let mut parked = self.parked.lock();
        if self.wants_searcher()
            && let Some(worker) = parked.parkers.pop()
        {
            self.counts.fetch_add(AWAKE + SEARCHING, SeqCst);
            drop(parked);
            self.wakeups.fetch_add(1, Relaxed);
            (self.before_waking)();
            worker.parker.unpark();
        }
    }

    /// The caller has just stopped counting as awake.
    fn look_on_leaving(&self, before: Counts, has_work: impl FnOnce() -> bool) {
        if before.awake() == self.target {
            self.heavy_fences.fetch_add(1, Relaxed);
            heavy_fence();
        }
        self.look_again(has_work);
    }

    #[inline(always)]
    fn look_again(&self, has_work: impl FnOnce() -> bool) {
        fence(SeqCst);
        if self.wants_searcher() && has_work() {
            self.wake_one();
        }
    }

    /// Counts the caller as searching. Returns how many others are, and whether any worker is still busy.
    pub fn start_searching(&self) -> (u32, bool) {
        let before = Counts(self.counts.fetch_add(SEARCHING, SeqCst));
        (before.searching(), before.awake() > before.searching() + 1)
    }

    /// The searching caller has found work.
    pub fn stop_searching(&self, has_work: impl FnOnce() -> bool) {
        self.counts.fetch_sub(SEARCHING, SeqCst);
        self.look_again(has_work);
    }

    /// Whether no worker would come for a task. Call after queueing it and a light fence, in the place of an announcement.
    #[inline(always)]
    pub fn are_all_busy(&self) -> bool {
        self.counts().0 == u64::from(self.target) * AWAKE
    }

    /// Whether more workers are awake than should be.
    #[inline(always)]
    pub fn has_surplus(&self) -> bool {
        self.counts().awake() > self.target
    }

    pub fn num_busy(&self) -> u32 {
        let counts = self.counts();
        counts.awake() - counts.searching()
    }

    pub fn num_searching(&self) -> u32 {
        self.counts().searching()
    }

    pub fn num_awake(&self) -> u32 {
        self.counts().awake()
    }

    /// Counts a thread that has just been started, and that begins with [`Idle::sleep`], as parked.
    pub fn add(&self, worker: &Arc<WorkerParker>, has_work: impl FnOnce() -> bool) {
        self.park(worker, 0, has_work);
    }

    /// Counts the searching caller as parked. It must then [`Idle::sleep`].
    pub fn give_up(&self, worker: &Arc<WorkerParker>, has_work: impl FnOnce() -> bool) {
        self.park(worker, AWAKE + SEARCHING, has_work);
    }

    fn park(&self, worker: &Arc<WorkerParker>, counted: u64, has_work: impl FnOnce() -> bool) {
        let mut parked = self.parked.lock();
        let before = Counts(self.counts.fetch_sub(counted, SeqCst));
        if parked.closed {
            return worker.parker.unpark();
        }
        let place = parked.parkers.partition_point(|other| Reverse(other.number) < Reverse(worker.number));
        parked.parkers.insert(place, worker.clone());
        drop(parked);
        self.look_on_leaving(before, has_work);
    }

    /// Sleeps until woken, and then counts as searching. False if the thread must exit instead.
    #[must_use]
    pub fn sleep(&self, worker: &WorkerParker) -> bool {
        worker.parker.park();
        !self.parked.lock().closed
    }

    /// The busy caller is about to block.
    pub fn block(&self, has_work: impl FnOnce() -> bool) {
        self.look_on_leaving(Counts(self.counts.fetch_sub(AWAKE, SeqCst)), has_work);
    }

    /// A blocked worker is busy again.
    pub fn resume(&self) {
        self.counts.fetch_add(AWAKE, SeqCst);
    }

    /// Makes every worker exit when it next sleeps.
    pub fn close(&self) {
        let mut parked = self.parked.lock();
        parked.closed = true;
        parked.parkers.drain(..).for_each(|worker| worker.parker.unpark());
    }
}
