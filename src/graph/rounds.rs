//! How threads share the rounds of a part on the CPU.
//!
//! Tasks that only follow one another make a *strand*, and strands are numbered in an order in which they can run.
//! The *leader* runs a round in one of two ways.
//!
//! - **Alone**, it takes the strands in that order, claims each on a [`Lane`], and counts no edge.
//! - **Shared**, all who take part count edges down. Each goes on with a strand that it has made ready, and takes the
//!   lock only to leave or fetch others.
//!
//! While it is alone one *helper* watches the lane. If that moves slowly the helper recalls it, under the lock, and
//! counts the edges that are left. The leader learns at the lock which strand is still its own. So tiny tasks stay on
//! one core, and long or blocking ones spread.
//!
//! Whenever a strand could begin and nobody takes it, one helper is the *searcher*: it is queued or looking. So a body
//! that waits for a later one is never stuck. A round is over when nobody holds a strand. Helpers may stay for longer,
//! but then touch nothing that is the host's.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crossbeam_utils::CachePadded;

use crate::command::{Lane, Place};
use crate::sync::{AtomicBool, AtomicU32, Lock, MutexGuard, Ordering::*};

/// The edges between strands.
#[derive(Default)]
pub struct Strands {
    /// For each, in ascending order.
    pub successors: Vec<Vec<u32>>,
    /// They differ in priority, so the first in their order must always be taken.
    pub is_ranked: bool,
}

/// The leader or a helper.
pub trait Member {
    type Failure;

    fn run(&self, strand: u32) -> Result<(), Self::Failure>;

    /// Has some thread call [`Rounds::help`] as the searcher. False if it cannot. The lock is held.
    fn start_searcher(&self) -> bool;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// There is no leader.
    Closed,
    BetweenRounds,
    Alone,
    Shared,
}

/// What a helper with no strand does next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Idle {
    Leave,
    /// Polls the [`Hints`].
    Poll,
    /// It is the searcher, and the leader is alone.
    Watch,
}

struct State<Failure> {
    phase: Phase,
    ready: BinaryHeap<Reverse<u32>>,
    /// How many members hold a strand.
    running: u32,
    /// The one that the leader held when its round was last shared.
    leaders: u32,
    /// They hold the host's payloads, so none is dropped under the lock.
    failures: Vec<Failure>,
    has_searcher: bool,
}

/// What those with nothing to do poll. It changes under the lock, but for the last.
#[derive(Default)]
pub struct Hints {
    /// The leader has run its last round alone, or is doing so.
    pub is_alone: AtomicBool,
    pub has_ready: AtomicBool,
    pub is_round_over: AtomicBool,
    /// Helpers are to leave once they have nothing to run.
    pub is_dismissing: AtomicBool,
}

pub struct Rounds<Failure> {
    strands: Strands,
    /// How many edges lead to each strand, and how many of them are left in a shared round.
    edges: Vec<u32>,
    left: Vec<AtomicU32>,
    /// No strand of this round is to begin.
    has_failed: AtomicBool,
    lane: CachePadded<Lane>,
    pub hints: CachePadded<Hints>,
    state: CachePadded<Lock<State<Failure>>>,
}

type Guard<'a, Failure> = MutexGuard<'a, State<Failure>>;

impl<Failure> Rounds<Failure> {
    pub fn new(strands: Strands) -> Self {
        let mut edges = vec![0; strands.successors.len()];
        strands.successors.iter().flatten().for_each(|&next| edges[next as usize] += 1);
        let (ready, failures) = (BinaryHeap::with_capacity(edges.len()), Vec::new());
        let state =
            State { phase: Phase::Closed, ready, running: 0, leaders: 0, failures, has_searcher: false };
        Self {
            strands,
            left: edges.iter().map(|_| AtomicU32::new(0)).collect(),
            edges,
            has_failed: AtomicBool::new(false),
            lane: CachePadded::default(),
            hints: CachePadded::default(),
            state: CachePadded::new(Lock::new(state)),
        }
    }

    /// Leads a round alone. If that is taken over it goes on `as_sharer`, and gives None while others hold strands.
    #[inline(always)]
    pub fn run_alone(
        &self,
        leader: &impl Member<Failure = Failure>,
        as_sharer: &impl Member<Failure = Failure>,
    ) -> Option<Result<(), Failure>> {
        let mut state = self.open(Phase::Alone);
        self.lane.enter(Place { layer: 0, call: 0 });
        state.has_searcher = state.has_searcher || leader.start_searcher();
        drop(state);
        let (mut begun, mut outcome) = (0, Ok(()));
        while outcome.is_ok()
            && begun < self.edges.len() as u32
            && self.lane.claim(Place { layer: 0, call: begun })
        {
            outcome = leader.run(begun);
            begun += 1;
        }
        state = self.state.lock();
        if state.phase == Phase::Alone {
            state.phase = Phase::BetweenRounds;
            return Some(outcome);
        }
        let own = state.leaders;
        drop(state);
        let outcome = if own == begun { leader.run(own) } else { outcome };
        Self::end_round(self.work(as_sharer, Some((own, outcome)), None))
    }

    /// Leads a round that is shared from its start. None if others still hold strands.
    pub fn run_shared(&self, leader: &impl Member<Failure = Failure>) -> Option<Result<(), Failure>> {
        let mut state = self.open(Phase::Shared);
        self.count_edges(&mut state, 0, 0);
        Self::end_round(self.work(leader, None, Some(state)))
    }

