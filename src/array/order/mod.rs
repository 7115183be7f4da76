//! The order of the uses of managed arrays, from which edges follow.
//!
//! Each byte has its last writer and the readers since. A spawn takes the one lock, [asks](Order::infer) what
//! the task must wait for, and [enters](Order::enter) the task once it has been accepted. So tasks that share
//! several arrays agree on their order, and a refused spawn changes nothing.
//!
//! Under ThreadSanitizer no user is left out for having ended, so that it learns of those edges too.
//!
//! The lock is taken before the planner's, and none of the host's code runs under it.

mod host;
mod uses;

use slab::Slab;
use smallvec::SmallVec;

use self::host::Hold;
pub use self::uses::plain_location;
use super::ranges::{Ranges, Span};
use super::{Array, Mode};
use crate::error::{Error, Result, ensure, error};
use crate::sync::{Lock, MutexGuard, Ordering::Relaxed};
use crate::sys::fork::PerProcess;
use crate::task::{Seen, Task};
use crate::tsan;

/// Stand in for a writer's handle.
const NEVER_WRITTEN: u64 = 0;
const WRITTEN_BEFORE: u64 = 1;

/// Past this many dependencies, duplicates are removed by sorting instead of by looking.
const FEW: usize = 16;

#[derive(Clone)]
struct Users {
    writer: u64,
    /// Each depends on the writer. Some that have ended are left out, but never all that have failed.
    readers: SmallVec<[Task; 4]>,
}

impl Users {
    fn writer(&self) -> Option<Task> {
        (self.writer > WRITTEN_BEFORE).then(|| Task::from_raw(self.writer))
    }

    #[inline]
    fn add(&mut self, task: Task) {
        if self.readers.len() == self.readers.capacity() {
            self.prune();
        }
        self.readers.push(task);
    }

    #[inline(never)]
    fn prune(&mut self) {
        let mut has_failure = false;
        self.readers.retain(|reader| match reader.outcome().filter(|_| !tsan::is_on()) {
            None => true,
            Some(outcome) => outcome.is_err() && !std::mem::replace(&mut has_failure, true),
        });
        self.readers.reserve(self.readers.len());
    }

    #[inline]
    fn replace(&mut self, writer: Task) {
        self.writer = writer.raw();
        self.readers.clear();
    }
}

pub(super) struct Entry {
    users: Ranges<Users>,
    holds: Vec<Hold>,
    /// A placed task has used it, so the host's bytes may be stale.
    roams: bool,
    /// It has been unregistered.
    pub is_closed: bool,
}

#[derive(Default)]
pub struct Order(Slab<Entry>);

#[inline]
pub fn lock() -> MutexGuard<'static, Order> {
    static ORDER: PerProcess<Lock<Order>> = PerProcess::new();
    ORDER.get().lock_patiently()
}

/// What follows for a task from the arrays that it uses.
#[derive(Default)]
pub struct Inference {
    pub dependencies: SmallVec<[u64; FEW]>,
    /// Its data may have to move.
    pub roams: bool,
    /// Why it cannot succeed.
    pub doom: Option<Error>,
}

impl Inference {
    #[inline]
    fn wait_for(&mut self, task: Task) {
        let is_known = self.dependencies.len() < FEW && self.dependencies.contains(&task.raw());
        if !is_known && (task.look() != Seen::Succeeded || tsan::is_on()) {
            self.dependencies.push(task.raw());
        }
    }
}

#[cold]
fn never_written(array: &Array, span: Span) -> Error {
    error!(
        InvalidState,
        "bytes {} to {} of {array} are read, but have never been written; write them first, with \
         TUTTI_ACCESS_OUT",
        span.start,
        span.end - 1
    )
}

impl Order {
    pub(super) fn add(&mut self, size: u64, is_written: bool) -> usize {
        let writer = if is_written { WRITTEN_BEFORE } else { NEVER_WRITTEN };
        let users = Ranges::new(size, Users { writer, readers: SmallVec::new() });
        self.0.insert(Entry { users, holds: Vec::new(), roams: false, is_closed: false })
    }

    pub(super) fn remove(&mut self, key: usize) -> Entry {
        self.0.remove(key)
    }

    /// Cuts the segments for a new slice, which is not empty, so that no spawn has to.
    pub(super) fn prepare(&mut self, slice: &Array) {
        let Some(managed) = slice.managed() else { return };
        let (users, span) = (&mut self.0[managed.order].users, slice.span());
        slice.hint.store(users.locate(span.start, 0), Relaxed);
        if span.end < managed.span().end {
            users.locate(span.end, 0);
        }
    }

    /// The entry of a managed array that can still be used.
    #[inline]
    fn open(&mut self, array: &Array, key: usize) -> Result<&mut Entry> {
        let entry = &mut self.0[key];
        ensure!(!entry.is_closed, InvalidState, "{array} has been unregistered; register its memory again");
        Ok(entry)
    }

    /// Adds what a task with these uses must wait for. Declared arrays add nothing.
    #[inline]
    pub fn infer<'a>(
        &mut self,
        uses: impl Iterator<Item = (&'a Array, Mode)>,
        found: &mut Inference,
    ) -> Result<()> {
        for (array, mode) in uses {
            let Some(managed) = array.managed() else { continue };
            let (entry, span) = (self.open(array, managed.order)?, array.span());
            found.roams |= entry.roams;
            if span.len() == 0 {
                continue;
            }
            let known = array.hint.load(Relaxed);
            let hint = entry.users.locate(span.start, known);
            if hint != known {
                array.hint.store(hint, Relaxed);
            }
            entry.users.update(span, hint, |part, users| {
                if users.writer == NEVER_WRITTEN && mode.reads() {
                    found.doom.get_or_insert_with(|| never_written(array, part));
                }
                if mode.writes() && !users.readers.is_empty() {
                    users.readers.iter().for_each(|&reader| found.wait_for(reader));
                } else if let Some(writer) = users.writer() {
                    found.wait_for(writer);
                }
            });
        }
        if found.dependencies.len() > FEW {
            found.dependencies.sort_unstable();
            found.dependencies.dedup();
        }
        Ok(())
    }

    /// The unfinished tasks that write what a task would read of an array now.
    pub fn writers(&self, array: &Array) -> impl Iterator<Item = Task> {
        let managed = array.managed().filter(|_| array.size() > 0);
        let parts = managed.into_iter().flat_map(|managed| self.0[managed.order].users.view(array.span()));
        parts.filter_map(|(_, users)| users.writer()).filter(|writer| writer.is_unfinished())
    }

    /// Makes a task that has been accepted, and cannot run yet, the last user.
    #[inline]
    pub fn enter<'a>(
        &mut self,
        task: Task,
        uses: impl Iterator<Item = (&'a Array, Mode)> + Clone,
        is_placed: bool,
    ) {
        self.note_uses(task, uses.clone().map(|(array, _)| array));
        for (array, mode) in uses {
            if let Some(managed) = array.managed() {
                let entry = &mut self.0[managed.order];
                entry.roams |= is_placed;
                entry.enter(task, array, mode);
            }
        }
    }
}

impl Entry {
    #[inline]
    fn enter(&mut self, task: Task, array: &Array, mode: Mode) {
        let (span, hint) = (array.span(), array.hint.load(Relaxed));
        if span.len() == 0 {
            // It conflicts with nothing.
        } else if mode.writes() {
            self.users.merge(span, hint).replace(task);
        } else {
            self.users.update(span, hint, |_, users| users.add(task));
        }
    }
}
