//! Replaying the tasks of a part, and the copies between them, as command buffers.
//!
//! Each body is called with a stream that only notes its work. They are called again, and the buffers updated, when the
//! arrays have moved or the host has asked for it.

use std::sync::OnceLock;

use smallvec::SmallVec;

use super::host::Failure;
use super::outline::{Outline, Resources};
use super::recorded::Recording;
use super::segments::{Action, Segment, segments_of};
use crate::array::{Access, Array, Covering, Mode, Positions};
use crate::command::{self, Barrier, Buffer, Control, StreamTrace};
use crate::device::{Device, Mark, Memory, Operation, Stream};
use crate::error::{Error, Result};
use crate::executor::{Context, Executor, Failed, Local};
use crate::place::{self, Replayed};
use crate::sync::{Arc, Lock};
use crate::sys::thread::PerThread;
use crate::task::Task;
use crate::tsan;
use crate::tuning::{KEPT_GRAPH_LOOPS, ROUNDS_IN_A_LOOP};

/// Its runs never overlap.
pub struct CapturedPart {
    /// Its number in the outline.
    part: usize,
    segments: Vec<Segment>,
    /// It is taken out while in use.
    state: Lock<Option<Box<State>>>,
}

/// What a part is captured from.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub recording: &'a Recording,
    pub outline: &'a Outline,
    /// How often the graph has been refreshed.
    pub refreshes: u64,
}

struct State {
    /// The bodies', by slot. They have the values that those keep there, such as a library's handle and its workspace.
    streams: Vec<Arc<Stream>>,
    /// Where the arrays were, and how often the graph had been refreshed, when the work was captured.
    captured: Option<(Positions, u64)>,
    /// By segment.
    commands: Vec<Commands>,
    /// The driver has refused this work in a loop.
    cannot_loop: bool,
}

/// The work of a segment.
struct Commands {
    device: Arc<Device>,
    /// That of each step, with the earlier ones that it waits for.
    steps: Vec<(Work, Vec<u64>)>,
    /// The one used last is last.
    buffers: Vec<Kept>,
}

enum Work {
    Body(Option<StreamTrace>),
    Copy(Vec<Operation>),
}

struct Kept {
    rounds: i32,
    /// The address of the byte that ends the loop.
    until: Option<usize>,
    buffer: Arc<Buffer>,
    is_current: bool,
}

/// Why a part's work was not enqueued.
pub enum Refusal {
    Body(Failure),
    Library(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Library(error)
    }
}

impl CapturedPart {
    pub fn new(outline: &Outline, part: usize) -> Self {
        let segments = segments_of(&outline.nodes, &outline.parts[part], &outline.resources[part]);
        Self { part, segments, state: Lock::default() }
    }

    /// Enqueues up to `rounds` in the body of the part's task. Returns how many, counting those that `until` will skip.
    pub fn enqueue(
        &self,
        context: &Context,
        source: Source,
        (rounds, until): (u64, Option<&Arc<Array>>),
    ) -> std::result::Result<u64, Refusal> {
        let (task, resources) = (context.task(), &source.outline.resources[self.part]);
        let earlier = self.state.lock().take();
        let mut state = earlier.map_or_else(|| self.new_state(resources, &Executor::of_task(task)?), Ok)?;
        let is_current = |(positions, refreshes): &(Positions, u64)| {
            *refreshes == source.refreshes && place::with_uses(task, |uses| uses.are_at(positions))
        };
        let captured = match state.captured.as_ref().is_some_and(is_current) {
            true => Ok(()),
            false => self.capture(&mut state, task, source),
        };
        let outcome =
            captured.and_then(|()| Ok(self.submit(&mut state, context, resources, (rounds, until))?));
        *self.state.lock() = Some(state);
        outcome
    }

    fn new_state(
        &self,
        Resources { devices, .. }: &Resources,
        executor: &Arc<Executor>,
    ) -> Result<Box<State>> {
        let streams = devices.iter().map(|device| Stream::new(device, executor)).collect::<Result<_>>()?;
        let commands = self.segments.iter().map(|segment| Commands {
            device: devices[segment.slot as usize].clone(),
            steps: Vec::new(),
            buffers: Vec::new(),
        });
        Ok(Box::new(State { streams, captured: None, commands: commands.collect(), cannot_loop: false }))
    }