    /// The leader goes on with a round for which it got None.
    pub fn rejoin(&self, leader: &impl Member<Failure = Failure>) -> Option<Result<(), Failure>> {
        Self::end_round(self.work(leader, None, None))
    }

    /// The leader is between two rounds, and leaves.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.phase = Phase::Closed;
        set(&self.hints.is_dismissing, true);
    }

    fn open(&self, phase: Phase) -> Guard<'_, Failure> {
        let mut state = self.state.lock();
        state.phase = phase;
        set(&self.hints.is_alone, phase == Phase::Alone);
        set(&self.hints.is_dismissing, false);
        state
    }

    fn end_round(mut state: Guard<Failure>) -> Option<Result<(), Failure>> {
        if state.running > 0 {
            return None;
        }
        state.phase = Phase::BetweenRounds;
        let failures = std::mem::take(&mut state.failures);
        drop(state);
        Some(failures.into_iter().next().map_or(Ok(()), Err))
    }

    /// How many strands the leader has begun alone, lately.
    pub fn progress(&self) -> u32 {
        self.lane.claims()
    }

    /// Shares the round, if the leader is alone in one.
    pub fn share(&self) {
        let mut state = self.state.lock();
        if state.phase == Phase::Alone {
            let leaders = self.lane.recall().call;
            (state.phase, state.leaders, state.running) = (Phase::Shared, leaders, 1);
            self.count_edges(&mut state, leaders, leaders + 1);
            set(&self.hints.is_alone, false);
            self.publish(&state);
        }
    }

    /// For a shared round in which so many strands have `ended`, and so many have `begun`.
    fn count_edges(&self, state: &mut State<Failure>, ended: u32, begun: u32) {
        set(&self.has_failed, false);
        self.left.iter().zip(&self.edges).for_each(|(left, &edges)| left.store(edges, Relaxed));
        for &next in self.strands.successors[..ended as usize].iter().flatten() {
            let left = &self.left[next as usize];
            left.store(left.load(Relaxed) - 1, Relaxed);
        }
        let ready =
            (begun..self.left.len() as u32).filter(|&strand| self.left[strand as usize].load(Relaxed) == 0);
        state.ready.extend(ready.map(Reverse));
    }

    fn publish(&self, state: &State<Failure>) {
        set(&self.hints.has_ready, !state.ready.is_empty());
        set(&self.hints.is_round_over, state.ready.is_empty() && state.running == 0);
    }

    /// Runs strands for as long as there are any, from the one that the member has just `ended`.
    #[inline(never)]
    fn work<'a>(
        &'a self,
        member: &impl Member<Failure = Failure>,
        mut ended: Option<(u32, Result<(), Failure>)>,
        mut state: Option<Guard<'a, Failure>>,
    ) -> Guard<'a, Failure> {
        loop {
            let (has_held, mut next) = (ended.is_some(), None);
            match ended {
                Some((strand, Ok(()))) => {
                    for &later in &self.strands.successors[strand as usize] {
                        if self.left[later as usize].fetch_sub(1, AcqRel) > 1 {
                        } else if next.is_none() && !self.strands.is_ranked && !self.has_failed.load(Relaxed)
                        {
                            next = Some(later);
                        } else {
                            state.get_or_insert_with(|| self.state.lock()).ready.push(Reverse(later));
                        }
                    }
                }
                Some((_, Err(failure))) => {
                    self.has_failed.store(true, Relaxed);
                    state.insert(self.state.lock()).failures.push(failure);
                }
                None => {}
            }
            let strand = match (next, state.take()) {
                (Some(next), None) => next,
                (_, locked) => {
                    let mut state = locked.unwrap_or_else(|| self.state.lock());
                    if !state.failures.is_empty() {
                        state.ready.clear();
                    }
                    let next = next.or_else(|| state.ready.pop().map(|Reverse(strand)| strand));
                    state.running = state.running + u32::from(next.is_some()) - u32::from(has_held);
                    state.has_searcher =
                        state.has_searcher || !state.ready.is_empty() && member.start_searcher();
                    self.publish(&state);
                    let Some(next) = next else { return state };
                    next
                }
            };
            ended = Some((strand, member.run(strand)));
        }
    }

    /// A helper runs what there is. With nothing to do it stays, unless it `may_leave` and is not needed.
    pub fn help(
        &self,
        helper: &impl Member<Failure = Failure>,
        is_searcher: &mut bool,
        may_leave: bool,
    ) -> Idle {
        let mut state = self.state.lock();
        // While it holds the lock, nobody can tell that it has stopped searching.
        state.has_searcher &= !std::mem::take(is_searcher);
        let may_leave = may_leave && state.ready.is_empty();
        state = self.work(helper, None, Some(state));
        let idle = match state.phase {
            Phase::Closed => Idle::Leave,
            Phase::Alone if !state.has_searcher => Idle::Watch,
            _ if may_leave || self.hints.is_dismissing.load(Relaxed) => Idle::Leave,
            _ if !self.hints.is_alone.load(Relaxed) => Idle::Poll,
            _ if state.has_searcher => Idle::Leave,
            _ => Idle::Watch,
        };
        *is_searcher = idle != Idle::Leave && !std::mem::replace(&mut state.has_searcher, true);
        idle
    }

    /// The searcher will never come.
    pub fn lose_searcher(&self) {
        self.state.lock().has_searcher = false;
    }
}

/// Leaves the cache line alone unless the value changes.
fn set(flag: &AtomicBool, value: bool) {
    if flag.load(Relaxed) != value {
        flag.store(value, Relaxed);
    }
}
