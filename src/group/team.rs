//! One loop, shared between its caller and whichever workers are idle.
//!
//! The caller starts at once and never waits for a helper to arrive, so busy workers cost it nothing. Each thread keeps
//! its [`Team`] from loop to loop, and a helper stays a moment after one is over. A loop that follows another
//! therefore spawns nothing and wakes nobody.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::OnceLock;
use std::task::Waker;
use std::time::Instant;

use crossbeam_utils::CachePadded;

use super::partition::{Admission, WorkRange, cut};
use super::state::TaskGroup;
use super::task_group::GroupOptions;
use crate::error::{Error, Result, ensure, error};
use crate::executor::{AtLimit, Awaited, Deadline, Executor, Group, Local, Role, Signal, Wakers, sleep};
use crate::sync::{Arc, AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Lock, Ordering::*, fence};
use crate::sys::thread::{PerThread, per_thread};
use crate::sys::{clock, float};
use crate::task::Task;
use crate::tsan::Key;
use crate::tuning::{HELPER_LINGER, HELPER_LOOKS, LOOP_JOIN_SPIN, PIECE_TICKS, TIME_SLICE, WAKING_TICKS};

/// Does some units of a loop, as the participant with this number. The caller is number 0.
pub(super) type Body<'a> = dyn Fn(usize, Range<u32>) -> Result<()> + Sync + 'a;

/// On the caller's stack.
#[repr(align(64))]
struct Loop<'a> {
    body: &'a Body<'a>,
    executor: &'a Arc<Executor>,
    /// What the bodies make is nested in this, and a failure cancels it.
    group: &'static TaskGroup,
    units: u32,
    participants: usize,
    priority: i32,
    /// The caller's, so that a piece gives the same result on any thread.
    float_mode: float::Mode,
    failure: OnceLock<Error>,
    is_cut_short: AtomicBool,
}

#[derive(Default)]
struct Announcement {
    admission: Admission,
    /// Only one who is inside may follow it.
    current: AtomicPtr<Loop<'static>>,
    is_watched: AtomicBool,
}

#[derive(Default)]
struct Place {
    range: WorkRange,
    /// The job of the helper that has the place, or 0.
    job: AtomicU64,
    is_inside: AtomicBool,
}

struct Team {
    executor: u64,
    announcement: CachePadded<Announcement>,
    places: Box<[CachePadded<Place>]>,
    /// The places that no helper has been called to, the lowest last, and how many of them there are.
    vacant: Lock<Vec<usize>>,
    num_vacant: AtomicUsize,
    /// The `clock::stamp` at which a loop last went without a helper that it could have had.
    went_alone: AtomicU64,
    waiters: Lock<Wakers>,
}

/// A team is taken out while in use, since loops nest.
#[derive(Default)]
struct IdleTeams(RefCell<Vec<Arc<Team>>>);

per_thread!(IdleTeams; after_fork = forget);

/// Calls `body` on pieces of `0..units`. After a failure or a cancellation, those not yet begun are skipped.
pub(super) fn run_loop(executor: &Arc<Executor>, units: u32, body: &Body) -> Result<()> {
    ensure!(!executor.has_stopped(), InvalidState, "the scheduler has stopped; create a new one");
    let (local, idle) = (Local::get(), &IdleTeams::get().0);
    let group = TaskGroup::open(local, executor, GroupOptions::default())?;
    let team = idle.borrow_mut().pop().filter(|team| team.executor == executor.key());
    let team = team.unwrap_or_else(|| Team::new(executor));
    let current = Loop {
        body,
        executor,
        group,
        units,
        participants: team.places.len().min(units as usize),
        priority: local.priority(),
        float_mode: float::Mode::current(),
        failure: OnceLock::new(),
        is_cut_short: AtomicBool::new(false),
    };
    if units > 0 {
        team.lead(local, &current);
    }
    idle.borrow_mut().push(team);
    group.close(local);
    current.failure.into_inner().map_or(Ok(()), Err)?;
    let is_whole = !current.is_cut_short.into_inner();
    is_whole.then_some(()).ok_or_else(cut_short)
}

