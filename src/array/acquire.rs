//! The host's turns with a managed array.
//!
//! The host waits for the tasks before it, and then enters the order with a *token*: a task of no scheduler,
//! which the release ends. So a wait that times out leaves nothing behind.

use std::task::Poll;

use super::combination::Combination;
use super::copies::{HOST_SERIAL, Ticket};
use super::layout::Span;
use super::managed::{Hold, Managed, State};
use super::mode::Mode;
use super::order::Hinted;
use super::staging::stage_here;
use super::uses::Uses;
use super::view::Array;
use crate::device::Device;
use crate::error::{Error, Result, Status, ensure, error};
use crate::executor::{self, Awaited, Deadline, Local, wait_unavoidably, wait_until_ended};
use crate::sync::{Arc, Lock, MutexGuard};
use crate::sys::thread::{PerThread, this_thread};
use crate::task::{EndCondition, Kind, Phase, Task};
use crate::tsan::{self, Key};

/// Gives the unfinished tasks whose uses pass a test. It is called with no lock held.
pub type FindUsers = fn(&dyn Fn(&Uses) -> bool) -> Vec<Task>;

/// What the planner does for an array that is destroyed in a task's drop function.
pub struct DropHooks {
    pub find_users: FindUsers,
    /// How many accesses the task has to the array.
    pub count_uses: fn(Task, &Array) -> usize,
    /// Has the task let go of the array at once.
    pub let_go: fn(Task, &Array),
}

type Wait<'a> = &'a mut dyn FnMut(Task) -> Result<()>;

fn token(array: &Array) -> Result<Task> {
    let token = executor::create_named(format!("the host's hold on {array}").as_bytes())?;
    token.slot().add_flags(Kind::RECORDED);
    token.slot().record().cold().end_condition = EndCondition::AwaitsHost;
    token.slot().gate.rearm(Phase::Parked, 0);
    Ok(token)
}

/// Why the bytes that `writer` was to write are not good, if it has ended and they are not.
fn spoiled(array: &Managed, writer: Task) -> Option<Error> {
    let cause = writer.recall_cause()?;
    let message = format!("{array} has no good data, because {}", cause.message);
    Some(Error::new(cause.inherited, message).caused_by(cause))
}

/// Each with its own span.
fn holds_overlapping<'a>(
    array: &Managed,
    state: &'a State,
    span: Span,
) -> impl Iterator<Item = (Span, &'a Hold)> {
    let all = state.holds.iter().map(|(&(start, end), holds)| (Span { start, end }, holds));
    all.filter(move |&(held, _)| array.layout.overlap(span, held))
        .flat_map(move |(held, holds)| holds.iter().map(move |hold| (held, hold)))
}

/// Whether a use conflicts with a hold of the calling thread, or overlaps one that a writer waits for.
fn is_behind_own_hold(array: &Managed, state: &State, span: Span, mode: Mode) -> bool {
    holds_overlapping(array, state, span)
        .filter(|(_, hold)| hold.thread == this_thread())
        .any(|(held, _)| mode.writes() || state.order.writers(held, 0).any(|writer| writer.is_unfinished()))
}

/// Waits for all users but a task that is ending, which then lets go of the array.
fn outlast_others(view: &Array, array: &Arc<Managed>, ending: Task, hooks: &DropHooks) -> Result<()> {
    // Every user holds a reference, as do the array's view and its whole. A search would read all unfinished tasks.
    let own = (hooks.count_uses)(ending, view);
    let state = array.lock();
    let is_alone = view.num_slices() == 1 && Arc::strong_count(array) == 2 + own + state.spare_refs.len();
    drop(state);
    let find_users = if is_alone { |_: &dyn Fn(&Uses) -> bool| Vec::new() } else { hooks.find_users };
    loop {
        let (mut others, state) = (find_users(&|uses| uses.overlaps(array, array.span())), array.lock());
        let reductions = state.uncombined(array.span()).filter_map(|span| state.reduction(span));
        others.extend(reductions.flat_map(|reduction| reduction.members.iter()));
        drop(state);
        others.retain(|&other| other != ending && other.is_unfinished());
        // One that has failed may be cancelling the group, further down this very stack. It need not be among the others
        // if it has a private copy.
        let has_failed = |other: &Task| other.recall_cause().is_some();
        let (mut failed, others): (Vec<_>, Vec<_>) = others.into_iter().partition(has_failed);
        if let Some(group) = ending.slot().group() {
            let members =
                find_users(&|_| true).into_iter().filter(|other| other.slot().group() == Some(group));
            failed.extend(members.filter(has_failed));
        }
        if others.is_empty() {
            failed.into_iter().chain([ending]).for_each(|task| (hooks.let_go)(task, view));
            array.lock().cold().is_deserted = true;
            return Ok(());
        } else if !failed.is_empty() {
            // They may be waiting for it, and no search for cycles would see that.
            for &other in &others {
                executor::try_cancel(other, ", as its array was destroyed after a failure");
            }
        }
        // One that comes after `ending` is in a cycle, and is about to end when the first wait reports that.
        others
            .into_iter()
            .try_for_each(|other| wait_unavoidably(other).or_else(|_| wait_unavoidably(other)))?;
    }
}

