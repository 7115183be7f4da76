//! A command buffer's states, and the checks of what is recorded in it.
//!
//! Commands own memory, kernels and the host's data, so none is dropped under the buffer's lock.

use std::fmt;
use std::sync::OnceLock;

use smallvec::SmallVec;

use super::program::{Action, Conditional, Program};
use super::recording::{Recording, check_depth};
use super::turns::Turns;
use super::{Barrier, Control, HostFunction, StreamTrace, cpu, cuda};
use crate::compiler::{Instruction, Scope};
use crate::device::{
    Architecture, Argument, Device, Facade, Geometry, Kernel, Memory, Operation, Region, Stream,
};
use crate::error::{Result, ensure, error};
use crate::sync::{Arc, Lock, MutexGuard};
use crate::sys::thread::this_thread;
use crate::task::expect_bytes;
use crate::tuning::ROOM_FOR_A_COMMAND;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Primary,
    /// It runs only inside another buffer.
    Nested,
    /// A nested buffer that is lent to a builder, this many conditionals deep.
    Part(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Create,
    Update,
    Finalized,
}

pub struct Buffer {
    device: Arc<Device>,
    mode: Mode,
    turns: Arc<Turns>,
    /// On a GPU. It outlasts an update that fails, so that later runs still wait for those in flight.
    shared: OnceLock<Arc<cuda::SharedState>>,
    inner: Lock<Inner>,
    pub facade: Facade,
}

#[derive(Default)]
struct Inner {
    recording: Option<Recording>,
    /// Before the program, whose code and memory it names.
    prepared: Option<Prepared>,
    /// The last finalized version.
    program: Option<Arc<Program>>,
    /// The threads that are in one of its builders.
    building: SmallVec<[usize; 2]>,
}

/// A program as a back end runs it.
#[derive(Clone)]
enum Prepared {
    Cpu(Arc<cpu::Executable>),
    Cuda(Arc<cuda::Executable>),
}

impl Inner {
    fn state(&self) -> State {
        match (&self.recording, &self.program) {
            (None, _) => State::Finalized,
            (_, None) => State::Create,
            _ => State::Update,
        }
    }

    fn is_building_here(&self) -> bool {
        !self.building.is_empty() && self.building.contains(&this_thread())
    }
}

impl Buffer {
    pub fn new(device: &Arc<Device>, mode: Mode) -> Result<Arc<Self>> {
        device.hardware()?;
        Ok(Arc::new(Self {
            device: device.clone(),
            mode,
            turns: Arc::default(),
            shared: OnceLock::new(),
            inner: Lock::new(Inner { recording: Some(Recording::default()), ..Inner::default() }),
            facade: Facade::default(),
        }))
    }

    pub fn device(&self) -> &Arc<Device> {
        &self.device
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn state(&self) -> State {
        self.inner.lock().state()
    }

    /// Locks the buffer for a change, which its own builders may not make.
    fn edit(&self, action: &str) -> Result<MutexGuard<'_, Inner>> {
        let inner = self.inner.lock();
        ensure!(
            !inner.is_building_here(),
            InvalidState,
            "cannot {action} {self} from its own builder; use the buffer or stream that the builder was given"
        );
        Ok(inner)
    }

