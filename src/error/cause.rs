//! The cause of a failure, which travels along edges.

use super::{Payload, Status};
use crate::sync::{Arc, Lock};

/// Why a task did not succeed. Every task skipped because of it shares the one value.
pub struct Cause {
    /// The handle of the task where the trouble began.
    pub task: u64,
    /// That task's outcome.
    pub status: Status,
    /// The outcome of its dependents.
    pub inherited: Status,
    /// What its body returned, or 0.
    pub code: i32,
    /// A whole sentence that names the task.
    pub message: Arc<str>,
    /// Emptied when the host clears its failures, which may be before the last reference goes.
    pub payload: Lock<Option<Arc<Payload>>>,
    /// While a scheduler lists that task, the skipped tasks of no scheduler. They are cleared with it.
    pub heirs: Lock<Option<Vec<u64>>>,
}
