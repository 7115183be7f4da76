//! Letting one thread work at a time while tasks are too brief to share.
//!
//! Two threads on tasks that cost less than sharing the scheduler's cache lines, or Python's lock, are slower than
//! one. So each worker times its tasks, and one whose tasks are brief is *hurried*. It may then be *away* for a
//! part of its wait: not offered for tasks, so that it holds none up and none is overtaken.
//!
//! - It *steps aside* if another has ended a task during its own. Hurried workers count their ends with a
//!   compare-and-swap, and the loser goes, so the last one to have counted stays. The loser's clean-up does not
//!   offer it again. If the host then never waits, `run` and `activate` do.
//! - It *holds back* if it has run out of tasks during a stream of spawns, so that a backlog forms. That is the
//!   spawner's turn. In the worker's turn, `spawn_wait` lasts until the backlog is gone.
//!
//! A worker that is away looks at the counts by its own clock, and comes back unless they keep rising briskly. So
//! tasks that are long, or wait for each other, soon get all workers, and an idle scheduler has no timer. It comes
//! back now and then in any case, for tasks that an endless stream of higher priority keeps from the one that stayed.
//!
//! Only a host with a lock such as Python's has a use for `spawn_wait`. Its first call therefore raises what
//! counts as brief.

use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use super::worker::{Inner, Progress};
use super::{Scheduler, Worker, this_thread};
use crate::executor::Signal;
use crate::sync::{AtomicBool, AtomicU32, AtomicUsize, MutexGuard, Ordering::Relaxed};
use crate::tuning::{
    PARLA_BRIEF_STREAK, PARLA_FREE_TEMPO, PARLA_LOCKED_TEMPO, PARLA_LONGEST_ABSENCE, PARLA_LONGEST_REST,
    PARLA_RUSH, Tempo,
};

/// What a scheduler's threads share. The counts wrap.
#[derive(Default)]
pub struct Pace {
    host_has_lock: AtomicBool,
    /// The host has told the halves of a clean-up apart.
    host_has_halves: AtomicBool,
    /// The last worker to change became hurried.
    is_hurried: AtomicBool,
    spawns: CachePadded<Spawns>,
    lead: CachePadded<Lead>,
}

/// Racing spawners may lose some.
#[derive(Default)]
struct Spawns {
    all: AtomicU32,
    /// Those since the last task that the planner had work for.
    trivial: AtomicU32,
}

/// The hurried worker that has stayed.
#[derive(Default)]
struct Lead {
    /// The tasks that it has ended, and those that were spawned while it held back.
    steps: AtomicU32,
    /// A thread that steps several workers gains nothing if one of them goes.
    thread: AtomicUsize,
}

/// What a worker keeps for itself.
#[derive(Default)]
pub struct Stride {
    /// Rises by one with each brief task, and falls by a streak's worth at most with a long one.
    credit: i32,
    /// The thread that took its last task.
    thread: usize,
    /// When the host took the task, until its body has returned.
    began: Option<Instant>,
    /// How many more tasks go untimed.
    untimed: u32,
    /// The lead's steps when it was given the task.
    mark: u32,
    /// How many more times it runs out of tasks before it looks for a stream again.
    incurious: u32,
    away: Away,
    /// A spawner waits for it to run out of tasks.
    has_onlooker: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Away {
    #[default]
    No,
    /// It has stepped aside, and its thread has yet to wait.
    Due,
    Resting,
    HoldingBack {
        since: Instant,
    },
    /// It is to take its turn, and `spawn_wait` waits for that.
    Summoned,
}

impl Pace {
    fn has_lock(&self) -> bool {
        self.host_has_lock.load(Relaxed)
    }

    fn tempo(&self) -> &'static Tempo {
        if self.has_lock() { &PARLA_LOCKED_TEMPO } else { &PARLA_FREE_TEMPO }
    }

    pub fn note_halves(&self) {
        set(&self.host_has_halves, true);
    }

