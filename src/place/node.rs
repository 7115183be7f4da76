//! What a task with arrays or a placement has besides its slot.
//!
//! It is made when a slot first has such a task, and serves all its later ones. So a handle of any age leads to a
//! lock, and under that to the handle of the task whose node it is now.

use std::cell::Cell;
use std::cmp::Reverse;
use std::ptr::NonNull;
use std::task::Waker;

use smallvec::SmallVec;

use super::budget::{ClaimId, Class, Rank, Share};
use super::choices::{Candidate, Choices};
use super::placement::Placement;
use super::requirement::Synchronization;
use super::streams::FlightSlot;
use crate::array::{Access, Extras, SpareExtras, Staging, Upload, Uses};
use crate::device::Device;
use crate::sync::{Arc, AtomicBool, AtomicU32, Lock, MutexGuard, Ordering::*};
use crate::sys::{clock, memory};
use crate::task::{Kind, Slot, Task};
use crate::tuning::EXTENSION_BATCH;

/// How far one run of a task has come. A continuation starts again from `Spawned`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Created,
    Spawned,
    Mapped,
    /// It has had its memory, which may since have been taken back.
    Reserved,
    Running,
    /// It waits, and has given back its runtime resources.
    Paused,
    /// Its body has returned, and its device work or that of its dependencies goes on.
    Lingering,
    Returned,
    #[default]
    Ended,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    #[default]
    Normal,
    /// A task that has started waits for it.
    Awaited,
    /// The work in flight waits for it, so it may start beyond the bound on that.
    Unbounded,
}

/// When a task gets its devices and its memory.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Timing {
    /// As soon as its dependencies have theirs.
    #[default]
    Early,
    /// A continuation holds nothing while it waits.
    WhenReady,
    /// When a worker takes it.
    AtStart,
}

/// A task's memory, or its runtime resources.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Reservation {
    #[default]
    None,
    /// It is queued, or held and can be taken back.
    Claimed(ClaimId),
    /// It is held for good. Only one that has overtaken another needs a claim.
    Firm(Option<ClaimId>),
}

/// Where a task's managed arrays are.
#[derive(Default)]
pub enum Data {
    #[default]
    Unpinned,
    /// Jobs are making room and copying, and have the pins meanwhile.
    Staging(Arc<Lock<Staging>>),
    Pinned,
}

/// One of a mapped task's devices.
pub struct MappedSlot {
    /// Among its node's choices, which the node keeps for as long as it has this.
    candidate: NonNull<Candidate>,
    /// What the task adds to the device's load.
    pub load: u32,
    /// What it reserves there, with its managed arrays.
    pub share: Share,
}

// SAFETY: it stands for a shared reference, and candidates are `Sync`.
unsafe impl Send for MappedSlot {}

impl MappedSlot {
    #[inline(always)]
    pub fn candidate(&self) -> &Candidate {
        // SAFETY: see the field.
        unsafe { self.candidate.as_ref() }
    }
}

/// What a data task is to do.
#[derive(Clone)]
pub struct Transfer {
    /// The task that uses the array.
    pub owner: Task,
    pub access: Access,
    pub device: Arc<Device>,
    /// The tasks that it was made to wait for.
    pub after: SmallVec<[Task; 4]>,
}

/// What most tasks do without. It is dropped with no lock held.
#[derive(Default)]
pub struct ColdFields {
    /// What a task that is made step by step has been given so far.
    pub placement: Option<Arc<Placement>>,
    pub given: Vec<Access>,
    pub declared: Vec<Access>,
    /// Its data tasks, and how often it has lost the devices that they were for.
    pub moves: Vec<Task>,
    pub unmappings: u32,
    pub transfer: Option<Transfer>,
    /// By slot, what its buffers take beyond its needs.
    pub excess: Vec<(usize, u64)>,
    /// Those of its inputs that were still on their way when it was staged.
    pub uploads: Vec<(u8, Upload)>,
    pub resumer: Option<Waker>,
}

#[repr(C)]
pub struct Node {
    pub task: Task,
    pub stage: Stage,
    pub urgency: Urgency,
    pub timing: Timing,
    /// The library calls its body, so it can take streams.
    pub has_context: bool,
    /// It was continued with nothing to wait for.
    pub yields: bool,
    pub synchronization: Synchronization,
    pub cold: Option<Box<ColdFields>>,
    pub extras: Option<Box<Extras>>,
    /// Most tasks that are not planned touch nothing beyond the start of these.
    pub uses: Uses,
    pub spare_extras: SpareExtras,
    /// None if it is not planned.
    pub choices: Option<Arc<Choices>>,
    /// Those of its extension.
    waits: &'static Waits,
    /// Empty unless it has choices.
    pub slots: Vec<MappedSlot>,
    pub memory: Reservation,
    /// Compute units, copy engines and a place for work in flight.
    pub runtime: Reservation,
    /// Orders it among the tasks of its priority. 0 until that matters.
    pub arrival: u64,
    pub data: Data,
    pub flight: FlightSlot,
    /// With its data tasks. Some may have ended.
    pub dependencies: Vec<Task>,
}

