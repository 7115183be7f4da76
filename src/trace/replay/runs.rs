//! Tasks: what they waited for, their runs, the edges between those, and the longest path.
//!
//! Each running body has a [`Path`], the longest chain of work that leads to where it is now. That grows
//! while the body works, passes to the tasks that it spawns and to its dependents, and is replaced by a
//! longer one when the body waits for another task.

use smallvec::SmallVec;

use super::state::{Key, Link, Open, Path, Progress, Replay};
use crate::trace::event::{Flavor, Hindrance, Outcome};
use crate::trace::model::{Edge, Relation, Run, Task};

impl<'a> Replay<'a> {
    pub(super) fn task(&mut self, handle: u64) -> usize {
        *self.by_handle.entry(handle).or_insert_with(|| {
            let (flavor, outcome) = (Flavor::Plain, Outcome::Unfinished);
            self.model.tasks.push(Task {
                handle,
                name: &[],
                flavor,
                outcome,
                message: &[],
                bytes: None,
                last_run: None,
            });
            self.progress.push(Progress { since: self.now, ..Progress::default() });
            self.progress.len() - 1
        })
    }

    /// The task and its run, if that is under way.
    fn running(&mut self, handle: u64) -> Option<(usize, usize)> {
        let task = *self.by_handle.get(&handle)?;
        self.count_work(task);
        Some((task, self.open.get(&task)?.run))
    }

    pub(super) fn spawn(
        &mut self,
        handle: u64,
        parent: u64,
        flavor: Flavor,
        name: &'a [u8],
        after: &'a [u64],
    ) {
        let (task, parent) = (self.task(handle), self.running(parent));
        (self.model.tasks[task].name, self.model.tasks[task].flavor) = (name, flavor);
        if let Some((parent, run)) = parent {
            (self.progress[task].parent, self.progress[task].path) = (Some(run), self.progress[parent].path);
        }
        self.progress[task].is_known = true;
        self.add_dependencies(handle, after);
    }

    pub(super) fn add_dependencies(&mut self, handle: u64, dependencies: &'a [u64]) {
        let task = self.task(handle);
        self.progress[task].dependencies.extend((!dependencies.is_empty()).then_some(dependencies));
    }

    /// A data task is spawned by whichever thread moves its owner on, so it has no parent.
    pub(super) fn carry(&mut self, handle: u64, bytes: u64) {
        let task = self.task(handle);
        self.model.tasks[task].bytes = Some(bytes);
        (self.progress[task].parent, self.progress[task].path) = (None, Path::default());
    }

    pub(super) fn hinder(&mut self, handle: u64, hindrance: Hindrance) {
        let task = self.task(handle);
        self.count_wait(task, self.progress[task].hindrance.unwrap_or(Hindrance::Dependencies), self.now);
        self.progress[task].hindrance = Some(hindrance);
    }

    fn count_wait(&mut self, task: usize, hindrance: Hindrance, until: u64) {
        let (period, progress) = (self.model.period(), &mut self.progress[task]);
        if until > progress.since {
            progress.waited[hindrance as usize] += until - progress.since;
            if self.model.tasks[task].flavor != Flavor::Job {
                self.model.waiting[hindrance as usize].add(progress.since..until, period);
            }
            progress.since = until;
        }
    }

    fn count_work(&mut self, task: usize) {
        if let Some(Open { run, working_since: Some(since) }) = self.open.get_mut(&task) {
            let (work, run) = (self.now - std::mem::replace(since, self.now), &mut self.model.runs[*run]);
            run.work += work;
            let (busy, path) = (&mut self.model.tracks[run.track].busy, &mut self.progress[task].path);
            for sum in [busy, &mut self.model.totals.work, &mut path.length] {
                *sum = sum.saturating_add(work);
            }
        }
    }

    pub(super) fn pause(&mut self, task: usize, paused: bool) {
        self.count_work(task);
        self.open.entry(task).and_modify(|open| open.working_since = (!paused).then_some(self.now));
    }

    /// Makes the path of `task` that of `other`, if this is longer. True if it is.
    fn follow(&mut self, task: usize, other: usize) -> bool {
        let offered = self.progress[other].path;
        let own = &mut self.progress[task].path;
        let is_longer = offered.length > own.length;
        *own = if is_longer { offered } else { *own };
        is_longer
    }

    fn extend_path(&mut self, task: usize, run: usize) {
        let previous = self.progress[task].path.last.replace(self.links.len());
        self.links.push(Link { run, previous });
    }