    /// Counts a spawn. True in a *rush*: a long run of trivial, brief tasks that the host cleans up in one call.
    pub fn count_spawn(&self, is_trivial: bool) -> bool {
        let Spawns { all, trivial } = &*self.spawns;
        all.store(all.load(Relaxed).wrapping_add(1), Relaxed);
        let run = if is_trivial { trivial.load(Relaxed).saturating_add(1) } else { 0 };
        trivial.store(run, Relaxed);
        run > PARLA_RUSH && self.is_hurried.load(Relaxed) && !self.host_has_halves.load(Relaxed)
    }
}

/// Leaves the cache line shared if nothing changes.
fn set(flag: &AtomicBool, value: bool) {
    if flag.load(Relaxed) != value {
        flag.store(value, Relaxed);
    }
}

impl Stride {
    fn is_hurried(&self) -> bool {
        self.credit >= PARLA_BRIEF_STREAK
    }

    pub fn note_assignment(&mut self, pace: &Pace) {
        if self.away == Away::Due {
            self.away = Away::No;
        }
        if self.is_hurried() {
            self.mark = pace.lead.steps.load(Relaxed);
        }
    }

    pub fn begin_body(&mut self) {
        self.thread = this_thread();
        match self.untimed.checked_sub(1) {
            Some(left) => self.untimed = left,
            None => self.began = Some(Instant::now()),
        }
    }

    pub fn end_body(&mut self, pace: &Pace) {
        const STREAK: i32 = PARLA_BRIEF_STREAK;
        let Some(began) = self.began.take() else { return };
        let (took, tempo) = (began.elapsed(), pace.tempo());
        let change =
            if took < tempo.brief { 1 } else { -(took.div_duration_f32(tempo.brief) as i32).min(STREAK) };
        let was_hurried = self.is_hurried();
        // One long task after many brief ones, as when the thread was preempted, leaves it hurried.
        self.credit = (self.credit + change).clamp(-2 * STREAK, 2 * STREAK);
        self.untimed = if self.credit == 2 * STREAK { tempo.untimed } else { 0 };
        if was_hurried != self.is_hurried() {
            set(&pace.is_hurried, !was_hurried);
        }
    }

    /// Decides at the end of a task whether the worker steps aside.
    pub fn steps_aside(&mut self, pace: &Pace) -> bool {
        if !self.is_hurried() {
            return false;
        }
        let (lead, thread) = (&pace.lead, this_thread());
        if lead.steps.compare_exchange(self.mark, self.mark.wrapping_add(1), Relaxed, Relaxed).is_ok() {
            lead.thread.store(thread, Relaxed);
        } else if lead.thread.load(Relaxed) != thread {
            self.away = Away::Due;
        }
        self.away == Away::Due
    }

    /// Whether the worker's thread may be asleep on its alarm.
    pub fn is_away(&self) -> bool {
        matches!(self.away, Away::Resting | Away::HoldingBack { .. })
    }
}

impl Worker {
    /// Its thread is in a wait, and it has no task. Stays away for as long as that helps.
    pub(super) fn make_way(&self, mut inner: MutexGuard<Inner>) {
        let Some(post) = inner.post.clone() else { return };
        let (pace, stride) = (&post.scheduler.pace, &mut inner.stride);
        let had_onlooker = std::mem::take(&mut stride.has_onlooker);
        let steps_aside = stride.away == Away::Due;
        stride.incurious = stride.incurious.saturating_sub(1);
        let expects_stream = if pace.has_lock() { had_onlooker } else { stride.incurious == 0 };
        let holds_back = !steps_aside && stride.is_hurried() && expects_stream && post.core.withdraw();
        stride.away = match (steps_aside, holds_back) {
            (true, _) => Away::Resting,
            (_, true) => Away::HoldingBack { since: Instant::now() },
            _ => Away::No,
        };
        drop(inner);
        if had_onlooker {
            self.onlooker.unpark();
        }
        if steps_aside {
            self.rest(pace);
        } else if holds_back {
            self.hold_back(pace);
        } else {
            return;
        }
        self.lock().stride.away = Away::No;
        self.enqueue();
    }

