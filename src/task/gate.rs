//! The word that decides who moves a task on: its phase, and how many edges have still to fire.
//!
//! ```text
//! Created ─► Waiting ─► Running ─► Settled        `claim` enters Running, at a count of 0
//!    │        ▲  ▲         │                      `rearm` leaves it again
//!    └► Parked┘  └─────────┤ (continuation)
//!          ▲───────────────┘ (outside completion, or the planner's turn)
//! Created, Parked, Waiting ─► Ending ─► Settled   `abort`, at any count
//! ```
//!
//! `claim` and `abort` exchange the same word, so exactly one of them wins and the winner ends the task.
//! Both check the generation. That makes a queue entry a mere hint: it may be stale or a duplicate.
//!
//! A task that *listens* to its dependencies' milestones stays `Parked` until the planner launches it, and can
//! then be claimed at any count, since it may run ahead of them.
//!
//! An aborted task's edges, or those of one that ran ahead, are still in other tasks' lists, and they live in its slot. So the slot is
//! freed by whichever comes last of the task settling, its last edge firing and the host releasing it.

use super::links::GENERATION_BITS;
use crate::sync::{AtomicU64, Ordering};

const GENERATION_SHIFT: u32 = 64 - GENERATION_BITS;
const COUNT: u64 = NOTED - 1;
/// The record has notes, which were left before anybody claimed the task.
const NOTED: u64 = 1 << 31;
const PHASE_SHIFT: u32 = 32;
const PHASE: u64 = 7 << PHASE_SHIFT;
/// The record holds a cause that the task must end with.
const POISONED: u64 = 1 << 35;
/// The host has yet to release the task.
const HELD: u64 = 1 << 36;
const LISTENS: u64 = 1 << 37;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Created,
    /// Spawned, but not to be claimed until something other than an edge says so.
    Parked,
    Waiting,
    Running,
    Ending,
    Settled,
}

/// The word at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State(u64);

impl State {
    #[inline]
    pub fn generation(self) -> u32 {
        (self.0 >> GENERATION_SHIFT) as u32
    }

    #[inline]
    pub fn phase(self) -> Phase {
        match (self.0 & PHASE) >> PHASE_SHIFT {
            0 => Phase::Created,
            1 => Phase::Parked,
            2 => Phase::Waiting,
            3 => Phase::Running,
            4 => Phase::Ending,
            _ => Phase::Settled,
        }
    }

    #[inline]
    pub fn count(self) -> u32 {
        (self.0 & COUNT) as u32
    }

    #[inline]
    pub fn is_poisoned(self) -> bool {
        self.0 & POISONED != 0
    }

    /// Whether the task of this generation has yet to be spawned.
    #[inline]
    pub fn is_created(self, generation: u32) -> bool {
        self.0 & (u64::MAX << GENERATION_SHIFT | PHASE) == Self::new(generation, Phase::Created, 0).0
    }

    #[inline]
    pub fn is_noted(self) -> bool {
        self.0 & NOTED != 0
    }

    /// Whether the record has a say in where the task goes once it is ready.
    #[inline]
    pub fn is_poisoned_or_noted(self) -> bool {
        self.0 & (POISONED | NOTED) != 0
    }

    pub fn is_held(self) -> bool {
        self.0 & HELD != 0
    }

    #[inline]
    pub fn is_claimable(self, generation: u32) -> bool {
        let (word, ready) = (self.0 & !(POISONED | HELD | NOTED), Self::new(generation, Phase::Waiting, 0).0);
        word == ready || word & !COUNT == ready | LISTENS
    }

    /// Whether nothing else refers to the slot, or has left anything in it.
    #[inline]
    pub fn is_clean(self) -> bool {
        self.0 & (COUNT | POISONED | HELD | NOTED) == 0
    }

    #[inline]
    fn new(generation: u32, phase: Phase, count: u32) -> Self {
        Self(u64::from(generation) << GENERATION_SHIFT | u64::from(count)).with_phase(phase)
    }

    #[inline]
    fn with_phase(self, phase: Phase) -> Self {
        Self(self.0 & !PHASE | (phase as u64) << PHASE_SHIFT)
    }

    fn is_idle(self, generation: u32) -> bool {
        matches!(self.phase(), Phase::Created | Phase::Parked | Phase::Waiting)
            && self.generation() == generation
    }

    fn is_unused(self) -> bool {
        self.0 & (PHASE | COUNT | HELD) == Self::new(0, Phase::Settled, 0).0
    }
}

