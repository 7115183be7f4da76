//! Nesting, cancelling, and the first failure.
//!
//! A group is cancelled if it or one around it has been. A member in a queue is skipped when a worker takes it. One
//! that waits for something else is *listed*, so that a cancellation can end it at once.

use super::state::{Notes, RoundFailure, TaskGroup};
use crate::error::{Cause, Result, Status, error};
use crate::executor::cancel_with_its_group;
use crate::sync::{Arc, AtomicU64, MutexGuard, Ordering::*};
use crate::task::Task;
use crate::tsan::Key;
use crate::tuning::GROUP_PAYLOADS;

static CANCELLATIONS: AtomicU64 = AtomicU64::new(0);

impl Notes {
    /// Keeps a round that never ends from growing. The failure that a wait will report stays.
    fn take_old_payloads(&mut self) -> Vec<Task> {
        let tasks = &mut self.with_payloads[0];
        if tasks.len() < 2 * GROUP_PAYLOADS {
            return Vec::new();
        }
        let is_first =
            |task: &Task| matches!(&self.failure, Some(RoundFailure::Member(_, it)) if it.task == task.raw());
        tasks.extract_if(..GROUP_PAYLOADS, |task| !is_first(task)).collect()
    }
}

impl TaskGroup {
    #[inline(always)]
    pub(super) fn nest_in(&self, outer: Option<&Self>) {
        self.outer.store(outer.map_or(0, Self::key), Release);
        self.cancelled.nest_in(outer.map(|outer| &outer.cancelled), &CANCELLATIONS);
    }

    /// Whether `test` holds for this group or one around it.
    #[inline]
    fn any_outwards(&self, mut test: impl FnMut(&Self) -> bool) -> bool {
        let mut key = self.key();
        while let Some(group) = Self::once_with(key) {
            let (holds, outer) = (test(group), group.outer.load(Acquire));
            if group.key() != key {
                break;
            } else if holds {
                return true;
            }
            key = outer;
        }
        false
    }

    /// Whether the group at `index` is this one, or is nested in it at any depth.
    pub(super) fn encloses(&self, index: u32) -> bool {
        Self::at(index).any_outwards(|group| std::ptr::eq(group, self))
    }

    #[inline(always)]
    pub fn is_cancelled(&self) -> bool {
        !self.is_surely_going_on() && self.look_outwards()
    }

    /// Whether nothing has been cancelled since it was last found not to be.
    #[inline(always)]
    pub(super) fn is_surely_going_on(&self) -> bool {
        self.cancelled.is_up_to_date(&CANCELLATIONS)
    }

    #[cold]
    fn look_outwards(&self) -> bool {
        let is_cancelled =
            self.cancelled.look(&CANCELLATIONS, || self.any_outwards(|group| group.cancelled.is_set()));
        if is_cancelled {
            Key::of(&CANCELLATIONS).acquire();
        }
        is_cancelled
    }

