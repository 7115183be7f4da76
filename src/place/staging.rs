//! Having a task's managed arrays on its devices.
//!
//! A task that is ready and has its memory keeps that for good, and pins its arrays. If they are all there, it
//! is launched at once. Otherwise jobs do the rest, and it holds no worker and no compute units meanwhile.
//! Before that, from its reservation, the inputs that are final are fetched ahead.

use std::cmp::Reverse;
use std::task::{Poll, Wake, Waker};

use super::budget::{Class, Rank, with_ledger};
use super::node::{Data, Node, Stage, Timing};
use super::requirement::Synchronization;
use crate::array::{Array, DropHooks, Released, Staging, Uses};
use crate::error::{Error, Result, Status};
use crate::executor::{Executor, Orders, blocking, carry_out};
use crate::sync::{Arc, AtomicU32, Lock, Ordering::*};
use crate::sys::clock;
use crate::task::{Kind, Task};

/// Makes a task that has not started end with a failure of its own.
#[cold]
pub fn fail(task: Task, why: &Error) {
    let message = format!("{task} failed: {}", why.message());
    task.slot().poison(&Arc::new(task.cause(Status::TaskFailed, 0, message)));
}

fn spawn_job(owner: Task, job: impl FnOnce(&Arc<Executor>) + Send + 'static) -> Result<()> {
    let executor = Executor::of_task(owner)?;
    executor.clone().spawn_job_at(owner.priority(), &[], move || job(&executor)).map(drop)
}

impl Node {
    /// Whether a task that is ready and has its memory for good has its arrays too.
    #[inline(always)]
    pub fn has_arrays(&mut self, orders: &mut Orders) -> bool {
        if self.uses.has_needs() && matches!(self.data, Data::Unpinned) {
            self.pin(orders);
        }
        !matches!(self.data, Data::Staging(_))
    }

    #[inline(never)]
    fn pin(&mut self, orders: &mut Orders) {
        if self.extras.is_some() && !self.bind_on_devices(orders) {
            return;
        }
        if let [only] = &self.slots[..]
            && let device = &only.candidate().device
            && self.uses.pin_resident(self.task, device)
            && !device.room.is_overfull()
        {
            self.data = Data::Pinned;
        } else {
            self.pin_others(orders);
        }
    }

    /// False if the task has failed, and is to be skipped.
    #[inline(never)]
    fn bind_on_devices(&mut self, orders: &mut Orders) -> bool {
        let Some(Err(why)) = self.with_extras(|extras, uses, device| extras.bind_on_devices(uses, device))
        else {
            return true;
        };
        fail(self.task, &why);
        orders.advance(self.task);
        false
    }

    #[inline(never)]
    fn pin_others(&mut self, orders: &mut Orders) {
        let task = self.task;
        if self.timing == Timing::AtStart {
            // Its data has moved since its spawn.
            let (uses, device) = self.uses_and_devices();
            uses.map(device);
        }
        let slots = &self.slots;
        let candidate = |slot: usize| slots[slot].candidate();
        let afford = |slot, bytes| {
            let (budget, priority) = (&candidate(slot).budget, Reverse(task.slot().priority()));
            let rank = Rank { class: Class::Ready, priority, arrival: self.arrival, owner: task };
            with_ledger([budget].into_iter(), orders, |ledger| {
                let claim = ledger.request(rank, [(budget.id, [bytes, 0, 0, 0])].into_iter(), true);
                let is_held = ledger.claim(claim).is_held();
                if is_held {
                    // It is no overtaker, which rule 4 of the ledger would have to excuse later.
                    ledger.excuse(claim);
                    ledger.make_firm(claim);
                    self.cold.get_or_insert_default().excess.push((slot, bytes));
                } else {
                    ledger.release(claim);
                }
                is_held
            })
        };
        let is_pinned = self.uses.pin(task, |slot| &candidate(slot).device, afford);
        if is_pinned && !self.devices().any(|device| device.room.is_overfull()) {
            self.data = Data::Pinned;
        } else if let Err(refusal) = self.stage_in_jobs() {
            fail(task, &refusal);
            orders.advance(task);
        }
    }

    /// Has jobs get the buffers that are missing, and evict what is in the way of the task's own allocations.
    #[inline(never)]
    pub fn stage_in_jobs(&mut self) -> Result<()> {
        let task = self.task;
        let staging = Staging::new(self.uses.hand_over_pins(), self.devices().cloned().collect(), task.raw())
            .running_ahead(self.has_context && self.synchronization == Synchronization::NonBlocking);
        self.data = Data::Staging(Arc::new(Lock::new(staging)));
        Arc::new(Stager { task, wakes: AtomicU32::new(1) }).start()
    }

