//! The buffers that one device holds, in the order in which they would be evicted.
//!
//! A task that uses a buffer only stamps it, under its array's lock. The list learns of that when the buffer
//! comes up for eviction, and then moves it back.
//!
//! A thread that needs room first [listens](Residents::listen), and then looks at the buffers under their arrays'
//! locks. Whoever lets go of one does that under the same lock, and then looks for listeners. So one sees the other.
//!
//! Tasks whose allocations the device refuses try again in [turns](Turn). A task may fail for lack of room only if nothing
//! has changed during its try, and the tries of several would keep changing things for each other.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Weak;
use std::task::Waker;

use crate::device::{Device, Pool};
use crate::executor::Executor;
use crate::sync::{Arc, AtomicBool, Lock, Ordering::*};

/// A stamp, and a number that tells buffers with one stamp apart.
pub type Position = (u64, u64);

/// An array, and the id of a buffer in it.
pub type Resident = (Weak<dyn Any + Send + Sync>, u32);

/// It is locked after any array.
#[derive(Default)]
pub struct Residents {
    /// There is a listener, or a turn is taken.
    is_watched: AtomicBool,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    list: BTreeMap<Position, Resident>,
    listeners: Vec<(Waker, WakeOn)>,
    /// Some while a turn is taken: those who wait for the next.
    turn: Option<Vec<Waker>>,
    counts: Counts,
    allocations: u64,
    /// For each executor that has buffers here.
    streams: Vec<Weak<Pool>>,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// Allocations and frees that are under way.
    pub in_transit: u64,
    /// How often a buffer has been made or freed, or has lost its last passing pin. None of that is missed during a turn.
    pub changes: u64,
}

/// The right to try again after a refused allocation. It ends before its task waits to be woken, with no lock held.
pub struct Turn(Arc<Residents>);

impl Turn {
    /// If another has it, `waker` is woken when that is over.
    pub fn take(residents: &Arc<Residents>, waker: &Waker) -> Option<Self> {
        let mut state = residents.state.lock();
        if let Some(waiting) = &mut state.turn {
            waiting.push(waker.clone());
            return None;
        }
        state.turn = Some(Vec::new());
        residents.is_watched.store(true, Relaxed);
        Some(Self(residents.clone()))
    }

    pub fn is_on(&self, residents: &Arc<Residents>) -> bool {
        Arc::ptr_eq(&self.0, residents)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let waiting = self.0.state.lock().turn.take();
        waiting.into_iter().flatten().for_each(Waker::wake);
    }
}

/// What wakes a listener.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WakeOn {
    /// A buffer loses its last passing pin, or is freed.
    Releases,
    /// Also an allocation that is refused. Two that both retried on that would keep waking each other.
    Refusals,
}

impl Residents {
    pub fn of(device: &Device) -> &Arc<Self> {
        device.residents.get()
    }

    /// The streams for the copies of the buffers that the tasks of `executor` make.
    pub fn streams(device: &Arc<Device>, executor: &Arc<Executor>) -> Arc<Pool> {
        // Declared before the guard, since they may be the last references.
        let mut live = Vec::new();
        let mut state = Self::of(device).state.lock();
        state.streams.retain(|pool| pool.upgrade().map(|pool| live.push(pool)).is_some());
        live.iter().find(|pool| Arc::ptr_eq(pool.executor(), executor)).cloned().unwrap_or_else(|| {
            let pool = Arc::new(Pool::new(device.clone(), executor.clone()));
            state.streams.push(Arc::downgrade(&pool));
            pool
        })
    }

    pub fn counts(&self) -> Counts {
        self.state.lock().counts
    }

    pub fn begin_allocation(&self) {
        self.state.lock().counts.in_transit += 1;
    }

    /// An allocation has succeeded.
    pub fn add(&self, stamp: u64, resident: Resident) -> Position {
        let mut state = self.state.lock();
        state.allocations += 1;
        state.counts.changes += 1;
        state.counts.in_transit -= 1;
        let position = (stamp, state.allocations);
        state.list.insert(position, resident);
        position
    }

    pub fn begin_free(&self, position: Position) {
        let mut state = self.state.lock();
        state.list.remove(&position);
        state.counts.in_transit += 1;
    }

    /// A free is over, or an allocation has come to nothing. Hold no lock.
    pub fn end_transit(&self, has_freed: bool) {
        let (mut state, mut woken) = (self.state.lock(), Vec::new());
        state.counts.in_transit -= 1;
        let event = if has_freed { WakeOn::Releases } else { WakeOn::Refusals };
        self.take_listeners(&mut state, event, &mut woken);
        drop(state);
        woken.into_iter().for_each(Waker::wake);
    }

    pub fn restamp(&self, position: &mut Position, stamp: u64) {
        let list = &mut self.state.lock().list;
        let resident = list.remove(position).expect("a buffer is listed");
        position.0 = stamp;
        list.insert(*position, resident);
    }

    /// The first after `position`.
    pub fn next(&self, position: Position) -> Option<(Position, Resident)> {
        let state = self.state.lock();
        state.list.range((Excluded(position), Unbounded)).next().map(|(&at, resident)| (at, resident.clone()))
    }

    /// `waker` is woken once, when there may be more room than there is with the counts that this gives.
    pub fn listen(&self, waker: &Waker, interest: WakeOn) -> Counts {
        let mut state = self.state.lock();
        match state.listeners.iter_mut().find(|(known, _)| known.will_wake(waker)) {
            Some((_, known)) => *known = interest,
            None => state.listeners.push((waker.clone(), interest)),
        }
        self.is_watched.store(true, Relaxed);
        state.counts
    }

    /// The caller holds an array's lock, and has let go of one of its buffers.
    #[inline(always)]
    pub fn notify(&self, woken: &mut Vec<Waker>) {
        if self.is_watched.load(Relaxed) {
            self.take_listeners(&mut self.state.lock(), WakeOn::Releases, woken);
        }
    }

    #[inline(never)]
    fn take_listeners(&self, state: &mut State, event: WakeOn, woken: &mut Vec<Waker>) {
        state.counts.changes += u64::from(event == WakeOn::Releases);
        woken.extend(
            state.listeners.extract_if(.., |(_, interest)| *interest >= event).map(|(waker, _)| waker),
        );
        self.is_watched.store(!state.listeners.is_empty() || state.turn.is_some(), Relaxed);
    }
}
