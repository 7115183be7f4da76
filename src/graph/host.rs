//! Replaying the tasks of a part on the CPU, with no spawn and no allocation for any of them.
//!
//! The part's own task is the leader of its [`Rounds`], and the helpers are jobs.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ffi::c_void;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::outline::Outline;
use super::recorded::Recording;
use super::rounds::{Idle, Member, Rounds, Strands};
use crate::array::Uses;
use crate::device::Stream;
use crate::error::{HostPointer, Result, Status};
use crate::executor::{Context, Deadline, Executor, Failed, Local, Spawn, bytes_of, wait_unavoidably};
use crate::place::Replayed;
use crate::sync::{Arc, AtomicBool, AtomicU64, Lock, Ordering::Relaxed};
use crate::sys::clock;
use crate::sys::thread::PerThread;
use crate::task::{Body, Task};
use crate::tuning::{
    BRIEF_RUN_TICKS, GRAPH_WATCH_PAUSES, HELPER_LINGER, LOOP_JOIN_SPIN, PATROL_DELAY, SHARED_STRAND_TICKS,
};

struct Call {
    body: Body,
    arg: HostPointer,
    /// Among the part's. The first are those of all tasks that have no arrays.
    uses: u32,
    task: u32,
}

/// The number of a recorded task, and how its body failed.
pub type Failure = (u32, Box<Failed>);

type Outcome = std::result::Result<(), Failure>;

/// Its runs never overlap.
pub struct HostPart {
    calls: Vec<Call>,
    uses: Vec<Uses>,
    /// Where the calls of each strand begin, and where those of the last end.
    starts: Vec<u32>,
    rounds: Rounds<Failure>,
    helpers: Lock<Vec<Task>>,
    /// The last round's strands were long enough to be shared, so the next starts that way.
    is_worth_sharing: AtomicBool,
    /// What a round took the last time, in ticks of `clock::stamp`.
    round_ticks: AtomicU64,
}

impl HostPart {
    pub fn new(recording: &Recording, outline: &Outline, members: &[u32]) -> Arc<Self> {
        let (mut successors, mut edges) = (vec![Vec::new(); members.len()], vec![0_u32; members.len()]);
        for (place, &member) in members.iter().enumerate() {
            for earlier in
                outline.nodes[member as usize].after.iter().filter_map(|it| members.binary_search(it).ok())
            {
                successors[earlier].push(place);
                edges[place] += 1;
            }
        }
        let task = |place: usize| &recording.tasks[members[place] as usize];
        // A task that others wait for has their priority, if that is higher.
        let mut priorities: Vec<_> = (0..members.len()).map(|place| task(place).priority).collect();
        for place in (0..members.len()).rev() {
            let passed_on = successors[place].iter().map(|&next| priorities[next]).filter(|&it| it != 0);
            priorities[place] = passed_on.fold(priorities[place], i32::max);
        }
        let entry = |place: usize| (priorities[place], Reverse(place));
        let mut ready: BinaryHeap<_> =
            (0..members.len()).filter(|&place| edges[place] == 0).map(entry).collect();

        let (mut calls, mut uses, mut starts) = (Vec::new(), vec![Uses::default()], vec![0]);
        let (mut left, mut strand_of, mut lasts) = (edges.clone(), vec![0; members.len()], Vec::new());
        while let Some((_, Reverse(mut place))) = ready.pop() {
            strand_of[place] = lasts.len() as u32;
            loop {
                let (closure, accesses) =
                    (&task(place).closure, &outline.nodes[members[place] as usize].accesses);
                let (arg, own) =
                    (HostPointer::new(closure.arg()), if accesses.is_empty() { 0 } else { uses.len() });
                uses.extend((own > 0).then(|| Uses::on_host(accesses)));
                calls.extend(closure.body.map(|body| Call {
                    body,
                    arg,
                    uses: own as u32,
                    task: members[place],
                }));
                match successors[place][..] {
                    [next] if edges[next] == 1 && priorities[next] == priorities[place] => place = next,
                    _ => break,
                }
            }
            starts.push(calls.len() as u32);
            lasts.push(place);
            for &next in &successors[place] {
                left[next] -= 1;
                ready.extend((left[next] == 0).then(|| entry(next)));
            }
        }
        let successors_of = |&last: &usize| {
            let mut later: Vec<_> = successors[last].iter().map(|&next| strand_of[next]).collect();
            later.sort_unstable();
            later
        };
        let is_ranked = priorities.iter().any(|&priority| priority != priorities[0]);
        Arc::new(Self {
            calls,
            uses,
            starts,
            rounds: Rounds::new(Strands { successors: lasts.iter().map(successors_of).collect(), is_ranked }),
            helpers: Lock::default(),
            is_worth_sharing: AtomicBool::new(false),
            round_ticks: AtomicU64::new(u64::MAX),
        })
    }