    /// Ends the task's wait, and adds a run that is empty so far.
    fn add_run(&mut self, task: usize, track: usize) -> usize {
        let (run, mut ready_at) = (self.model.runs.len(), 0);
        let mut earlier = SmallVec::<[usize; 8]>::new();
        let handles = std::mem::take(&mut self.progress[task].dependencies);
        earlier
            .extend(handles.into_iter().flatten().filter_map(|handle| self.by_handle.get(handle).copied()));
        earlier.sort_unstable();
        earlier.dedup();
        for other in earlier {
            ready_at = ready_at.max(self.progress[other].released_at.unwrap_or(self.now));
            self.follow(task, other);
            // `from` is a task until the end, when its last run is known.
            self.model.edges.push(Edge { from: other, to: run, relation: Relation::Dependency });
        }
        let parent = self.progress[task].parent.take().map(|from| (from, Relation::Spawn));
        let previous =
            self.model.tasks[task].last_run.replace(run).map(|from| (from, Relation::Continuation));
        self.model.edges.extend(previous.or(parent).map(|(from, relation)| Edge { from, to: run, relation }));

        let last = match (self.progress[task].hindrance.take(), self.model.tasks[task].flavor) {
            (Some(hindrance), _) => hindrance,
            (None, Flavor::Planned) => Hindrance::Dependencies,
            (None, _) => {
                self.count_wait(task, Hindrance::Dependencies, ready_at);
                Hindrance::Worker
            }
        };
        // What has no body to run needs no worker.
        if last != Hindrance::Worker || !self.progress[task].has_ended {
            self.count_wait(task, last, self.now);
        }
        let waited = std::mem::take(&mut self.progress[task].waited);
        self.model.runs.push(Run {
            task,
            track,
            time: self.now..self.now,
            work: 0,
            waited,
            is_critical: false,
        });
        self.extend_path(task, run);
        run
    }

    pub(super) fn begin(&mut self, task: usize, track: usize) {
        self.stop(task);
        let run = self.add_run(task, track);
        self.model.tracks[track].runs += 1;
        self.progress[task].released_at = None;
        self.open.insert(task, Open { run, working_since: Some(self.now) });
    }

    /// The task's body returns, if it is running.
    pub(super) fn stop(&mut self, task: usize) {
        self.count_work(task);
        if let Some(Open { run, .. }) = self.open.remove(&task) {
            self.model.runs[run].time.end = self.now;
            (self.progress[task].since, self.progress[task].released_at) = (self.now, Some(self.now));
        }
    }

    pub(super) fn join(&mut self, waiter: u64, awaited: u64) {
        if let (Some((task, run)), Some(&other)) = (self.running(waiter), self.by_handle.get(&awaited)) {
            self.model.edges.push(Edge { from: other, to: run, relation: Relation::Wait });
            if self.follow(task, other) {
                self.extend_path(task, run);
            }
        }
    }

    pub(super) fn end(&mut self, handle: u64, outcome: Outcome, message: &'a [u8]) {
        let task = self.task(handle);
        (self.model.tasks[task].outcome, self.model.tasks[task].message) = (outcome, message);
        self.progress[task].has_ended = true;
        self.add_run_if_missing(task);
        self.progress[task].released_at = Some(self.now);
    }

    /// Gives a task that waits for a run one that stands in for it. True if it did.
    fn add_run_if_missing(&mut self, task: usize) -> bool {
        let progress = &self.progress[task];
        let waits = self.model.tasks[task].last_run.is_none() || !progress.dependencies.is_empty();
        let is_missing = progress.is_known && waits;
        if is_missing {
            let track = self.track(Key::Bodiless);
            self.add_run(task, track);
        }
        is_missing
    }

    /// Ends all runs, and works out what depends on the whole trace.
    pub(super) fn close_tasks(&mut self) {
        for task in 0..self.progress.len() {
            let is_running = self.open.contains_key(&task);
            self.model.unfinished_runs.extend(self.open.get(&task).map(|open| open.run));
            self.stop(task);
            self.progress[task].released_at.take_if(|_| is_running);
        }
        for task in 0..self.progress.len() {
            if !self.progress[task].has_ended && !self.add_run_if_missing(task) {
                let has_returned = self.progress[task].released_at.is_some();
                self.model.tasks[task].outcome =
                    if has_returned { Outcome::Succeeded } else { Outcome::Unfinished };
            }
        }
        self.space_out_bodiless_runs();

        let model = &mut self.model;
        model.edges.retain_mut(|edge| match edge.relation {
            Relation::Dependency | Relation::Wait => {
                model.tasks[edge.from].last_run.map(|run| edge.from = run).is_some()
            }
            Relation::Continuation | Relation::Spawn => true,
        });
        let ran = || model.tasks.iter().filter(|task| task.last_run.is_some());
        model.totals.tasks = ran().filter(|task| task.flavor != Flavor::Job).count() as u64;
        model.totals.carried_bytes = ran().filter_map(|task| task.bytes).fold(0, u64::saturating_add);
        model.totals.edges =
            model.edges.iter().filter(|edge| edge.relation == Relation::Dependency).count() as u64;

        let longest = self.progress.iter().map(|progress| progress.path).max_by_key(|path| path.length);
        let Path { length, last } = longest.unwrap_or_default();
        model.totals.span = length;
        let links = std::iter::successors(last, |&link| self.links[link].previous);
        model.critical_path = links.map(|link| self.links[link].run).collect();
        model.critical_path.reverse();
        model.critical_path.iter().for_each(|&run| model.runs[run].is_critical = true);
    }

    /// An arrow needs a slice at each end, so each of these gets a nanosecond of its own.
    fn space_out_bodiless_runs(&mut self) {
        let (track, mut free_from) = (self.by_key.get(&Key::Bodiless).copied(), 0);
        for run in self.model.runs.iter_mut().filter(|run| Some(run.track) == track) {
            let start = run.time.start.max(free_from);
            (run.time, free_from) = (start..start + 1, start + 1);
        }
    }
}
