//! Copies between buffers. Those of a GPU run apart from the caller; the CPU's are done on the spot.

use smallvec::SmallVec;

use super::{Blocker, BufferId, Cache, HOST, Ticket, with};
use crate::array::managed::Managed;
use crate::array::ranges::Span;
use crate::device::{Architecture, Device, Memory, Operation, Outcome, Region, Stream};
use crate::error::{Error, Result};
use crate::executor::Executor;
use crate::sync::{Arc, Lock};

/// One copy. Both its buffers are pinned.
struct Leg {
    array: Arc<Managed>,
    span: Span,
    from: BufferId,
    to: BufferId,
    /// The target and the source, with the offset of the span in each.
    ends: [(Arc<Memory>, usize); 2],
    /// The end that does the copy: a GPU, if there is one.
    device: Arc<Device>,
    executor: Arc<Executor>,
}

/// Where a shipment leaves the failure that its sender must report.
pub(super) type Mishap = Arc<Lock<Option<Error>>>;

/// Copies that become valid together. It is dropped with no lock held, once they are over.
pub(super) struct Shipment {
    pub ticket: Ticket,
    legs: Vec<Leg>,
    failure: Lock<Option<Error>>,
    mishap: Option<Mishap>,
    kept: Option<Arc<Managed>>,
}

impl Cache {
    pub(super) fn start_shipment(&mut self) -> Shipment {
        let ticket = self.tick();
        self.shipments.insert(ticket);
        Shipment { ticket, legs: Vec::new(), failure: Lock::default(), mishap: None, kept: None }
    }

    /// Of the buffers in which some bytes are valid, the best to copy to `to`.
    pub(super) fn source(&self, valid: &[BufferId], to: BufferId) -> BufferId {
        let target = self.buffer(to).map(|buffer| buffer.memory.device());
        let distance = |id: &BufferId| match (self.buffer(*id), target) {
            (Some(source), _) if source.is_suspect => 4,
            (Some(source), Some(target)) if source.serial() == target.serial() => 0,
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

    /// Adds a copy of bytes that nobody is writing or copying.
    pub(super) fn load(
        &mut self,
        shipment: &mut Shipment,
        array: &Arc<Managed>,
        span: Span,
        (from, to): (BufferId, BufferId),
    ) {
        self.arrays[array.copies].bytes.update(span, 0, |_, bytes| bytes.shipment = shipment.ticket);
        if let Some(last) = shipment.legs.last_mut()
            && (last.array.copies, last.from, last.to, last.span.end) == (array.copies, from, to, span.start)
        {
            last.span.end = span.end;
            return;
        }
        self.pin(from);
        self.pin(to);
        let end = |id| match self.buffer(id) {
            Some(buffer) => (buffer.memory.clone(), (span.start - buffer.span.start) as usize),
            None => (array.host.clone(), span.start as usize),
        };
        // The later wins a tie. One GPU need not notice another's fault, and a ruined source must not go unseen.
        let buffers = [to, from].into_iter().filter_map(|id| self.buffer(id));
        let copier = buffers.max_by_key(|buffer| buffer.memory.device().architecture() == Architecture::Cuda);
        let copier = copier.expect("the host does not copy to itself");
        let (device, executor) = (copier.memory.device().clone(), copier.executor.clone());
        shipment.legs.push(Leg {
            array: array.clone(),
            span,
            from,
            to,
            ends: [end(to), end(from)],
            device,
            executor,
        });
    }

    /// False if the failure is final.
    fn unload(&mut self, leg: &Leg, has_arrived: bool) -> bool {
        let serial = |id| self.buffer(id).map(super::Buffer::serial);
        let (from, to) = (serial(leg.from), serial(leg.to));
        let copies = &mut self.arrays[leg.array.copies];
        copies.bytes.update(leg.span, 0, |_, bytes| {
            bytes.shipment = 0;
            bytes.valid.extend(has_arrived.then_some(leg.to));
        });
        let traffic = &mut copies.traffic;
        *match (from, to) {
            (None, _) => &mut traffic.to_devices,
            (_, None) => &mut traffic.to_host,
            _ if from == to => &mut traffic.within_devices,
            _ => &mut traffic.between_devices,
        } += if has_arrived { leg.span.len() } else { 0 };
        self.unpin(leg.from, true);
        self.unpin(leg.to, true);
        let source = self.buffers.get_mut(leg.from as usize).filter(|_| !has_arrived);
        source.is_some_and(|source| !std::mem::replace(&mut source.is_suspect, true))
    }
}

impl Shipment {
    /// Holds on to a reference that may be the last.
    pub fn keep(&mut self, array: Arc<Managed>) {
        self.kept = Some(array);
    }

    fn note(&self, array: &Managed, device: &Device, outcome: Result<()>) {
        if let Err(why) = outcome {
            self.failure
                .lock()
                .get_or_insert(why.context(format_args!("a copy of {array} failed on {device}")));
        }
    }

    pub fn send(mut self, mishap: &Mishap) {
        self.mishap = Some(mishap.clone());
        let mut streams = SmallVec::<[(Arc<Stream>, usize); 2]>::new();
        for (at, leg) in self.legs.iter().enumerate() {
            let mut copy = || {
                let [to, from] = leg.ends.each_ref().map(|(memory, offset)| Region::Memory(memory, *offset));
                let operation = Operation::copy(&leg.device, to, from, leg.span.len() as usize)?;
                if leg.device.architecture() == Architecture::Cpu {
                    return Ok(operation.run(&leg.executor)?);
                }
                if let Some((stream, _)) =
                    streams.iter().find(|(one, _)| Arc::ptr_eq(one.device(), &leg.device))
                {
                    return stream.enqueue(&operation);
                }
                let stream = Stream::new(&leg.device, &leg.executor)?;
                streams.push((stream.clone(), at));
                stream.enqueue(&operation)
            };
            self.note(&leg.array, &leg.device, copy());
        }
        if streams.is_empty() {
            return;
        }
        let shipment = Arc::new(self);
        for (stream, at) in streams {
            let shipment = shipment.clone();
            let land = move |outcome: Outcome| {
                let Leg { array, device, .. } = &shipment.legs[at];
                shipment.note(array, device, outcome.map_err(Error::from));
            };
            match stream.mark() {
                Ok(mark) => mark.when_done(land),
                Err(refusal) => land(Err(refusal.into())),
            }
        }
    }
}

impl Drop for Shipment {
    fn drop(&mut self) {
        let failure = self.failure.lock().take();
        // The buffers' own references must be the last, or freeing one would not make room.
        self.legs.iter_mut().for_each(|leg| leg.ends = [0, 0].map(|offset| (leg.array.host.clone(), offset)));
        with(|cache| {
            let may_retry = self.legs.iter().filter(|leg| cache.unload(leg, failure.is_none())).count() > 0;
            if let Some(mishap) = self.mishap.as_ref().filter(|_| failure.is_some() && !may_retry) {
                *mishap.lock() = failure;
            }
            cache.shipments.remove(&self.ticket);
            cache.wake(Blocker::Ticket(self.ticket));
        });
    }
}