    pub(super) fn notes(&self) -> MutexGuard<'_, Notes> {
        let notes = self.notes.lock();
        if !self.has_notes.load(Relaxed) {
            self.has_notes.store(true, Relaxed);
        }
        notes
    }

    /// Cancels the members, those of nested groups and those that are spawned until a wait has reported it.
    pub fn cancel(&self) {
        let mut notes = self.notes();
        notes.failure.get_or_insert(RoundFailure::Cancelled);
        self.cancel_members(notes);
    }

    /// That runs the host's drop functions, so it releases the lock first.
    fn cancel_members(&self, notes: MutexGuard<'_, Notes>) {
        Key::of(&CANCELLATIONS).release();
        if !self.cancelled.set(&CANCELLATIONS) {
            return;
        }
        let (mut tasks, mut nested) = (Vec::from(notes.listed.clone()), notes.nested.clone());
        drop(notes);
        while let Some(key) = nested.pop() {
            let group = Self::at(key as u32);
            let notes = group.notes.lock();
            if group.key() == key {
                tasks.extend(&notes.listed);
                nested.extend(&notes.nested);
            }
        }
        // The newest first, so that none ends as a mere dependent of another.
        tasks.into_iter().rev().for_each(cancel_with_its_group);
    }

    /// A member, which may have ended since, waits for something other than a worker's plain queue. Hold no lock.
    pub(super) fn list(&self, task: Task) {
        let mut notes = self.notes();
        if !task.is_unfinished() {
            return;
        }
        let listed = &mut notes.listed;
        if listed.len() == listed.capacity() {
            listed.retain(|task| task.is_unfinished());
            // A task that continues again and again comes each time.
            let mut seen = rustc_hash::FxHashSet::default();
            listed.retain(|&task| seen.insert(task));
            listed.reserve(listed.len());
        }
        listed.push_back(task);
        drop(notes);
        self.any_outwards(|group| {
            group.make_known();
            false
        });
        if self.is_cancelled() {
            cancel_with_its_group(task);
        }
    }

    /// Lets a cancellation of the outer group find this one.
    fn make_known(&self) {
        let (key, outer_key) = (self.key(), self.outer.load(Acquire));
        let Some(outer) = Self::once_with(outer_key).filter(|_| self.listed_as.load(Acquire) != key) else {
            return;
        };
        let mut notes = outer.notes();
        if outer.key() == outer_key && self.key() == key {
            let nested = &mut notes.nested;
            if nested.len() == nested.capacity() {
                nested.retain(|&key| Self::at(key as u32).key() == key);
                nested.reserve(nested.len());
            }
            nested.push(key);
        }
        self.listed_as.store(key, Release);
    }

    /// A member is about to end because of `cause`. Hold no lock.
    #[cold]
    pub(super) fn note_failure(&self, task: Task, cause: &Arc<Cause>) {
        let is_failure = |task: Task, cause: &Cause| task.status_after(cause) != Status::Cancelled;
        let (has_failed, was_cancelled) = (is_failure(task, cause), self.is_cancelled());
        let has_payload = cause.task == task.raw() && cause.payload.lock().is_some();
        let mut notes = self.notes();
        notes.with_payloads[0].extend(has_payload.then_some(task));
        let is_first = match &notes.failure {
            None => !was_cancelled,
            Some(RoundFailure::Cancelled) => false,
            Some(RoundFailure::Member(task, cause)) => has_failed && !is_failure(*task, cause),
        };
        // What this replaces is a cancellation, which has no payload to drop.
        if is_first {
            notes.failure = Some(RoundFailure::Member(task, cause.clone()));
        }
        let outdated = notes.take_old_payloads();
        if has_failed && !self.keeps_going.load(Relaxed) {
            self.cancel_members(notes);
        } else {
            drop(notes);
        }
        outdated.into_iter().for_each(|task| task.forget_failure(true));
    }

    /// How many rounds have ended in failure.
    pub(super) fn failed_rounds(&self) -> u64 {
        if self.has_notes.load(Relaxed) { self.notes.lock().reported.0 } else { 0 }
    }

    /// No member is left. Gives the outcome of the round, and begins the next. The wait began after `failed_rounds`.
    #[cold]
    pub(super) fn end_round(&self, failed_rounds: u64) -> Result<()> {
        let mut notes = self.notes.lock();
        notes.listed.retain(|task| task.is_unfinished());
        notes.listed.shrink_to(64);
        self.cancelled.clear();
        let outdated = notes.failure.take().map(|failure| {
            let payloads = std::mem::take(&mut notes.with_payloads[0]);
            notes.reported.0 += 1;
            (notes.reported.1.replace(failure), std::mem::replace(&mut notes.with_payloads[1], payloads))
        });
        let failure = notes.reported.1.clone().filter(|_| notes.reported.0 != failed_rounds);
        drop(notes);
        outdated.iter().flat_map(|(_, tasks)| tasks).for_each(|task| task.forget_failure(true));
        match failure {
            Some(RoundFailure::Member(task, cause)) => Err(task.error(cause)),
            Some(RoundFailure::Cancelled) => Err(error!(Cancelled, "the group was cancelled")),
            None if self.is_cancelled() => {
                Err(error!(Cancelled, "the group was cancelled with one that it is nested in"))
            }
            None => Ok(()),
        }
    }

    /// The group is being closed. Gives the failure that no wait has reported, if there is one.
    #[cold]
    pub(super) fn clear_notes(&self) -> Option<(Task, Arc<Cause>)> {
        let mut current = self.notes.lock();
        let notes = std::mem::take(&mut *current);
        self.has_notes.store(false, Relaxed);
        self.cancelled.clear();
        drop(current);
        let unreported = match notes.failure {
            Some(RoundFailure::Member(task, cause)) => Some((task, cause)),
            _ => None,
        };
        let is_unreported = |task: &&Task| unreported.as_ref().is_some_and(|(_, it)| it.task == task.raw());
        let payloads = notes.with_payloads.iter().flatten().filter(|task| !is_unreported(task));
        payloads.for_each(|task| task.forget_failure(true));
        unreported
    }
}
