//! Task handles: a tag, a generation and a slot index in 64 bits.

use std::fmt;

use super::gate::Phase;
use super::links::{GENERATION_BITS, HandleState};
use super::record::Record;
use super::slab::{self, INDEX_BITS};
use super::slot::Slot;
use crate::error::{Error, Result, error};
use crate::sync::MutexGuard;

const TAG_SHIFT: u32 = INDEX_BITS + GENERATION_BITS;
/// Keeps small integers, pointers and most other accidents from looking like handles.
const TAG: u64 = 0x1d3;
/// That of a task in a graph's recording, which has no slot.
const RECORDED_TAG: u64 = 0x2d3;

/// A handle whose slot exists. The task that it names may have ended long ago.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Task(u64);

impl Task {
    #[inline]
    pub fn new(slot: u32, generation: u32) -> Self {
        Self(TAG << TAG_SHIFT | u64::from(generation) << INDEX_BITS | u64::from(slot))
    }

    /// What stands for a task of a recording. Those of one recording are consecutive.
    pub fn recorded_handle(recording: u32, index: u32) -> u64 {
        let recording = u64::from(recording) & ((1 << GENERATION_BITS) - 1);
        RECORDED_TAG << TAG_SHIFT | recording << INDEX_BITS | u64::from(index)
    }

    /// The present task of a slot.
    #[inline]
    pub fn in_slot(index: u32) -> Self {
        Self::new(index, slab::slot(index).links.generation())
    }

    /// Checks a handle that comes from the host.
    #[inline]
    pub fn checked(raw: u64) -> Result<Self> {
        Self::checked_with_state(raw).map(|(task, _)| task)
    }

    #[inline(always)]
    pub fn checked_with_state(raw: u64) -> Result<(Self, HandleState)> {
        match Self::look_up(raw) {
            HandleState::NeverIssued => Err(Self::invalid(raw)),
            seen => Ok((Self(raw), seen)),
        }
    }

    /// What any value from the host means now.
    #[inline(always)]
    pub fn look_up(raw: u64) -> HandleState {
        if raw >> TAG_SHIFT == TAG && slab::exists(Self(raw).index()) {
            Self(raw).look()
        } else {
            HandleState::NeverIssued
        }
    }

    #[cold]
    fn invalid(raw: u64) -> Error {
        if raw >> TAG_SHIFT == TAG && slab::is_inherited(Self(raw).index()) {
            return error!(InvalidHandle, "task {raw:#x} belongs to the process that forked this one");
        } else if raw >> TAG_SHIFT == RECORDED_TAG {
            return error!(
                InvalidHandle,
                "task {raw:#x} was recorded in a graph, so it can only be a dependency in that recording; use a run of the graph"
            );
        }
        error!(InvalidHandle, "{raw:#x} is not a task: the library never issued that handle")
    }

    /// Takes back a value from [`Task::raw`].
    #[inline]
    pub fn from_raw(raw: u64) -> Self {
        Self(raw)
    }

    #[inline]
    pub fn raw(self) -> u64 {
        self.0
    }

    #[inline]
    pub fn index(self) -> u32 {
        self.0 as u32 & ((1 << INDEX_BITS) - 1)
    }

    #[inline]
    pub fn generation(self) -> u32 {
        (self.0 >> INDEX_BITS) as u32 & ((1 << GENERATION_BITS) - 1)
    }

    #[inline]
    pub fn slot(self) -> &'static Slot {
        slab::slot(self.index())
    }

    #[inline]
    pub fn look(self) -> HandleState {
        self.slot().links.look(self.generation())
    }

    #[inline]
    pub fn is_unfinished(self) -> bool {
        self.look() == HandleState::Unfinished
    }

    /// Whether a worker could take the task now.
    #[inline]
    pub fn is_ready(self) -> bool {
        self.slot().gate.state().is_claimable(self.generation())
    }

    /// The task's phase, while it is unfinished.
    pub fn phase(self) -> Option<Phase> {
        let state = self.slot().gate.state();
        (state.generation() == self.generation() && self.is_unfinished()).then(|| state.phase())
    }

    /// Locks the task's record, unless the slot has moved on to another task.
    #[inline]
    pub fn record(self) -> Option<MutexGuard<'static, Record>> {
        let record = self.slot().record();
        (self.slot().links.generation() == self.generation()).then_some(record)
    }

    /// The task's name, or nothing if it has none or that is no longer kept.
    pub fn name(self) -> Vec<u8> {
        let mut record = self.slot().record();
        if self.slot().links.generation() == self.generation() {
            return record.name().to_vec();
        }
        let details = record.existing_cold().and_then(|cold| cold.history.details(self.generation()));
        details.map(|details| details.name.to_vec()).unwrap_or_default()
    }

    /// How messages refer to this task, given its name.
    pub fn label(self, name: &[u8]) -> String {
        match name {
            [] => format!("task {:#x}", self.0),
            name => format!("task '{}'", String::from_utf8_lossy(name)),
        }
    }
}

/// Locks the record: with the lock held, use [`Task::label`].
impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.label(&self.name()))
    }
}
