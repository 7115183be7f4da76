//! Each thread's own queue and counts within an executor.

use std::sync::OnceLock;
use std::time::Instant;

use crossbeam_utils::CachePadded;

use super::counts::{self, Counts};
use super::deque::{Deque, Owner};
use super::lazy::LazyStack;
use crate::sync::{Arc, AtomicU64, AtomicUsize, Lock, Ordering::*};
use crate::tuning::{BRISK_PATIENCE, BRISK_QUEUE, BRISK_TASK, LAZY_TASKS, STEAL_BATCH};

/// What other threads see of one thread's queue.
#[derive(Clone)]
pub struct Lane {
    deque: Arc<Deque>,
    pub lazy: Arc<CachePadded<LazyStack<LAZY_TASKS>>>,
    pub counts: Arc<CachePadded<Counts>>,
    pub searches: Arc<CachePadded<Searches>>,
    /// Its owner runs tasks too, rather than only submitting them.
    pub is_worker: bool,
    /// What the thief that has this copy saw last.
    sample: Option<Sample>,
}

/// What a worker has done to find tasks. Only it writes these.
#[derive(Default)]
pub struct Searches {
    pub searches: AtomicU64,
    pub attempts: AtomicU64,
    pub steals: AtomicU64,
}

impl Searches {
    #[inline]
    fn add(count: &AtomicU64, more: u64) {
        count.store(count.load(Relaxed) + more, Relaxed);
    }

    pub fn count_search(&self) {
        Self::add(&self.searches, 1);
    }

    pub fn count_attempts(&self, count: u64) {
        Self::add(&self.attempts, count);
    }

    pub fn count_steal(&self) {
        Self::add(&self.steals, 1);
    }
}

#[derive(Clone, Copy)]
struct Sample {
    time: Instant,
    ended: u64,
    /// The worker was brisk, and this was its oldest entry.
    spared: Option<Option<(usize, u64)>>,
}

impl Lane {
    pub fn len(&self) -> usize {
        self.deque.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.deque, &other.deque)
    }

    /// Whether this worker was brisk so lately that it should not even be looked at.
    pub fn is_spared(&self, now: Instant) -> bool {
        self.sample.is_some_and(|last| last.spared.is_some() && now < last.time + BRISK_PATIENCE)
    }

    /// Whether a steal from this worker's lane would gain more than it costs both threads in cache misses.
    pub fn is_worth_stealing_from(&mut self, now: Instant) -> bool {
        let last = self.sample;
        if self.is_empty() {
            return false;
        }
        let ended = self.counts.ended();
        let is_brisk = |last: &Sample| {
            (now - last.time).as_nanos() < u128::from(ended - last.ended) * BRISK_TASK.as_nanos()
        };
        let spared = last
            .filter(is_brisk)
            .filter(|_| self.deque.len() < BRISK_QUEUE)
            .and_then(|last| Some(self.deque.oldest()).filter(|&oldest| last.spared != Some(oldest)));
        self.sample = Some(Sample { time: now, ended, spared });
        spared.is_none()
    }

    /// How many tasks its thread has spawned.
    pub fn spawned(&self) -> u64 {
        self.counts.spawned()
    }

    pub fn peek_oldest(&self, entries: &mut [u64]) -> usize {
        if self.is_empty() { 0 } else { self.deque.peek_oldest(entries) }
    }

    /// Takes the oldest entries: half of a worker's, or all of a submitter's, as far as `stolen` holds them.
    pub fn steal(&self, stolen: &mut [u64]) -> usize {
        if self.is_empty() {
            return 0;
        }
        self.deque.steal(stolen, |len| if self.is_worker { len.div_ceil(2) } else { len })
    }
}

/// A list that only grows, and is read with no lock.
#[derive(Default)]
pub struct Lanes {
    len: AtomicUsize,
    /// Each is twice as long as the one before.
    rows: [OnceLock<Box<[OnceLock<Lane>]>>; 32],
    /// Left by submitting threads that have exited, with their worker indices. It is held while the list grows.
    vacant: Lock<Vec<OwnedLane>>,
}

/// What a thread has of its lane.
pub type OwnedLane = (Lane, Owner, Option<u32>);

impl Lanes {
    fn place(&self, number: usize) -> &OnceLock<Lane> {
        let row = (number + 1).ilog2();
        let places = self.rows[row as usize].get_or_init(|| (0..1 << row).map(|_| OnceLock::new()).collect());
        &places[number + 1 - (1 << row)]
    }

    /// It also gives those that are added meanwhile.
    pub fn iter(&self) -> impl Iterator<Item = &Lane> + Clone {
        self.rows.iter().map_while(OnceLock::get).flatten().map_while(OnceLock::get)
    }

    /// Adds to a worker's copy of the list the lanes that it lacks.
    pub fn refresh(&self, copy: &mut Vec<Lane>) {
        if self.len.load(Acquire) > copy.len() {
            copy.extend(self.iter().skip(copy.len()).cloned());
        }
    }

    pub fn any_queued(&self) -> bool {
        self.iter().any(|lane| !lane.is_empty() || lane.lazy.len() > 0)
    }

    /// How many tasks have been spawned and how many have ended.
    pub fn totals(&self) -> (u64, u64) {
        counts::totals(self.iter().map(|lane| &**lane.counts))
    }

    /// A submitting thread has exited.
    pub fn vacate(&self, owned: OwnedLane) {
        self.vacant.lock().push(owned);
    }

    pub fn occupy(&self, is_worker: bool) -> OwnedLane {
        let mut vacant = self.vacant.lock();
        if !is_worker && let Some(owned) = vacant.pop() {
            return owned;
        }
        let (queue, (lazy, counts, searches)) = (Owner::new(4 * STEAL_BATCH), Default::default());
        let lane = Lane { deque: queue.deque().clone(), lazy, counts, searches, is_worker, sample: None };
        let number = self.len.load(Relaxed);
        self.place(number).get_or_init(|| lane.clone());
        self.len.store(number + 1, Release);
        (lane, queue, None)
    }
}
