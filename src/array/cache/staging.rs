//! Getting one task's buffers: pinned, and valid where it reads them.
//!
//! Each step looks at the cache afresh, does one thing outside the lock, and looks again.

use std::task::{Poll, Wake, Waker};

use smallvec::{SmallVec, smallvec};

use super::room::{self, Eviction};
use super::shipment::{Mishap, Shipment};
use super::{Blocker, BufferId, Bytes, Cache, HOST, Ticket, with};
use crate::array::Mode;
use crate::array::demand::{Demand, Need, Part};
use crate::array::managed::Managed;
use crate::array::ranges::Span;
use crate::device::{Device, Memory};
use crate::error::{Error, Result, Status};
use crate::executor::Executor;
use crate::sync::{Arc, Lock, Parker};

/// By slot.
pub type Devices = SmallVec<[Arc<Device>; 1]>;

/// Dropping it lets go of the buffers, and is done with no lock held.
pub struct Staging {
    demand: Arc<Demand>,
    devices: Devices,
    progress: Lock<Progress>,
}

#[derive(Default)]
struct Progress {
    /// By need.
    pinned: SmallVec<[Option<BufferId>; 3]>,
    /// Set once it is done.
    ticket: Ticket,
    /// The last that it sent.
    shipment: Ticket,
    mishap: Option<Mishap>,
    /// The slot of a device that refused an allocation for which the cache saw room, and the refusal.
    squeezed: Option<(usize, Error)>,
    /// How many buffers the cache had freed before the last allocation.
    frees: u64,
    /// The task waits for others, so its pins may outlast anybody's patience.
    is_blocked: bool,
    /// The task has not succeeded.
    has_failed: bool,
}

enum Step {
    Done,
    Wait(Blocker),
    Fail(Error),
    /// By need.
    Allocate(usize),
    Evict(Eviction),
    Send(Shipment),
}

impl Staging {
    pub fn new(demand: Arc<Demand>, devices: Devices) -> Self {
        let on_host = |need: &Need| (!devices[need.slot as usize].has_own_memory()).then_some(HOST);
        let progress = Progress { pinned: demand.needs.iter().map(on_host).collect(), ..Progress::default() };
        Self { demand, devices, progress: Lock::new(progress) }
    }

    pub(in crate::array) fn for_host(array: &Arc<Managed>, span: Span, mode: Mode) -> Self {
        let part = (span.len() > 0).then_some(Part { need: 0, span, mode });
        let demand =
            Demand { needs: smallvec![Need { array: array.clone(), span, slot: 0 }], parts: smallvec![part] };
        Self::new(Arc::new(demand), smallvec![Device::cpu().clone()])
    }

    /// What would fetch those of a task's inputs that are final and that its devices lack, if any are.
    /// The others become the last to be evicted.
    pub fn ahead(demand: &Demand, devices: Devices, is_final: impl Fn(usize) -> bool) -> Option<Self> {
        let mut wanted = Demand::default();
        with(|cache| {
            for (at, part) in demand.parts.iter().enumerate() {
                let Some(part) = part else { continue };
                let need = &demand.needs[part.need];
                let device = &devices[need.slot as usize];
                cache.holder(need, device).into_iter().for_each(|id| cache.touch(id));
                if part.mode.reads()
                    && is_final(at)
                    && !cache.is_valid_on(need.array.copies, part.span, device)
                {
                    wanted.parts.push(Some(Part { need: wanted.needs.len(), mode: Mode::In, ..*part }));
                    wanted.needs.push(need.clone());
                }
            }
        });
        (!wanted.needs.is_empty()).then(|| Self::new(Arc::new(wanted), devices))
    }

    /// Pins the buffers that are there already. True if nothing else is needed. It wakes nobody.
    ///
    /// A buffer that is larger than the need is used if `afford` grants the excess, for a slot.
    pub fn begin(&self, mut afford: impl FnMut(usize, u64) -> bool) -> bool {
        let progress = &mut *self.progress.lock();
        with(|cache| {
            for (need, pinned) in self.demand.needs.iter().zip(&mut progress.pinned) {
                let holder = cache.holder(need, &self.devices[need.slot as usize]).filter(|&id| {
                    let excess = cache.buffers[id as usize].span.len() - need.span.len();
                    excess == 0 || afford(need.slot as usize, excess)
                });
                holder.into_iter().for_each(|id| cache.pin(id));
                *pinned = pinned.or(holder);
            }
            let is_there = |(need, part): (&Need, &Part)| {
                let Some(own) = progress.pinned[part.need] else { return false };
                cache.arrays[need.array.copies].bytes.view(part.span).all(|(_, bytes)| {
                    (!part.mode.reads() || bytes.valid.contains(&own))
                        && (!part.mode.writes() || bytes.shipment == 0)
                })
            };
            let is_done = !self.devices.iter().any(|device| device.room.is_overfull())
                && self.demand.uses().all(is_there);
            if is_done {
                self.commit(cache, progress);
            }
            is_done
        })
    }

