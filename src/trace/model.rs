//! What happened, as the writers need it. Times are nanoseconds from the start of the trace.

use std::borrow::Cow;
use std::ops::Range;

use super::event::{Flavor, Hindrance, Outcome};
use crate::tuning::TRACE_SAMPLES;

pub const HINDRANCES: usize = Hindrance::ALL.len();

#[derive(Default)]
pub struct Model<'a> {
    pub process: u32,
    pub totals: Totals,
    pub tracks: Vec<Track>,
    pub tasks: Vec<Task<'a>>,
    /// In the order of their starts.
    pub runs: Vec<Run>,
    pub edges: Vec<Edge>,
    pub slices: Vec<Slice<'a>>,
    /// By [`Hindrance`].
    pub waiting: [Waiting; HINDRANCES],
    /// Runs, from the first to the last. One that waited for others in its body comes up again after them.
    pub critical_path: Vec<usize>,
    /// Those that were under way at the end.
    pub unfinished_runs: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// The host's tasks and data tasks, but not the library's jobs.
    pub tasks: u64,
    pub edges: u64,
    pub dropped_events: u64,
    pub elapsed: u64,
    /// The time in bodies, less that in their waits.
    pub work: u64,
    /// The part of it that lies on the critical path.
    pub span: u64,
    pub copied_bytes: u64,
    pub carried_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Worker,
    HostWorker,
    Stream,
    Thread,
    /// Holds the tasks that had no body to run, or never ran it.
    Bodiless,
}

pub struct Track {
    pub role: Role,
    pub name: String,
    pub busy: u64,
    pub runs: u64,
}

pub struct Task<'a> {
    pub handle: u64,
    pub name: &'a [u8],
    pub flavor: Flavor,
    pub outcome: Outcome,
    /// Why it did not succeed, if the trouble began with it.
    pub message: &'a [u8],
    /// The size of a data task's array.
    pub bytes: Option<u64>,
    pub last_run: Option<usize>,
}

/// One call of a task's body. A task that had none has one run all the same, a moment long.
pub struct Run {
    pub task: usize,
    pub track: usize,
    pub time: Range<u64>,
    /// Without its waits.
    pub work: u64,
    /// Before it began, by [`Hindrance`].
    pub waited: [u64; HINDRANCES],
    pub is_critical: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    Dependency,
    /// From one run of a task to its next.
    Continuation,
    /// From a body to a task that it spawned.
    Spawn,
    /// From a task to a body that waited for it.
    Wait,
}

/// Between runs.
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub relation: Relation,
}

/// Anything on a track that is not a run.
pub struct Slice<'a> {
    pub track: usize,
    pub category: &'static str,
    pub name: &'a [u8],
    /// A mark's is empty.
    pub time: Range<u64>,
    pub bytes: u64,
}

/// How long tasks waited for one thing: in all, and in each of [`TRACE_SAMPLES`] equal periods.
#[derive(Default)]
pub struct Waiting {
    pub total: u128,
    /// For each period, the waits that began in it less those that ended: how many, and the sum of the
    /// time from each to the period's end.
    changes: Vec<(i64, i64)>,
}

impl Waiting {
    pub fn add(&mut self, time: Range<u64>, period: u64) {
        self.total += u128::from(time.end - time.start);
        self.changes.resize(TRACE_SAMPLES, (0, 0));
        for (moment, sign) in [(time.start, 1), (time.end, -1)] {
            if let Some((count, rest)) = self.changes.get_mut((moment / period) as usize) {
                (*count, *rest) = (*count + sign, *rest + sign * (period - moment % period) as i64);
            }
        }
    }

    /// The mean number of waiting tasks in each period.
    pub fn means(&self, period: u64) -> impl Iterator<Item = f64> {
        self.changes.iter().scan(0, move |carried, &(count, rest)| {
            let mean = *carried as f64 + rest as f64 / period as f64;
            *carried += count;
            Some(mean)
        })
    }
}

impl Model<'_> {
    /// The length of the periods of [`Waiting`].
    pub fn period(&self) -> u64 {
        self.totals.elapsed / TRACE_SAMPLES as u64 + 1
    }
}

impl Task<'_> {
    pub fn title(&self) -> Cow<'_, str> {
        match (self.name, self.flavor) {
            ([], Flavor::Job) => "library job".into(),
            ([], _) => "task".into(),
            (name, _) => String::from_utf8_lossy(name),
        }
    }
}

impl Hindrance {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Dependencies => "dependencies",
            Self::Memory => "memory",
            Self::Data => "data",
            Self::Resources => "resources",
            Self::Worker => "worker",
        }
    }
}

impl Outcome {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Cancelled => "cancelled",
            Self::Deadlocked => "deadlocked",
            Self::Unfinished => "unfinished",
        }
    }
}