fn cut_short() -> Error {
    error!(Cancelled, "the loop was cancelled with the group that it runs in")
}

/// For a loop's body that calls the host once for each unit of its piece. It stops when the loop does.
pub(super) fn each_unit<T>(mut piece: impl Iterator<Item = T>, body: impl Fn(T) -> Result<()>) -> Result<()> {
    let group = Local::get().group().map(TaskGroup::at);
    piece.try_for_each(
        |unit| if group.is_some_and(TaskGroup::is_cancelled) { Err(cut_short()) } else { body(unit) },
    )
}

/// Stops admitting and waits for the helpers, also if the library panics: they use the caller's stack.
struct Opened<'a>(&'a Arc<Team>);

impl Drop for Opened<'_> {
    fn drop(&mut self) {
        if !self.0.announcement.admission.close() {
            self.0.join();
        }
        Key::of(&self.0.waiters).acquire();
    }
}

/// Leaves, also if the library panics.
struct Entered<'a>(&'a Team, &'a Place);

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        let Self(team, place) = self;
        Key::of(&team.waiters).release();
        place.is_inside.store(false, Relaxed);
        if team.announcement.admission.leave() {
            // Pairs with `watch`.
            fence(SeqCst);
            if team.announcement.is_watched.load(Relaxed) {
                team.waiters.lock().wake_all();
            }
        }
    }
}

impl Team {
    fn new(executor: &Executor) -> Arc<Self> {
        let workers = executor.num_workers();
        Arc::new(Self {
            executor: executor.key(),
            announcement: CachePadded::default(),
            places: (0..workers).map(|_| CachePadded::default()).collect(),
            vacant: Lock::new((1..workers).rev().collect()),
            num_vacant: AtomicUsize::new(workers - 1),
            went_alone: AtomicU64::new(0),
            waiters: Lock::default(),
        })
    }

    fn lead(self: &Arc<Self>, local: &Local, current: &Loop) {
        let units = current.units;
        let mut start = 0;
        for (number, place) in self.places[..current.participants].iter().enumerate() {
            let end = cut(start..units, (units - start) / (current.participants - number) as u32);
            place.range.fill(std::mem::replace(&mut start, end)..end);
        }
        if current.priority > 0 {
            // Those that an earlier loop has called may still be behind a backlog.
            let jobs = self.places.iter().map(|place| place.job.load(Relaxed)).filter(|&job| job != 0);
            jobs.for_each(|job| current.executor.raise_job(Task::from_raw(job), current.priority));
        }
        let _opened = (current.participants > 1).then(|| {
            self.announcement.current.store(std::ptr::from_ref(current).cast_mut().cast(), Relaxed);
            Key::of(&self.announcement).release();
            self.announcement.admission.open();
            Opened(self)
        });
        self.work(local, current, 0);
        if self.lacks_helpers(current) {
            self.went_alone.store(clock::stamp(), Relaxed);
        }
    }

