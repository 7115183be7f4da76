//! The copies of one managed array on devices.
//!
//! A *buffer* is device memory for one tile of the array, packed, or the memory that the array has adopted. Each element
//! knows the buffers in which it is valid,
//! the host's memory counting as one, and there is always at least one. These rules keep them coherent:
//!
//! 1. A task *pins* its buffers from before it starts until it ends. Only idle ones are evicted.
//! 2. A writer makes its buffer the only valid one before it starts. Until it ends, the bytes carry its
//!    ticket and are not copied. A dependent in the same buffer needs no copy, so it can run ahead.
//! 3. Bytes that are being copied carry the copy's ticket. They are not written or copied again meanwhile, except
//!    by a task in the target of an upload whose stream waits for that.
//! 4. A task has reserved what it pins, so there is room once idle buffers and pending copies are gone.
//!
//! Edges order the tasks; these rules only order the library's own copies against them. All of it is under the
//! array's lock, and nothing is allocated on a device, copied or freed under that.

use std::collections::BTreeMap;
use std::task::Waker;

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::{SmallVec, smallvec};

use super::layout::{Layout, Packing, Span};
use super::mode::Mode;
use super::ranges::{Hint, Ranges};
use super::residents::{Position, Residents};
use super::upload::Upload;
use crate::device::{Device, Memory, Pool};
use crate::sync::Arc;

pub type BufferId = u32;

/// The host's memory. It is always there, so pins on it are not counted.
pub const HOST: BufferId = BufferId::MAX;

/// The handle of a writing task, or the number of a pending copy. 0 is none.
pub type Ticket = u64;

#[derive(Clone, PartialEq)]
pub struct Bytes {
    pub valid: SmallVec<[BufferId; 4]>,
    pub writer: Ticket,
    pub copy: Ticket,
}

impl Bytes {
    fn begin_write(&mut self, own: BufferId, writer: Ticket) {
        if self.valid[..] != [own] {
            self.valid = smallvec![own];
        }
        self.writer = writer;
    }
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

pub struct Buffer {
    pub span: Span,
    pub packing: Packing,
    /// What it takes of its device's room for copies.
    pub bytes: u64,
    /// That of its device.
    pub serial: u64,
    pub address: usize,
    pub memory: Arc<Memory>,
    /// The streams of its copies, which work after their executor has stopped as well.
    pub streams: Arc<Pool>,
    pub residents: Arc<Residents>,
    pub position: Position,
    pub pins: u32,
    /// Those of them whose tasks wait for others, and so may outlast anybody's patience.
    pub blocked_pins: u32,
    /// When a task last let go of it.
    pub stamp: u64,
    /// A copy from it has failed, so any other source is better.
    pub is_suspect: bool,
}

impl Buffer {
    /// One with a pin, at the start of `memory`.
    pub fn new(span: Span, memory: Arc<Memory>, streams: Arc<Pool>, position: Position) -> Self {
        let (device, bytes) = (memory.device(), memory.size() as u64);
        let (serial, address, residents) = (device.serial(), memory.address(), Residents::of(device).clone());
        let (packing, stamp, (blocked_pins, is_suspect)) =
            (Packing::of(span), position.0, Default::default());
        Self {
            span,
            packing,
            bytes,
            serial,
            address,
            memory,
            streams,
            residents,
            position,
            pins: 1,
            blocked_pins,
            stamp,
            is_suspect,
        }
    }

    /// Whether it has a pin that goes without waiting for any task that has not started.
    #[inline(always)]
    pub fn is_passing(&self) -> bool {
        self.pins > self.blocked_pins
    }
}

pub struct Resident<'a> {
    pub id: BufferId,
    /// None for the host's memory.
    pub buffer: Option<&'a mut Buffer>,
    pub writer: &'a mut Ticket,
}

/// The memory of a buffer that has left its array. It is dropped with no lock held.
pub struct Freed(Option<Buffer>);

impl Drop for Freed {
    fn drop(&mut self) {
        let Some(Buffer { memory, bytes: bytes @ 1.., streams: _streams, residents, .. }) = self.0.take()
        else {
            return;
        };
        let device = memory.device().clone();
        drop(memory);
        device.room.uncache(bytes);
        residents.end_transit(true);
    }
}

/// Where a use's segment was last found, in [`Copies::bytes`] and in [`Copies::homes`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Hints {
    pub bytes: Hint,
    pub homes: Hint,
}

