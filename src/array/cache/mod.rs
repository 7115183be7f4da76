//! The copies of managed arrays on devices.
//!
//! A *buffer* is device memory for one span of an array. Each byte knows the buffers in which it is valid,
//! the host's memory counting as one, and there is always at least one. These rules keep them coherent:
//!
//! 1. A task *pins* its buffers from before it starts until it ends. Only idle ones are evicted.
//! 2. A writer makes its buffer the only valid one before it starts. Until it ends, the bytes carry its
//!    ticket and are not copied. A dependent in the same buffer needs no copy, so it can run ahead.
//! 3. Bytes that are being copied carry the shipment's ticket. They are not written or copied again meanwhile.
//! 4. A task has reserved what it pins, so there is room once idle buffers and shipments are gone.
//!
//! Edges order the tasks; the cache only orders its own copies against them. Its lock is taken after the
//! planner's. Nothing is allocated, copied or freed under it.

mod room;
mod shipment;
mod staging;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Weak;
use std::task::Waker;

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;

pub use self::room::purge;
pub use self::staging::{Devices, Staging};
use super::managed::Managed;
use super::ranges::{Ranges, Span};
use crate::device::{Device, Memory};
use crate::executor::Executor;
use crate::sync::{Arc, Lock};
use crate::sys::fork::PerProcess;

type BufferId = u32;

/// The host's memory. It is always there, so pins on it are not counted.
const HOST: BufferId = BufferId::MAX;

/// Names a staging or a shipment. 0 is none.
type Ticket = u64;

#[derive(Clone)]
struct Bytes {
    valid: SmallVec<[BufferId; 4]>,
    writer: Ticket,
    shipment: Ticket,
}

/// What has been copied for an array, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub to_devices: u64,
    pub to_host: u64,
    pub between_devices: u64,
    pub within_devices: u64,
    /// What has been dropped from a device to make room.
    pub evicted: u64,
}

/// One array's part of the cache.
struct Copies {
    owner: Weak<Managed>,
    bytes: Ranges<Bytes>,
    /// By device serial.
    buffers: FxHashMap<(u64, Span), BufferId>,
    traffic: Traffic,
    /// It takes no more buffers.
    is_purged: bool,
}

struct Buffer {
    array: usize,
    span: Span,
    memory: Arc<Memory>,
    /// For the streams of its copies, which work after it has stopped as well.
    executor: Arc<Executor>,
    pins: u64,
    /// When a task last let go of it.
    stamp: u64,
    /// A copy from it has failed, so any other source is better.
    is_suspect: bool,
}

/// One device's part of the cache.
#[derive(Default)]
struct Shelf {
    /// By stamp.
    idle: BTreeMap<u64, BufferId>,
    /// Pins, allocations and frees that end without waiting for any task that has not started.
    passing: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Blocker {
    Ticket(Ticket),
    /// By device serial.
    Room(u64),
}

#[derive(Default)]
pub(super) struct Cache {
    arrays: Slab<Copies>,
    buffers: Slab<Buffer>,
    /// By device serial.
    shelves: BTreeMap<u64, Shelf>,
    shipments: BTreeSet<Ticket>,
    waiters: BTreeMap<Blocker, Vec<Waker>>,
    woken: Vec<Waker>,
    /// The source of tickets and stamps.
    clock: u64,
    /// How many buffers have been freed.
    frees: u64,
}

/// Calls `change` under the lock. If it ends a pin or a shipment, the caller holds no lock of the planner.
pub(super) fn with<T>(change: impl FnOnce(&mut Cache) -> T) -> T {
    static CACHE: PerProcess<Lock<Cache>> = PerProcess::new();
    let mut cache = CACHE.get().lock_patiently();
    let result = change(&mut cache);
    let woken = std::mem::take(&mut cache.woken);
    drop(cache);
    woken.into_iter().for_each(Waker::wake);
    result
}

impl Cache {
    pub fn add(&mut self, owner: Weak<Managed>, size: u64) -> usize {
        let bytes = Ranges::new(size, Bytes { valid: SmallVec::from_slice(&[HOST]), writer: 0, shipment: 0 });
        let (buffers, traffic) = Default::default();
        self.arrays.insert(Copies { owner, bytes, buffers, traffic, is_purged: false })
    }

    /// The array has been purged.
    pub fn remove(&mut self, array: usize) {
        self.arrays.remove(array);
    }

    pub fn traffic(&self, array: usize) -> Traffic {
        self.arrays[array].traffic
    }

    /// Whether the device has all the bytes.
    pub fn is_valid_on(&self, array: usize, span: Span, device: &Device) -> bool {
        let has = |bytes: &Bytes| bytes.valid.iter().any(|&id| self.is_on(id, device));
        self.arrays[array].bytes.view(span).all(|(_, bytes)| has(bytes))
    }

    fn buffer(&self, id: BufferId) -> Option<&Buffer> {
        self.buffers.get(id as usize)
    }

    fn is_on(&self, id: BufferId, device: &Device) -> bool {
        self.buffer(id).map_or(!device.has_own_memory(), |buffer| buffer.serial() == device.serial())
    }

    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    fn wake(&mut self, blocker: Blocker) {
        if !self.waiters.is_empty() {
            self.woken.extend(self.waiters.remove(&blocker).into_iter().flatten());
        }
    }

    fn pin(&mut self, id: BufferId) {
        let Some(buffer) = self.buffers.get_mut(id as usize) else { return };
        let shelf = self.shelves.entry(buffer.serial()).or_default();
        if buffer.pins == 0 {
            shelf.idle.remove(&buffer.stamp);
        }
        buffer.pins += 1;
        shelf.passing += 1;
    }

    /// Makes a buffer the last to be evicted.
    fn touch(&mut self, id: BufferId) {
        let stamp = self.tick();
        let Some(buffer) = self.buffers.get_mut(id as usize) else { return };
        let old = std::mem::replace(&mut buffer.stamp, stamp);
        if let Some(shelf) = self.shelves.get_mut(&buffer.serial()).filter(|_| buffer.pins == 0) {
            shelf.idle.remove(&old);
            shelf.idle.insert(stamp, id);
        }
    }

    /// `is_passing` unless the pin has been [taken off that count](Self::passed).
    fn unpin(&mut self, id: BufferId, is_passing: bool) {
        let Some(buffer) = self.buffers.get_mut(id as usize) else { return };
        let serial = buffer.serial();
        buffer.pins -= 1;
        if buffer.pins == 0 {
            self.shelves.entry(serial).or_default().idle.insert(buffer.stamp, id);
        }
        self.passed(serial, is_passing.into());
    }

    /// Takes `count` off what is passing on a device, and lets those that wait for room there look again.
    fn passed(&mut self, serial: u64, count: u64) {
        let shelf = self.shelves.entry(serial).or_default();
        shelf.passing -= count;
        if shelf.passing == 0 && shelf.idle.is_empty() {
            self.shelves.remove(&serial);
        }
        self.wake(Blocker::Room(serial));
    }
}

impl Buffer {
    fn serial(&self) -> u64 {
        self.memory.device().serial()
    }
}
