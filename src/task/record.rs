//! The part of a task that plain tasks never touch.

use std::task::{Poll, Waker};

use super::Edges;
use super::outcome::History;
use crate::error::{Cause, HostPointer, Result};
use crate::sync::Arc;

/// Whether a task ends only when the host says so.
#[derive(Default)]
pub enum Outside {
    #[default]
    No,
    Expected,
    /// Nothing else is left to wait for.
    Awaited,
    /// The host came first, with this failure or none.
    Completed(Option<Arc<Cause>>),
}

/// Asks whether some work elsewhere is over. With `true` it is asked to give that work up.
pub type Probe = Box<dyn FnMut(bool) -> Poll<Result<()>> + Send>;

#[derive(Default)]
pub struct Record {
    pub name: Vec<u8>,
    pub priority: i32,
    /// How many times the task has been continued.
    pub instance: u32,
    pub host: HostPointer,
    /// Dependencies of a task that is not spawned yet.
    pub queued: Vec<u64>,
    pub outside: Outside,
    /// What a task that lingers after its body is then to wait for, before it runs again.
    pub continuation: Option<Box<Edges>>,
    /// What the running body has asked to have polled.
    pub probes: Vec<Probe>,
    /// The first cause to reach the task.
    pub poison: Option<Arc<Cause>>,
    pub waiters: Vec<Waker>,
    pub history: History,
}

impl Record {
    /// Whether the task needs more than its body's return to end.
    pub fn awaits_host(&self) -> bool {
        !matches!(self.outside, Outside::No) || !self.probes.is_empty()
    }

    /// Readies the record for the slot's next task, and returns what must be dropped with no lock held.
    #[must_use]
    pub fn reset(&mut self) -> impl Sized + use<> {
        self.name.clear();
        self.queued.clear();
        self.priority = 0;
        self.instance = 0;
        self.host = HostPointer::default();
        (std::mem::take(&mut self.outside), self.poison.take())
    }
}