    fn rest(&self, pace: &Pace) {
        let (mut pause, end) = (pace.tempo().first_rest, Instant::now() + PARLA_LONGEST_ABSENCE);
        while !self.is_set() && Instant::now() < end {
            let (start, before) = (Instant::now(), pace.lead.steps.load(Relaxed));
            self.alarm.park_until(Some(start + pause));
            if pace.tempo().brisk * pace.lead.steps.load(Relaxed).wrapping_sub(before) < start.elapsed() {
                return;
            }
            pause = (2 * pause).min(PARLA_LONGEST_REST);
        }
    }

    fn hold_back(&self, pace: &Pace) {
        let (tempo, start, first) = (pace.tempo(), Instant::now(), pace.spawns.all.load(Relaxed));
        let (mut now, mut seen) = (start, first);
        // A spawner with a lock ends its turn itself, in `spawn_wait`.
        while !self.is_set() && now - start < 2 * tempo.turn {
            // The longer the stream has lasted, the longer a gap in it may be.
            let due = now + tempo.stream_poll.max((now - start) / 8);
            if pace.has_lock() {
                self.alarm.park_until(Some(due));
            } else {
                while Instant::now() < due {
                    (0..8).for_each(|_| std::hint::spin_loop());
                }
            }
            let (before, spawned) = (
                std::mem::replace(&mut now, Instant::now()),
                pace.spawns.all.load(Relaxed).wrapping_sub(seen),
            );
            let is_stream = spawned >= 2 && tempo.brisk * spawned >= now - before;
            let stride = &mut self.lock().stride;
            stride.incurious = if is_stream || seen != first { 0 } else { PARLA_BRIEF_STREAK.unsigned_abs() };
            if !is_stream || stride.away == Away::Summoned {
                return;
            }
            seen = seen.wrapping_add(spawned);
            pace.lead.steps.fetch_add(spawned, Relaxed);
        }
    }

    /// Offers a worker that has stepped aside, if its thread has not come to wait.
    pub(super) fn recall(&self) {
        // The offer is refused while its clean-up is under way, so it stays due until it has a task.
        let is_due = self.lock().stride.away == Away::Due;
        if is_due {
            self.enqueue();
        }
    }

    /// Whose turn it is, as this worker has it. In its own, it wakes its onlooker once it has run out of tasks.
    fn turn(&self, tempo: &Tempo) -> Turn {
        let inner = &mut *self.lock();
        let is_working = inner.finished.is_some()
            || inner.job.as_ref().is_some_and(|job| job.progress < Progress::Removed);
        let stride = &mut inner.stride;
        let is_brief = stride.began.is_none_or(|began| began.elapsed() < tempo.brief);
        match stride.away {
            Away::HoldingBack { since } if since.elapsed() < tempo.turn => return Turn::Spawner,
            Away::HoldingBack { .. } => {
                stride.away = Away::Summoned;
                self.alarm.unpark();
            }
            Away::Summoned => {}
            Away::No if is_working && is_brief && stride.is_hurried() && stride.thread != this_thread() => {}
            _ => return Turn::Open,
        }
        stride.has_onlooker = true;
        Turn::Worker
    }

    /// Waits until the worker's turn is over, or it has stopped ending tasks.
    fn look_on(&self, pace: &Pace) {
        let (tempo, start) = (pace.tempo(), Instant::now());
        loop {
            let (due, steps) = (Instant::now() + 2 * tempo.brisk, pace.lead.steps.load(Relaxed));
            self.onlooker.park_until(Some(due));
            let has_stalled = Instant::now() >= due && pace.lead.steps.load(Relaxed) == steps;
            if has_stalled || start.elapsed() >= 3 * tempo.turn || self.turn(tempo) != Turn::Worker {
                return;
            }
        }
    }
}

#[derive(PartialEq, Eq)]
enum Turn {
    Open,
    Spawner,
    Worker,
}

impl Scheduler {
    /// Python calls this without its lock, so that workers get a turn between spawns.
    pub fn spawn_wait(&self) {
        set(&self.pace.host_has_lock, true);
        let mut goes_on = false;
        for worker in self.workers() {
            match worker.turn(self.pace.tempo()) {
                Turn::Worker => return worker.look_on(&self.pace),
                turn => goes_on |= turn == Turn::Spawner,
            }
        }
        if !goes_on {
            std::thread::sleep(Duration::from_micros(1));
        }
    }
}
