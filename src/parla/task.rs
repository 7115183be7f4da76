//! The counterpart of an `InnerTask`: its life, its state and its devices.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::AtomicI32;

use crossbeam_utils::atomic::AtomicCell;
use smallvec::SmallVec;

use super::array::Array;
use super::field::Field;
use super::request::{Request, Token, Tokens};
use crate::array;
use crate::device::Device;
use crate::error::{HostPointer, Result, ensure};
use crate::executor::{self, Wakers};
use crate::place::{self, Readiness, State};
use crate::sync::{Arc, AtomicBool, AtomicPtr, AtomicUsize, Lock, MutexGuard, Ordering::*};
use crate::task::Task;
use crate::tuning::MAX_NAME_BYTES;

pub struct TaskFields {
    pub py_task: Field<AtomicPtr<c_void>>,
    pub instance: Field<AtomicI32>,
}

/// What a worker uses comes first, in two cache lines.
#[repr(C)]
pub struct Node {
    /// Room for what the `InnerTask` points to, so that a task takes one allocation.
    pub handle: AtomicCell<[u64; 3]>,
    pub(super) task: Task,
    /// The `InnerTask`, until the host deletes it. It changes under the lock.
    host: AtomicPtr<c_void>,
    /// The thread that has cleaned it up and has not waited since, or 0.
    pub(super) finisher: AtomicUsize,
    /// From its spawn on.
    pub(super) request: OnceLock<Arc<Request>>,
    /// The planner made the task, so it is not this node's to cancel or release.
    pub(super) is_transfer: bool,
    /// This instance has been given a worker.
    is_launched: AtomicBool,
    pub(super) is_continued: AtomicBool,
    /// It has been given an event or a stream.
    pub(super) has_handles: AtomicBool,
    inner: Lock<Inner>,
}

#[derive(Default)]
#[repr(C)]
pub(super) struct Inner {
    /// The host has spawned it, with success or not.
    pub spawned: bool,
    extras: Option<Box<Extras>>,
    fields: Option<TaskFields>,
    pub tokens: Tokens,
    pub links: Links,
}

/// What most tasks do without.
#[derive(Default)]
pub(super) struct Extras {
    /// With the mode and slot as the host gave them.
    pub arrays: Vec<(Arc<array::Array>, i32, i32)>,
    /// Where it was last launched, if there was a choice.
    pub devices: SmallVec<[Arc<Device>; 2]>,
    pub events: Vec<usize>,
    pub streams: Vec<usize>,
    pub manual: Manual,
    /// Continuations that wait for `finisher` to be cleared.
    pub awaiters: Wakers,
}

pub(super) type Nodes = SmallVec<[Arc<Node>; 2]>;

#[derive(Default)]
pub(super) struct Links {
    pub queued: Nodes,
    /// Each with the state that it had been given by hand when it was added.
    pub dependencies: SmallVec<[(Arc<Node>, State); 2]>,
    pub dependents: Nodes,
    /// No more dependencies are expected.
    pub processed: bool,
    /// The statuses that the task has been reported to reach, as a bit for each.
    pub reported: u32,
}

/// What the host has said about a task that is not spawned.
#[derive(Clone, Copy, Default)]
pub(super) struct Manual {
    pub state: State,
    pub status: Readiness,
    /// What its dependents have been told.
    pub announced: State,
    /// By status, how many dependencies it has been told have come far enough.
    pub credits: [i32; 6],
}

impl Links {
    pub fn dependencies(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.dependencies.iter().map(|(node, _)| node)
    }

    pub fn has_waiting_dependents(&self) -> bool {
        self.dependents.iter().any(|node| node.lock().spawned && node.task.is_unfinished())
    }
}

impl Inner {
    pub fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub fn existing_extras(&mut self) -> Option<&mut Extras> {
        self.extras.as_deref_mut()
    }

    pub fn manual(&self) -> Manual {
        self.extras.as_ref().map(|extras| extras.manual).unwrap_or_default()
    }
}

impl Node {
    pub fn new() -> Result<Arc<Self>> {
        let task = executor::create()?;
        place::prefetch(task.slot(), true);
        Ok(Self::wrap(task, false))
    }

    pub(super) fn wrap(task: Task, is_transfer: bool) -> Arc<Self> {
        Arc::new(Self {
            handle: AtomicCell::default(),
            task,
            request: OnceLock::new(),
            is_transfer,
            is_launched: AtomicBool::new(false),
            host: AtomicPtr::default(),
            finisher: AtomicUsize::new(0),
            is_continued: AtomicBool::new(false),
            has_handles: AtomicBool::new(false),
            inner: Lock::default(),
        })
    }

    /// The node of a task that was spawned through one, unless the host has deleted it.
    pub(super) fn of(task: Task) -> Option<Arc<Self>> {
        let record = task.record()?;
        let node = record.host.get().cast_const().cast::<Self>();
        // SAFETY: `Scheduler::spawn` stored the pointer, and `delete` clears it under this lock before the
        // host's reference goes.
        (!node.is_null()).then(|| unsafe {
            Arc::increment_strong_count(node);
            Arc::from_raw(node)
        })
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock()
    }

