//! The host's turns with a managed array.
//!
//! The host waits for the tasks before it, and then enters the order with a *token*: a task of no scheduler,
//! which the release ends. So a wait that times out leaves nothing behind.

use super::{NEVER_WRITTEN, Order, lock, never_written};
use crate::array::cache::{Staging, purge};
use crate::array::managed::{Managed, Remains};
use crate::array::ranges::Span;
use crate::array::{Array, Mode};
use crate::device::Device;
use crate::error::{Error, Result, Status, ensure, error};
use crate::executor::{self, Awaited, Deadline, wait_until_ended};
use crate::sync::{Arc, Lock, MutexGuard};
use crate::sys::thread::this_thread;
use crate::task::{self, Outside, Phase, Task};
use crate::tsan::{self, Key};

pub(super) struct Hold {
    span: Span,
    mode: Mode,
    token: Task,
    thread: usize,
    staging: Arc<Staging>,
}

impl Hold {
    /// Hold no lock.
    fn end(self, failure: Option<&Error>) {
        drop(self.staging);
        let reason = failure.map(Error::message);
        // Neither can be refused: only this hold knows the token, unless the host has found it in a report.
        let _ = executor::complete(self.token, failure.is_some().into(), reason.as_deref());
        let _ = executor::release(self.token);
    }
}

fn token(array: &Array) -> Result<Task> {
    let token = executor::create()?;
    executor::edit(token, "name", |slot, record| {
        record.name = format!("the host's hold on {array}").into_bytes();
        record.outside = Outside::Awaited;
        slot.gate.rearm(Phase::Parked, 0);
    })?;
    Ok(token)
}

/// Why the bytes that `writer` was to write are not good, if it has ended and they are not.
fn spoiled(array: &Managed, writer: Task) -> Option<Error> {
    let cause = writer.recall_cause()?;
    let message = format!("{array} has no good data, because {}", cause.message);
    Some(Error::new(cause.inherited, message).caused_by(cause))
}

/// What stands between the host and some bytes.
#[derive(Default)]
struct Turn {
    unfinished: Vec<Task>,
    failure: Option<Error>,
}

impl Order {
    fn turn(&self, array: &Managed, span: Span, mode: Mode) -> Turn {
        let (entry, mut turn) = (&self.0[array.order], Turn::default());
        for (_, users) in (span.len() > 0).then(|| entry.users.view(span)).into_iter().flatten() {
            if let Some(writer) = users.writer() {
                if writer.is_unfinished() {
                    turn.unfinished.push(writer);
                } else if turn.failure.is_none() {
                    turn.failure = spoiled(array, writer);
                }
            }
            turn.unfinished.extend(users.readers.iter().filter(|task| mode.writes() && task.is_unfinished()));
        }
        // A writer that was cancelled ended at once, and may hide earlier users that are still at work.
        if turn.failure.is_some() && mode == Mode::Out {
            let uses = |task: &Task| {
                self.uses(*task).iter().any(|one| std::ptr::eq(one.array, array) && one.span.overlaps(span))
            };
            turn.unfinished.extend(task::unfinished().filter(uses));
            turn.unfinished
                .extend(entry.holds.iter().filter(|hold| hold.span.overlaps(span)).map(|hold| hold.token));
        }
        turn
    }

    /// Tells ThreadSanitizer that the calling thread's turn has come.
    #[cold]
    fn take_over(&self, array: &Managed, span: Span, mode: Mode, has_failure: bool) {
        for (_, users) in (span.len() > 0).then(|| self.0[array.order].users.view(span)).into_iter().flatten()
        {
            let readers = users.readers.iter().copied().filter(|_| mode.writes());
            users.writer().into_iter().chain(readers).for_each(Task::take_over);
        }
        if has_failure {
            Key::EVERYTHING.acquire();
        }
    }
}

impl Array {
    pub(in crate::array) fn require_managed(&self, action: &str) -> Result<&Arc<Managed>> {
        self.managed().ok_or_else(|| {
            error!(
                InvalidArgument,
                "cannot {action} {self}: it is declared, so the host keeps its data itself"
            )
        })
    }

    /// Locks the order once no task stands in the way, and gives the failure of a last writer.
    fn await_turn(
        &self,
        managed: &Managed,
        mode: Mode,
        mut deadline: Deadline,
    ) -> Result<(MutexGuard<'static, Order>, Option<Error>)> {
        loop {
            let mut order = lock();
            order.open(self, managed.order)?;
            let Turn { unfinished, failure } = order.turn(managed, self.span(), mode);
            if unfinished.is_empty() || failure.is_some() && mode.reads() {
                if tsan::is_on() {
                    order.take_over(managed, self.span(), mode, failure.is_some());
                }
                return Ok((order, failure));
            }
            let is_own = |hold: &Hold| hold.thread == this_thread() && hold.span.overlaps(self.span());
            let holds_it = order.0[managed.order].holds.iter().any(is_own);
            drop(order);
            ensure!(!holds_it, InvalidState, "this thread has acquired {self}, and must release it first");
            for task in unfinished {
                wait_until_ended(task, || Awaited::Task(task), &mut deadline).map_err(|why| {
                    let (array, status) = (self.to_string(), why.status());
                    let why = Lock::new(why);
                    Error::deferred(status, move || format!("{array} is in use: {}", why.lock().message()))
                })?;
            }
        }
    }

