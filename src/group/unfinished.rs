//! Counting the unfinished among many tasks again and again, at a cost that does not grow with their number.
//!
//! Each task that has not started is asked to report just before it ends. Only the others, and those that have
//! reported, are looked at, so the count agrees with their outcomes at any moment.

use crate::sync::Arc;
use crate::task::{Observer, Task};

#[derive(Default)]
pub struct Unfinished {
    observer: Arc<Observer>,
    /// How many tasks have yet to report.
    silent: usize,
    /// Those that have not been asked yet.
    new: Vec<Task>,
    ending: Vec<Task>,
}

impl Unfinished {
    pub fn of(tasks: &[Task]) -> Self {
        Self { new: tasks.to_vec(), ..Self::default() }
    }

    /// Returns how many have been added since the last count.
    pub fn add(&mut self, tasks: &[Task]) -> usize {
        self.new.extend_from_slice(tasks);
        self.new.len()
    }

    pub fn count(&mut self) -> usize {
        for task in std::mem::take(&mut self.new) {
            if task.report_end_to(&self.observer) { self.silent += 1 } else { self.ending.push(task) }
        }
        let reported = std::mem::take(&mut *self.observer.lock());
        self.silent -= reported.len();
        self.ending.extend(reported.into_iter().map(Task::from_raw));
        self.ending.retain(|task| task.is_unfinished());
        self.silent + self.ending.len()
    }
}
