//! Chrome's trace-event JSON, which Perfetto opens. Each event has a line to itself.

use std::fmt::{self, Write as _};
use std::io::{self, Write};
use std::ops::Range;

use super::Out;
use crate::trace::event::{Flavor, Hindrance, Outcome};
use crate::trace::model::{Model, Relation, Run, Slice, Totals};

pub fn timeline(model: &Model, out: &mut Out) -> io::Result<()> {
    let Totals { tasks, edges, dropped_events, elapsed, work, span, copied_bytes, carried_bytes } =
        model.totals;
    let process = std::process::id();
    write!(
        out,
        "{{\"displayTimeUnit\":\"ns\",\"otherData\":{{\"tasks\":{tasks},\"edges\":{edges},\
         \"dropped_events\":{dropped_events},\"elapsed_ns\":{elapsed},\"work_ns\":{work},\"span_ns\":{span},\
         \"copied_bytes\":{copied_bytes},\"data_task_bytes\":{carried_bytes}}},\"traceEvents\":[\n\
         {{\"ph\":\"M\",\"pid\":{process},\"tid\":0,\"name\":\"process_name\",\"args\":{{\"name\":\"Tutti\"}}}}"
    )?;

    // Viewers sort tracks by their ids.
    let mut order: Vec<_> = (0..model.tracks.len()).collect();
    order.sort_by_key(|&at| (model.tracks[at].role, model.tracks[at].name.len(), &model.tracks[at].name));
    let mut places = vec![String::new(); order.len()];
    for (rank, &at) in order.iter().enumerate() {
        // A thread whose id is the process's would be taken for its main thread.
        places[at] = format!("\"pid\":{process},\"tid\":{}", process as usize + 1 + rank);
        let (place, name) = (&places[at], Quoted(&model.tracks[at].name));
        write!(out, ",\n{{\"ph\":\"M\",{place},\"name\":\"thread_name\",\"args\":{{\"name\":{name}}}}}")?;
    }

    model.runs.iter().try_for_each(|run| write_run(model, run, &places[run.track], out))?;
    model.slices.iter().try_for_each(|slice| write_slice(slice, &places[slice.track], out))?;
    write_arrows(model, &places, out)?;
    write_counters(model, process, out)?;
    if dropped_events > 0 {
        write!(
            out,
            ",\n{{\"ph\":\"i\",\"s\":\"g\",\"pid\":{process},\"tid\":0,\"ts\":{},\"cat\":\"mark\",\
             \"name\":\"the trace is full: {dropped_events} later events were dropped\"}}",
            Micros(elapsed)
        )?;
    }
    out.write_all(b"\n]}\n")
}

/// Leaves the event open for its arguments.
fn begin_slice(place: &str, time: &Range<u64>, category: &str, name: &str, out: &mut Out) -> io::Result<()> {
    match time.end - time.start {
        0 => write!(out, ",\n{{\"ph\":\"i\",\"s\":\"t\",{place},\"ts\":{}", Micros(time.start)),
        length => {
            write!(out, ",\n{{\"ph\":\"X\",{place},\"ts\":{},\"dur\":{}", Micros(time.start), Micros(length))
        }
    }?;
    write!(out, ",\"cat\":\"{category}\",\"name\":{}", Quoted(name))
}

fn write_run(model: &Model, run: &Run, place: &str, out: &mut Out) -> io::Result<()> {
    let task = &model.tasks[run.task];
    let category = match (task.flavor, task.bytes) {
        (Flavor::Job, _) => "job",
        (_, Some(_)) => "data",
        (_, None) => "task",
    };
    begin_slice(place, &run.time, category, &task.title(), out)?;
    write!(out, ",\"args\":{{\"task\":\"{:#x}\"", task.handle)?;
    for (hindrance, &waited) in Hindrance::ALL.iter().zip(&run.waited).filter(|(_, waited)| **waited > 0) {
        write!(out, ",\"waited_for_{}_us\":{}", hindrance.name(), Micros(waited))?;
    }
    if let Some(bytes) = task.bytes {
        write!(out, ",\"bytes\":{bytes}")?;
    }
    if run.is_critical {
        out.write_all(b",\"critical\":true")?;
    }
    if task.outcome != Outcome::Succeeded {
        write!(out, ",\"outcome\":\"{}\"", task.outcome.name())?;
    }
    if !task.message.is_empty() {
        write!(out, ",\"message\":{}", Quoted(&String::from_utf8_lossy(task.message)))?;
    }
    out.write_all(b"}}")
}

fn write_slice(slice: &Slice, place: &str, out: &mut Out) -> io::Result<()> {
    begin_slice(place, &slice.time, slice.category, &String::from_utf8_lossy(slice.name), out)?;
    if slice.bytes > 0 {
        write!(out, ",\"args\":{{\"bytes\":{}}}", slice.bytes)?;
    }
    out.write_all(b"}")
}

/// Each end of an arrow binds to the innermost slice at its time.
fn write_arrows(model: &Model, places: &[String], out: &mut Out) -> io::Result<()> {
    let edges = model
        .edges
        .iter()
        .filter(|edge| matches!(edge.relation, Relation::Dependency | Relation::Continuation));
    for (id, edge) in (1_u64..).zip(edges) {
        let (from, to) = (&model.runs[edge.from], &model.runs[edge.to]);
        let start = from.time.end.saturating_sub(1).min(to.time.start);
        if from.time.contains(&start) && !to.time.is_empty() {
            for (phase, run, time) in [("\"s\"", from, start), ("\"f\",\"bp\":\"e\"", to, to.time.start)] {
                let (place, time) = (&places[run.track], Micros(time));
                write!(
                    out,
                    ",\n{{\"ph\":{phase},{place},\"ts\":{time},\"cat\":\"edge\",\"name\":\"edge\",\"id\":{id}}}"
                )?;
            }
        }
    }
    Ok(())
}

fn write_counters(model: &Model, process: u32, out: &mut Out) -> io::Result<()> {
    let period = model.period();
    for (hindrance, waiting) in Hindrance::ALL.iter().zip(&model.waiting) {
        let mut shown = None;
        for (sample, mean) in (0..).zip(waiting.means(period)) {
            if shown.replace(mean) != Some(mean) {
                write!(
                    out,
                    ",\n{{\"ph\":\"C\",\"pid\":{process},\"tid\":0,\"ts\":{},\"name\":\"waiting for {}\",\
                     \"args\":{{\"tasks\":{mean:.3}}}}}",
                    Micros(sample * period),
                    hindrance.name()
                )?;
            }
        }
    }
    Ok(())
}

/// Nanoseconds, as the format's microseconds.
struct Micros(u64);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// A JSON string.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_char('"')?;
        for letter in self.0.chars() {
            match letter {
                '"' | '\\' => write!(f, "\\{letter}"),
                _ if letter.is_control() => write!(f, "\\u{:04x}", letter as u32),
                _ => f.write_char(letter),
            }?;
        }
        f.write_char('"')
    }
}
