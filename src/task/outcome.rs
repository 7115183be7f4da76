//! How tasks ended, remembered for as long as their handles can be asked about: for ever.
//!
//! Success costs nothing (see `links`). Any other outcome costs an entry in the slot's history, and a
//! cause with its message until the host clears its failures.

use super::handle::Task;
use super::history::Details;
use super::links::HandleState;
use crate::error::{Cause, Error, Payload, Result, Status};
use crate::shield;
use crate::sync::{Arc, Lock};

/// Ranks outcomes, so that of several the one nearest to the root of the trouble is reported.
pub fn severity(status: Status) -> u8 {
    match status {
        Status::Cancelled => 1,
        Status::DependencyFailed => 2,
        _ => 3,
    }
}

impl Task {
    /// A cause that begins at this task.
    pub fn cause(self, status: Status, code: i32, message: impl Into<Arc<str>>) -> Cause {
        let inherited = if status == Status::Cancelled { status } else { Status::DependencyFailed };
        let (payload, heirs) = Default::default();
        Cause { task: self.raw(), status, inherited, code, message: message.into(), payload, heirs }
    }

    /// The cause for a task whose own work ended with a nonzero `code`.
    #[cold]
    pub fn failure(self, code: i32, reason: Option<&str>, payload: Option<Payload>) -> Arc<Cause> {
        let message = match reason.or(shield::reason(code)) {
            Some(reason) => format!("{self} failed with code {code}: {reason}"),
            None => format!("{self} failed with code {code}"),
        };
        Arc::new(Cause {
            payload: Lock::new(payload.map(Arc::new)),
            ..self.cause(Status::TaskFailed, code, message)
        })
    }

    /// The cause for a task that the library's own work has failed.
    #[cold]
    pub fn failure_from(self, error: &Error) -> Arc<Cause> {
        Arc::new(self.cause(error.status(), 0, format!("{self} failed: {}", error.message())))
    }

    /// The outcome of this task if it ends because of `cause`.
    pub fn status_after(self, cause: &Cause) -> Status {
        if cause.task == self.raw() { cause.status } else { cause.inherited }
    }

    /// Writes down that this task, whose slot the caller pins, did not succeed.
    pub fn remember_failure(self, cause: &Arc<Cause>, mut listed: bool) {
        let mut heirs = cause.heirs.lock();
        if listed && cause.task == self.raw() {
            *heirs = Some(Vec::new());
        } else if let Some(heirs) = heirs.as_mut().filter(|_| self.slot().kind().executor() == 0) {
            // It may stand for others in the order of an array, and be asked long after its slot's next failure.
            heirs.push(self.raw());
            listed = true;
        }
        let mut record = self.slot().record();
        let statuses = [self.status_after(cause), cause.inherited];
        let details = Details { name: record.name().into(), cause: cause.clone(), listed };
        let outdated = record.cold().history.add(self.generation(), statuses, details);
        drop((record, heirs));
        drop(outdated);
    }

    /// Lets go of a listed failure's payload and, unless `keep_message`, of all but its status.
    pub fn forget_failure(self, keep_message: bool) {
        let mut record = self.slot().record();
        let history = &mut record.cold().history;
        let keeps = keep_message && history.is_last(self.generation());
        let Some(details) = history.details(self.generation()) else { return };
        details.listed = false;
        let cause = details.cause.clone();
        let forgotten = (!keeps).then(|| history.forget_details(self.generation()));
        drop(record);
        drop(forgotten);
        if cause.task == self.raw() {
            let payload = cause.payload.lock().take();
            let heirs = cause.heirs.lock().take();
            drop(payload);
            heirs.into_iter().flatten().for_each(|raw| Self::from_raw(raw).forget_failure(keep_message));
        }
    }

    /// Why this task, which has ended, did not succeed; nothing if it did.
    #[cold]
    pub fn recall_cause(self) -> Option<Arc<Cause>> {
        let mut record = self.slot().record();
        let history = &mut record.existing_cold()?.history;
        let [status, inherited] = history.statuses(self.generation())?;
        Some(history.details(self.generation()).map_or_else(
            || {
                let message =
                    format!("{} did not succeed, and the details have been cleared", self.label(&[]));
                Arc::new(Cause { inherited, ..self.cause(status, 0, message) })
            },
            |details| details.cause.clone(),
        ))
    }

    /// The task's outcome, once it has one.
    #[inline]
    pub fn outcome(self) -> Option<Result<()>> {
        match self.look() {
            HandleState::Succeeded => Some(Ok(())),
            HandleState::Ended => Some(self.recall_cause().map_or(Ok(()), |cause| Err(self.error(cause)))),
            HandleState::Unfinished | HandleState::NeverIssued => None,
        }
    }

    /// What a wait for this task reports if it ended because of `cause`.
    #[cold]
    pub fn error(self, cause: Arc<Cause>) -> Error {
        let message = match cause.task == self.raw() {
            true => cause.message.to_string(),
            false => format!("{self} was skipped because {}", cause.message),
        };
        Error::new(self.status_after(&cause), message).caused_by(cause)
    }
}
