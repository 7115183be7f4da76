//! Where a task may run, and what it needs there.

use std::fmt::Write;

use smallvec::SmallVec;

use crate::device::{Architecture, Device, Origin};
use crate::error::{Result, ensure};
use crate::sync::Arc;
use crate::text::{counted, list};
use crate::tuning::{MAX_ALTERNATIVES, MAX_TASK_DEVICES};

/// How a task's start is ordered after the device work of its dependencies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Synchronization {
    /// It starts when they have ended, and its own dependents do likewise.
    None,
    /// It starts when they have ended, but its dependents may run ahead.
    Blocking,
    /// It starts when their bodies have returned, and its streams wait for their work.
    NonBlocking,
    /// It starts when their bodies have returned, and sees to the waiting itself.
    User,
}

#[derive(Clone, Copy, Default)]
pub struct Amounts {
    pub memory_bytes: u64,
    pub vcus: u64,
}

/// One device of a task.
#[derive(Clone)]
pub enum Requirement {
    OneOf(Vec<(Arc<Device>, Amounts)>),
    /// Any of the scheduler's devices of an architecture or, if it has none, of those that were discovered.
    Any {
        architecture: Architecture,
        amounts: Amounts,
        discovered: Vec<Arc<Device>>,
    },
}

impl Requirement {
    pub fn any(architecture: Architecture, amounts: Amounts) -> Self {
        let ordinals = 0..Device::count(architecture);
        let discovered =
            ordinals.filter_map(|ordinal| Device::discover(architecture, ordinal).ok()).collect();
        Self::Any { architecture, amounts, discovered }
    }

    /// `fleet` is the scheduler's devices.
    #[inline]
    pub(super) fn visit<'a>(
        &'a self,
        fleet: &'a [Arc<Device>],
        mut each: impl FnMut(&'a Arc<Device>, Amounts),
    ) {
        match self {
            Self::OneOf(listed) => listed.iter().for_each(|(device, amounts)| each(device, *amounts)),
            Self::Any { architecture, amounts, discovered } => {
                let matches = |device: &&Arc<Device>| device.architecture() == *architecture;
                let devices = if fleet.iter().any(|device| matches(&device)) { fleet } else { discovered };
                devices.iter().filter(matches).for_each(|device| each(device, *amounts));
            }
        }
    }

    pub(super) fn candidates<'a>(&'a self, fleet: &'a [Arc<Device>]) -> Candidates<'a> {
        let mut candidates = Candidates::new();
        self.visit(fleet, |device, amounts| candidates.push((device, amounts)));
        candidates
    }
}

pub(super) type Candidates<'a> = SmallVec<[(&'a Arc<Device>, Amounts); 4]>;

#[derive(Clone, Default)]
pub struct Placement {
    /// Each lists the task's devices by slot.
    pub(super) alternatives: Vec<Vec<Requirement>>,
    pub synchronization: Option<Synchronization>,
}

/// The real CPU, on which a body mostly does its work itself instead of enqueueing it.
pub(super) fn is_host(device: &Device) -> bool {
    device.architecture() == Architecture::Cpu && device.origin() != Origin::Simulated
}

impl Placement {
    pub fn add_alternative(&mut self, slots: Vec<Requirement>) -> Result<()> {
        ensure!(
            (1..=MAX_TASK_DEVICES).contains(&slots.len()),
            InvalidArgument,
            "an alternative needs 1 to {MAX_TASK_DEVICES} requirements, not {}",
            slots.len()
        );
        ensure!(
            self.alternatives.len() < MAX_ALTERNATIVES,
            InvalidArgument,
            "the placement is at the limit of {MAX_ALTERNATIVES} alternatives"
        );
        self.alternatives.push(slots);
        Ok(())
    }

    /// Whether a task might be mapped in more than one way.
    pub(super) fn has_choice(&self) -> bool {
        let is_fixed = |slot: &Requirement| matches!(slot, Requirement::OneOf(listed) if listed.len() == 1);
        self.alternatives.len() > 1 || !self.alternatives.iter().flatten().all(is_fixed)
    }

    /// The type that was set, or else the one that is safe for a body that works on the host.
    pub(super) fn synchronization(&self, fleet: &[Arc<Device>]) -> Synchronization {
        self.synchronization.unwrap_or_else(|| {
            let mut on_host = false;
            for slot in self.alternatives.iter().flatten() {
                slot.visit(fleet, |device, _| on_host |= is_host(device));
            }
            if on_host || self.alternatives.is_empty() {
                Synchronization::None
            } else {
                Synchronization::NonBlocking
            }
        })
    }

    /// Why no alternative will do for a task whose arrays name `slots` slots and add `bytes_in` to each.
    #[cold]
    pub(super) fn explain_misfit(
        &self,
        fleet: &[Arc<Device>],
        slots: usize,
        bytes_in: &dyn Fn(usize, &Device) -> u64,
    ) -> String {
        let explain = |requirements: &Vec<Requirement>| {
            if requirements.len() < slots {
                return format!(
                    "an array is in slot {}, but the placement has {}",
                    slots - 1,
                    counted(requirements.len(), "device")
                );
            }
            for (slot, requirement) in requirements.iter().enumerate() {
                let candidates = requirement.candidates(fleet);
                let shortfalls: Vec<_> = candidates
                    .iter()
                    .filter_map(|&(device, amounts)| shortfall(device, amounts, bytes_in(slot, device)))
                    .collect();
                match requirement {
                    Requirement::Any { architecture, .. } if candidates.is_empty() => {
                        return format!("there is no {} device", format!("{architecture:?}").to_uppercase());
                    }
                    _ if candidates.is_empty() => return format!("slot {slot} names no device"),
                    _ if shortfalls.len() == candidates.len() => {
                        return list(shortfalls.into_iter(), |text| text, "; ");
                    }
                    _ => {}
                }
            }
            format!("it needs {} different devices, and fewer are large enough", requirements.len())
        };
        list(self.alternatives.iter(), explain, "; ")
    }
}

fn shortfall(device: &Device, amounts: Amounts, array_bytes: u64) -> Option<String> {
    let (capacity, bytes) = (device.capacity(), amounts.memory_bytes.saturating_add(array_bytes));
    let mut text = if bytes > capacity.memory_bytes {
        format!("it needs {bytes} bytes of {device}, which has {}", capacity.memory_bytes)
    } else if amounts.vcus > capacity.vcus {
        return Some(format!("it needs {} VCUs of {device}, which has {}", amounts.vcus, capacity.vcus));
    } else {
        return None;
    };
    if array_bytes > 0 {
        write!(text, " (its arrays take {array_bytes})").expect("a string takes any text");
    }
    Some(text)
}