    fn recording<'a>(&self, inner: &'a mut Inner) -> Result<&'a mut Recording> {
        let remedy = if self.mode == Mode::Primary { "begin an update first" } else { "record a new one" };
        let refusal = || error!(InvalidState, "cannot record in {self}, which is finalized; {remedy}");
        inner.recording.as_mut().ok_or_else(refusal)
    }

    fn add(&self, scope: u64, action: Action) -> Result<()> {
        let mut inner = self.edit("record in")?;
        let recording = self.recording(&mut inner)?;
        recording.admit(&action)?;
        recording.add(scope, action);
        Ok(())
    }

    /// Runs the host's code that makes a command, with no lock held, and adds the command.
    fn build(&self, scope: u64, make: impl FnOnce() -> Result<Action>) -> Result<()> {
        let mut inner = self.edit("record in")?;
        self.recording(&mut inner)?;
        inner.building.push(this_thread());
        drop(inner);
        let action = make();
        self.inner.lock().building.retain(|thread| *thread != this_thread());
        self.add(scope, action?)
    }

    pub fn barrier(&self, barrier: Barrier) -> Result<()> {
        self.recording(&mut *self.edit("record in")?)?.barrier(barrier)
    }

    pub fn launch(
        &self,
        scope: u64,
        kernel: &Arc<Kernel>,
        geometry: Geometry,
        arguments: &[Argument],
    ) -> Result<()> {
        self.add(scope, Action::Work(Operation::launch(&self.device, kernel, geometry, arguments)?))
    }

    pub fn instruction(
        &self,
        scope: u64,
        instruction: &Instruction,
        arguments: &Scope,
        geometry: Option<Geometry>,
    ) -> Result<()> {
        let bound = instruction.bind(arguments, geometry, &self.device)?;
        ensure!(
            bound.copies.is_empty(),
            InvalidArgument,
            "cannot record an instruction in {self} whose scope sets a __constant__ variable; record a copy to the \
             memory that tutti_instruction_get_variable gives"
        );
        let launch = Operation::launch(&self.device, &bound.kernel, bound.geometry, &bound.arguments())?;
        self.add(scope, Action::Work(launch.keeping(&bound.memories)))
    }

    pub fn copy(&self, scope: u64, ends: [(&Arc<Memory>, usize); 2], bytes: usize) -> Result<()> {
        for (memory, _) in ends {
            ensure!(
                memory.is_mapped_on(&self.device),
                InvalidArgument,
                "cannot record a copy in {self}: one end is {memory}; copy between devices on a stream"
            );
        }
        let [to, from] = ends.map(|(memory, offset)| Region::Memory(memory, offset));
        self.add(scope, Action::Work(Operation::copy(&self.device, to, from, bytes)?))
    }

    /// As [`Operation::fill`].
    pub fn fill(
        &self,
        scope: u64,
        target: (&Arc<Memory>, usize),
        pattern: (u64, u32),
        bytes: usize,
    ) -> Result<()> {
        self.add(scope, Action::Work(Operation::fill(&self.device, target, pattern, bytes)?))
    }

    pub fn call(&self, scope: u64, function: Arc<HostFunction>) -> Result<()> {
        self.add(scope, Action::Host(function))
    }

    /// Adds the commands that `nested` has now.
    pub fn nest(&self, scope: u64, nested: &Self) -> Result<()> {
        self.check_place("nest", nested, &nested.device)?;
        let inner = nested.inner.lock();
        ensure!(
            !std::ptr::eq(self, nested) && !inner.is_building_here(),
            InvalidArgument,
            "cannot nest {nested} in itself"
        );
        let program = match (&inner.recording, &inner.program) {
            (Some(recording), None) => recording.snapshot(),
            (None, Some(program)) => program.clone(),
            _ => {
                return Err(error!(
                    InvalidState,
                    "cannot nest {nested} during its update; finalize it first"
                ));
            }
        };
        drop(inner);
        self.add(scope, Action::Nested(program))
    }

    /// Adds the work that `function` enqueues on `stream`.
    pub fn capture(&self, scope: u64, stream: &Stream, function: impl FnOnce() -> Result<()>) -> Result<()> {
        self.check_place("capture", stream, stream.device())?;
        let function = || function().map_err(|why| why.context("the captured function failed"));
        self.build(scope, || StreamTrace::of(stream, function).map(|trace| Action::Traced(trace.traced)))
    }

    /// Adds what a stream of this device was given, as commands of their own where that is all known.
    pub fn add_trace(&self, scope: u64, trace: &StreamTrace) -> Result<()> {
        let Some(operations) = trace.operations() else {
            return self.add(scope, Action::Traced(trace.traced.clone()));
        };
        self.add_in_order(scope, operations)
    }

    /// Adds work that has been checked for a device whose work this buffer can do.
    pub fn add_in_order(&self, scope: u64, operations: &[Operation]) -> Result<()> {
        operations.iter().try_for_each(|operation| {
            self.add(scope, Action::Work(operation.clone()))?;
            self.barrier(Barrier::Among(&[scope]))
        })
    }

    /// Adds a branch or loop on the value at `offset`. `builder` records each of its parts, by number.
    pub fn conditional(
        &self,
        scope: u64,
        control: Control,
        (memory, offset): (Arc<Memory>, usize),
        builder: impl Fn(usize, &Arc<Self>) -> Result<()>,
    ) -> Result<()> {
        control.check(&self.device, &memory, offset)?;
        let depth = if let Mode::Part(depth) = self.mode { depth + 1 } else { 1 };
        check_depth(depth)?;
        let record_part = |index| {
            let part = Self::new(&self.device, Mode::Part(depth))?;
            builder(index, &part)
                .map_err(|why| why.context(format_args!("the builder of {} failed", control.part(index))))?;
            let mut inner = part.inner.lock();
            let program = inner.recording.take().map(Recording::finish).or_else(|| inner.program.take());
            program.ok_or_else(|| error!(Internal, "a builder's commands were lost"))
        };
        self.build(scope, || {
            let parts = (0..control.builders()).map(record_part).collect::<Result<_>>()?;
            Ok(Action::Test(Box::new(Conditional::new(control, memory, offset, parts))))
        })
    }

    fn check_place(&self, action: &str, other: &dyn fmt::Display, device: &Device) -> Result<()> {
        ensure!(
            device.place() == self.device.place(),
            InvalidArgument,
            "cannot {action} {other} in {self}; both must be of one device"
        );
        Ok(())
    }

    /// Ends the recording. If that fails in an update, the last version stays.
    pub fn finalize(&self) -> Result<()> {
        // Declared before the guard, so that it is dropped after it.
        let mut discarded = Inner::default();
        let mut inner = self.edit("finalize")?;
        let recording = inner.recording.take();
        let (program, scopes) =
            recording.ok_or_else(|| error!(InvalidState, "{self} is finalized already"))?.suspend();
        discarded.program = Some(program.clone());
        if let Some(what) = inner.program.as_ref().and_then(|last| program.difference(last)) {
            return Err(error!(
                InvalidArgument,
                "an update cannot change the structure of {self}: {what}. The last version stays; \
                 record a new buffer for the new structure"
            ));
        }
        if self.mode == Mode::Primary {
            discarded.prepared = inner.prepared.take();
            let prepared = self.prepare(&program, &mut discarded.prepared).map_err(|why| {
                inner.recording = inner.program.is_none().then(|| Recording::resume(&program, scopes));
                why.context(format_args!("cannot finalize {self}"))
            })?;
            inner.prepared = Some(prepared);
        }
        discarded.program = inner.program.replace(program);
        Ok(())
    }

    /// `last` is of no use afterwards, whatever the result.
    fn prepare(&self, program: &Arc<Program>, last: &mut Option<Prepared>) -> Result<Prepared> {
        expect_bytes(program.extent.commands * ROOM_FOR_A_COMMAND)?;
        Ok(match (self.device.architecture(), last) {
            (Architecture::Cpu, _) => Prepared::Cpu(cpu::Executable::new(program, &self.turns)),
            (_, Some(Prepared::Cuda(last))) => Prepared::Cuda(cuda::Executable::update(last, program)?),
            _ => Prepared::Cuda(cuda::Executable::new(self.shared()?, program)?),
        })
    }

    fn shared(&self) -> Result<Arc<cuda::SharedState>> {
        let shared = self
            .shared
            .get()
            .cloned()
            .map_or_else(|| cuda::SharedState::new(&self.device, &self.turns), Ok)?;
        Ok(self.shared.get_or_init(|| shared).clone())
    }

    pub fn begin_update(&self) -> Result<()> {
        let mut inner = self.edit("update")?;
        self.check_primary("update", "record a new one, and nest that in an update of the primary buffer")?;
        let last = self.finalized("update", &inner)?;
        inner.recording = Some(Recording::like(last));
        Ok(())
    }

    pub fn cancel_update(&self) -> Result<()> {
        let mut inner = self.edit("cancel the update of")?;
        ensure!(inner.state() == State::Update, InvalidState, "{self} is not being updated");
        let abandoned = inner.recording.take();
        drop(inner);
        drop(abandoned);
        Ok(())
    }

    pub fn submit(&self, stream: &Stream) -> Result<()> {
        self.submit_if(stream, Program::check_loans)
    }

    /// The same, for a caller that knows the arrays that it was lent to be where they were.
    pub fn replay(&self, stream: &Stream) -> Result<()> {
        self.submit_if(stream, |_| Ok(()))
    }

    fn submit_if(&self, stream: &Stream, check_loans: impl FnOnce(&Program) -> Result<()>) -> Result<()> {
        self.check_primary("submit", "nest it in a primary buffer")?;
        ensure!(
            stream.device().place() == self.device.place(),
            InvalidArgument,
            "cannot submit {self} to {stream}; use a stream of its own device"
        );
        let mut inner = self.inner.lock();
        let program = self.finalized("submit", &inner)?;
        check_loans(program).map_err(|why| {
            let remedy = "record or update the buffer in the task that submits it";
            error!(InvalidState, "cannot submit {self}: it names {}, so {remedy}", why.message())
        })?;
        let prepared = match &inner.prepared {
            Some(prepared) => prepared.clone(),
            // A failed update has used it up.
            None => {
                let prepared = self.prepare(program, &mut None)?;
                inner.prepared.insert(prepared).clone()
            }
        };
        drop(inner);
        match prepared {
            Prepared::Cpu(executable) => stream.enqueue_replay(executable),
            Prepared::Cuda(executable) => executable.submit(stream),
        }
    }

    fn check_primary(&self, action: &str, remedy: &str) -> Result<()> {
        ensure!(self.mode == Mode::Primary, InvalidState, "cannot {action} {self}; {remedy}");
        Ok(())
    }

    fn finalized<'a>(&self, action: &str, inner: &'a Inner) -> Result<&'a Arc<Program>> {
        match (&inner.recording, &inner.program) {
            (None, Some(program)) => Ok(program),
            (_, None) => Err(error!(InvalidState, "cannot {action} {self} before it is finalized")),
            _ => {
                Err(error!(InvalidState, "cannot {action} {self} during an update; finalize or cancel that"))
            }
        }
    }
}

impl fmt::Display for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = if self.mode == Mode::Primary { "" } else { "nested " };
        write!(f, "a {kind}command buffer of {}", self.device)
    }
}