    /// Goes as far as it can without waiting. `waker` is woken once when it may get further. Hold no lock.
    pub fn advance(&self, executor: Option<&Arc<Executor>>, waker: Option<&Waker>) -> Poll<Result<()>> {
        let progress = &mut *self.progress.lock();
        loop {
            let step = with(|cache| {
                let step = self.next(cache, progress);
                if let (Step::Wait(blocker), Some(waker)) = (&step, waker) {
                    cache.waiters.entry(*blocker).or_default().push(waker.clone());
                }
                step
            });
            match step {
                Step::Done => return Poll::Ready(Ok(())),
                Step::Wait(_) => return Poll::Pending,
                Step::Fail(why) => return Poll::Ready(Err(why)),
                Step::Evict(Eviction::Free(freed)) => drop(freed),
                Step::Send(shipment) | Step::Evict(Eviction::WriteBack(shipment)) => {
                    progress.shipment = shipment.ticket;
                    shipment.send(progress.mishap.get_or_insert_default());
                }
                Step::Allocate(at) => {
                    let need = &self.demand.needs[at];
                    let (slot, executor) = (need.slot as usize, executor.expect("only tasks use devices"));
                    match room::allocate(need, &self.devices[slot], executor) {
                        Ok(id) => progress.pinned[at] = id,
                        Err(why) => {
                            let why = why.context(format_args!("there is no room for {}", need.array));
                            if why.status() != Status::OutOfResources {
                                return Poll::Ready(Err(why));
                            }
                            progress.squeezed = Some((slot, why));
                        }
                    }
                }
            }
        }
    }

    /// For the host, which then waits only for copies. Those need no worker, so none has to stand in.
    pub(in crate::array) fn finish(&self) -> Result<()> {
        struct Bell(Parker);

        impl Wake for Bell {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }

        let bell = Arc::new(Bell(Parker::default()));
        loop {
            match self.advance(None, Some(&bell.clone().into())) {
                Poll::Ready(outcome) => return outcome,
                Poll::Pending => bell.0.park(),
            }
        }
    }

    fn next(&self, cache: &mut Cache, progress: &mut Progress) -> Step {
        if cache.shipments.contains(&progress.shipment) {
            return Step::Wait(Blocker::Ticket(progress.shipment));
        } else if let Some(why) = progress.mishap.as_ref().and_then(|mishap| mishap.lock().take()) {
            return Step::Fail(why);
        } else if let Some(step) = self.relieve(cache, progress) {
            return step;
        }
        let make_room = |cache: &mut Cache, device: &Device| {
            cache.evict(device).map_or(Step::Wait(Blocker::Room(device.serial())), Step::Evict)
        };
        for (at, need) in self.demand.needs.iter().enumerate() {
            let (device, copies) = (&self.devices[need.slot as usize], &cache.arrays[need.array.copies]);
            if copies.is_purged {
                // Only a fetch ahead can be so late.
                return Step::Done;
            } else if progress.pinned[at].is_none()
                && let Some(&id) = copies.buffers.get(&(device.serial(), need.span))
            {
                cache.pin(id);
                progress.pinned[at] = Some(id);
            }
        }
        if let Some(at) = progress.pinned.iter().position(Option::is_none) {
            let need = &self.demand.needs[at];
            let device = &self.devices[need.slot as usize];
            return if cache.take_room(device, need.span.len()) {
                progress.frees = cache.frees;
                Step::Allocate(at)
            } else {
                make_room(cache, device)
            };
        } else if let Some(device) = self.devices.iter().find(|device| device.room.is_overfull()) {
            return make_room(cache, device);
        }
        self.fill(cache, progress).unwrap_or_else(|| {
            self.commit(cache, progress);
            Step::Done
        })
    }

    /// Something that the cache does not count has taken a device's memory.
    fn relieve(&self, cache: &mut Cache, progress: &mut Progress) -> Option<Step> {
        // A refusal proves nothing if room has been made since.
        let (slot, why) = progress.squeezed.take().filter(|_| progress.frees == cache.frees)?;
        let device = &self.devices[slot];
        if let Some(eviction) = cache.evict(device) {
            return Some(Step::Evict(eviction));
        }
        // Without its own pins, the last of several tasks that are squeezed gets all that there is.
        let own = progress.pinned.iter_mut().filter_map(|pinned| pinned.take_if(|id| *id != HOST));
        own.for_each(|id| cache.unpin(id, true));
        let may_ease = cache.shelves.get(&device.serial()).is_some_and(|shelf| shelf.passing > 0);
        Some(if may_ease { Step::Wait(Blocker::Room(device.serial())) } else { Step::Fail(why) })
    }