/// For a task that listens, how many of its dependencies have yet to reach each milestone. Dependencies count them
/// down with no lock, and whoever takes one to 0 has the task advance. They are read under the node's lock.
pub struct Waits {
    pub mapped: AtomicU32,
    pub reserved: AtomicU32,
    pub released: AtomicU32,
    /// The same as `released`, for its own data tasks.
    pub moves: AtomicU32,
    pub ended: AtomicU32,
    /// It fetches some input as soon as the writers of that have ended.
    pub inputs: AtomicBool,
}

impl Waits {
    const fn new() -> Self {
        let [mapped, reserved, released, moves, ended] = [const { AtomicU32::new(0) }; 5];
        Self { mapped, reserved, released, moves, ended, inputs: AtomicBool::new(false) }
    }
}

#[repr(C, align(64))]
pub struct Extension {
    /// Taken after the lock of the host workers, and before those of arrays, devices and records.
    node: Lock<Node>,
    pub waits: Waits,
}

impl Extension {
    #[inline(always)]
    pub fn existing(slot: &Slot) -> Option<&'static Self> {
        // SAFETY: only `Self::new` sets the pointer, to a value that is never freed.
        unsafe { slot.extension().load(Acquire).cast::<Self>().as_ref() }
    }

    #[inline(always)]
    pub fn of(slot: &Slot) -> &'static Self {
        Self::existing(slot).unwrap_or_else(|| Self::new(slot))
    }

    #[cold]
    fn new(slot: &Slot) -> &'static Self {
        thread_local!(static UNUSED: Cell<&'static [Extension]> = const { Cell::new(&[]) });
        let unused = Some(UNUSED.get()).filter(|unused| !unused.is_empty()).unwrap_or_else(Self::batch);
        let new = unused.as_ptr().cast_mut().cast();
        let is_taken = slot.extension().compare_exchange(std::ptr::null_mut(), new, AcqRel, Acquire).is_ok();
        UNUSED.set(&unused[is_taken.into()..]);
        Self::of(slot)
    }

    /// One allocation for several, since an aligned one is slow and leaves holes in the heap.
    fn batch() -> &'static [Self] {
        static UNSET: Waits = Waits::new();
        let vacant = |_| Self { node: Lock::new(Node::vacant(&UNSET)), waits: Waits::new() };
        let batch: &'static [Self] = (0..EXTENSION_BATCH).map(vacant).collect::<Vec<_>>().leak();
        batch.iter().for_each(|extension| extension.node.lock().waits = &extension.waits);
        batch
    }
}

/// Starts to fetch the node in a slot, whose task will soon need it: all of it if that `is_planned`.
#[inline(always)]
pub fn prefetch(slot: &Slot, is_planned: bool) {
    const { assert!(size_of::<Extension>() <= 2 * memory::PREFETCHED_BYTES + 64) };
    // A null pointer is as harmless to prefetch as any.
    let start = slot.extension().load(Relaxed);
    memory::prefetch_lines_for_write::<0>(start);
    if is_planned {
        memory::prefetch_lines_for_write::<1>(start);
    }
}

pub type NodeGuard = MutexGuard<'static, Node>;

impl Node {
    fn vacant(waits: &'static Waits) -> Self {
        let (stage, urgency, timing, has_context, yields, choices, cold, uses) = Default::default();
        let (slots, memory, runtime, arrival, data, flight, dependencies) = Default::default();
        let (extras, spare_extras) = Default::default();
        Self {
            task: Task::from_raw(0),
            synchronization: Synchronization::None,
            stage,
            urgency,
            timing,
            has_context,
            yields,
            choices,
            cold,
            extras,
            spare_extras,
            waits,
            uses,
            slots,
            memory,
            runtime,
            arrival,
            data,
            flight,
            dependencies,
        }
    }

    /// Locks the node of a task's slot, whichever task it is serving.
    #[inline(always)]
    pub fn of_slot(task: Task) -> NodeGuard {
        Self::in_slot(task.slot())
    }

    #[inline(always)]
    pub fn in_slot(slot: &Slot) -> NodeGuard {
        Extension::of(slot).node.lock()
    }

    /// Locks the node of a task, if it has one, even if the task has just ended.
    #[inline(always)]
    pub fn last_of(task: Task) -> Option<NodeGuard> {
        Some(Extension::existing(task.slot())?.node.lock()).filter(|node| node.task == task)
    }

    /// The same for a task that has not ended.
    #[inline(always)]
    pub fn of(task: Task) -> Option<NodeGuard> {
        Self::last_of(task).filter(|node| node.stage != Stage::Ended)
    }

