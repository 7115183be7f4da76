//! The rounds of a graph on the CPU: a helper takes over from the leader, and both count edges.

use loom::cell::UnsafeCell;

use crate::real::rounds::{Idle, Member, Rounds, Strands};
use crate::sync::{Arc, Ordering::Relaxed};
use crate::{check, spawn};

/// A diamond.
const SUCCESSORS: [&[u32]; 4] = [&[1, 2], &[3], &[3], &[]];

struct Part {
    rounds: Rounds<u32>,
    /// How often each strand has run. Loom checks that the edges and the rounds order these accesses.
    runs: [UnsafeCell<u32>; 4],
    fails: Option<u32>,
    /// Not loom's: it changes under the protocol's lock.
    searchers_started: std::sync::atomic::AtomicU32,
}

// SAFETY: loom checks each access to the cells.
unsafe impl Sync for Part {}

impl Part {
    fn new(fails: Option<u32>) -> Arc<Self> {
        let rounds = Rounds::new(Strands { successors: SUCCESSORS.map(Vec::from).into(), is_ranked: false });
        Arc::new(Self { rounds, runs: Default::default(), fails, searchers_started: 0.into() })
    }

    fn runs(&self, strand: usize) -> u32 {
        // SAFETY: loom checks it.
        self.runs[strand].with(|runs| unsafe { *runs })
    }

    fn lead(&self, is_shared: bool) -> Result<(), u32> {
        let mut outcome =
            if is_shared { self.rounds.run_shared(self) } else { self.rounds.run_alone(self, self) };
        while outcome.is_none() {
            loom::thread::yield_now();
            outcome = self.rounds.rejoin(self);
        }
        outcome.unwrap()
    }

    fn share_and_help(&self) {
        self.rounds.share();
        self.rounds.help(self, &mut false, true);
    }
}

impl Member for Part {
    type Failure = u32;

    fn run(&self, strand: u32) -> Result<(), u32> {
        let round = self.runs(strand as usize) + 1;
        for earlier in (0..4).filter(|&earlier| SUCCESSORS[earlier].contains(&strand)) {
            assert_eq!(self.runs(earlier), round, "strand {strand} ran out of turn");
        }
        // SAFETY: loom checks it.
        self.runs[strand as usize].with_mut(|runs| unsafe { *runs = round });
        if self.fails == Some(strand) { Err(strand) } else { Ok(()) }
    }

    fn start_searcher(&self) -> bool {
        self.searchers_started.fetch_add(1, Relaxed);
        true
    }
}

#[test]
fn each_strand_runs_once_a_round_and_after_its_edges_whenever_a_helper_comes() {
    for ways in [[false, false], [false, true], [true, false]] {
        check(3, move || {
            let part = Part::new(None);
            let helper = spawn(&part, Part::share_and_help);
            for (round, is_shared) in (1..).zip(ways) {
                assert_eq!(part.lead(is_shared), Ok(()));
                assert_eq!([0, 1, 2, 3].map(|strand| part.runs(strand)), [round; 4]);
            }
            part.rounds.close();
            helper.join().unwrap();
        });
    }
}

#[test]
#[should_panic]
fn taking_over_needs_its_heavy_fence() {
    crate::fences::with_no_heavy_fence(
        each_strand_runs_once_a_round_and_after_its_edges_whenever_a_helper_comes,
    );
}

#[test]
fn a_failure_reaches_the_leader_once_nothing_runs() {
    for (fails, is_shared) in [(0, false), (1, false), (2, false), (2, true)] {
        check(3, move || {
            let part = Part::new(Some(fails));
            let helper = spawn(&part, Part::share_and_help);
            assert_eq!(part.lead(is_shared), Err(fails));
            let runs = [0, 1, 2, 3].map(|strand| part.runs(strand));
            assert!(runs[fails as usize] == 1 && runs[3] == 0 && runs.iter().all(|&count| count <= 1));
            helper.join().unwrap();
        });
    }
}

#[test]
fn a_searcher_that_leaves_is_replaced_for_the_next_round() {
    check(3, || {
        let part = Part::new(None);
        part.lead(false).unwrap();
        let searcher = spawn(&part, |part| part.rounds.help(part, &mut true, true));
        part.lead(false).unwrap();
        let has_left = searcher.join().unwrap() == Idle::Leave;
        part.lead(false).unwrap();
        assert_eq!(part.searchers_started.load(Relaxed), 1 + u32::from(has_left));
    });
}
