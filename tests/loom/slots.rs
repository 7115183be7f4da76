//! A slot's two words: edges against finishing and reuse, and cancelling against becoming ready.
//!
//! A `Cell` stands for plain memory that changes hands. Loom fails the model if two threads touch one
//! without the protocol having ordered them.

use loom::cell::Cell;

use crate::real::gate::{Arrival, Gate, Phase};
use crate::real::links::{HandleState, Links, Milestone};
use crate::sync::{Arc, AtomicU32, Ordering::Relaxed};
use crate::{check, spawn};

/// A task of generation 0, and the two edges, 1 and 2, that others may add to it.
#[derive(Default)]
struct Dependency {
    links: Links,
    result: Cell<u32>,
    next: [AtomicU32; 2],
    owners: [Cell<u32>; 2],
}

impl Dependency {
    fn open() -> Arc<Self> {
        let this = Arc::<Self>::default();
        this.links.open();
        this
    }

    fn add(&self, edge: u32) -> HandleState {
        self.owners[edge as usize - 1].set(edge);
        let seen = self
            .links
            .push(0, edge, &self.next[edge as usize - 1], 0)
            .err()
            .unwrap_or(HandleState::Unfinished);
        if seen != HandleState::Unfinished {
            assert_eq!(self.result.get(), 7);
        }
        seen
    }

    fn walk(&self, mut edge: u32) -> Vec<u32> {
        let mut fired = Vec::new();
        while edge != 0 {
            fired.push(self.owners[edge as usize - 1].get());
            edge = self.next[edge as usize - 1].load(Relaxed);
        }
        fired.sort_unstable();
        fired
    }
}

/// Races two edges against `finish`, which gives the head of the list, and against the slot's reuse.
fn race_edges(refusal: HandleState, finish: fn(&Links) -> u32) {
    check(3, move || {
        let task = Dependency::open();
        let adders = [1, 2].map(|edge| spawn(&task, move |task| (edge, task.add(edge))));
        task.result.set(7);
        let fired = task.walk(finish(&task.links));
        task.links.open();

        for (edge, seen) in adders.map(|adder| adder.join().unwrap()) {
            assert_eq!(seen, if fired.contains(&edge) { HandleState::Unfinished } else { refusal });
        }
        assert_eq!(task.links.head(1), Some(0), "an edge landed on the slot's next task");
    });
}

#[test]
fn an_edge_is_fired_or_sees_the_success() {
    race_edges(HandleState::Succeeded, |links| links.close_and_recycle().head());
}

#[test]
fn an_edge_is_fired_or_sees_the_failure() {
    race_edges(HandleState::Ended, |links| {
        let head = links.close(false).head();
        links.recycle();
        head
    });
}

#[test]
fn an_edge_learns_of_each_milestone_once() {
    check(3, || {
        let task = Dependency::open();
        let adder = spawn(&task, |task| {
            task.owners[0].set(1);
            let reached = task.links.push(0, 1, &task.next[0], 0).unwrap_or(Milestone::Ended);
            assert!(reached == Milestone::Nothing || task.result.get() == 7);
            reached
        });
        task.result.set(7);
        let steps = [Milestone::Mapped, Milestone::Released, Milestone::Ended];
        let told: Vec<_> = steps
            .into_iter()
            .map(|step| match step {
                Milestone::Ended => (task.links.close_and_recycle(), step),
                _ => (task.links.announce(step).unwrap(), step),
            })
            .filter(|(listeners, _)| task.walk(listeners.head()) == [1])
            .map(|(listeners, step)| (listeners.told(), step))
            .collect();

        let mut known = adder.join().unwrap();
        for (from, to) in told {
            assert_eq!(std::mem::replace(&mut known, to), from);
        }
        assert_eq!(known, Milestone::Ended);
    });
}

#[test]
fn a_waiter_is_woken_or_sees_the_result() {
    check(3, || {
        let task = Dependency::open();
        let waiter = spawn(&task, |task| {
            let sleeps = task.links.look(0) == HandleState::Unfinished && task.links.mark_waited(0);
            assert!(sleeps || task.result.get() == 7);
            sleeps
        });
        task.result.set(7);
        let wakes = task.links.close_and_recycle().has_waiters();
        task.links.open();
        assert_eq!(waiter.join().unwrap(), wakes);
        assert!(!task.links.close(true).has_waiters());
    });
}

