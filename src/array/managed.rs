//! What a managed array and its slices share: the host's bytes, and their entries in the order and the cache.

use std::collections::BTreeMap;
use std::fmt;

use smallvec::SmallVec;

use super::ranges::{Ranges, Span};
use super::{Mode, cache, order};
use crate::device::{Device, Memory, Place};
use crate::error::{Result, ensure, error};
use crate::executor::Executor;
use crate::sync::{Arc, Lock};
use crate::sys::fork::PerProcess;
use crate::task::Task;

/// The host memory that arrays have: for each start, its end and the array's label.
static CLAIMED: PerProcess<Lock<BTreeMap<usize, (usize, String)>>> = PerProcess::new();

/// It is dropped with no lock held.
pub struct Managed {
    label: String,
    pub(super) host: Arc<Memory>,
    pub(super) is_registered: bool,
    /// Its key in the order.
    pub(super) order: usize,
    /// Its key in the cache.
    pub(super) copies: usize,
    /// The serials of the devices where the tasks mapped so far leave each byte valid.
    homes: Lock<Ranges<SmallVec<[u64; 2]>>>,
}

impl Managed {
    pub(super) fn new(name: &[u8], host: Arc<Memory>, is_registered: bool) -> Result<Arc<Self>> {
        let (start, size) = (host.address(), host.size());
        let label = match name {
            [] => format!("array {start:#x}"),
            name => format!("array '{}'", String::from_utf8_lossy(name)),
        };
        let mut claimed = CLAIMED.get().lock();
        if let Some((other_start, (other_end, other))) = claimed.range(..start + size).next_back() {
            ensure!(
                *other_end <= start,
                InvalidArgument,
                "cannot register {size} bytes at {start:#x}: they overlap {other}, which has {} bytes at \
                 {other_start:#x}; take a slice of that",
                other_end - other_start
            );
        }
        claimed.insert(start, (start + size, label.clone()));
        drop(claimed);
        Ok(Arc::new_cyclic(|this| Self {
            label,
            host,
            is_registered,
            order: order::lock().add(size as u64, is_registered),
            copies: cache::with(|cache| cache.add(this.clone(), size as u64)),
            homes: Lock::new(Ranges::new(size as u64, SmallVec::new())),
        }))
    }

    pub(super) fn span(&self) -> Span {
        Span { start: 0, end: self.host.size() as u64 }
    }

    /// Lets the host's bytes be registered again. Call it once.
    pub(super) fn unclaim(&self) {
        CLAIMED.get().lock().remove(&self.host.address());
    }

    /// A task that uses the bytes has been mapped to the device, or the host has acquired them.
    pub(super) fn expect_on(&self, span: Span, mode: Mode, device: &Device) {
        let (mut homes, home) = (self.homes.lock(), home(device));
        if mode.writes() {
            *homes.merge(span, 0) = SmallVec::from_slice(&[home]);
        } else {
            homes.update(span, 0, |_, homes| {
                if homes.is_empty() {
                    homes.push(HOST);
                }
                homes.extend(Some(home).filter(|home| !homes.contains(home)));
            });
        }
    }

    /// How many of the bytes the mapped tasks leave on the device, and how many are there and untouched.
    pub(super) fn expected_on(&self, span: Span, device: &Device) -> (u64, u64) {
        let (homes, home) = (self.homes.lock(), home(device));
        homes.view(span).fold((0, 0), |(left, untouched), (part, homes)| {
            let bytes = |counts: bool| if counts { part.len() } else { 0 };
            (left + bytes(homes.contains(&home)), untouched + bytes(homes.is_empty() && home == HOST))
        })
    }
}

/// No device has this serial.
const HOST: u64 = 0;

fn home(device: &Device) -> u64 {
    if device.place() == Place::Host { HOST } else { device.serial() }
}

impl Drop for Managed {
    fn drop(&mut self) {
        let entry = order::lock().remove(self.order);
        if !entry.is_closed {
            self.unclaim();
        }
        cache::purge(self.copies);
        cache::with(|cache| cache.remove(self.copies));
    }
}

impl fmt::Display for Managed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.label)
    }
}

/// Keeps an array that the host has let go of for the plain tasks that use it, which count no references.
pub(super) struct Remains {
    pub array: Arc<Managed>,
    pub users: Vec<Task>,
}

impl Remains {
    fn keep_until_users_end(&mut self) -> Result<()> {
        let executor = self.users.iter().find_map(|user| Executor::find(user.slot().kind().executor()));
        let executor = executor.ok_or_else(|| error!(InvalidState, "the scheduler is gone"))?;
        let users: Vec<_> = self.users.iter().map(|user| user.raw()).collect();
        // It is filled in only once the job is accepted, or dropping a refused one would try again for ever.
        let kept = Arc::new(Lock::new(None));
        let share = kept.clone();
        executor.spawn_job(&users, move || drop(share))?;
        *kept.lock() = Some(Self { array: self.array.clone(), users: std::mem::take(&mut self.users) });
        Ok(())
    }

    fn has_users(&mut self) -> bool {
        self.users.retain(|user| user.is_unfinished());
        !self.users.is_empty()
    }
}

impl Drop for Remains {
    fn drop(&mut self) {
        if self.has_users() && self.keep_until_users_end().is_err() && self.has_users() {
            // With no memory for a job, a leak is the only safe end.
            std::mem::forget(self.array.clone());
        }
    }
}
