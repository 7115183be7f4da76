//! Chrome's trace-event JSON, which Perfetto opens.

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;

use serde::{Serialize, Serializer};
use serde_json::json;

use super::Out;
use crate::trace::event::{Flavor, Hindrance, Outcome};
use crate::trace::model::{Model, Relation, Run, Slice, Task};

pub fn timeline(model: &Model, out: &mut Out) -> io::Result<()> {
    let totals = model.totals;
    let document = Document {
        display_time_unit: "ns",
        other_data: json!({
            "tasks": totals.tasks,
            "edges": totals.edges,
            "dropped_events": totals.dropped_events,
            "elapsed_ns": totals.elapsed,
            "work_ns": totals.work,
            "span_ns": totals.span,
            "copied_bytes": totals.copied_bytes,
            "data_task_bytes": totals.carried_bytes,
        }),
        trace_events: Events::new(model),
    };
    document.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, LinePerEvent))?;
    out.write_all(b"\n")
}

/// Keeps the file fit for `grep` and `diff`.
struct LinePerEvent;

impl serde_json::ser::Formatter for LinePerEvent {
    fn begin_array_value<W: Write + ?Sized>(&mut self, out: &mut W, is_first: bool) -> io::Result<()> {
        out.write_all(if is_first { b"\n" } else { b",\n" })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    display_time_unit: &'static str,
    other_data: serde_json::Value,
    trace_events: Events<'a>,
}

#[derive(Serialize)]
struct Event<'a> {
    #[serde(flatten)]
    phase: Phase,
    pid: u32,
    tid: usize,
    name: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<Arguments<'a>>,
}

/// Times are microseconds.
#[derive(Serialize)]
#[serde(tag = "ph")]
enum Phase {
    #[serde(rename = "M")]
    Metadata,
    #[serde(rename = "X")]
    Complete { ts: f64, dur: f64, cat: &'static str },
    /// `s` is its scope: the thread, or global.
    #[serde(rename = "i")]
    Instant { ts: f64, s: char, cat: &'static str },
    #[serde(rename = "s")]
    FlowStart { ts: f64, id: u64, cat: &'static str },
    #[serde(rename = "f")]
    FlowEnd { ts: f64, id: u64, cat: &'static str, bp: char },
    #[serde(rename = "C")]
    Counter { ts: f64 },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Arguments<'a> {
    Name { name: &'a str },
    Size { bytes: u64 },
    Count { tasks: f64 },
    Run(RunArguments<'a>),
}

struct RunArguments<'a>(&'a Task<'a>, &'a Run);

impl Serialize for RunArguments<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let (Self(task, run), mut map) = (self, serializer.serialize_map(None)?);
        map.serialize_entry("task", &format_args!("{:#x}", task.handle))?;
        for (hindrance, &time) in Hindrance::ALL.iter().zip(&run.waited).filter(|(_, time)| **time > 0) {
            map.serialize_entry(&format_args!("waited_for_{}_us", hindrance.name()), &micros(time))?;
        }
        if let Some(bytes) = task.bytes {
            map.serialize_entry("bytes", &bytes)?;
        }
        if run.is_critical {
            map.serialize_entry("critical", &true)?;
        }
        if task.outcome != Outcome::Succeeded {
            map.serialize_entry("outcome", task.outcome.name())?;
        }
        if !task.message.is_empty() {
            map.serialize_entry("message", &String::from_utf8_lossy(task.message))?;
        }
        map.end()
    }
}

fn micros(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1000.0
}

impl Phase {
    fn lasting(time: &Range<u64>, cat: &'static str) -> Self {
        match time.end - time.start {
            0 => Self::Instant { ts: micros(time.start), s: 't', cat },
            length => Self::Complete { ts: micros(time.start), dur: micros(length), cat },
        }
    }
}

/// A model's events, each made as it is written.
struct Events<'a> {
    model: &'a Model<'a>,
    process: u32,
    /// By track.
    thread_ids: Vec<usize>,
}

impl Serialize for Events<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let runs = self.model.runs.iter().map(|run| self.run(run));
        let slices = self.model.slices.iter().map(|slice| self.slice(slice));
        let on_tracks = self.names().chain(runs).chain(slices).chain(self.arrows());
        serializer.collect_seq(on_tracks.chain(self.counters()).chain(self.overflow()))
    }
}