    /// Sends for the bytes that are missing, or waits for those that are in the way. None if there are neither.
    fn fill(&self, cache: &mut Cache, progress: &Progress) -> Option<Step> {
        let (mut shipment, mut blocker) = (None, None);
        for (need, part) in self.demand.uses() {
            let own = progress.pinned[part.need].expect("all needs are pinned");
            let mut missing = SmallVec::<[_; 4]>::new();
            for (span, &Bytes { ref valid, writer, shipment }) in
                cache.arrays[need.array.copies].bytes.view(part.span)
            {
                let lacks = part.mode.reads() && !valid.contains(&own);
                if shipment != 0 && (lacks || part.mode.writes()) {
                    blocker = Some(shipment);
                } else if lacks && writer != 0 {
                    blocker = Some(writer);
                } else if lacks {
                    missing.push((span, cache.source(valid, own)));
                }
            }
            for (span, from) in missing {
                let shipment = shipment.get_or_insert_with(|| cache.start_shipment());
                cache.load(shipment, &need.array, span, (from, own));
            }
        }
        shipment.map(Step::Send).or(blocker.map(|ticket| Step::Wait(Blocker::Ticket(ticket))))
    }

    fn commit(&self, cache: &mut Cache, progress: &mut Progress) {
        progress.ticket = cache.tick();
        for (need, part) in self.demand.uses().filter(|(_, part)| part.mode.writes()) {
            let valid = progress.pinned[part.need].into_iter().collect();
            *cache.arrays[need.array.copies].bytes.merge(part.span, 0) =
                Bytes { valid, writer: progress.ticket, shipment: 0 };
        }
    }

    /// The memory and offset of an access, once the staging is done. They last until it is dropped.
    pub fn location(&self, index: usize) -> Option<(Arc<Memory>, usize)> {
        let part = (*self.demand.parts.get(index)?)?;
        let id = self.progress.lock().pinned[part.need]?;
        Some(with(|cache| match cache.buffer(id) {
            Some(buffer) => (buffer.memory.clone(), (part.span.start - buffer.span.start) as usize),
            None => (self.demand.needs[part.need].array.host.clone(), part.span.start as usize),
        }))
    }

    /// The task has started to wait for others. Hold no lock.
    pub fn block(&self) {
        let progress = &mut *self.progress.lock();
        if !std::mem::replace(&mut progress.is_blocked, true) {
            with(|cache| {
                for &id in progress.pinned.iter().flatten() {
                    cache
                        .buffer(id)
                        .map(super::Buffer::serial)
                        .into_iter()
                        .for_each(|serial| cache.passed(serial, 1));
                }
            });
        }
    }

    /// The task has not succeeded, so what it wrote is not worth writing back. Hold no lock.
    pub fn fail(&self) {
        self.progress.lock().has_failed = true;
    }
}

impl Cache {
    /// The buffer of a device that suits a need best: one that has its data, and then the smallest.
    fn holder(&self, need: &Need, device: &Device) -> Option<BufferId> {
        let copies = &self.arrays[need.array.copies];
        let mut parts = copies.bytes.view(need.span).map(|(_, bytes)| &bytes.valid);
        let mut holders = parts.next()?.clone();
        holders.retain(|id| {
            self.buffer(*id).is_some_and(|buffer| {
                buffer.span.contains(need.span) && buffer.span.alignment() >= need.span.alignment()
            }) && self.is_on(*id, device)
        });
        parts.for_each(|valid| holders.retain(|id| valid.contains(id)));
        let best = holders.into_iter().min_by_key(|&id| self.buffers[id as usize].span.len());
        best.or_else(|| copies.buffers.get(&(device.serial(), need.span)).copied())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let Progress { ref pinned, ticket, is_blocked, has_failed, .. } = *self.progress.lock();
        with(|cache| {
            for (need, part) in self.demand.uses().filter(|(_, part)| ticket != 0 && part.mode.writes()) {
                cache.arrays[need.array.copies].bytes.update(part.span, 0, |_, bytes| {
                    if bytes.writer == ticket {
                        bytes.writer = 0;
                        if has_failed {
                            bytes.valid = smallvec![HOST];
                        }
                    }
                });
            }
            cache.wake(Blocker::Ticket(ticket));
            for &id in pinned.iter().flatten() {
                cache.touch(id);
                cache.unpin(id, !is_blocked);
            }
        });
    }
}
