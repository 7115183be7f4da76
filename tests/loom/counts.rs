//! The sums of spawns and ends against threads that spawn and end tasks.

use crate::real::counts::{Counts, totals};
use crate::sync::{Arc, AtomicBool, Ordering::*};
use crate::{check, spawn};

#[derive(Default)]
struct Lanes {
    counts: [Counts; 2],
    is_queued: AtomicBool,
    is_closed: [AtomicBool; 2],
}

impl Lanes {
    fn end(&self, lane: usize, task: usize) {
        self.counts[lane].count_ended(|| self.is_closed[task].store(true, Release));
    }
}

#[test]
fn the_sums_are_equal_only_once_a_task_and_its_child_have_ended() {
    check(2, || {
        let lanes = Arc::new(Lanes::default());
        lanes.counts[1].count_spawned();
        let parent = spawn(&lanes, |lanes| {
            lanes.counts[0].count_spawned();
            lanes.is_queued.store(true, Release);
            lanes.end(0, 0);
        });
        let thief = spawn(&lanes, |lanes| lanes.is_queued.load(Acquire).then(|| lanes.end(1, 1)));
        let (spawned, ended) = totals(lanes.counts.iter());
        assert!(spawned > ended || lanes.is_closed.iter().all(|task| task.load(Acquire)));
        parent.join().unwrap();
        thief.join().unwrap();
    });
}

#[test]
fn a_task_counts_as_ended_exactly_if_its_outcome_can_be_read() {
    check(3, || {
        let lanes = Arc::new(Lanes::default());
        let worker = spawn(&lanes, |lanes| lanes.end(0, 0));
        let is_closed = || u64::from(lanes.is_closed[0].load(Acquire));
        let (before, (_, ended), after) = (is_closed(), totals(lanes.counts.iter()), is_closed());
        assert!(before <= ended && ended <= after);
        worker.join().unwrap();
    });
}
