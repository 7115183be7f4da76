//! Which tasks are spawned late, and on what terms.

use std::ffi::c_void;

use crate::device::Device;
use crate::error::Result;
use crate::executor::{Executor, Spawn, plan};
use crate::scheduler::hooks::Hooks;
use crate::scheduler::ledger::{AccountId, Resource, Share};
use crate::scheduler::node::{Fleet, Request};
use crate::scheduler::phases::whole_memory;
use crate::scheduler::placement::{Amounts, Placement, Synchronization, is_host};
use crate::scheduler::{Plan, lock};
use crate::sync::{Arc, AtomicBool, AtomicU64, Lock, Ordering::Relaxed};
use crate::sys::fork::PerProcess;
use crate::task::{Body, LATE_ARG_BYTES, Task, Terms};
use crate::tuning::TASKS_PLANNED_AHEAD;

/// Written under the planner's lock. A spawn that misses a change is as if it had come before that.
#[derive(Default)]
#[repr(align(64))]
struct Notice {
    is_crowded: AtomicBool,
    /// Counts the changes to all fleets.
    edition: AtomicU64,
}

#[inline]
fn notice() -> &'static Notice {
    static NOTICE: PerProcess<Notice> = PerProcess::new();
    NOTICE.get()
}

/// The caller holds the planner's lock, and has changed a fleet.
pub fn outdate_terms() {
    notice().edition.fetch_add(1, Relaxed);
}

/// How many tasks have a node.
#[derive(Default)]
pub struct Crowd(usize);

impl Crowd {
    #[inline]
    pub fn enter(&mut self) {
        self.0 += 1;
        if self.0 == TASKS_PLANNED_AHEAD {
            notice().is_crowded.store(true, Relaxed);
        }
    }

    #[inline]
    pub fn leave(&mut self) {
        if self.0 == TASKS_PLANNED_AHEAD {
            notice().is_crowded.store(false, Relaxed);
        }
        self.0 -= 1;
    }
}

/// A device on which a task can be a visitor.
pub(super) struct Berth {
    pub device: Arc<Device>,
    pub account: AccountId,
    pub amounts: Amounts,
    pub share: Share,
}

/// The [`Terms`] that one placement has on one fleet.
pub(super) struct Offer {
    placement: Arc<Placement>,
    fleet: Option<Fleet>,
    /// Empty if a task may have several devices.
    pub berths: Vec<Berth>,
}

impl Offer {
    #[inline]
    pub fn of(terms: &Terms) -> &Self {
        terms.0.downcast_ref().expect("the planner made the terms")
    }

    pub fn request(&self) -> Request {
        Request { placement: Some(self.placement.clone()), fleet: self.fleet.clone(), ..Request::default() }
    }
}

/// A placement that the host may still change, with the terms of its last late task.
#[derive(Default)]
pub struct Draft {
    current: Arc<Placement>,
    /// The executor and the edition that `terms` are for.
    subject: (u16, u64),
    /// None if its tasks cannot be late.
    terms: Option<Arc<Terms>>,
}

impl Draft {
    pub fn current(&self) -> &Arc<Placement> {
        &self.current
    }

    pub fn edit(&mut self) -> &mut Placement {
        (self.subject, self.terms) = Default::default();
        Arc::make_mut(&mut self.current)
    }

    #[inline]
    fn late_terms(&mut self, executor: &Executor) -> Option<Arc<Terms>> {
        // Tasks planned ahead would hold the memory that the late ones in front of them need.
        let has_late_tasks = || self.terms.as_ref().is_some_and(|terms| Arc::strong_count(terms) > 1);
        if !notice().is_crowded.load(Relaxed) && !has_late_tasks() {
            return None;
        }
        if self.subject != (executor.id(), notice().edition.load(Relaxed)) {
            self.renew(executor);
        }
        self.terms.clone()
    }

    #[cold]
    fn renew(&mut self, executor: &Executor) {
        plan::install(&Hooks);
        let mut plan = lock();
        self.subject = (executor.id(), notice().edition.load(Relaxed));
        let offer = plan.offer(&self.current, executor);
        drop(plan);
        self.terms = offer.map(|offer| Arc::new(Terms(Box::new(offer))));
    }
}

/// Spawns a placed task that has no arrays as a late one. False, with nothing changed, if it is to be planned now.
#[inline]
pub fn spawn_late(
    executor: &Executor,
    call: (Body, *mut c_void),
    dependencies: &[u64],
    options: &Spawn,
    placement: &Lock<Draft>,
    accepted: impl FnOnce(Task),
) -> Result<bool> {
    if !options.host.is_null() || executor.is_hosted() || options.arg_bytes.len() > LATE_ARG_BYTES {
        return Ok(false);
    }
    let Some(terms) = placement.lock().late_terms(executor) else { return Ok(false) };
    executor.spawn_late(call, dependencies, options, terms, accepted).map(|()| true)
}

impl Plan {
    /// None if the placement's tasks may run ahead, or can never run.
    fn offer(&mut self, placement: &Arc<Placement>, executor: &Executor) -> Option<Offer> {
        let fleet = self.fleets.get(&executor.id()).cloned();
        let mut offer = Offer { placement: placement.clone(), fleet, berths: Vec::new() };
        let request = offer.request();
        self.choose(&request, whole_memory)?;
        (placement.synchronization(request.fleet()) == Synchronization::None).then_some(())?;
        let alternatives = &request.placement().alternatives;
        if alternatives.iter().any(|slots| slots.len() > 1) {
            return Some(offer);
        }
        for slots in alternatives {
            slots[0].visit(request.fleet(), |device, amounts| {
                let share = [
                    (Resource::Memory, amounts.memory_bytes),
                    (Resource::Vcus, amounts.vcus),
                    (Resource::Flights, u64::from(!is_host(device))),
                ];
                let account = self.ledger.accounts.open(device);
                offer.berths.push(Berth { device: device.clone(), account, amounts, share });
            });
        }
        Some(offer)
    }
}
