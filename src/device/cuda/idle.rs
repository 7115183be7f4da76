//! An idle worker polls the streams that it was the last to give work to.
//!
//! It sees a short kernel end within a microsecond, where the monitor would take a sleep and two wake-ups. A worker
//! that has tasks to run makes no query, and no two workers ask about the same stream.

use std::cell::RefCell;
use std::sync::Weak;
use std::time::Instant;

use crate::executor::{Executor, Polled, poll_when_idle};
use crate::sync::Arc;
use crate::sys::thread::{PerThread, per_thread};
use crate::task::Task;
use crate::tuning::{DEVICE_SPIN, POLL_PAUSE_A_RECORD, POLL_PAUSE_DIVISOR};

pub enum Progress {
    /// Nobody waits for the stream, or another thread has given it work since.
    Irrelevant,
    /// This many records have yet to be reached.
    Pending(u64),
    /// Somebody must be told.
    Due,
}

pub trait Pollable: Send + Sync {
    /// `last` is the record that the caller asked to be told of.
    fn progress(&self, last: u64) -> Progress;
    fn notify(&self);
    /// Tells the first in line, if that is this task. False if it is not.
    fn notify_task(&self, task: Task) -> bool;
}

#[derive(Default)]
struct Polls(RefCell<State>);

#[derive(Default)]
struct State {
    streams: Vec<(Weak<dyn Pollable>, u64)>,
    /// Since when nothing has happened, and when to ask again.
    times: Option<(Instant, Instant)>,
}

per_thread!(Polls);

/// The caller has asked to be told when the stream reaches record `last`. It does nothing but on a worker.
pub fn poll_later(stream: &Weak<impl Pollable + 'static>, last: u64) {
    if !poll_when_idle(poll) {
        return;
    }
    let mut state = Polls::get().0.borrow_mut();
    state.times = None;
    match state.streams.iter_mut().find(|(other, _)| std::ptr::addr_eq(other.as_ptr(), stream.as_ptr())) {
        Some((_, known)) => *known = last.max(*known),
        None => {
            state.streams.retain(|(other, _)| other.strong_count() > 0);
            state.streams.push((stream.clone(), last));
        }
    }
}

fn poll(executor: &Arc<Executor>, awaited: Option<Task>) -> Polled {
    let mut state = Polls::get().0.borrow_mut();
    let now = Instant::now();
    let (since, next) = state.times.unwrap_or((now, now));
    if now - since > DEVICE_SPIN {
        state.streams.clear();
    } else if now < next {
        return Polled::Pending;
    }
    let mut least_pending = None;
    for at in (0..state.streams.len()).rev() {
        let (stream, last) = (state.streams[at].0.upgrade(), state.streams[at].1);
        match stream.map(|stream| (stream.progress(last), stream)) {
            Some((Progress::Pending(count), _)) => {
                least_pending = Some(count.min(least_pending.unwrap_or(count)))
            }
            Some((Progress::Due, stream)) => {
                state.times = None;
                // A waiter cannot run the job below, and must not spawn one at each poll.
                awaited.inspect(|_| drop(state.streams.swap_remove(at)));
                drop(state);
                if awaited.is_some_and(|task| stream.notify_task(task)) {
                    return Polled::Nothing;
                }
                // Listeners call the host's code, which must not run while this worker counts as searching.
                return executor.spawn_job(&[], move || stream.notify()).map_or(Polled::Nothing, Polled::Job);
            }
            _ => drop(state.streams.swap_remove(at)),
        }
    }
    let pause =
        |count: u64| ((now - since) / POLL_PAUSE_DIVISOR).max(POLL_PAUSE_A_RECORD * (count - 1) as u32);
    state.times = least_pending.map(|count| (since, now + pause(count)));
    if least_pending.is_some() { Polled::Pending } else { Polled::Nothing }
}