    /// Takes pieces until there are none. False if a helper has left early, for a task of higher priority.
    fn work(self: &Arc<Self>, local: &Local, current: &Loop, number: usize) -> bool {
        let (own, others) = (&self.places[number].range, &self.places[..current.participants]);
        let (mut pace, mut victim) = (Pace::default(), number);
        let frame = local.frame(Role::Loop(current.group.index(), current.priority), current.executor.id());
        loop {
            while let Some(piece) = own.take_front(|left| pace.next(left)) {
                if self.lacks_helpers(current) && (number > 0 || self.repays_help(current, &pace, &piece)) {
                    self.call_helpers(current);
                }
                if current.group.is_cancelled() {
                    current.is_cut_short.store(true, Relaxed);
                    own.take_front(|left| left);
                    break;
                }
                let run = || local.enter(&frame, || (current.body)(number, piece.clone()));
                if let Err(failure) = pace.time(piece.end - piece.start, run) {
                    current.failure.get_or_init(|| failure);
                    current.group.cancel();
                }
            }
            if number > 0 && current.executor.has_work_above(current.priority) {
                return false;
            }
            let stolen = (0..others.len()).find_map(|_| {
                victim = if victim + 1 >= others.len() { 0 } else { victim + 1 };
                // A helper that comes after all takes its part back.
                let is_absent = victim > 0 && !others[victim].is_inside.load(Relaxed);
                others[victim].range.take_back(if is_absent { u32::MAX } else { 1 })
            });
            let Some(stolen) = stolen else { return true };
            own.fill(stolen);
            pace.limit_after_steal();
        }
    }

    #[inline]
    fn lacks_helpers(&self, current: &Loop) -> bool {
        self.num_vacant.load(Relaxed) > self.places.len() - current.participants
    }

    /// Waking a worker costs the caller more than a short loop takes, unless more loops follow.
    fn repays_help(&self, current: &Loop, pace: &Pace, next: &Range<u32>) -> bool {
        let is_short = match pace.units {
            // Finding out costs little if the first piece is a small part of the caller's range.
            0 => (next.end - next.start) as usize * current.participants * 64 <= current.units as usize,
            // Much of a very short piece's time is that of the call.
            units => {
                pace.ticks.saturating_sub(PIECE_TICKS[0] / 4).saturating_mul(current.units.into())
                    < WAKING_TICKS * u64::from(units)
            }
        };
        !is_short
            || current.executor.idle.num_searching() > 0
            || clock::stamp() < self.went_alone.load(Relaxed) + WAKING_TICKS
    }

    /// Each participant calls two more, so a short loop wakes few and a long one soon has all.
    fn call_helpers(self: &Arc<Self>, current: &Loop) {
        self.call_helper(current);
        if self.lacks_helpers(current) {
            self.call_helper(current);
        }
    }

    #[inline(never)]
    fn call_helper(self: &Arc<Self>, current: &Loop) {
        let Some(number) = self.change_vacant(Vec::pop) else { return };
        let (helper, place) = (HelperJob { team: self.clone(), number }, &self.places[number]);
        let earlier = place.job.load(Relaxed);
        // Without the helper the loop only takes longer.
        if let Ok(job) = current.executor.spawn_job_at(current.priority, &[], move || helper.serve()) {
            // Unless the helper, or even a later one, has said so first.
            let _ = place.job.compare_exchange(earlier, job.raw(), Relaxed, Relaxed);
        }
    }

    fn change_vacant<T>(&self, change: impl FnOnce(&mut Vec<usize>) -> T) -> T {
        let mut vacant = self.vacant.lock();
        let result = change(&mut vacant);
        self.num_vacant.store(vacant.len(), Relaxed);
        result
    }

    #[inline(never)]
    fn join(self: &Arc<Self>) {
        let start = Instant::now();
        for polls in 1_u32.. {
            if self.is_set() {
                return;
            } else if polls % 64 != 0 {
                std::hint::spin_loop();
            } else if start.elapsed() < LOOP_JOIN_SPIN {
                std::thread::yield_now();
            // A refused or interrupted sleep changes nothing: the body has to outlive the helpers' use.
            } else if sleep(&**self, Awaited::Group(self.clone()), &mut Deadline::Never).is_err() {
                std::thread::yield_now();
            }
        }
    }
}

/// The right to a place. Dropping it gives that back.
struct HelperJob {
    team: Arc<Team>,
    number: usize,
}

