//! What other threads leave in a task's record: a raised priority, who is to hear of its end, and the like.
//!
//! They can only while nobody has claimed the task, and they mark its gate as *noted*. Whoever routes or ends the task
//! reads the gate anyway, so a task with no notes pays nothing.

use std::sync::Weak;

use super::gate::State;
use super::handle::Task;
use super::record::Observer;
use crate::sync::Arc;
use crate::tuning::MAX_RAISES;

/// Orders ready tasks: by priority, and among equals those first that were raised to it.
#[inline]
pub fn rank(priority: i32, is_raised: bool) -> i64 {
    2 * i64::from(priority) + i64::from(is_raised)
}

impl Task {
    #[inline]
    pub fn rank(self) -> i64 {
        let own = rank(self.slot().priority(), false);
        if self.slot().gate.state().is_noted() { self.raised_rank().unwrap_or(own) } else { own }
    }

    #[inline(never)]
    fn raised_rank(self) -> Option<i64> {
        self.record()?.existing_notes()?.raised.map(|priority| rank(priority, true))
    }

    /// Its own priority, or the one that it has been raised to. It may lock the record.
    #[inline]
    pub fn priority(self) -> i32 {
        (self.rank() >> 1) as i32
    }

    /// Gives a task whose rank is below `floor` this priority, unless it has started. Returns its gate as it was then.
    pub fn raise(self, priority: i32, floor: i64) -> Option<State> {
        if rank(self.slot().priority(), false) >= floor {
            return None;
        }
        let mut record = self.record()?;
        let before = self.slot().gate.note(self.generation())?;
        let notes = record.notes();
        if notes.raised.is_some_and(|raised| rank(raised, true) >= floor) || notes.num_raises == MAX_RAISES {
            return None;
        }
        (notes.raised, notes.num_raises) = (Some(priority), notes.num_raises + 1);
        Some(before)
    }

    /// Has the task add itself to `observer` just before it ends. False if it has started or ended.
    #[must_use]
    pub fn report_end_to(self, observer: &Arc<Observer>) -> bool {
        let Some(mut record) = self.record() else { return false };
        let is_in_time = self.slot().gate.note(self.generation()).is_some();
        if is_in_time {
            let observers = &mut record.notes().observers;
            observers.retain(|other| other.strong_count() > 0);
            observers.push(Arc::downgrade(observer));
        }
        is_in_time
    }

    /// A body is about to sleep until this join point has ended.
    pub fn note_awaited_join(self) {
        if self.is_unfinished()
            && let Some(mut record) = self.record()
            && self.slot().gate.note(self.generation()).is_some()
        {
            record.notes().is_awaited_join = true;
        }
    }

    pub fn is_awaited_join(self) -> bool {
        let has_note = || Some(self.record()?.existing_notes()?.is_awaited_join);
        self.slot().gate.state().is_noted() && has_note() == Some(true)
    }

    /// The caller is about to link these dependencies through relays.
    pub(super) fn note_relayed(self, dependencies: &[u64]) {
        let mut record = self.slot().record();
        if self.slot().gate.note(self.generation()).is_some() {
            let relayed = &mut record.notes().relayed;
            // Data tasks come one at a time, so the list is swept only when it is full, and then gets room to double.
            if relayed.capacity() - relayed.len() < dependencies.len() {
                relayed.retain(|&raw| Self::from_raw(raw).is_unfinished());
                // Without them it is only that no waiter and no priority reaches these tasks.
                if relayed.try_reserve_exact(relayed.len() + dependencies.len()).is_err() {
                    return;
                }
            }
            relayed.extend_from_slice(dependencies);
        }
    }

    /// The caller is about to end the task, which is noted.
    #[inline(never)]
    pub fn report_end(self) {
        let observers =
            self.slot().record().existing_notes().map(|notes| std::mem::take(&mut notes.observers));
        observers
            .iter()
            .flatten()
            .filter_map(Weak::upgrade)
            .for_each(|observer| observer.lock().push(self.raw()));
    }
}