    pub fn bind(&self, host: HostPointer, fields: TaskFields) {
        let mut inner = self.lock();
        inner.fields = Some(fields);
        self.host.store(host.get(), Release);
    }

    /// Null once the host has deleted it.
    pub fn host(&self) -> HostPointer {
        HostPointer::new(self.host.load(Acquire))
    }

    pub(super) fn py_task(&self) -> HostPointer {
        self.lock()
            .fields
            .as_ref()
            .map(|fields| HostPointer::new(fields.py_task.get().load(Relaxed)))
            .unwrap_or_default()
    }

    /// The host has deleted its object. Gives the lists, which lead both ways, and whether it was spawned.
    pub(super) fn forget_host(&self) -> (Links, bool) {
        let mut inner = self.lock();
        self.host.store(std::ptr::null_mut(), Release);
        inner.fields = None;
        (std::mem::take(&mut inner.links), inner.spawned)
    }

    /// Messages go by this name. A very long one is cut short.
    pub fn set_name(&self, name: &[u8]) {
        if let Some(mut record) = self.task.record() {
            record.set_name(&name[..name.len().min(MAX_NAME_BYTES)]);
        }
    }

    /// Like arrays, these count only before the spawn. A host that spawns twice hears of it then.
    pub fn add_token(&self, token: Token) {
        let mut inner = self.lock();
        if !inner.spawned {
            inner.tokens.push(token);
        }
    }

    pub fn add_array(&self, array: &Array, mode: i32, slot: i32) {
        let mut inner = self.lock();
        if !inner.spawned {
            inner.extras().arrays.push((array.view.clone(), mode, slot));
        }
    }

    pub fn state(&self) -> State {
        self.state_in(&self.lock())
    }

    pub(super) fn state_in(&self, inner: &Inner) -> State {
        if inner.spawned { self.spawned_state() } else { inner.manual().state }
    }

    fn spawned_state(&self) -> State {
        if !self.task.is_unfinished() {
            return State::Completed;
        }
        match place::state(self.task) {
            State::Created => State::Spawned,
            State::Ready => State::Reserved,
            state => state,
        }
    }

    pub fn status(&self) -> Readiness {
        let inner = self.lock();
        if inner.spawned { place::readiness(self.task) } else { inner.manual().status }
    }

    /// Locks a task that the host may move by hand. `action` finishes "cannot ...".
    pub(super) fn lock_unspawned(&self, action: &str) -> Result<MutexGuard<'_, Inner>> {
        let inner = self.lock();
        ensure!(
            !inner.spawned,
            InvalidState,
            "cannot {action} {}: since its spawn, only its scheduler does",
            self.task
        );
        Ok(inner)
    }

    /// Shows the host's devices by slot, without those that it has deleted, unless the task was never spawned.
    /// `show` is called under the lock, so that two threads never fill one list at once.
    pub fn show_devices(&self, show: impl FnOnce(&[*mut c_void])) {
        let inner = self.lock();
        if inner.spawned {
            // It may be launched, and end, while the planner is asked.
            let is_waiting = || !self.is_launched.load(Acquire);
            let mapped = is_waiting().then(|| place::devices(self.task)).filter(|_| is_waiting());
            match mapped.as_deref().unwrap_or(self.last_devices(&inner)) {
                [only] if !only.host().is_null() => show(&[only.host().get()]),
                all => {
                    let hosts = all.iter().map(|device| device.host().get()).filter(|host| !host.is_null());
                    show(&hosts.collect::<SmallVec<[_; 4]>>());
                }
            }
        }
    }

    fn fixed_devices(&self) -> Option<&[Arc<Device>]> {
        self.request.get()?.fixed.as_deref()
    }

    /// Empty before its first launch, unless there is no choice.
    pub(super) fn last_devices<'a>(&'a self, inner: &'a Inner) -> &'a [Arc<Device>] {
        self.fixed_devices().or(inner.extras.as_ref().map(|extras| &extras.devices[..])).unwrap_or_default()
    }

    pub(super) fn begin_instance(&self, inner: &mut Inner) {
        self.is_continued.store(true, Relaxed);
        self.is_launched.store(false, Relaxed);
        inner.extras.iter_mut().for_each(|extras| extras.devices.clear());
        inner.fields.iter().for_each(|fields| _ = fields.instance.get().fetch_add(1, Relaxed));
    }

    /// The task has been given a worker.
    pub(super) fn note_launch(&self) {
        if self.fixed_devices().is_none() {
            self.lock().extras().devices = place::devices(self.task);
        }
        if self.is_continued.load(Relaxed) {
            // The last instance was cleaned up only after these had passed.
            self.lock().existing_extras().into_iter().for_each(|extras| extras.events.clear());
        }
        self.is_launched.store(true, Release);
    }
}