impl Array {
    /// Locks the array once no task stands in the way, and gives a last writer that has not succeeded. For combining,
    /// as for the task that would do that, all users count.
    fn await_turn<'a>(
        &self,
        array: &'a Arc<Managed>,
        mode: Mode,
        find_users: FindUsers,
        wait: Wait,
    ) -> Result<(MutexGuard<'a, State>, Option<Task>)> {
        let (span, mut searched_behind) = (self.span(), Vec::new());
        loop {
            let mut state = array.lock();
            array.check_registered(&state)?;
            if span.len() == 0 {
                return Ok((state, None));
            } else if let Some(reduced) = state.uncombined(span).next().filter(|_| mode != Mode::Combine) {
                drop(state);
                self.part(reduced).combine(array, find_users, wait)?;
                continue;
            }
            state.close_unordered(span, mode, array)?;
            if mode.writes() {
                state.order.close_gathers(span, array)?;
            }
            let members = || state.reduction(span).into_iter().flat_map(|own| own.members.iter());
            let writers = || state.order.writers(span, self.order_hint()).chain(members());
            let users =
                || writers().chain(mode.writes().then(|| state.order.readers(span)).into_iter().flatten());
            let is_in_use = !state.is_deserted();
            let mut unfinished: Vec<_> = users().filter(|task| is_in_use && task.is_unfinished()).collect();
            let has_failed = |task: &Task| matches!(task.outcome(), Some(Err(_)));
            let failed: Vec<_> = match mode {
                Mode::Combine => users().filter(has_failed).collect(),
                _ => writers().filter(has_failed).collect(),
            };
            // A writer that was cancelled ended at once, and may hide earlier users that are still at work.
            let may_hide = is_in_use && mode == Mode::Out && failed != searched_behind;
            // Combining forgets the members, so it waits for all of them even after a failure.
            let is_refused = !failed.is_empty() && mode.reads() && mode != Mode::Combine;
            if unfinished.is_empty() && !may_hide || is_refused {
                if tsan::is_on() {
                    users().for_each(Task::acquire_key);
                    failed.first().inspect(|_| Key::EVERYTHING.acquire());
                }
                return Ok((state, failed.first().copied()));
            }
            let holds_it = is_behind_own_hold(array, &state, span, mode);
            unfinished.extend(
                holds_overlapping(array, &state, span).filter(|_| may_hide).map(|(_, hold)| hold.token),
            );
            drop(state);
            ensure!(!holds_it, InvalidState, "this thread has acquired {self}, and must release it first");
            if may_hide {
                unfinished.extend(find_users(&|uses| uses.overlaps(array, span)));
                searched_behind = failed;
            }
            for task in unfinished {
                wait(task).map_err(|why| {
                    let (array, status) = (self.to_string(), why.status());
                    let why = Lock::new(why);
                    Error::deferred(status, move || format!("{array} is in use: {}", why.lock().message()))
                })?;
            }
        }
    }

    /// Makes a token the last user, when it is the host's turn.
    fn enter_token(&self, state: &mut State, token: Task, mode: Mode) {
        let span = self.span();
        if span.len() > 0 {
            let hint = state.order.locate(span, self.order_hint(), || self.num_slices());
            self.set_order_hint(hint);
            state.order.enter(token, (span, hint), mode);
            self.set_hints(state.copies().locate(span, self.hints(), || self.num_slices()));
            if mode.writes() {
                state.set_turn(span, None);
            }
        }
    }

    /// Has the elements in the host's memory for a token that has entered.
    fn fetch(&self, array: &Arc<Managed>, token: Task, mode: Mode) -> Result<()> {
        stage_here(array, self.span(), mode, token.raw(), Device::cpu())?;
        if self.bytes() > 0 {
            array.lock().copies().expect_on((self.span(), self.hints().homes), mode, HOST_SERIAL);
        }
        Ok(())
    }

    /// Ends the reduction of exactly these elements on the calling thread. If that fails they have no good data.
    fn combine(&self, array: &Arc<Managed>, find_users: FindUsers, wait: Wait) -> Result<()> {
        // It is dropped after the lock is released.
        let (span, mode, combination) = (self.span(), Mode::Combine, &mut None);
        let (mut state, failed) = self.await_turn(array, mode, find_users, wait)?;
        *combination = Combination::of(array, &state, span);
        if combination.is_none() {
            return Ok(());
        } else if failed.is_some() {
            state.end_reduction(span);
            state.order.set_writer(failed, span);
            return Ok(());
        }
        let token = token(self)?;
        state.end_reduction(span);
        self.enter_token(&mut state, token, mode);
        drop(state);
        // SAFETY: the members have ended, and the token stands for this thread as the writer.
        let run = |()| combination.take().map_or(Ok(()), |combination| unsafe { combination.run() });
        let outcome = self.fetch(array, token, mode).and_then(run);
        array.end_hold(span, Hold { mode, token, thread: this_thread() }, outcome.err().as_ref());
        Ok(())
    }

    /// Gives the host the bytes, after the tasks spawned so far and before later ones. Returns their address.
    pub fn acquire(&self, mode: Mode, mut deadline: Deadline, find_users: FindUsers) -> Result<usize> {
        let (array, span) = (self.require_managed("acquire")?, self.span());
        ensure!(
            mode.is_basic(),
            InvalidArgument,
            "cannot acquire {self}: the host's mode must be IN, OUT or INOUT"
        );
        array.check_use(&array.lock(), mode)?;
        let wait = &mut |task| wait_until_ended(task, || Awaited::Task(task), &mut deadline);
        let (mut state, failed) = self.await_turn(array, mode, find_users, wait)?;
        if mode.reads() && span.len() > 0 {
            let failure = failed.and_then(|writer| spoiled(array, writer));
            failure
                .or_else(|| Some(array.never_written(state.order.blanks(span).next()?)))
                .map_or(Ok(()), Err)?;
        }
        let token = token(self)?;
        self.enter_token(&mut state, token, mode);
        state.holds.entry((span.start, span.end)).or_default().push(Hold {
            mode,
            token,
            thread: this_thread(),
        });
        drop(state);

        self.fetch(array, token, mode).map(|()| array.address + span.start as usize).inspect_err(|why| {
            // What was there is still good, unless it is a failure that the token has hidden.
            self.end_hold(
                array,
                |hold| (hold.token == token).then_some(()),
                (mode == Mode::Out).then_some(why),
            );
        })
    }

    /// Ends the best of the holds on exactly these bytes that have a rank. False if none has.
    fn end_hold<R: Ord>(
        &self,
        array: &Managed,
        rank: impl Fn(&Hold) -> Option<R>,
        failure: Option<&Error>,
    ) -> bool {
        let (mut state, span) = (array.lock(), self.span());
        let Some(holds) = state.holds.get_mut(&(span.start, span.end)) else { return false };
        let best = holds.iter().enumerate().filter_map(|(at, hold)| Some((rank(hold)?, at))).max();
        let hold = best.map(|(_, at)| holds.swap_remove(at));
        if holds.is_empty() {
            state.holds.remove(&(span.start, span.end));
        }
        drop(state);
        hold.map(|hold| array.end_hold(span, hold, failure)).is_some()
    }

    /// Ends a hold on exactly these bytes: the calling thread's, if it has one.
    pub fn release(&self) -> Result<()> {
        let rank = |hold: &Hold| Some((hold.thread == this_thread(), hold.mode.writes()));
        ensure!(
            self.end_hold(self.require_managed("release")?, rank, None),
            InvalidState,
            "cannot release {self}: exactly these bytes have not been acquired"
        );
        Ok(())
    }

    /// Waits for the users, writes the data back and ends the array's use. The inner error is why the host's
    /// bytes are not all good. After the outer one, nothing has changed.
    pub fn unregister(&self, mut deadline: Deadline, find_users: FindUsers) -> Result<Result<()>> {
        self.unregister_after(find_users, &mut |task| {
            wait_until_ended(task, || Awaited::Task(task), &mut deadline)
        })
    }

    fn unregister_after(&self, find_users: FindUsers, wait: Wait) -> Result<Result<()>> {
        /// No task and no copy has this one.
        const TICKET: Ticket = 1;
        let array = self.require_managed("unregister")?;
        if !self.is_registration() {
            return Err(error!(
                InvalidArgument,
                "cannot unregister {self}: it is a slice, or was allocated; destroy it instead"
            ));
        }
        let (mut state, failed) = self.await_turn(array, Mode::Out, find_users, wait)?;
        let failure = failed.and_then(|writer| spoiled(array, writer));
        let blanks: Vec<_> = match array.span().len() {
            0 => Vec::new(),
            _ => state.order.blanks(array.span()).collect(),
        };
        if let Some(&blank) = blanks.first() {
            let part = array.layout.describe(blank);
            state.cold().loss = Some(format!("{part} of {array} were discarded, and not written again"));
        }
        state.unregister();
        drop(state);
        let home = array.home();
        // What has no contents becomes valid there without a copy.
        let written =
            (blanks.iter().try_for_each(|&blank| stage_here(array, blank, Mode::Out, TICKET, &home)))
                .and_then(|()| stage_here(array, array.span(), Mode::InOut, TICKET, &home));
        // Even if that has failed, no copy may be left that could still reach the host's memory. Its claim stays, so
        // that no late fetch starts another.
        let settled = stage_here(array, array.span(), Mode::Out, TICKET, &home);
        let freed = array.lock().copies().purge();
        drop(freed);
        array.range.unpin();
        array.unclaim();
        Ok(failure
            .map_or(written.and(settled), Err)
            .inspect_err(|why| array.lock().cold().loss = Some(why.message())))
    }

    /// The body that had delegated this array has returned. Ready once no task can touch its memory, with an error
    /// unless that has good data.
    pub fn end_delegation(&self, find_users: FindUsers) -> Poll<Result<()>> {
        let array = self.require_managed("delegate")?;
        if !array.lock().is_unregistered() {
            array.end_holds();
            for user in find_users(&|uses| uses.overlaps(array, array.span())) {
                executor::try_cancel(user, ", as the task that had delegated its array has returned");
            }
            if self.unregister_after(find_users, &mut |_| Err(error!(Timeout, "it is in use"))).is_err() {
                return Poll::Pending;
            }
            return Poll::Ready(Err(error!(InvalidState, "its body returned without unregistering {self}")));
        }
        let loss = array.lock().cold().loss.take();
        Poll::Ready(loss.map_or(Ok(()), |why| Err(Error::new(Status::TaskFailed, why))))
    }

    /// The host is about to let go of this array, and may then free memory that it had registered.
    pub fn before_destruction(&self, hooks: &DropHooks) -> Result<()> {
        let Some(array) = self.managed().filter(|_| self.is_registration()) else { return Ok(()) };
        array.end_holds();
        // The last owner may be the argument of a task that uses it, and that task ends only after its drop function.
        let local = Local::get();
        let ending = local.current().filter(|&task| local.running().all(|running| running != task));
        if let Some(ending) =
            ending.filter(|task| task.slot().kind().has(Kind::EXTENDED) && array.span().len() > 0)
        {
            outlast_others(self, array, ending, hooks)?;
        }
        match self.unregister_after(hooks.find_users, &mut wait_unavoidably) {
            Err(refusal) if refusal.status() != Status::InvalidState => Err(refusal),
            _ => Ok(()),
        }
    }
}