/// The serial that stands for every device that works in the host's memory.
pub const HOST_SERIAL: u64 = 0;

#[inline]
pub fn memory_serial(device: &Device) -> u64 {
    if device.has_own_memory() { device.serial() } else { HOST_SERIAL }
}

pub struct Copies {
    pub bytes: Ranges<Bytes>,
    pub buffers: Slab<Buffer>,
    /// By device serial.
    pub by_span: FxHashMap<(u64, Span), BufferId>,
    /// The only one on its device. It keeps a pin, and is on no list for eviction.
    adopted: Option<BufferId>,
    /// The serials of the devices where the tasks mapped so far leave each byte valid. Placement goes by it.
    homes: Ranges<SmallVec<[u64; 2]>>,
    waiters: BTreeMap<Ticket, Vec<Waker>>,
    /// By ticket and end, those of the pending copies, each with its start and its target.
    pub uploads: BTreeMap<(Ticket, u64), (u64, BufferId, Upload)>,
    pub traffic: Traffic,
    /// It takes no more buffers.
    pub is_purged: bool,
}

impl Copies {
    pub fn new(layout: &Arc<Layout>) -> Self {
        let (buffers, by_span, adopted, waiters, uploads, traffic) = Default::default();
        let bytes = Ranges::new(layout, Bytes { valid: smallvec![HOST], writer: 0, copy: 0 });
        let homes = Ranges::new(layout, SmallVec::new());
        Self { bytes, buffers, by_span, adopted, homes, waiters, uploads, traffic, is_purged: false }
    }

    /// Makes memory of a device, from an offset on, the one valid buffer of a new array.
    pub fn adopt(&mut self, memory: Arc<Memory>, offset: usize, streams: Arc<Pool>) {
        let span = self.bytes.layout().whole();
        let mut buffer = Buffer::new(span, memory, streams, Position::default());
        (buffer.address, buffer.packing, buffer.bytes) = (buffer.address + offset, Packing::ORIGINAL, 0);
        self.homes.overwrite(span, 0, |homes| *homes = smallvec![buffer.serial]);
        let id = self.buffers.insert(buffer) as BufferId;
        self.begin_write((span, 0), id, 0);
        self.adopted = Some(id);
    }

    pub fn adopted_device(&self) -> Option<Arc<Device>> {
        Some(self.buffer(self.adopted?)?.memory.device().clone())
    }

    /// The buffer that a device has for `span`, with or without its data.
    pub fn buffer_for(&self, span: Span, serial: u64) -> Option<BufferId> {
        self.adopted
            .filter(|&id| self.serial(id) == serial)
            .or_else(|| self.by_span.get(&(serial, span)).copied())
    }

    /// Cuts the segments for `span`, and returns the hints for it. The array has this many `slices`.
    #[inline]
    pub fn locate(&mut self, span: Span, hints: Hints, slices: impl Fn() -> usize) -> Hints {
        self.bytes.tidy(&slices, |_| ());
        self.homes.tidy(&slices, |_| ());
        Hints { bytes: self.bytes.locate(span, hints.bytes), homes: self.homes.locate(span, hints.homes) }
    }

    #[inline]
    pub fn buffer(&self, id: BufferId) -> Option<&Buffer> {
        self.buffers.get(id as usize)
    }

    #[inline]
    fn serial(&self, id: BufferId) -> u64 {
        self.buffer(id).map_or(HOST_SERIAL, |buffer| buffer.serial)
    }

    /// Whether the memory with this [serial](memory_serial) has all the bytes.
    #[inline]
    pub fn is_valid_on(&self, span: Span, hint: Hint, serial: u64) -> bool {
        self.bytes.all(span, hint, |bytes| bytes.valid.iter().any(|&id| self.serial(id) == serial))
    }