impl HelperJob {
    /// Takes part in the team's loops, for as long as they follow one another and no other task needs the worker.
    fn serve(self) {
        let (local, team, place) = (Local::get(), &self.team, &self.team.places[self.number]);
        let Some(executor) = Executor::of_this_thread() else { return };
        place.job.store(local.current().map_or(0, Task::raw), Relaxed);
        let (mut last, start) = (0, Instant::now());
        let (mut idle_since, mut next_look) = (None, start);
        for polls in 0_u32.. {
            if team.announcement.admission.enter(&mut last) {
                let _entered = Entered(team, place);
                place.is_inside.store(true, Relaxed);
                Key::of(&team.announcement).acquire();
                // SAFETY: the caller stays in `run_loop` until all who have entered have left.
                let current = unsafe { &*team.announcement.current.load(Relaxed) };
                if !current.float_mode.during(|| team.work(local, current, self.number)) {
                    return;
                }
                idle_since = None;
            } else if polls % 8 != 0 {
                std::hint::spin_loop();
                continue;
            }
            let now = Instant::now();
            let idle = now - *idle_since.get_or_insert(now);
            if now >= next_look && (idle >= HELPER_LOOKS || last == 0 || now >= start + TIME_SLICE) {
                if idle >= HELPER_LINGER || executor.has_work() || executor.is_awaited() {
                    return;
                }
                next_look = now + if idle.is_zero() { TIME_SLICE / 16 } else { HELPER_LOOKS };
                if idle >= HELPER_LOOKS {
                    // The caller may need this very core.
                    std::thread::yield_now();
                }
            }
        }
    }
}

impl Drop for HelperJob {
    fn drop(&mut self) {
        let number = self.number;
        self.team.change_vacant(|vacant| vacant.insert(vacant.partition_point(|&it| it > number), number));
    }
}

/// Chooses the size of a participant's pieces from the time that the last one took.
#[derive(Default)]
struct Pace {
    /// The last piece's units, or 0 if they say nothing about the next.
    units: u32,
    ticks: u64,
}

impl Pace {
    fn limit_after_steal(&mut self) {
        // Units that take long are found out in one piece, so only a guess of how short they are is kept.
        self.units = self.units.min((u64::from(self.units) * PIECE_TICKS[0] / self.ticks.max(1)) as u32);
        self.ticks = self.ticks.min(PIECE_TICKS[0]);
    }

    /// Half stays for others to take, unless the whole is over before they could.
    #[inline]
    fn next(&self, left: u32) -> u32 {
        let [shortest, longest] = PIECE_TICKS.map(|ticks| u64::from(self.units) * ticks / self.ticks.max(1));
        let wanted = longest.min(16 * u64::from(self.units)).min(shortest.max(u64::from(left / 2)));
        if self.units == 0 { left / 128 } else { wanted.min(left.into()) as u32 }
    }

    #[inline]
    fn time<T>(&mut self, units: u32, run: impl FnOnce() -> T) -> T {
        let start = clock::stamp();
        let result = run();
        (self.units, self.ticks) = (units, clock::stamp().saturating_sub(start));
        result
    }
}

impl Signal for Team {
    fn is_set(&self) -> bool {
        self.announcement.admission.is_empty()
    }

    fn watch(&self, waker: &Waker) {
        self.waiters.lock().add(waker);
        self.announcement.is_watched.store(true, Relaxed);
        fence(SeqCst);
    }

    fn unwatch(&self, waker: &Waker) {
        self.announcement.is_watched.store(false, Relaxed);
        self.waiters.lock().remove(waker);
    }

    fn at_limit(&self) -> AtLimit {
        AtLimit::SleepUnlessLast
    }
}

impl Group for Team {
    fn label(&self) -> String {
        "a loop".into()
    }

    fn members(&self) -> Vec<Task> {
        let inside = self.places.iter().filter(|place| place.is_inside.load(Relaxed));
        inside.map(|place| place.job.load(Relaxed)).filter(|&job| job != 0).map(Task::from_raw).collect()
    }

    fn notifications_owed(&self) -> u64 {
        0
    }
}
