//! A graph as the host has it: its binding, its plans, and the spawning of its runs.

use smallvec::SmallVec;

use super::plan::Plan;
use super::recorded::{Binding, Nested, Recording, Repeat};
use super::recorder::{self, is_recording};
use super::replay::{Replay, Run};
use crate::array::{Access, AccessRef, AccessRole, Array, AsAccess};
use crate::error::{Result, ensure};
use crate::executor::{Executor, Spawn, offer, spawn_forgiving_join, try_cancel};
use crate::place::{self, Placement};
use crate::sync::{Arc, AtomicU64, Lock, Ordering::Relaxed};
use crate::task::{Phase, Task, check_dependencies};
use crate::tuning::KEPT_GRAPH_PLANS;

/// An access of a run, whose parts move the data.
#[repr(transparent)]
struct OrderAccess(Access);

impl AsAccess for OrderAccess {
    const ROLE: AccessRole = AccessRole::OrderOnly;

    fn get(&self) -> AccessRef<'_> {
        self.0.get()
    }
}

pub struct RunOptions<'a> {
    pub rounds: u64,
    pub until: Option<Arc<Array>>,
    pub dependencies: &'a [u64],
    pub priority: i32,
}

pub struct Graph {
    executor: Arc<Executor>,
    recording: Arc<Recording>,
    /// Those of the arrays that it was recorded with, sorted.
    identities: Vec<usize>,
    /// It only tells a run's arrays that they may leave the host.
    anywhere: Arc<Placement>,
    state: Lock<State>,
    runs: AtomicU64,
    cancelled: Arc<AtomicU64>,
}

#[derive(Default)]
struct State {
    binding: Arc<Binding>,
    /// The one used last is last.
    plans: Vec<Arc<Plan>>,
    /// Its runs, apart from some that have ended.
    runs: Vec<Task>,
}

impl State {
    fn add_run(&mut self, run: Task) {
        if self.runs.len() == self.runs.capacity() {
            self.runs.retain(|run| run.is_unfinished());
            self.runs.reserve(self.runs.len());
        }
        self.runs.push(run);
    }
}

impl Graph {
    /// Records the tasks that `function` spawns on this thread.
    pub fn record(
        executor: &Arc<Executor>,
        name: &[u8],
        function: impl FnOnce() -> Result<()>,
    ) -> Result<Self> {
        let recording = Arc::new(recorder::record(executor, name, function)?);
        let plan = Plan::new(executor, &recording, &Binding::default())?;
        let mut identities: Vec<_> =
            plan.outline.accesses.iter().map(|access| access.array.identity()).collect();
        identities.sort_unstable();
        Ok(Self {
            executor: executor.clone(),
            recording,
            identities,
            anywhere: Arc::default(),
            state: Lock::new(State { plans: vec![plan], ..State::default() }),
            runs: AtomicU64::new(0),
            cancelled: Arc::default(),
        })
    }

    pub fn num_tasks(&self) -> usize {
        self.recording.tasks.len()
    }

    /// That of a run that is spawned now.
    pub fn plan(&self) -> Result<Arc<Plan>> {
        let mut state = self.state.lock();
        let binding = state.binding.clone();
        if let Some(at) = state.plans.iter().rposition(|plan| plan.suits(&binding)) {
            state.plans[at..].rotate_left(1);
            return Ok(state.plans[state.plans.len() - 1].clone());
        }
        drop(state);
        let plan = Plan::new(&self.executor, &self.recording, &binding)?;
        let mut state = self.state.lock();
        let oldest = (state.plans.len() == KEPT_GRAPH_PLANS).then(|| state.plans.remove(0));
        state.plans.push(plan.clone());
        drop(state);
        drop(oldest);
        Ok(plan)
    }

    fn check_recorded(&self, array: &Array) -> Result<()> {
        let is_known = self.identities.binary_search(&array.identity()).is_ok();
        ensure!(is_known, InvalidArgument, "{} was not recorded with {array}", self.recording);
        Ok(())
    }

    fn change_binding(&self, change: impl FnOnce(&mut Binding)) {
        let mut state = self.state.lock();
        let earlier = state.binding.clone();
        change(Arc::make_mut(&mut state.binding));
        drop(state);
        drop(earlier);
    }

    /// Later runs use `array` where the recording has `recorded`.
    pub fn bind(&self, recorded: &Arc<Array>, array: &Arc<Array>) -> Result<()> {
        array.check_can_replace(recorded).and_then(|()| self.check_recorded(recorded))?;
        self.change_binding(|binding| binding.set(recorded, array.clone()));
        Ok(())
    }

    /// Exchanges the arrays that stand for two recorded ones.
    pub fn swap(&self, one: &Arc<Array>, other: &Arc<Array>) -> Result<()> {
        one.check_can_replace(other)
            .and_then(|()| self.check_recorded(one))
            .and_then(|()| self.check_recorded(other))?;
        self.change_binding(|binding| {
            let earlier = binding.get(one);
            binding.set(one, binding.get(other));
            binding.set(other, earlier);
        });
        Ok(())
    }