    /// Fetches the inputs of a task that has reserved and still waits, as far as their writers have ended.
    #[inline]
    pub fn fetch_ahead(&mut self) {
        let (task, inputs) = (self.task, &self.waits().inputs);
        if self.uses.awaits_inputs() {
            // Either a writer's end finds this, or the look below finds that end.
            inputs.store(true, SeqCst);
        }
        let (uses, device) = self.uses_and_devices();
        if let Some(missing) = uses.missing_inputs(device, clock::stamp()) {
            self.fetch(task, missing);
        }
        if !self.uses.awaits_inputs() && inputs.load(SeqCst) {
            inputs.store(false, SeqCst);
        }
    }

    #[inline(never)]
    fn fetch(&self, task: Task, missing: Box<Uses>) {
        let devices = self.devices().cloned().collect();
        // Whatever is not fetched now is fetched, or reported, when the task is ready.
        let _ = spawn_job(task, move |executor| {
            if Node::of(task).is_some_and(|node| matches!(node.data, Data::Unpinned)) {
                let _ = Staging::new(*missing, devices, task.raw()).advance(Some(executor), None);
            }
        });
    }
}

/// Takes a task's staging as far as it goes without waiting.
fn stage(task: Task, executor: &Arc<Executor>, waker: &Waker) {
    let staging = match Node::of(task).as_deref() {
        Some(Node { data: Data::Staging(staging), .. }) => staging.clone(),
        _ => return,
    };
    // A job from before the task was continued may have it, and be in a call of the driver that blocks.
    let mut progress = staging.try_lock().unwrap_or_else(|| blocking(|| staging.lock()));
    let Poll::Ready(outcome) = progress.advance(Some(executor), Some(waker)) else {
        return;
    };
    // The task may have ended meanwhile, or even continued.
    let is_current =
        |node: &Node| matches!(node, Node { data: Data::Staging(own), .. } if Arc::ptr_eq(own, &staging));
    let mut node = Node::of(task);
    let Some(current) = node.as_deref_mut().filter(|node| is_current(node)) else { return };
    match outcome {
        Ok(()) => {
            (current.uses, current.data) = (progress.take_uses(), Data::Pinned);
            progress.take_uploads().into_iter().for_each(|upload| current.cold().uploads.push(upload));
        }
        Err(why) => fail(task, &why),
    }
    drop((node, progress));
    drop(staging);
    advance(task);
}

fn advance(task: Task) {
    let mut orders = Orders::default();
    orders.advance(task);
    carry_out(orders);
}

/// Has one job at a time stage a task, however often it is woken. It does not keep the task's pins.
struct Stager {
    task: Task,
    /// Those that no job has seen to. While there are any, there is a job.
    wakes: AtomicU32,
}

impl Stager {
    fn start(self: Arc<Self>) -> Result<()> {
        spawn_job(self.task, move |executor| {
            let (waker, mut wakes) = (self.clone().into(), self.wakes.load(Acquire));
            while wakes > 0 {
                stage(self.task, executor, &waker);
                wakes = self.wakes.fetch_sub(wakes, AcqRel) - wakes;
            }
        })
    }
}

impl Wake for Stager {
    fn wake(self: Arc<Self>) {
        let task = self.task;
        if task.is_unfinished()
            && self.wakes.fetch_add(1, AcqRel) == 0
            && let Err(refusal) = self.start()
            && let Some(node) = Node::of(task).filter(|node| matches!(node.data, Data::Staging(_)))
        {
            fail(task, &refusal);
            drop(node);
            advance(task);
        }
    }
}

/// What messages call an array that orders these two unfinished tasks.
pub fn conflict_between(one: Task, other: Task) -> Option<String> {
    let uses = Node::of(one)?.uses.clone();
    Node::of(other).and_then(|node| uses.conflict_with(&node.uses))
}

pub const DROP_HOOKS: DropHooks = DropHooks { find_users, count_uses, let_go };

fn count_uses(task: Task, array: &Array) -> usize {
    Node::of(task).map_or(0, |node| node.uses.slots_of(array).count())
}

/// Has a task that has come as far as its drop function let go of an array, ahead of its end.
fn let_go(task: Task, array: &Array) {
    let Some(mut node) = Node::of(task) else { return };
    let has_run = node.stage >= Stage::Running;
    let Node { uses, extras, data, .. } = &mut *node;
    let left = uses.leave(extras.as_deref_mut(), array);
    // Nothing more is staged for it.
    let is_planned = task.slot().kind().has(Kind::PLANNED);
    let staging = (is_planned && !left.is_empty()).then(|| std::mem::replace(data, Data::Pinned));
    drop((node, staging));
    left.into_iter().for_each(|mut uses| uses.unpin(task.raw(), has_run, &mut Released::default()));
}

/// The unfinished tasks whose uses pass a test. This reads the whole slab.
pub fn find_users(test: &dyn Fn(&Uses) -> bool) -> Vec<Task> {
    let extended = crate::task::unfinished().filter(|task| task.slot().kind().has(Kind::EXTENDED));
    extended.filter(|&task| Node::of(task).is_some_and(|node| test(&node.uses))).collect()
}
