//! Where arrays are, or are about to be. Placement goes by it. A slice counts as its whole array.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::Array;
use crate::device::Device;
use crate::sync::Lock;
use crate::sys::fork::PerProcess;

/// An array's standing on one device.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Presence {
    /// The bytes that it counts for, if it is tracked there.
    pub tracked: Option<u64>,
    /// Tasks that use it there, from their mapping to their end.
    pub active_tasks: u64,
}

/// By device serial.
#[derive(Default)]
pub(super) struct Tracker(Lock<SmallVec<[(u64, Presence); 2]>>);

/// The sum over all arrays, by device serial. Wide enough for any sizes that the host claims.
static TRACKED_BYTES: PerProcess<Lock<BTreeMap<u64, u128>>> = PerProcess::new();

pub fn tracked_bytes(device: &Device) -> u64 {
    let bytes = TRACKED_BYTES.get().lock().get(&device.serial()).copied();
    (bytes.unwrap_or(0) + u128::from(device.room.cached())).try_into().unwrap_or(u64::MAX)
}

fn count_bytes(device: u64, before: Option<u64>, after: Option<u64>) {
    if before != after {
        let mut all = TRACKED_BYTES.get().lock();
        let others = all.remove(&device).unwrap_or(0).saturating_sub(before.unwrap_or(0).into());
        all.extend(Some((device, others + u128::from(after.unwrap_or(0)))).filter(|&(_, bytes)| bytes > 0));
    }
}

impl Tracker {
    fn change(&self, device: &Device, change: impl FnOnce(&mut Presence)) {
        let (mut all, serial) = (self.0.lock(), device.serial());
        let known = all.iter().position(|&(other, _)| other == serial);
        let before = known.map(|at| all.swap_remove(at).1).unwrap_or_default();
        let mut after = before;
        change(&mut after);
        count_bytes(serial, before.tracked, after.tracked);
        if after != Presence::default() {
            all.push((serial, after));
        }
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.0.lock().iter().for_each(|&(serial, presence)| count_bytes(serial, presence.tracked, None));
    }
}

impl Array {
    /// Whether the device has valid data for all of a managed array, or is said to have a declared one.
    pub fn is_on(&self, device: &Device) -> bool {
        match self.managed() {
            Some(managed) => {
                self.size() == 0
                    || super::cache::with(|cache| cache.is_valid_on(managed.copies, self.span(), device))
            }
            None => self.presence(device).tracked.is_some(),
        }
    }

    pub fn presence(&self, device: &Device) -> Presence {
        let all = self.whole.tracker.0.lock();
        all.iter()
            .find(|&&(serial, _)| serial == device.serial())
            .map(|&(_, presence)| presence)
            .unwrap_or_default()
    }

    /// Says whether the device has the array. Saying it twice changes nothing.
    pub fn set_tracked(&self, device: &Device, tracked: bool) {
        self.whole.tracker.change(device, |presence| {
            presence.tracked = tracked.then(|| presence.tracked.unwrap_or(self.size()));
        });
    }

    /// A task that uses the array has been mapped to the device.
    pub fn enter(&self, device: &Device) {
        self.whole.tracker.change(device, |presence| {
            if !self.is_managed() {
                presence.tracked.get_or_insert(self.size());
            }
            presence.active_tasks += 1;
        });
    }

    /// Such a task is done with the device.
    pub fn leave(&self, device: &Device) {
        self.whole.tracker.change(device, |presence| presence.active_tasks -= 1);
    }
}