/// A task of generation 0. Each of up to three parties has a cell that it uses while it pins the slot.
#[derive(Default)]
struct Dependent {
    gate: Gate,
    pinned: [Cell<bool>; 3],
    placement: Cell<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Deed {
    Ran,
    Cancelled,
    Freed,
}

impl Dependent {
    fn free_if(&self, unused: bool) -> Option<Deed> {
        unused.then(|| {
            self.pinned.iter().for_each(|cell| cell.set(false));
            Deed::Freed
        })
    }

    fn end(&self, deed: Deed) -> Vec<Deed> {
        self.pinned[2].set(true);
        [deed].into_iter().chain(self.free_if(self.gate.settle())).collect()
    }

    fn fire(&self, edge: usize, edges: usize) -> Vec<Deed> {
        self.pinned[edge].set(true);
        match self.gate.arrive() {
            Arrival::Last(state) if self.gate.claim(state.generation()).is_some() => {
                assert!(self.pinned[..edges].iter().all(Cell::get), "the task ran before an edge fired");
                self.end(Deed::Ran)
            }
            arrival => Vec::from_iter(self.free_if(arrival == Arrival::FreeSlot)),
        }
    }

    fn cancel(&self) -> Vec<Deed> {
        if self.gate.abort(0).is_ok() { self.end(Deed::Cancelled) } else { Vec::new() }
    }
}

/// Races a cancel against `others`: the task ends once, and its slot is freed once, after every use.
fn race_cancel(prepare: fn(&Gate), others: [fn(&Dependent) -> Vec<Deed>; 2]) {
    check(3, move || {
        let task = Arc::<Dependent>::default();
        prepare(&task.gate);
        let others = others.map(|other| spawn(&task, other));
        let mut deeds = task.cancel();
        deeds.extend(others.into_iter().flat_map(|other| other.join().unwrap()));
        deeds.sort_unstable();
        assert!(matches!(deeds[..], [Deed::Ran | Deed::Cancelled, Deed::Freed]), "{deeds:?}");
    });
}

#[test]
fn a_cancel_races_with_the_last_edges() {
    race_cancel(|gate| gate.start(0, Phase::Waiting, 2), [|task| task.fire(0, 2), |task| task.fire(1, 2)]);
}

#[test]
fn a_cancel_races_with_the_last_edge_and_the_release() {
    let prepare = |gate: &Gate| {
        gate.create(0);
        gate.rearm(Phase::Waiting, 1);
    };
    let release = |task: &Dependent| {
        task.pinned[1].set(true);
        Vec::from_iter(task.free_if(task.gate.release()))
    };
    race_cancel(prepare, [|task| task.fire(0, 1), release]);
}

#[test]
fn a_cancel_races_with_unparking_and_two_claims() {
    fn run(task: &Dependent) -> Vec<Deed> {
        task.gate.claim(0).map_or(Vec::new(), |_| {
            assert_eq!(task.placement.get(), 7);
            task.end(Deed::Ran)
        })
    }
    let launch = |task: &Dependent| {
        task.placement.set(7);
        if task.gate.unpark() { run(task) } else { Vec::new() }
    };
    race_cancel(|gate| gate.start(0, Phase::Parked, 0), [launch, run]);
}

#[test]
fn a_task_that_runs_ahead_is_freed_after_its_last_edge() {
    let run_ahead = |task: &Dependent| match task.gate.unpark() && task.gate.claim(0).is_some() {
        true => task.end(Deed::Ran),
        false => Vec::new(),
    };
    let fire = |task: &Dependent| {
        task.pinned[0].set(true);
        Vec::from_iter(task.free_if(task.gate.arrive() == Arrival::FreeSlot))
    };
    race_cancel(|gate| gate.start_listening(0, 1, None), [run_ahead, fire]);
}

#[test]
fn a_stale_handle_never_takes_the_slots_next_task() {
    check(3, || {
        let task = Arc::<Dependent>::default();
        task.gate.start(0, Phase::Running, 0);
        let stale = spawn(&task, |task| assert!(task.gate.claim(0).is_none() && task.gate.abort(0).is_err()));
        let fresh = spawn(&task, |task| assert!(task.gate.claim(1).is_none() || task.pinned[0].get()));
        task.pinned[0].set(true);
        task.gate.start(1, Phase::Waiting, 0);
        stale.join().unwrap();
        fresh.join().unwrap();
    });
}