impl<'a> Events<'a> {
    fn new(model: &'a Model) -> Self {
        let (process, tracks) = (model.process, &model.tracks);
        // Viewers sort tracks by their ids.
        let mut order: Vec<_> = (0..tracks.len()).collect();
        order.sort_by_key(|&at| (tracks[at].role, tracks[at].name.len(), &tracks[at].name));
        let mut thread_ids = vec![0; order.len()];
        // A thread whose id is the process's would be taken for its main thread.
        order.into_iter().zip(process as usize + 1..).for_each(|(at, id)| thread_ids[at] = id);
        Self { model, process, thread_ids }
    }

    fn event(&self, phase: Phase, track: Option<usize>, name: impl Into<Cow<'a, str>>) -> Event<'a> {
        let tid = track.map_or(0, |track| self.thread_ids[track]);
        Event { phase, pid: self.process, tid, name: name.into(), args: None }
    }

    fn names(&self) -> impl Iterator<Item = Event<'a>> {
        let tracks = self.model.tracks.iter().enumerate();
        let threads = tracks.map(|(at, track)| (Some(at), "thread_name", track.name.as_str()));
        [(None, "process_name", "Tutti")].into_iter().chain(threads).map(|(track, what, name)| Event {
            args: Some(Arguments::Name { name }),
            ..self.event(Phase::Metadata, track, what)
        })
    }

    fn run(&self, run: &'a Run) -> Event<'a> {
        let task = &self.model.tasks[run.task];
        let category = match (task.flavor, task.bytes) {
            (Flavor::Job, _) => "job",
            (_, Some(_)) => "data",
            (_, None) => "task",
        };
        let event = self.event(Phase::lasting(&run.time, category), Some(run.track), task.title());
        Event { args: Some(Arguments::Run(RunArguments(task, run))), ..event }
    }

    fn slice(&self, slice: &'a Slice) -> Event<'a> {
        let (phase, name) =
            (Phase::lasting(&slice.time, slice.category), String::from_utf8_lossy(slice.name));
        let args = (slice.bytes > 0).then_some(Arguments::Size { bytes: slice.bytes });
        Event { args, ..self.event(phase, Some(slice.track), name) }
    }

    /// Each end of an arrow binds to the innermost slice at its time.
    fn arrows(&self) -> impl Iterator<Item = Event<'a>> {
        let Model { edges, runs, .. } = self.model;
        let shown = edges
            .iter()
            .filter(|edge| matches!(edge.relation, Relation::Dependency | Relation::Continuation));
        let ends = (1..).zip(shown).filter_map(|(id, edge)| {
            let (from, to, cat) = (&runs[edge.from], &runs[edge.to], "edge");
            let start = from.time.end.saturating_sub(1).min(to.time.start);
            (from.time.contains(&start) && !to.time.is_empty()).then_some([
                (Phase::FlowStart { ts: micros(start), id, cat }, from.track),
                (Phase::FlowEnd { ts: micros(to.time.start), id, cat, bp: 'e' }, to.track),
            ])
        });
        ends.flatten().map(|(phase, track)| self.event(phase, Some(track), "edge"))
    }

    /// Only the samples that differ from the one before.
    fn counters(&self) -> impl Iterator<Item = Event<'a>> {
        let period = self.model.period();
        Hindrance::ALL.iter().zip(&self.model.waiting).flat_map(move |(hindrance, waiting)| {
            let mut shown = None;
            let samples = (0..).zip(waiting.means(period).map(|mean| (mean * 1000.0).round() / 1000.0));
            samples.filter(move |&(_, mean)| shown.replace(mean) != Some(mean)).map(move |(sample, tasks)| {
                let phase = Phase::Counter { ts: micros(sample * period) };
                let event = self.event(phase, None, format!("waiting for {}", hindrance.name()));
                Event { args: Some(Arguments::Count { tasks }), ..event }
            })
        })
    }

    fn overflow(&self) -> Option<Event<'a>> {
        let (dropped, end) = (self.model.totals.dropped_events, micros(self.model.totals.elapsed));
        let name = format!("the trace is full: {dropped} later events were dropped");
        (dropped > 0).then(|| self.event(Phase::Instant { ts: end, s: 'g', cat: "mark" }, None, name))
    }
}
