//! Goes through a log's events in the order of their times, and builds the [`Model`].
//!
//! A trace can start and end anywhere, so any event may lack those that would come before or after it.

mod runs;
mod state;
mod tracks;

use rustc_hash::FxHashMap;

use self::state::{Frame, Key, Replay};
use super::event::{Event, Flavor, Hindrance, Outcome, Tag};
use super::format::Recording;
use super::model::{Model, Role, Slice};

pub fn replay<'a>(log: &Recording<'a>) -> Model<'a> {
    let (present, tick) = (log.present, log.tick);
    let (end, nanoseconds) = (present.min(log.full_at), |ticks| (ticks as f64 * tick) as u64);
    let mut replay = Replay::default();
    replay.model.process = log.process;
    let totals = &mut replay.model.totals;
    (totals.elapsed, totals.dropped_events) = (nanoseconds(end), log.dropped);

    let (mut events, mut latest) = (Vec::new(), FxHashMap::<u32, u64>::default());
    for &(thread, mut words) in &log.chunks {
        let latest = latest.entry(thread).or_default();
        while !words.is_empty() {
            let (ticks, event) = Event::decode(words);
            let (own, rest) = words.split_at(event.words());
            if ticks <= end {
                // Viewers nest slices and bind arrows by time, so no two events of a thread share one.
                *latest = nanoseconds(ticks).max(*latest + 2);
                events.push((*latest, thread, own));
            } else if ticks <= present {
                totals.dropped_events = totals.dropped_events.saturating_add(1);
            }
            words = rest;
        }
    }
    totals.elapsed = latest.into_values().fold(totals.elapsed, u64::max) + 2;
    events.sort_by_key(|&(time, ..)| time);
    for (time, thread, words) in events {
        replay.now = time;
        replay.apply(thread, Event::decode(words).1);
    }
    replay.now = replay.model.totals.elapsed;
    replay.close_tracks();
    replay.close_tasks();
    replay.model
}

impl<'a> Replay<'a> {
    fn apply(&mut self, thread: u32, event: Event<'a>) {
        let Event { tag, subject, detail, value, list, text } = event;
        match tag {
            Tag::Thread => self.name_thread(subject as u32, text, detail != 0),
            Tag::Spawned => self.spawn(subject, value, Flavor::ALL[detail as usize], text, list),
            Tag::Depends => self.add_dependencies(subject, list),
            Tag::Hindered => self.hinder(subject, Hindrance::ALL[detail as usize]),
            Tag::Carries => self.carry(subject, value),
            Tag::Began => {
                let (track, task) = (self.track(Key::Thread(thread)), self.task(subject));
                self.pause_innermost(track, true);
                self.begin(task, track);
                self.lanes[track].frames.push(Frame::Body { task });
            }
            Tag::Returned | Tag::SpanEnded => {
                let track = self.track(Key::Thread(thread));
                // The beginning may have come before the trace's.
                let is_body = |frame: &mut Frame| matches!(frame, Frame::Body { .. });
                if let Some(frame) =
                    self.lanes[track].frames.pop_if(|top| is_body(top) == (tag == Tag::Returned))
                {
                    self.leave(track, frame);
                }
            }
            Tag::Assigned => {
                let (track, task) = (self.track(Key::HostWorker(value)), self.task(subject));
                self.begin(task, track);
            }
            Tag::HandedBack => {
                let task = self.task(subject);
                self.stop(task);
            }
            Tag::Blocked => {
                let task = self.by_handle.get(&subject).copied();
                task.inspect(|&task| self.pause(task, true));
                self.enter(thread, ("wait", b"blocked"), 0, task);
            }
            Tag::Copying => self.enter(thread, ("copy", b"copy"), subject, None),
            Tag::Awaited => self.join(subject, value),
            Tag::Ended => self.end(subject, Outcome::ALL[detail as usize], text),
            Tag::StepBegan | Tag::StepTook => self.add_step(&event),
            Tag::StepEnded => self.end_step(subject),
            Tag::Mark => {
                let track = self.track(Key::Thread(thread));
                self.add_slice(track, ("mark", text), 0);
            }
        }
    }

    /// One that begins now and is empty so far.
    fn add_slice(&mut self, track: usize, (category, name): (&'static str, &'a [u8]), bytes: u64) -> usize {
        self.model.totals.copied_bytes = self.model.totals.copied_bytes.saturating_add(bytes);
        self.model.slices.push(Slice { track, category, name, time: self.now..self.now, bytes });
        self.model.slices.len() - 1
    }

    fn enter(&mut self, thread: u32, title: (&'static str, &'a [u8]), bytes: u64, blocks: Option<usize>) {
        let track = self.track(Key::Thread(thread));
        let slice = self.add_slice(track, title, bytes);
        self.lanes[track].frames.push(Frame::Slice { slice, blocks });
    }

    fn leave(&mut self, track: usize, frame: Frame) {
        match frame {
            Frame::Body { task } => {
                self.stop(task);
                self.pause_innermost(track, false);
            }
            Frame::Slice { slice, blocks } => {
                self.model.slices[slice].time.end = self.now;
                blocks.inspect(|&task| self.pause(task, false));
            }
        }
    }

    /// A body that runs another on its own stack does no work meanwhile.
    fn pause_innermost(&mut self, track: usize, paused: bool) {
        if let Some(&Frame::Body { task }) = self.lanes[track].frames.last() {
            self.pause(task, paused);
        }
    }

    fn name_thread(&mut self, thread: u32, name: &[u8], is_worker: bool) {
        let track = self.track(Key::Thread(thread));
        let track = &mut self.model.tracks[track];
        if track.role != Role::Worker {
            track.name = String::from_utf8_lossy(name).into();
            track.role = if is_worker { Role::Worker } else { Role::Thread };
        }
    }
}
