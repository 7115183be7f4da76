//! A group's count against its waiters, and the ranges and the admission of a loop.

use std::ops::Range;
use std::task::{Wake, Waker};

use loom::cell::Cell;

use crate::real::member_count::MemberCount;
use crate::real::partition::{Admission, WorkRange};
use crate::sync::{Arc, Parker};
use crate::{check, spawn};

#[derive(Default)]
struct Waiter(Parker);

impl Wake for Waiter {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn end(count: &MemberCount, is_maker: bool) {
    if count.count_ended(is_maker) {
        count.wake();
    }
}

fn wait(count: &MemberCount, is_maker: bool) {
    let waiter = Arc::<Waiter>::default();
    count.watch(&Waker::from(waiter.clone()), 1, is_maker);
    if count.unfinished() > 0 {
        waiter.0.park();
    }
    assert_eq!(count.unfinished(), 0);
}

#[test]
fn a_stranger_that_waits_sees_the_last_end_or_is_woken() {
    check(2, || {
        let count = Arc::<MemberCount>::default();
        (0..2).for_each(|_| count.count_spawned(true));
        let threads = [spawn(&count, |count| end(count, false)), spawn(&count, |count| wait(count, false))];
        end(&count, true);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
#[should_panic(expected = "deadlock")]
fn that_stranger_needs_its_heavy_fence() {
    crate::fences::with_no_heavy_fence(a_stranger_that_waits_sees_the_last_end_or_is_woken);
}

#[test]
fn a_member_that_spawns_another_leaves_no_moment_with_none() {
    check(3, || {
        let (count, has_run) = (Arc::<MemberCount>::default(), std::rc::Rc::new(Cell::new(false)));
        count.count_spawned(true);
        let runs = has_run.clone();
        let worker = spawn(&count, move |count| {
            count.count_spawned(false);
            end(count, false);
            runs.set(true);
            end(count, false);
        });
        wait(&count, true);
        assert!(has_run.get());
        worker.join().unwrap();
    });
}

#[derive(Default)]
struct Loop {
    admission: Admission,
    ranges: [WorkRange; 2],
    runs: [Cell<u32>; 4],
}

impl Loop {
    fn work(&self, number: usize) {
        let run = |units: Range<u32>| {
            units.map(|unit| &self.runs[unit as usize]).for_each(|it| it.set(it.get() + 1))
        };
        loop {
            std::iter::from_fn(|| self.ranges[number].take_front(|_| 1)).for_each(run);
            let Some(stolen) = self.ranges[1 - number].take_back(1) else { return };
            self.ranges[number].fill(stolen);
        }
    }
}

#[test]
fn each_unit_of_each_loop_runs_once_however_late_the_helper() {
    check(2, || {
        let shared = Arc::<Loop>::default();
        let helper = spawn(&shared, |shared| {
            let mut last = 0;
            for _ in 0..2 {
                if shared.admission.enter(&mut last) {
                    shared.work(1);
                    shared.admission.leave();
                }
            }
        });
        for round in 1..=2 {
            shared.ranges[0].fill(0..3);
            shared.ranges[1].fill(3..4);
            shared.admission.open();
            shared.work(0);
            if !shared.admission.close() {
                while !shared.admission.is_empty() {
                    loom::thread::yield_now();
                }
            }
            assert!(shared.runs.iter().all(|runs| runs.get() == round));
        }
        helper.join().unwrap();
    });
}
