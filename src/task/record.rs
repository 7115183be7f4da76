//! The part of a task that plain tasks never touch.

use std::sync::Weak;
use std::task::{Poll, Waker};

use super::history::History;
use crate::error::{Cause, HostPointer, Result};
use crate::sync::{Arc, Lock};

/// What a task needs to end, beyond its body and its edges.
#[derive(Default)]
pub enum EndCondition {
    #[default]
    Usual,
    /// The host is to complete it.
    Deferred,
    /// The same, and nothing else is left to wait for.
    AwaitsHost,
    /// The host came first, with this failure or none.
    Completed(Option<Arc<Cause>>),
    /// It waits for no host, and succeeds even if it has been poisoned.
    IgnoresPoison,
}

/// Asks whether some work elsewhere is over. With `true` it is asked to give that work up.
pub type Probe = Box<dyn FnMut(bool) -> Poll<Result<()>> + Send>;

/// The checked handles that a task is to wait for before it runs again.
pub type Continuation = Box<[u64]>;

/// Collects the handles of tasks that are about to end.
pub type Observer = Lock<Vec<u64>>;

/// What a task has if its gate is noted.
#[derive(Default)]
pub struct Notes {
    /// The priority that it has been raised to, and how often it has been.
    pub raised: Option<i32>,
    pub num_raises: u8,
    /// It is a join point, and a body waits for it.
    pub is_awaited_join: bool,
    pub observers: Vec<Weak<Observer>>,
    /// The dependencies whose edges are in relays. Some may have ended.
    pub relayed: Vec<u64>,
}

const SHORT_NAME: usize = 23;

/// All zero is an empty record. With its lock it is one cache line, so a name allocates nothing.
pub struct Record {
    /// Whose the fields below are. A task that ends leaves them, and the next user clears them.
    generation: u32,
    /// How many times the task has been continued.
    pub instance: u32,
    /// More than [`SHORT_NAME`] if the name is among the cold fields.
    name_length: u8,
    short_name: [u8; SHORT_NAME],
    pub host: HostPointer,
    /// The dependency of a task that is not spawned yet, if it has just one. [`Self::SEVERAL`] if it has more.
    queued: u64,
    /// Made on first need, and kept for the slot's later tasks.
    cold: Option<Box<ColdFields>>,
}

/// What few tasks need, behind a pointer so that a record stays small.
#[derive(Default)]
pub struct ColdFields {
    long_name: Vec<u8>,
    queued: Vec<u64>,
    pub end_condition: EndCondition,
    /// Of a task that lingers after its body.
    pub continuation: Option<Continuation>,
    /// What the running body has asked to have polled.
    pub probes: Vec<Probe>,
    /// The first cause to reach the task.
    pub poison: Option<Arc<Cause>>,
    /// That gives way to the next cause. It means nothing while there is none.
    pub is_poison_provisional: bool,
    pub waiters: Vec<Waker>,
    pub notes: Option<Box<Notes>>,
    pub history: History,
}

impl ColdFields {
    /// The earlier cause is to be dropped with no lock held.
    pub fn replace_poison(&mut self, cause: Arc<Cause>, is_provisional: bool) -> Option<Arc<Cause>> {
        self.is_poison_provisional = is_provisional;
        self.poison.replace(cause)
    }
}

impl Record {
    /// No handle has this value.
    const SEVERAL: u64 = 1;

    #[inline(always)]
    pub(super) fn move_on_to(&mut self, generation: u32) {
        if self.generation != generation {
            (self.generation, self.instance, self.name_length) = (generation, 0, 0);
            (self.host, self.queued) = Default::default();
        }
    }

    pub fn cold(&mut self) -> &mut ColdFields {
        self.cold.get_or_insert_default()
    }

    #[inline]
    pub fn existing_cold(&mut self) -> Option<&mut ColdFields> {
        self.cold.as_deref_mut()
    }

    pub fn notes(&mut self) -> &mut Notes {
        self.cold().notes.get_or_insert_default()
    }

    #[inline]
    pub fn existing_notes(&mut self) -> Option<&mut Notes> {
        self.existing_cold()?.notes.as_deref_mut()
    }

    #[inline]
    pub fn name(&self) -> &[u8] {
        let long = || self.cold.as_ref().map_or(&[][..], |cold| &cold.long_name);
        self.short_name.get(..self.name_length.into()).unwrap_or_else(long)
    }

    #[inline]
    pub fn set_name(&mut self, name: &[u8]) {
        self.name_length = name.len().min(SHORT_NAME + 1) as u8;
        match self.short_name.get_mut(..name.len()) {
            Some(short) => short.copy_from_slice(name),
            None => name.clone_into(&mut self.cold().long_name),
        }
    }

    #[inline]
    pub fn queued(&self) -> &[u64] {
        match (self.queued, &self.cold) {
            (0, _) => &[],
            (Self::SEVERAL, Some(cold)) => &cold.queued,
            _ => std::slice::from_ref(&self.queued),
        }
    }

    /// False if memory has run out.
    #[inline]
    #[must_use]
    pub fn queue(&mut self, dependency: u64) -> bool {
        if self.queued == 0 {
            self.queued = dependency;
            return true;
        }
        let (first, all) = (self.queued, &mut self.cold().queued);
        if all.try_reserve(2).is_err() {
            return false;
        }
        if first != Self::SEVERAL {
            all.clear();
            all.push(first);
        }
        all.push(dependency);
        self.queued = Self::SEVERAL;
        true
    }

    #[inline]
    pub fn clear_queued(&mut self) {
        if std::mem::take(&mut self.queued) == Self::SEVERAL {
            let all = &mut self.cold().queued;
            all.clear();
            all.shrink_to(8);
        }
    }

    /// Has the task end only once the host has completed it.
    pub fn defer(&mut self) {
        if let condition @ EndCondition::Usual = &mut self.cold().end_condition {
            *condition = EndCondition::Deferred;
        }
    }

    /// Whether the task needs more than its body's return to end.
    pub fn awaits_host(&self) -> bool {
        self.cold
            .as_ref()
            .is_some_and(|cold| !matches!(cold.end_condition, EndCondition::Usual) || !cold.probes.is_empty())
    }

    /// Readies the record for the slot's next task, and returns what must be dropped with no lock held.
    #[must_use]
    pub fn reset(&mut self) -> impl Sized + use<> {
        self.cold
            .as_mut()
            .map(|cold| (std::mem::take(&mut cold.end_condition), cold.poison.take(), cold.notes.take()))
    }
}
