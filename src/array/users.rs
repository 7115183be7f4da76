//! The tasks that have used some elements of an array, and those that a new one must wait for.
//!
//! A user that has succeeded is forgotten, unless a trace or ThreadSanitizer wants to know of its edges.

use smallvec::SmallVec;

use super::mode::Mode;
use crate::error::Result;
use crate::executor::spawn_join;
use crate::task::{HandleState, Task};
use crate::{trace, tsan};

/// Up to this many tasks get an edge each where a join point could stand for them.
const FEW_TASKS: usize = 4;
/// Past this many dependencies, duplicates are removed by sorting instead of by looking.
const FEW_DEPENDENCIES: usize = 16;
/// A trace gets the edges from up to this many readers that have ended.
const TRACED_READERS: usize = 4096;

pub type Tasks = SmallVec<[Task; FEW_TASKS]>;

#[inline(always)]
fn can_forget(task: Task) -> bool {
    task.look() == HandleState::Succeeded && !trace::is_on()
}

/// Each depends on the last writer. Some that have ended are left out, but never all that have failed.
#[derive(Clone, Default, PartialEq)]
pub struct Readers(Vec<Task>);

impl Readers {
    #[inline(always)]
    pub fn add(&mut self, task: Task) {
        if self.0.len() == self.0.capacity() {
            self.make_room();
        }
        self.0.push(task);
    }

    #[inline(never)]
    fn make_room(&mut self) {
        self.prune();
        // The next pass then reads fewer than two for each that it finds new.
        self.0.reserve((2 * self.0.len()).max(1));
    }

    pub fn iter(&self) -> impl Iterator<Item = Task> {
        self.0.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn are_many(&self) -> bool {
        self.0.len() > FEW_TASKS
    }

    pub fn can_be_forgotten(&self) -> bool {
        self.iter().all(can_forget)
    }

    pub fn prune(&mut self) {
        if tsan::is_on() || trace::is_on() && self.0.len() < TRACED_READERS {
            return;
        }
        let mut has_failure = false;
        self.0.retain(|reader| match reader.look() {
            HandleState::Unfinished => true,
            HandleState::Ended => {
                reader.recall_cause().is_some() && !std::mem::replace(&mut has_failure, true)
            }
            HandleState::Succeeded | HandleState::NeverIssued => false,
        });
    }
}

#[derive(Clone, PartialEq)]
pub struct Users {
    /// A handle, or 0.
    writer: u64,
    pub readers: Readers,
    /// The elements have never been written, or have been discarded.
    pub is_blank: bool,
}

impl Users {
    pub fn new(writer: Option<Task>, is_blank: bool) -> Self {
        Self { writer: writer.map_or(0, Task::raw), readers: Readers::default(), is_blank }
    }

    #[inline(always)]
    pub fn writer(&self) -> Option<Task> {
        (self.writer != 0).then(|| Task::from_raw(self.writer))
    }

    /// Adds those that a use must wait for. True if it reads what has never been written.
    #[inline(always)]
    pub fn precede(&self, mode: Mode, found: &mut Dependencies) -> bool {
        if mode.writes() && !self.readers.0.is_empty() {
            self.readers.0.iter().for_each(|&reader| found.add(reader));
        } else if let Some(writer) = self.writer() {
            found.add(writer);
        }
        self.is_blank && mode.reads()
    }

    #[inline(always)]
    pub fn add(&mut self, task: Task, mode: Mode) {
        if mode.writes() {
            (self.writer, self.is_blank) = (task.raw(), false);
            self.readers.0.clear();
        } else {
            self.readers.add(task);
        }
    }

    pub fn simplify(&mut self) {
        self.readers.prune();
        if self.writer().is_some_and(|writer| !trace::is_on() && matches!(writer.outcome(), Some(Ok(())))) {
            self.writer = 0;
        }
    }
}

/// What a task must wait for.
#[derive(Default)]
pub struct Dependencies(pub SmallVec<[u64; 8]>);

impl Dependencies {
    pub fn of(tasks: impl Iterator<Item = Task>) -> Self {
        let mut all = Self::default();
        tasks.for_each(|task| all.add(task));
        all.remove_duplicates();
        all
    }

    #[inline(always)]
    pub fn add(&mut self, task: Task) {
        let is_known = |known: &[u64]| {
            known.len() < FEW_DEPENDENCIES && known.iter().rev().any(|&raw| raw == task.raw())
        };
        if !(can_forget(task) || is_known(&self.0)) {
            self.0.push(task.raw());
        }
    }

    #[inline(always)]
    pub fn remove_duplicates(&mut self) {
        if self.0.len() > FEW_DEPENDENCIES {
            self.0.sort_unstable();
            self.0.dedup();
        }
    }

    /// These tasks, or a join point that stands for them.
    pub fn bundled(self, name: impl FnOnce() -> String) -> Result<Tasks> {
        match self.0.len() {
            ..=FEW_TASKS => Ok(self.0.into_iter().map(Task::from_raw).collect()),
            _ => Ok(Tasks::from_slice(&[spawn_join(&name(), &self.0)?])),
        }
    }
}