    fn capture(&self, state: &mut State, task: Task, source: Source) -> std::result::Result<(), Refusal> {
        let (members, resources) = (&source.outline.parts[self.part], &source.outline.resources[self.part]);
        let uses = place::with_uses(task, Clone::clone);
        let (positions, covering) = (uses.positions(), Covering::new(uses));
        state.captured = None;
        for (segment, commands) in self.segments.iter().zip(&mut state.commands) {
            let _current = state.streams[segment.slot as usize].enter()?;
            let mut last_in_turn = vec![None; state.streams.len()];
            commands.steps.clear();
            commands.buffers.iter_mut().for_each(|kept| kept.is_current = false);
            for (place, step) in (0..).zip(&segment.steps) {
                let mut after = step.after.clone();
                let work = match step.action {
                    Action::Copy(route) => {
                        let route = &resources.routing.routes[route as usize];
                        let copier = resources.copier_first(route.from, route.to)[0];
                        Work::Copy(route.operations(&covering, &resources.devices[copier as usize])?)
                    }
                    Action::Task(at) => {
                        let (member, (slot, memory_slot)) =
                            (members[at as usize], resources.slots[at as usize]);
                        let (slot, node) = (slot as usize, &source.outline.nodes[member as usize]);
                        let uses = covering.uses_of(&node.accesses, memory_slot);
                        let replayed =
                            Replayed { uses: &uses, stream: &OnceLock::from(state.streams[slot].clone()) };
                        let trace = trace_body(source.recording, member, &replayed, task)
                            .map_err(|failed| Refusal::Body((member, failed)))?;
                        let lacks_vcus = resources.amounts[slot].vcus
                            > resources.devices[slot].capacity().vcus
                            && node.site.as_ref().is_some_and(|site| site.amounts.vcus > 0);
                        if lacks_vcus || trace.as_ref().is_some_and(StreamTrace::uses_values) {
                            after.extend(last_in_turn[slot].replace(place));
                        }
                        Work::Body(trace)
                    }
                };
                commands.steps.push((work, after));
            }
        }
        state.captured = Some((positions, source.refreshes));
        Ok(())
    }

    fn submit(
        &self,
        state: &mut State,
        context: &Context,
        resources: &Resources,
        (rounds, until): (u64, Option<&Arc<Array>>),
    ) -> Result<u64> {
        let slots = 0..resources.devices.len() as u32;
        let streams = slots.map(|slot| place::stream(context, slot)).collect::<Result<SmallVec<[_; 2]>>>()?;
        let ([fewest, most], first) = (ROUNDS_IN_A_LOOP, &streams[self.segments[0].slot as usize]);
        join(&streams)?;
        if let [only] = &mut state.commands[..]
            && !state.cannot_loop
            && rounds >= if until.is_some() { 2 } else { fewest }
        {
            let flag = until.and_then(|flag| address_of(flag, context.task(), resources));
            match only.buffer(rounds.min(most) as i32, flag) {
                Ok(buffer) => {
                    return buffer.replay(first).and_then(|()| join(&streams)).map(|()| rounds.min(most));
                }
                // The host can do the same, round by round.
                Err(_) => state.cannot_loop = true,
            }
        }
        let buffers = state.commands.iter_mut().map(|commands| commands.buffer(1, None));
        let (buffers, mut ends) = (buffers.collect::<Result<SmallVec<[_; 2]>>>()?, Vec::<Mark>::new());
        let rounds = if until.is_some() { 1 } else { rounds.min(most) };
        for _ in 0..rounds {
            ends.clear();
            for (Segment { slot, after, .. }, buffer) in self.segments.iter().zip(&buffers) {
                let stream = &streams[*slot as usize];
                after.iter().try_for_each(|&earlier| stream.wait(&ends[earlier as usize]))?;
                buffer.replay(stream)?;
                ends.extend((buffers.len() > 1).then(|| stream.mark()).transpose()?);
            }
            join(&streams)?;
        }
        Ok(rounds)
    }
}

/// Calls a recorded task's body, if it has one, in the body of `task`.
fn trace_body(
    recording: &Recording,
    member: u32,
    replayed: &Replayed,
    task: Task,
) -> std::result::Result<Option<StreamTrace>, Box<Failed>> {
    let (closure, mut outcome) = (&recording.tasks[member as usize].closure, Ok(()));
    let trace = closure.body.zip(replayed.stream.get()).map(|(body, stream)| {
        StreamTrace::of(stream, || {
            // SAFETY: they were recorded together, and `task` is running on this thread.
            outcome = tsan::call_host(|| unsafe { replayed.call(Local::get(), task, (body, closure.arg())) });
            Ok(())
        })
    });
    outcome.and(trace.transpose().map_err(|why| Failed::because(&why)))
}