    /// Gives the host the bytes, after the tasks spawned so far and before later ones. Returns their address.
    pub fn acquire(&self, mode: Mode, deadline: Deadline) -> Result<usize> {
        let (managed, span) = (self.require_managed("acquire")?, self.span());
        let (mut order, failure) = self.await_turn(managed, mode, deadline)?;
        let entry = &mut order.0[managed.order];
        if mode.reads() && span.len() > 0 {
            let blank = entry.users.view(span).find(|(_, users)| users.writer == NEVER_WRITTEN);
            failure.or(blank.map(|(part, _)| never_written(self, part))).map_or(Ok(()), Err)?;
        }
        let (token, staging) = (token(self)?, Arc::new(Staging::for_host(managed, span, mode)));
        entry.enter(token, self, mode);
        entry.holds.push(Hold { span, mode, token, thread: this_thread(), staging: staging.clone() });
        drop(order);

        let staged = staging.finish();
        drop(staging);
        if let Err(why) = &staged {
            // What was there is still good, unless it is a failure that the token has hidden.
            self.end_hold(
                managed,
                |hold| (hold.token == token).then_some(()),
                (mode == Mode::Out).then_some(why),
            );
        } else if span.len() > 0 {
            managed.expect_on(span, mode, Device::cpu());
        }
        staged.map(|()| managed.host.address() + span.start as usize)
    }

    /// Ends the best of the holds that have a rank. False if none has.
    fn end_hold<R: Ord>(
        &self,
        managed: &Managed,
        rank: impl Fn(&Hold) -> Option<R>,
        failure: Option<&Error>,
    ) -> bool {
        let mut order = lock();
        let holds = &mut order.0[managed.order].holds;
        let best = holds.iter().enumerate().filter_map(|(at, hold)| Some((rank(hold)?, at))).max();
        let hold = best.map(|(_, at)| holds.swap_remove(at));
        drop(order);
        hold.map(|hold| hold.end(failure)).is_some()
    }

    /// Ends a hold on exactly these bytes: the calling thread's, if it has one.
    pub fn release(&self) -> Result<()> {
        let rank = |hold: &Hold| {
            (hold.span == self.span()).then(|| (hold.thread == this_thread(), hold.mode.writes()))
        };
        ensure!(
            self.end_hold(self.require_managed("release")?, rank, None),
            InvalidState,
            "cannot release {self}: exactly these bytes have not been acquired"
        );
        Ok(())
    }

    /// Waits for the users, writes the data back and ends the array's use. The inner error is why the host's
    /// bytes are not all good. After the outer one, nothing has changed.
    pub fn unregister(&self, deadline: Deadline) -> Result<Result<()>> {
        let managed = self.require_managed("unregister")?;
        ensure!(
            self.is_registration(),
            InvalidArgument,
            "cannot unregister {self}: it is a slice, or was allocated; destroy it instead"
        );
        let (mut order, failure) = self.await_turn(managed, Mode::Out, deadline)?;
        order.0[managed.order].is_closed = true;
        drop(order);
        let written = Staging::for_host(managed, managed.span(), Mode::InOut).finish();
        // Even if that has failed, no copy may be left that could still reach the host's memory.
        let settled = Staging::for_host(managed, managed.span(), Mode::Out).finish();
        purge(managed.copies);
        managed.unclaim();
        Ok(failure.map_or(written.and(settled), Err))
    }

    /// The host is about to let go of this array, and may then free memory that it had registered.
    pub fn before_destruction(&self) -> Result<()> {
        let Some(managed) = self.managed().filter(|_| self.is_registration()) else { return Ok(()) };
        while self.end_hold(managed, |_| Some(()), None) {}
        match self.unregister(Deadline::Never) {
            Err(refusal) if refusal.status() != Status::InvalidState => Err(refusal),
            _ => Ok(()),
        }
    }
}

impl Managed {
    /// Neither the host nor a planned task can reach the array any more.
    pub(in crate::array) fn abandon(self: Arc<Self>) {
        let mut order = lock();
        let holds = std::mem::take(&mut order.0[self.order].holds);
        let turn = order.turn(&self, self.span(), Mode::Out);
        drop(order);
        holds.into_iter().for_each(|hold| hold.end(None));
        drop(Remains { array: self, users: turn.unfinished });
    }
}