    /// Later runs capture again.
    pub fn refresh(&self) {
        self.recording.refreshes.fetch_add(1, Relaxed);
    }

    /// The runs so far end before their next round, and those that wait for other tasks end now.
    pub fn cancel(&self) {
        let runs = std::mem::take(&mut self.state.lock().runs);
        self.cancelled.fetch_max(self.runs.load(Relaxed), Relaxed);
        for run in runs.into_iter().filter(|run| run.phase() == Some(Phase::Waiting) && !run.is_ready()) {
            try_cancel(run, " with its graph");
        }
    }

    /// Spawns a run, or records one. `accepted` gets its handle before it can begin.
    pub fn run(&self, options: RunOptions, accepted: impl FnOnce(u64)) -> Result<()> {
        let RunOptions { rounds, until, dependencies, priority } = options;
        let (plan, name) = (self.plan()?, self.recording.name.as_bytes());
        until.iter().try_for_each(|flag| plan.check_flag(flag))?;
        let (repeat, name) = (Repeat { rounds, until }, if name.is_empty() { b"graph" } else { name });
        let spawn = Spawn { dependencies, name, priority, ..Spawn::default() };
        if is_recording() {
            let binding = Binding::clone(&self.state.lock().binding);
            let nested = Nested { recording: self.recording.clone(), binding, repeat };
            return recorder::record_run(&self.executor, &spawn, nested).map(accepted);
        }
        self.spawn(&spawn, plan, repeat, accepted)
            .map_err(|why| why.context(format_args!("cannot run {}", self.recording)))
    }

    fn spawn(
        &self,
        given: &Spawn,
        plan: Arc<Plan>,
        repeat: Repeat,
        accepted: impl FnOnce(u64),
    ) -> Result<()> {
        let (executor, is_job) = (&self.executor, self.executor.is_hosted());
        check_dependencies(given.dependencies)?;
        if is_job {
            executor.start_workers()?;
        }
        // As when they are spawned, reductions find the identity in elements that have no contents.
        for access in plan.reductions.iter().filter(|access| repeat.rounds > 0 && access.array.has_blanks()) {
            let (empty, access) =
                (Spawn { name: given.name, ..Spawn::default() }, Access { slot: 0, ..access.clone() });
            place::spawn_out_of_line(executor, &empty, None, &[access], &mut drop)?;
        }
        let is_offered = plan.is_brief(repeat.rounds) && executor.lets_caller_run();
        let mut dependencies = SmallVec::<[u64; 8]>::from_slice(given.dependencies);
        dependencies.extend_from_slice(&self.recording.dependencies);

        // Held until the run has its place in the order of its arrays, so that the two orders agree.
        let mut recordings: SmallVec<[_; 2]> = self.recording.with_nested().collect();
        recordings.sort_unstable_by_key(|recording| Arc::as_ptr(recording));
        let mut turns: SmallVec<[_; 2]> =
            recordings.iter().map(|recording| recording.earlier_runs.lock()).collect();
        for earlier in &mut turns {
            earlier.retain(|task| task.is_unfinished());
            if !earlier.is_empty() {
                let ended = spawn_forgiving_join(
                    "the earlier runs of a graph",
                    &earlier.iter().map(|task| task.raw()).collect::<SmallVec<[_; 2]>>(),
                )?;
                earlier.clear();
                earlier.push(ended);
                dependencies.push(ended.raw());
            }
        }
        let run = Run {
            executor: executor.clone(),
            number: self.runs.load(Relaxed) + 1,
            cancelled: self.cancelled.clone(),
            refreshes: recordings.iter().map(|recording| recording.refreshes.load(Relaxed)).sum(),
            task: AtomicU64::new(0),
        };
        let accesses = if repeat.rounds == 0 { &[] } else { &plan.outline.accesses[..] };
        // SAFETY: the two types have one layout.
        let accesses =
            unsafe { std::slice::from_raw_parts(accesses.as_ptr().cast::<OrderAccess>(), accesses.len()) };
        let replay = Replay::new(Arc::new(run), plan.clone(), repeat, None);
        let spawn = Spawn {
            body: Some(Replay::run),
            arg: Arc::as_ptr(&replay).cast_mut().cast(),
            drop: Some(Replay::release),
            dependencies: &dependencies,
            is_job,
            ..*given
        };
        let mut run = Task::from_raw(0);
        place::spawn(executor, &spawn, plan.is_placed.then_some(&self.anywhere), accesses, |task: Task| {
            // The task's reference.
            std::mem::forget(replay);
            self.runs.fetch_add(1, Relaxed);
            run = task;
            turns.into_iter().for_each(|mut earlier| earlier.push(task));
            is_offered.then(|| offer(task));
            accepted(task.raw());
        })?;
        self.state.lock().add_run(run);
        Ok(())
    }
}