    /// Whether so many rounds are likely to be over before another thread could be of use.
    pub fn is_brief(&self, rounds: u64) -> bool {
        !self.is_worth_sharing.load(Relaxed)
            && self.round_ticks.load(Relaxed).saturating_mul(rounds) < BRIEF_RUN_TICKS
    }

    /// Runs rounds in the body of `task`, for as long as `goes_on` says so after each.
    pub fn lead(
        self: &Arc<Self>,
        executor: &Executor,
        task: Task,
        mut goes_on: impl FnMut() -> bool,
    ) -> Outcome {
        let (leader, start) = (Runner { part: self, executor, local: Local::get(), task }, clock::stamp());
        let mut rounds = 1;
        let outcome = loop {
            match leader.lead_round() {
                Ok(()) if goes_on() => rounds += 1,
                outcome => break outcome,
            }
        };
        self.rounds.close();
        self.round_ticks.store(clock::stamp().saturating_sub(start) / rounds, Relaxed);
        outcome
    }

    /// Waits until the helpers have left, which they do once they have nothing to run.
    fn dismiss_helpers(&self) {
        self.rounds.hints.is_dismissing.store(true, Relaxed);
        let unfinished = || self.helpers.lock().iter().copied().find(|helper| helper.is_unfinished());
        // After a panic of the library, its tasks may never end.
        while unfinished().is_some_and(|helper| outlast(helper).is_ok()) {}
        self.rounds.hints.is_dismissing.store(false, Relaxed);
    }
}

/// Waits until a task has ended, however often a deadlock or a shutdown interrupts. It fails only after a panic.
pub fn outlast(task: Task) -> Result<()> {
    while task.is_unfinished() {
        match wait_unavoidably(task) {
            Err(panic) if panic.status() == Status::Internal => return Err(panic),
            Err(_) => std::thread::sleep(PATROL_DELAY),
            Ok(()) => {}
        }
    }
    Ok(())
}

/// The leader or a helper.
struct Runner<'a> {
    part: &'a Arc<HostPart>,
    executor: &'a Executor,
    local: &'a Local,
    task: Task,
}

/// A leader that times the strands which it runs in a shared round.
struct Timed<'a> {
    runner: &'a Runner<'a>,
    strands_and_ticks: Cell<(u64, u64)>,
}

/// The argument of a helper's task. It lies in the task's slot, since a long run starts one in each time slice.
struct Helper {
    part: Arc<HostPart>,
    is_searcher: bool,
}

impl Member for Runner<'_> {
    type Failure = Failure;

    #[inline(always)]
    fn run(&self, strand: u32) -> Outcome {
        let (part, mut stream) = (&**self.part, OnceLock::new());
        let [start, end] = [strand, strand + 1].map(|at| part.starts[at as usize] as usize);
        for call in &part.calls[start..end] {
            let replayed = Replayed { uses: &part.uses[call.uses as usize], stream: &stream };
            // SAFETY: they were recorded together, the leader's run keeps them, and this is the body of `task`.
            let mut outcome = unsafe { replayed.call(self.local, self.task, (call.body, call.arg.get())) };
            if stream.get_mut().is_some() {
                outcome = finish_work(&mut stream, outcome);
            }
            outcome.map_err(|failed| (call.task, failed))?;
        }
        Ok(())
    }

    #[inline(never)]
    fn start_searcher(&self) -> bool {
        let mut helpers = self.part.helpers.lock();
        helpers.retain(|helper| helper.is_unfinished());
        let helper = Helper { part: self.part.clone(), is_searcher: true };
        let spawn = Spawn {
            body: Some(Helper::run),
            arg_bytes: bytes_of(&helper),
            drop: Some(Helper::release),
            priority: self.task.priority().max(0),
            is_job: true,
            ..Spawn::default()
        };
        // A task that is accepted owns the helper. Without one the round only takes longer.
        self.executor.spawn(&spawn, |task| helpers.push(task)).map(|()| std::mem::forget(helper)).is_ok()
    }
}

impl Member for Timed<'_> {
    type Failure = Failure;

    fn run(&self, strand: u32) -> Outcome {
        let (start, outcome) = (clock::stamp(), self.runner.run(strand));
        let (strands, ticks) = self.strands_and_ticks.get();
        self.strands_and_ticks.set((strands + 1, ticks + clock::stamp().saturating_sub(start)));
        outcome
    }

    fn start_searcher(&self) -> bool {
        self.runner.start_searcher()
    }
}