    /// The buffer that is just `span`, in the memory with this [serial](memory_serial), if the hint leads to it, it has
    /// the data and no copy is under way. That is how a task mostly finds its arrays. A writer's must be the only one.
    #[inline(always)]
    pub fn resident(&mut self, (span, hint): (Span, Hint), mode: Mode, serial: u64) -> Option<Resident<'_>> {
        let Bytes { valid, writer, .. } = self.bytes.exact(span, hint).filter(|bytes| bytes.copy == 0)?;
        let suits = |id: BufferId| match self.buffers.get(id as usize) {
            Some(buffer) => buffer.serial == serial && buffer.span == span,
            None => serial == HOST_SERIAL,
        };
        let id = match valid[..] {
            [.., last] if suits(last) && (valid.len() == 1 || !mode.writes()) => last,
            _ if mode.writes() => return None,
            _ => valid.iter().copied().find(|&id| suits(id))?,
        };
        Some(Resident { id, buffer: self.buffers.get_mut(id as usize), writer })
    }

    /// The buffer of a device that suits `span` best: one that has its data, and then the smallest.
    #[inline]
    pub fn holder(&self, span: Span, hint: Hint, serial: u64) -> Option<BufferId> {
        let layout = self.bytes.layout();
        let suits = |buffer: &Buffer| {
            buffer.serial == serial
                && layout.contains(buffer.span, span)
                && layout.alignment(buffer.span) >= layout.alignment(span)
        };
        let mut holders = None::<SmallVec<[BufferId; 4]>>;
        self.bytes.all(span, hint, |bytes| {
            let holders = holders.get_or_insert_with(|| bytes.valid.clone());
            holders.retain(|id| bytes.valid.contains(id));
            !holders.is_empty()
        });
        let holders = holders.into_iter().flatten().filter(|&id| self.buffer(id).is_some_and(suits));
        holders.min_by_key(|&id| self.buffers[id as usize].bytes).or_else(|| self.buffer_for(span, serial))
    }

    #[inline]
    pub fn pin(&mut self, id: BufferId) {
        self.buffers.get_mut(id as usize).into_iter().for_each(|buffer| buffer.pins += 1);
    }

    /// Makes a buffer the last to be evicted.
    pub fn touch(&mut self, id: BufferId, now: u64) {
        self.buffers.get_mut(id as usize).into_iter().for_each(|buffer| buffer.stamp = now);
    }

    #[inline(always)]
    pub fn unpin(&mut self, id: BufferId, woken: &mut Vec<Waker>) -> Option<&mut Buffer> {
        let buffer = self.buffers.get_mut(id as usize)?;
        buffer.pins -= 1;
        if !buffer.is_passing() {
            buffer.residents.notify(woken);
        }
        Some(buffer)
    }

    /// Whether a use of `span` in buffer `own` needs no copy, and has none in its way.
    #[inline]
    pub fn is_usable(&self, (span, hint): (Span, Hint), mode: Mode, own: BufferId) -> bool {
        self.bytes.all(span, hint, |bytes| {
            (!mode.reads() || bytes.valid.contains(&own)) && (!mode.writes() || bytes.copy == 0)
        })
    }

    /// The same as [`Self::is_usable`], but for the uploads into `own` that it adds to `found`.
    pub fn is_usable_behind(
        &self,
        (span, hint): (Span, Hint),
        mode: Mode,
        own: BufferId,
        found: &mut Vec<Upload>,
    ) -> bool {
        self.bytes.view(span, hint).all(|(part, bytes)| {
            if (!mode.reads() || bytes.valid.contains(&own)) && (!mode.writes() || bytes.copy == 0) {
                return true;
            }
            let (layout, mut lacking) = (self.bytes.layout(), self.bytes.layout().bytes(part));
            for (&(_, end), &(start, to, ref upload)) in
                self.uploads.range((bytes.copy, part.start + 1)..=(bytes.copy, u64::MAX))
            {
                if layout.overlap(Span { start, end }, part) {
                    if to != own {
                        break;
                    }
                    found.push(upload.clone());
                    lacking -= layout.bytes(layout.intersection(Span { start, end }, part));
                }
                if lacking == 0 {
                    break;
                }
            }
            lacking == 0
        })
    }

    /// The same as [`Self::begin_write`], for bytes that must keep the tickets of their uploads.
    pub fn begin_write_behind(&mut self, (span, hint): (Span, Hint), own: BufferId, writer: Ticket) {
        self.bytes.update(span, hint, |_, bytes| bytes.begin_write(own, writer));
    }

    /// Rule 2.
    #[inline]
    pub fn begin_write(&mut self, (span, hint): (Span, Hint), own: BufferId, writer: Ticket) {
        self.bytes.overwrite(span, hint, |bytes| bytes.begin_write(own, writer));
    }

    /// What a writer that has not `succeeded` leaves is not worth writing back.
    #[inline(always)]
    pub fn end_write(
        &mut self,
        (span, hint): (Span, Hint),
        writer: Ticket,
        succeeded: bool,
        woken: &mut Vec<Waker>,
    ) {
        self.bytes.update(span, hint, |_, bytes| {
            if bytes.writer == writer {
                bytes.writer = 0;
                if !succeeded {
                    bytes.valid = smallvec![HOST];
                }
            }
        });
        self.wake(writer, woken);
    }

    /// `waker` is woken once, when the holder of `ticket` is done with this array.
    pub fn watch(&mut self, ticket: Ticket, waker: &Waker) {
        self.waiters.entry(ticket).or_default().push(waker.clone());
    }

    #[inline(always)]
    pub fn wake(&mut self, ticket: Ticket, woken: &mut Vec<Waker>) {
        if !self.waiters.is_empty() {
            self.wake_waiters(ticket, woken);
        }
    }

    #[inline(never)]
    fn wake_waiters(&mut self, ticket: Ticket, woken: &mut Vec<Waker>) {
        woken.extend(self.waiters.remove(&ticket).into_iter().flatten());
    }

    /// Of the buffers in which some bytes are valid, the best to copy to `to`.
    pub fn source(&self, valid: &[BufferId], to: BufferId) -> BufferId {
        let target = self.buffer(to).map(|buffer| buffer.memory.device());
        let distance = |id: &BufferId| match (self.buffer(*id), target) {
            (Some(source), _) if source.is_suspect => 4,
            (Some(source), Some(target)) if source.serial == target.serial() => 0,
            (Some(source), Some(target))
                if source.memory.device().architecture() == target.architecture() =>
            {
                1
            }
            (None, _) => 2,
            (Some(_), _) => 3,
        };
        valid.iter().copied().min_by_key(distance).unwrap_or(HOST)
    }

    /// Removes an idle buffer.
    pub fn take_out(&mut self, id: BufferId) -> Freed {
        let buffer = self.buffers.remove(id as usize);
        if self.adopted.take_if(|adopted| *adopted == id).is_none() {
            buffer.residents.begin_free(buffer.position);
        }
        self.by_span.remove(&(buffer.serial, buffer.span));
        self.bytes.update(buffer.span, 0, |_, bytes| {
            bytes.valid.retain(|other| *other != id);
            // Only if nobody will read the array again.
            bytes.valid.extend(bytes.valid.is_empty().then_some(HOST));
        });
        Freed(Some(buffer))
    }

    /// Takes out the buffers, whatever they hold. One that is pinned is left to be evicted.
    pub fn purge(&mut self) -> Vec<Freed> {
        self.is_purged = true;
        let idle = self.buffers.iter().filter(|(_, buffer)| buffer.pins == 0).map(|(id, _)| id as BufferId);
        idle.chain(self.adopted).collect::<Vec<_>>().into_iter().map(|id| self.take_out(id)).collect()
    }

    /// A use has been mapped to the memory with this [serial](memory_serial), or the host has acquired the bytes.
    /// True if the uses before it leave them all there.
    #[inline(always)]
    pub fn expect_on(&mut self, (span, hint): (Span, Hint), mode: Mode, serial: u64) -> bool {
        let is_settled =
            |homes: &[u64]| homes.last() == Some(&serial) && (!mode.writes() || homes.len() == 1);
        self.homes.exact(span, hint).is_some_and(|homes| is_settled(homes))
            || self.move_home((span, hint), mode, serial)
    }

    #[inline(never)]
    fn move_home(&mut self, (span, hint): (Span, Hint), mode: Mode, serial: u64) -> bool {
        let was_there = self.expected_on(span, hint, serial).0 == self.homes.layout().bytes(span);
        if mode.writes() {
            self.homes.overwrite(span, hint, |homes| *homes = smallvec![serial]);
        } else {
            self.homes.update(span, hint, |_, homes| {
                if homes.is_empty() {
                    homes.push(HOST_SERIAL);
                }
                homes.extend(Some(serial).filter(|serial| !homes.contains(serial)));
            });
        }
        was_there
    }

    /// How many of the bytes the mapped tasks leave there, and how many are there and untouched.
    pub fn expected_on(&self, span: Span, hint: Hint, serial: u64) -> (u64, u64) {
        self.homes.view(span, hint).fold((0, 0), |(left, untouched), (part, homes)| {
            let bytes = |counts: bool| if counts { self.homes.layout().bytes(part) } else { 0 };
            (
                left + bytes(homes.contains(&serial)),
                untouched + bytes(homes.is_empty() && serial == HOST_SERIAL),
            )
        })
    }
}
