//! Choosing the devices of recorded tasks, and keeping track of what has been found to fit there.

use std::ffi::CStr;

use rustc_hash::FxHashMap;

use super::recorded::RecordedTask;
use crate::array::{Access, Uses};
use crate::device::Device;
use crate::executor::Executor;
use crate::place::{Amounts, Placement};
use crate::sync::Arc;

/// A task's device, and what it reserves there.
#[derive(Clone)]
pub struct Site {
    pub device: Arc<Device>,
    pub amounts: Amounts,
}

/// For each device, the most bytes that have fitted and the fewest that have not. A plan rests on that.
#[derive(Default)]
pub struct Fits(Vec<(Arc<Device>, Option<u64>, Option<u64>)>);

impl Fits {
    pub fn test(&mut self, device: &Arc<Device>, array_bytes: u64, reserved_bytes: u64) -> bool {
        let bytes = reserved_bytes.saturating_add(if device.has_own_memory() { array_bytes } else { 0 });
        let known = self.0.iter().position(|(own, ..)| Arc::ptr_eq(own, device));
        self.0.extend(known.is_none().then(|| (device.clone(), None, None)));
        let (at, fits) = (known.unwrap_or(self.0.len() - 1), bytes <= available(device));
        match &mut self.0[at] {
            (_, most, _) if fits => *most = Some(bytes).max(*most),
            (.., fewest) => *fewest = Some(fewest.map_or(bytes, |fewest| fewest.min(bytes))),
        }
        fits
    }

    pub fn still_hold(&self) -> bool {
        self.0.iter().all(|(device, most, fewest)| {
            let available = available(device);
            most.is_none_or(|most| most <= available) && fewest.is_none_or(|fewest| fewest > available)
        })
    }
}

/// What the host has allocated on a device cannot be evicted.
fn available(device: &Device) -> u64 {
    let allocated = if device.has_own_memory() { device.memory_used() } else { 0 };
    device.capacity().memory_bytes.saturating_sub(allocated.saturating_sub(device.room.cached()))
}

/// Gives tasks their sites, in the order of their recording.
#[derive(Default)]
pub struct Chooser {
    pub fits: Fits,
    /// For each task so far, the serial of its device, until a dependent has followed it there.
    unfollowed: Vec<Option<u64>>,
    /// The serial of the device on which each tile was written.
    homes: FxHashMap<(usize, u64, u64), u64>,
    /// How many tasks each device has, by serial.
    loads: FxHashMap<u64, u64>,
}

impl Chooser {
    /// A task stays where its result was written before. Otherwise it follows a dependency that no other has
    /// followed, or goes to the device with the fewest tasks.
    pub fn choose(
        &mut self,
        executor: &Executor,
        task: &RecordedTask,
        (accesses, after): (&[Access], &[u32]),
    ) -> Result<Site, &'static CStr> {
        self.unfollowed.push(None);
        if task.placement.is_none() && !task.is_capturable {
            return Err(c"it has no placement");
        }
        let sites = task.placement.as_deref().unwrap_or(&Placement::default()).single_devices(executor);
        let sites = sites.filter(|_| accesses.iter().all(|access| access.slot == 0));
        let mut sites = sites.ok_or(c"its placement does not give it just one device")?;
        let bytes = Uses::bytes_for(accesses);
        sites.retain(|(device, amounts)| {
            amounts.vcus <= device.capacity().vcus && self.fits.test(device, bytes, amounts.memory_bytes)
        });
        let find = |serial: u64| sites.iter().position(|(device, _)| device.serial() == serial);
        let results = || accesses.iter().filter(|it| it.mode.writes()).map(|it| it.array.tile_identity());
        let home = results().find_map(|tile| find(*self.homes.get(&tile)?));
        let followed = after.iter().find_map(|&earlier| {
            let at =
                find(self.unfollowed[earlier as usize]?).filter(|&at| home.is_none_or(|home| home == at))?;
            self.unfollowed[earlier as usize].take().and(Some(at))
        });
        let least_loaded = || (0..sites.len()).min_by_key(|&at| self.loads.get(&sites[at].0.serial()));
        let at = home.or(followed).or_else(least_loaded).ok_or(c"it fits on none of its devices")?;
        let (device, amounts) = sites.swap_remove(at);
        self.homes.extend(results().map(|tile| (tile, device.serial())));
        *self.loads.entry(device.serial()).or_default() += 1;
        self.unfollowed.last_mut().into_iter().for_each(|own| *own = Some(device.serial()));
        Ok(Site { device, amounts })
    }
}