/// Has each stream wait for the work that the others have so far.
fn join(streams: &[Arc<Stream>]) -> Result<()> {
    if streams.len() > 1 {
        let marks = streams.iter().map(|stream| stream.mark()).collect::<Result<SmallVec<[_; 4]>>>()?;
        for (own, stream) in streams.iter().enumerate() {
            marks[..own].iter().chain(&marks[own + 1..]).try_for_each(|mark| stream.wait(mark))?;
        }
    }
    Ok(())
}

/// Where a round leaves the byte that ends a run.
fn address_of(flag: &Arc<Array>, task: Task, resources: &Resources) -> Option<usize> {
    let slot = resources.routing.accesses.iter().find(|access| access.writes_all_of(flag))?.slot;
    let covering = Covering::new(place::with_uses(task, Clone::clone));
    let uses = covering.uses_of(&[Access { array: flag.clone(), mode: Mode::In, slot: 0 }], slot);
    uses.locate(0).map(|location| location.address)
}

impl Commands {
    /// The buffer that does the steps so many times: one that was kept, updated if need be, or else a new one.
    fn buffer(&mut self, rounds: i32, until: Option<usize>) -> Result<Arc<Buffer>> {
        let is_alike = |kept: &Kept| (kept.rounds, kept.until.is_some()) == (rounds, until.is_some());
        let kept = self.buffers.iter().position(is_alike).map(|at| self.buffers.remove(at));
        let fill = |buffer: Arc<Buffer>| {
            self.record(&buffer, rounds, until).and_then(|()| buffer.finalize()).map(|()| buffer)
        };
        // A body may have enqueued other kinds of work than before, which no update allows.
        let updated = kept.and_then(|kept| match kept.is_current && kept.until == until {
            true => Some(kept.buffer),
            false => kept.buffer.begin_update().and_then(|()| fill(kept.buffer)).ok(),
        });
        let buffer = updated.map_or_else(|| fill(Buffer::new(&self.device, command::Mode::Primary)?), Ok)?;
        if self.buffers.len() == KEPT_GRAPH_LOOPS {
            self.buffers.remove(0);
        }
        self.buffers.push(Kept { rounds, until, buffer: buffer.clone(), is_current: true });
        Ok(buffer)
    }

    fn record(&self, buffer: &Buffer, rounds: i32, until: Option<usize>) -> Result<()> {
        if rounds == 1 {
            // Each step has a scope of its own.
            return (0..).zip(&self.steps).try_for_each(|(scope, (work, after))| {
                buffer.barrier(Barrier::After { earlier: after, to: scope })?;
                match work {
                    Work::Body(trace) => trace.iter().try_for_each(|trace| buffer.add_trace(scope, trace)),
                    Work::Copy(rows) => buffer.add_in_order(scope, rows),
                }
            });
        }
        let (device, round) = (&self.device, Buffer::new(&self.device, command::Mode::Nested)?);
        self.record(&round, 1, None).and_then(|()| round.finalize())?;
        let counter = loop_counter(device)?;
        buffer.conditional(0, Control::For(rounds), (counter.clone(), 0), |_, body| {
            body.nest(0, &round)?;
            let Some(address) = until else { return Ok(()) };
            // SAFETY: the buffer is submitted only by a task that has the array there.
            let flag = unsafe { Memory::borrow(device, address, 1, false) }?;
            // The loop ends when its counter has come to the bound.
            body.conditional(0, Control::If, (flag, 0), |_, last| {
                last.fill(0, (&counter, 0), (rounds as u64, 4), 4)
            })
        })
    }
}

/// An `i32` on a device, which does not count against a capacity that arrays may need in full.
fn loop_counter(device: &Arc<Device>) -> Result<Arc<Memory>> {
    let real = Device::discover(device.architecture(), if device.is_gpu() { device.ordinal() } else { 0 })?;
    let memory = Memory::allocate(&real, size_of::<i32>(), false)?;
    // SAFETY: the bytes are that memory's, on the hardware behind the device.
    Ok(unsafe { Memory::within(memory.clone(), device, memory.address(), memory.size()) })
}