impl Runner<'_> {
    #[inline(always)]
    fn lead_round(&self) -> Outcome {
        let (part, rounds) = (&**self.part, &self.part.rounds);
        if part.starts.len() == 2 {
            return self.run(0);
        }
        let timed = Timed { runner: self, strands_and_ticks: Cell::default() };
        let was_shared = part.is_worth_sharing.load(Relaxed);
        let mut outcome = if was_shared { rounds.run_shared(&timed) } else { rounds.run_alone(self, &timed) };
        while outcome.is_none() {
            let has_news =
                || rounds.hints.has_ready.load(Relaxed) || rounds.hints.is_round_over.load(Relaxed);
            if !poll(LOOP_JOIN_SPIN, has_news) {
                part.dismiss_helpers();
            }
            outcome = rounds.rejoin(&timed);
        }
        if let (strands @ 1.., ticks) = timed.strands_and_ticks.get() {
            part.is_worth_sharing.store(ticks > strands * SHARED_STRAND_TICKS, Relaxed);
        }
        outcome.unwrap_or(Ok(()))
    }

    /// A helper's life. True if it is the searcher, and is to come back after other tasks.
    fn help(&self, is_searcher: &mut bool) -> bool {
        let (rounds, mut has_lingered) = (&self.part.rounds, false);
        let has_news = || {
            let hints = &rounds.hints;
            [&hints.has_ready, &hints.is_dismissing, &hints.is_alone].iter().any(|hint| hint.load(Relaxed))
        };
        loop {
            has_lingered = match rounds.help(self, is_searcher, has_lingered) {
                Idle::Leave => return false,
                Idle::Poll => self.executor.has_work() || !poll(HELPER_LINGER, has_news),
                Idle::Watch if self.watch() => false,
                Idle::Watch => return true,
            }
        }
    }

    /// Watches the leader for as long as that is alone. False if other tasks need the worker first.
    fn watch(&self) -> bool {
        let (rounds, [mut pause, longest]) = (&self.part.rounds, GRAPH_WATCH_PAUSES);
        let has_news = || !rounds.hints.is_alone.load(Relaxed) || rounds.hints.is_dismissing.load(Relaxed);
        let (mut before, mut then) = (rounds.progress(), clock::stamp());
        while !poll(pause, has_news) {
            let (progress, now) = (rounds.progress(), clock::stamp());
            if now.saturating_sub(then) / SHARED_STRAND_TICKS > progress.wrapping_sub(before).into() {
                rounds.share();
            } else if self.executor.has_work() {
                return false;
            }
            (before, then, pause) = (progress, now, longest.min(2 * pause));
        }
        true
    }
}

impl Helper {
    unsafe extern "C" fn run(helper: *mut c_void, context: *mut c_void) -> i32 {
        // SAFETY: the task owns its argument, and every body gets a context.
        let (helper, context) = unsafe { (&mut *helper.cast::<Self>(), &*context.cast::<Context>()) };
        let (local, task) = (Local::get(), context.task());
        let Ok(executor) = Executor::of_task(task) else { return 0 };
        let runner = Runner { part: &helper.part, executor: &executor, local, task };
        while runner.help(&mut helper.is_searcher) && context.continue_after(None, &[]).is_err() {}
        0
    }

    unsafe extern "C" fn release(helper: *mut c_void) {
        // SAFETY: the task has ended, and this is its argument.
        let helper = unsafe { helper.cast::<Self>().read() };
        if helper.is_searcher {
            helper.part.rounds.lose_searcher();
        }
    }
}

/// Waits for what a body has enqueued on its stream.
#[cold]
fn finish_work(
    stream: &mut OnceLock<Arc<Stream>>,
    outcome: std::result::Result<(), Box<Failed>>,
) -> std::result::Result<(), Box<Failed>> {
    let work = stream.take().map_or(Ok(()), |stream| stream.synchronize(Deadline::Never));
    outcome.and(work.map_err(|why| Failed::because(&why)))
}

/// Whether `is_true` became so in time.
fn poll(time: Duration, is_true: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    for polls in 1_u32.. {
        if is_true() {
            break;
        } else if polls % 16 != 0 {
            std::hint::spin_loop();
        } else if start.elapsed() >= time {
            return false;
        } else if polls % 128 == 0 {
            // Whoever it waits for may need this very core.
            std::thread::yield_now();
        }
    }
    true
}