/// What the thread that fired an edge must do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Arrival {
    Nothing,
    /// That was the last edge of a `Waiting` or `Parked` task. The slot is no longer pinned.
    Last(State),
    FreeSlot,
}

#[derive(Default)]
pub struct Gate(AtomicU64);

impl Gate {
    /// Starts a task that the host does not hold.
    #[inline]
    pub fn start(&self, generation: u32, phase: Phase, count: u32) {
        self.0.store(State::new(generation, phase, count).0, Ordering::Release);
    }

    /// Starts a task that the host holds and will spawn later.
    pub fn create(&self, generation: u32) {
        self.0.store(State::new(generation, Phase::Created, 0).0 | HELD, Ordering::Release);
    }

    #[inline]
    pub fn state(&self) -> State {
        State(self.0.load(Ordering::Acquire))
    }

    #[inline]
    fn update(&self, change: impl Fn(State) -> Option<State>) -> Result<State, State> {
        let change = |word| change(State(word)).map(|state| state.0);
        self.0.fetch_update(Ordering::AcqRel, Ordering::Acquire, change).map(State).map_err(State)
    }

    /// Gives a `Created` or `Running` task, whose slot the caller pins, `count` more edges to wait for.
    #[inline]
    pub fn rearm(&self, phase: Phase, count: u32) {
        let _ = self.update(|state| Some(State(state.with_phase(phase).0 + u64::from(count))));
    }

    /// Starts a task that listens, in a slot that is new or else `Created` and in that state.
    #[inline]
    pub fn start_listening(&self, generation: u32, count: u32, created: Option<State>) {
        let kept = created.map_or(0, |state| state.0 & (HELD | NOTED));
        self.0.store(State::new(generation, Phase::Parked, count).0 | LISTENS | kept, Ordering::Release);
    }

    /// Gives a task that listens, and whose slot the caller pins, more edges.
    pub fn add_edges(&self, count: u32) {
        self.0.fetch_add(count.into(), Ordering::AcqRel);
    }

    /// Makes a `Parked` task ready. False if it is not parked.
    #[inline]
    #[must_use]
    pub fn unpark(&self) -> bool {
        self.update(|state| (state.phase() == Phase::Parked).then(|| state.with_phase(Phase::Waiting)))
            .is_ok()
    }

    /// Fires one edge.
    #[inline]
    pub fn arrive(&self) -> Arrival {
        let state = State(self.0.fetch_sub(1, Ordering::AcqRel) - 1);
        let is_last_in = |phase| state.0 & (PHASE | COUNT) == State::new(0, phase, 0).0;
        if is_last_in(Phase::Waiting) || is_last_in(Phase::Parked) {
            Arrival::Last(state)
        } else if state.is_unused() {
            Arrival::FreeSlot
        } else {
            Arrival::Nothing
        }
    }

    /// Marks a pinned slot's task as bound to fail.
    pub fn poison(&self) {
        self.0.fetch_or(POISONED, Ordering::AcqRel);
    }

    /// Takes a ready task to run it.
    #[inline]
    #[must_use]
    pub fn claim(&self, generation: u32) -> Option<State> {
        self.update(|state| state.is_claimable(generation).then(|| state.with_phase(Phase::Running))).ok()
    }

    /// Takes a task that is not running, to end it.
    pub fn abort(&self, generation: u32) -> Result<State, State> {
        self.update(|state| state.is_idle(generation).then(|| state.with_phase(Phase::Ending)))
    }

    /// Marks a task that is not running as noted, and gives the state before. The caller has locked the record.
    pub fn note(&self, generation: u32) -> Option<State> {
        self.update(|state| state.is_idle(generation).then_some(State(state.0 | NOTED))).ok()
    }

    /// The same for a running task, which then ends the long way.
    pub fn note_running(&self) {
        self.0.fetch_or(NOTED, Ordering::AcqRel);
    }

    /// The caller has finished ending the task. True if it must now free the slot.
    #[must_use]
    pub fn settle(&self) -> bool {
        let before = self.update(|state| Some(state.with_phase(Phase::Settled)));
        before.is_ok_and(|state| state.with_phase(Phase::Settled).is_unused())
    }

    /// The host lets go of a task that it holds. True if the caller must now free the slot.
    #[must_use]
    pub fn release(&self) -> bool {
        State(self.0.fetch_and(!HELD, Ordering::AcqRel) & !HELD).is_unused()
    }
}