    /// The nodes of all planned tasks, one at a time. This reads the whole slab.
    pub fn all() -> impl Iterator<Item = NodeGuard> {
        crate::task::unfinished().filter(|task| task.slot().kind().has(Kind::PLANNED)).filter_map(Self::of)
    }

    /// Makes this the node of `task`, unless it is.
    #[inline(always)]
    pub fn serve(&mut self, task: Task, stage: Stage) {
        if self.task != task || self.stage == Stage::Ended {
            (self.task, self.urgency) = (task, Urgency::Normal);
        }
        self.stage = stage;
    }

    /// Makes the task a planned one.
    #[inline(always)]
    pub fn plan(
        &mut self,
        choices: Arc<Choices>,
        synchronization: Synchronization,
        has_context: bool,
        timing: Timing,
    ) {
        assert!(self.slots.is_empty(), "a task that is mapped keeps its choices");
        (self.choices, self.synchronization, self.has_context) =
            (Some(choices), synchronization, has_context);
        (self.timing, self.yields) = (timing, false);
        self.arrive();
        self.waits.inputs.store(false, Relaxed);
        // The task before may have been cancelled before it had its data tasks.
        self.waits.moves.store(0, Relaxed);
    }

    /// Puts the task behind those of its priority that have been spawned or continued so far.
    #[inline(always)]
    pub fn arrive(&mut self) {
        self.arrival = if self.timing == Timing::AtStart { 0 } else { clock::stamp() };
    }

    #[inline(always)]
    pub fn waits(&self) -> &'static Waits {
        self.waits
    }

    #[inline(always)]
    pub fn forget_dependencies(&mut self) {
        const KEPT: usize = 16;
        self.dependencies.clear();
        self.dependencies.shrink_to(KEPT);
    }

    pub fn cold(&mut self) -> &mut ColdFields {
        self.cold.get_or_insert_default()
    }

    #[inline]
    pub fn declared(&self) -> &[Access] {
        self.cold.as_ref().map_or(&[], |cold| &cold.declared)
    }

    #[inline]
    pub fn is_data_task(&self) -> bool {
        self.cold.as_ref().is_some_and(|cold| cold.transfer.is_some())
    }

    /// Of a planned task.
    #[inline(always)]
    pub fn choices(&self) -> &Choices {
        self.choices.as_deref().expect("the task is planned")
    }

    /// Gives the task one more device, by its place among the choices, where its arrays take `array_bytes`.
    #[inline(always)]
    pub fn add_slot(&mut self, at: usize, load: u32, array_bytes: u64) -> &Candidate {
        let candidate = &self.choices.as_deref().expect("the task is planned").candidates[at];
        let is_in_flight = self.has_context
            && self.urgency != Urgency::Unbounded
            && (!candidate.is_host || self.synchronization != Synchronization::None);
        let memory_bytes = candidate.amounts.memory_bytes + candidate.array_bytes(array_bytes);
        let share = match self.is_data_task() {
            true => [0, 0, 1, is_in_flight.into()],
            false => [memory_bytes, candidate.amounts.vcus, 0, is_in_flight.into()],
        };
        self.slots.push(MappedSlot { candidate: candidate.into(), load, share });
        candidate
    }

    /// The place among its choices of the device in a slot.
    pub fn choice_in(&self, slot: usize) -> usize {
        let is_chosen = |candidate| std::ptr::eq(candidate, self.slots[slot].candidate());
        self.choices().candidates.iter().position(|it| is_chosen(it)).expect("it was among them")
    }

    /// By slot.
    pub fn devices(&self) -> impl Iterator<Item = &Arc<Device>> {
        self.slots.iter().map(|mapped| &mapped.candidate().device)
    }

    /// Whether the task has a device with memory of its own in this slot.
    pub fn is_on_device(&self, slot: u32) -> bool {
        self.slots.get(slot as usize).is_some_and(|mapped| mapped.candidate().device.has_own_memory())
    }

    /// Changes the extras of a mapped task, if it has any, given its uses and a function that gives the device in a slot.
    pub fn with_extras<'a, T>(
        &'a mut self,
        change: impl FnOnce(&mut Extras, &mut Uses, &dyn Fn(usize) -> &'a Device) -> T,
    ) -> Option<T> {
        let slots = &self.slots;
        Some(change(self.extras.as_mut()?, &mut self.uses, &|slot| &slots[slot].candidate().device))
    }

    /// The uses, beside a function that gives the device in a slot.
    #[inline(always)]
    pub fn uses_and_devices<'a>(&'a mut self) -> (&'a mut Uses, impl Fn(usize) -> &'a Device) {
        let slots = &self.slots[..];
        (&mut self.uses, move |slot: usize| &*slots[slot].candidate().device)
    }

    #[inline]
    pub fn rank(&mut self, class: Class) -> Rank {
        if self.arrival == 0 {
            self.arrival = clock::stamp();
        }
        Rank { class, priority: Reverse(self.task.priority()), arrival: self.arrival, owner: self.task }
    }
}
