//! A page of totals, for people.

use std::io::{self, Write};

use super::{Out, Time};
use crate::text::{counted, printable};
use crate::trace::event::{Flavor, Hindrance, Outcome};
use crate::trace::model::{Model, Role};
use crate::tuning::NAMED_IN_REPORTS;

pub fn summary(model: &Model, out: &mut Out) -> io::Result<()> {
    let totals = &model.totals;
    write!(out, "tasks           {}", totals.tasks)?;
    for &outcome in Outcome::ALL.iter().filter(|&&outcome| outcome != Outcome::Succeeded) {
        let shown = model.tasks.iter().filter(|task| task.last_run.is_some() && task.flavor != Flavor::Job);
        match shown.filter(|task| task.outcome == outcome).count() {
            0 => {}
            count => write!(out, ", {count} {}", outcome.name())?,
        }
    }
    writeln!(out, "\nedges           {}", totals.edges)?;
    writeln!(out, "dropped events  {}", totals.dropped_events)?;

    // Most programs do something else before and after their tasks.
    let runs = model.runs.iter().map(|run| &run.time);
    let times = runs.chain(model.slices.iter().map(|slice| &slice.time)).filter(|time| !time.is_empty());
    let (first, last) =
        times.fold((u64::MAX, 0), |(first, last), time| (first.min(time.start), last.max(time.end)));
    let active = last.saturating_sub(first);
    let (elapsed, between) = (Time(totals.elapsed.into()), Time(active.into()));
    writeln!(out, "elapsed         {elapsed}, of which {between} from the first work to the last")?;
    writeln!(out, "work            {}", Time(totals.work.into()))?;
    writeln!(out, "span            {}", Time(totals.span.into()))?;
    writeln!(out, "parallelism     {:.2}", totals.work as f64 / totals.span.max(1) as f64)?;
    writeln!(
        out,
        "bytes moved     {} by copies and fills, {} by data tasks",
        totals.copied_bytes, totals.carried_bytes
    )?;

    writeln!(out, "\nwaiting, summed over tasks")?;
    for (hindrance, waiting) in Hindrance::ALL.iter().zip(&model.waiting) {
        writeln!(out, "  {:<14}{}", hindrance.name(), Time(waiting.total))?;
    }

    writeln!(out, "\nuse, from the first work to the last")?;
    let mut tracks: Vec<_> =
        model.tracks.iter().filter(|track| track.runs > 0 || track.role == Role::Worker).collect();
    tracks.sort_by_key(|track| (track.role, track.name.len(), &track.name));
    for track in tracks {
        let percent = 100.0 * track.busy as f64 / active.max(1) as f64;
        let (name, busy) = (printable(track.name.as_bytes()), Time(track.busy.into()));
        let unit = if track.role == Role::Stream { "steps" } else { "runs" };
        writeln!(out, "  {name:<24}{percent:>6.1}%  {busy} in {} {unit}", track.runs)?;
    }

    let mut longest: Vec<_> = model.runs.iter().filter(|run| run.is_critical).collect();
    writeln!(out, "\nthe longest of {} on the critical path", counted(longest.len(), "run"))?;
    longest.sort_by_key(|run| std::cmp::Reverse(run.work));
    for run in longest.into_iter().take(NAMED_IN_REPORTS) {
        let (time, name) = (Time(run.work.into()).to_string(), model.tasks[run.task].title());
        writeln!(out, "  {time:>10}  {}", printable(name.as_bytes()))?;
    }

    if !model.unfinished_runs.is_empty() {
        writeln!(out, "\nrunning at the end")?;
    }
    for run in model.unfinished_runs.iter().map(|&run| &model.runs[run]) {
        let (track, name) =
            (printable(model.tracks[run.track].name.as_bytes()), model.tasks[run.task].title());
        writeln!(out, "  {track:<24}{}", printable(name.as_bytes()))?;
    }
    Ok(())
}
