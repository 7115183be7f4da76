//! Sleeping against submitting. A lost wake-up leaves every thread asleep, which loom reports as a deadlock.

use loom::thread::JoinHandle;

use crate::real::idle::{Idle, WorkerParker};
use crate::sync::{Arc, AtomicUsize, Ordering::Relaxed, Parker};
use crate::{check, spawn};

/// The queue is a relaxed count, so all ordering has to come from `Idle`.
struct Pool {
    idle: Idle,
    queued: AtomicUsize,
    done: Parker,
}

impl Pool {
    fn new(target: usize) -> Arc<Self> {
        Arc::new(Self {
            idle: Idle::new(target, || ()),
            queued: AtomicUsize::new(0),
            done: Parker::default(),
        })
    }

    fn has_work(&self) -> bool {
        self.queued.load(Relaxed) > 0
    }

    fn submit(&self) {
        self.queued.fetch_add(1, Relaxed);
        self.idle.announce_work();
    }

    /// A searching worker takes a task, and sleeps while there is none.
    fn find_task(&self, worker: &Arc<WorkerParker>) {
        while self.queued.fetch_update(Relaxed, Relaxed, |queued| queued.checked_sub(1)).is_err() {
            self.idle.give_up(worker, || self.has_work());
            assert!(self.idle.sleep(worker));
        }
        self.idle.stop_searching(|| self.has_work());
    }

    /// A new worker that has been woken and is searching, without the thread that would multiply the cases.
    fn searcher(&self) -> Arc<WorkerParker> {
        let worker = WorkerParker::new(0);
        self.idle.add(&worker, || true);
        assert!(self.idle.sleep(&worker));
        worker
    }
}

/// Starts a parked worker that runs one task, which the first worker's task waits for.
fn second_worker(pool: &Arc<Pool>) -> JoinHandle<()> {
    let worker = WorkerParker::new(1);
    pool.idle.add(&worker, || pool.has_work());
    spawn(pool, move |pool| {
        assert!(pool.idle.sleep(&worker));
        pool.find_task(&worker);
        pool.done.unpark();
    })
}

#[test]
fn a_worker_that_goes_to_sleep_misses_no_task() {
    check(4, || {
        let pool = Pool::new(1);
        let worker = pool.searcher();
        let submitter = spawn(&pool, |pool| (0..2).for_each(|_| pool.submit()));
        pool.find_task(&worker);
        pool.idle.start_searching();
        pool.find_task(&worker);
        submitter.join().unwrap();
    });
}

#[test]
fn a_searcher_that_finds_one_task_wakes_a_worker_for_the_other() {
    check(2, || {
        let pool = Pool::new(2);
        let worker = pool.searcher();
        pool.submit();
        let threads = [second_worker(&pool), spawn(&pool, Pool::submit)];
        pool.find_task(&worker);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_spare_stands_in_for_a_worker_that_blocks() {
    check(3, || {
        let pool = Pool::new(1);
        pool.searcher();
        pool.idle.stop_searching(|| false);
        let threads = [second_worker(&pool), spawn(&pool, Pool::submit)];
        pool.idle.block(|| pool.has_work());
        pool.done.park();
        pool.idle.resume();
        assert!(pool.idle.has_surplus());
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn closing_dismisses_a_worker_that_is_going_to_sleep() {
    check(4, || {
        let pool = Pool::new(1);
        let worker = pool.searcher();
        let closer = spawn(&pool, |pool| pool.idle.close());
        pool.idle.give_up(&worker, || false);
        assert!(!pool.idle.sleep(&worker));
        closer.join().unwrap();
    });
}

#[test]
#[should_panic(expected = "deadlock")]
fn going_to_sleep_needs_its_heavy_fence() {
    crate::fences::with_no_heavy_fence(a_worker_that_goes_to_sleep_misses_no_task);
}
