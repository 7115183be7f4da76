//! Copies between buffers. Those of a GPU run apart from the caller; the CPU's are done on the spot.

use std::task::{Poll, Waker};

use super::copies::{BufferId, Copies, HOST, Ticket};
use super::layout::{Packing, Span};
use super::managed::Managed;
use super::upload::Upload;
use crate::device::{Architecture, Device, LinkCopy, Memory, Pattern, Pool, Region, Strided};
use crate::error::{Error, Result};
use crate::sync::{Arc, Lock};

/// One copy. Both its buffers are pinned.
struct Transfer {
    array: Arc<Managed>,
    span: Span,
    from: BufferId,
    to: BufferId,
    /// The target and the source, with the offset of the span in each.
    ends: Option<[(Arc<Memory>, usize); 2]>,
    pattern: Pattern,
    /// The end that does the copy: a GPU, if there is one.
    device: Arc<Device>,
    streams: Arc<Pool>,
}

/// Where the sender of copies learns of their end.
#[derive(Default)]
pub struct PendingCopies(Lock<Delivery>);

#[derive(Default)]
struct Delivery {
    /// Some unless the copies are under way. An error only if no other source is worth trying.
    outcome: Option<Result<()>>,
    waker: Option<Waker>,
}

impl PendingCopies {
    pub fn poll(&self, waker: Option<&Waker>) -> Poll<Result<()>> {
        let mut delivery = self.0.lock();
        delivery.waker = waker.filter(|_| delivery.outcome.is_none()).cloned();
        delivery.outcome.take().map_or(Poll::Pending, Poll::Ready)
    }
}

/// Copies that become valid together. It is dropped with no lock held, once they are over.
#[derive(Default)]
pub struct PendingCopy {
    transfers: Vec<Transfer>,
    failure: Lock<Option<Error>>,
    receipt: Arc<PendingCopies>,
}

impl PendingCopy {
    /// Its receipt lasts until its bytes have been given back, and no address is a task's handle.
    fn ticket(&self) -> Ticket {
        Arc::as_ptr(&self.receipt).addr() as Ticket
    }

    /// Adds the copies of parts that nobody is writing or copying, each from its buffer, as few as can be. `copies` is
    /// that of `array`.
    pub fn add(
        &mut self,
        array: &Arc<Managed>,
        copies: &mut Copies,
        mut parts: Vec<(Span, BufferId)>,
        to: BufferId,
    ) {
        parts
            .iter()
            .for_each(|&(span, _)| copies.bytes.update(span, 0, |_, bytes| bytes.copy = self.ticket()));
        array.layout.coalesce(&mut parts);
        parts.into_iter().for_each(|(span, from)| self.add_transfer(array, copies, span, (from, to)));
    }

    fn add_transfer(
        &mut self,
        array: &Arc<Managed>,
        copies: &mut Copies,
        span: Span,
        (from, to): (BufferId, BufferId),
    ) {
        copies.pin(from);
        copies.pin(to);
        let packing = |id| copies.buffer(id).map_or(Packing::ORIGINAL, |buffer| buffer.packing);
        let end = |id| {
            let (memory, base) =
                copies.buffer(id).map_or((&array.host, array.address), |it| (&it.memory, it.address));
            (memory.clone(), base - memory.address() + array.layout.offset_in(packing(id), span))
        };
        // The later wins a tie. One GPU need not notice another's fault, and a ruined source must not go unseen.
        let buffers = [to, from].into_iter().filter_map(|id| copies.buffer(id));
        let copier = buffers.max_by_key(|buffer| buffer.memory.device().architecture() == Architecture::Cuda);
        let copier = copier.expect("the host does not copy to itself");
        let (device, streams) = (copier.memory.device().clone(), copier.streams.clone());
        let (ends, pattern) =
            (Some([end(to), end(from)]), array.layout.pattern(span, packing(to), packing(from)));
        self.transfers.push(Transfer {
            array: array.clone(),
            span,
            from,
            to,
            ends,
            pattern,
            device,
            streams,
        });
    }

    fn note(&self, Transfer { array, device, .. }: &Transfer, why: Error) {
        self.failure.lock().get_or_insert(why.context(format_args!("a copy of {array} failed on {device}")));
    }

    /// Starts the copies. Also says whether they are all uploads that a stream can wait for. Hold no lock.
    pub fn send(self) -> (Arc<PendingCopies>, bool) {
        let (pending, mut all_are_uploads) = (Arc::new(self), true);
        for (at, transfer) in pending.transfers.iter().enumerate() {
            let started = transfer.start().unwrap_or_else(|why| {
                pending.note(transfer, why);
                None
            });
            all_are_uploads &= started.is_some() && transfer.from == HOST;
            let Some(copy) = started else { continue };
            if transfer.from == HOST {
                transfer.publish(pending.ticket(), Upload::new(copy.mark.clone()));
            }
            let own = pending.clone();
            copy.when_done(move |outcome| {
                _ = outcome.map_err(|why| own.note(&own.transfers[at], why.into()))
            });
        }
        (pending.receipt.clone(), all_are_uploads)
    }
}

impl Transfer {
    /// None if it is over already.
    fn start(&self) -> Result<Option<LinkCopy>> {
        let ends = self.ends.as_ref().expect("the copy is not over");
        let [to, from] = ends.each_ref().map(|(memory, offset)| Region::Memory(memory, *offset));
        let copy = Strided::checked(&self.device, (to, from), self.pattern.clone())?;
        if self.device.architecture() == Architecture::Cpu {
            // SAFETY: the pending copy keeps both ends.
            unsafe { copy.run(self.streams.executor()) }?;
            return Ok(None);
        }
        let host = (self.from == HOST || self.to == HOST).then_some(&self.array.range);
        // SAFETY: the pending copy keeps both ends until it is told.
        unsafe { LinkCopy::start(&self.streams, copy, host) }.map(Some)
    }

    /// Those who wait for the copy may now go on behind it.
    fn publish(&self, ticket: Ticket, upload: Upload) {
        let (mut state, mut woken) = (self.array.lock(), Vec::new());
        state.copies().uploads.insert((ticket, self.span.end), (self.span.start, self.to, upload));
        state.copies().wake(ticket, &mut woken);
        drop(state);
        woken.into_iter().for_each(Waker::wake);
    }

    /// False if the failure is final.
    fn end(
        &self,
        ticket: Ticket,
        has_arrived: bool,
        woken: &mut Vec<Waker>,
        uploads: &mut Vec<Upload>,
    ) -> bool {
        let mut state = self.array.lock();
        let copies = state.copies();
        let [from, to] = [self.from, self.to].map(|id| copies.buffer(id).map(|buffer| buffer.serial));
        copies.bytes.update(self.span, 0, |_, bytes| {
            bytes.copy = 0;
            // A writer that has gone on behind an upload has made its buffer the valid one.
            if has_arrived && !bytes.valid.contains(&self.to) {
                bytes.valid.push(self.to);
            }
        });
        uploads.extend(copies.uploads.remove(&(ticket, self.span.end)).map(|(.., upload)| upload));
        let traffic = &mut copies.traffic;
        *match (from, to) {
            (None, _) => &mut traffic.to_devices,
            (_, None) => &mut traffic.to_host,
            _ if from == to => &mut traffic.within_devices,
            _ => &mut traffic.between_devices,
        } += if has_arrived { self.array.layout.bytes(self.span) } else { 0 };
        copies.unpin(self.from, woken);
        copies.unpin(self.to, woken);
        copies.wake(ticket, woken);
        let source = copies.buffers.get_mut(self.from as usize).filter(|_| !has_arrived);
        source.is_some_and(|source| !std::mem::replace(&mut source.is_suspect, true))
    }
}

impl Drop for PendingCopy {
    fn drop(&mut self) {
        let (failure, ticket, mut woken) = (self.failure.get_mut().take(), self.ticket(), Vec::new());
        let mut uploads = Vec::new();
        // The buffers' own references must be the last, or freeing one would not make room.
        self.transfers.iter_mut().for_each(|transfer| transfer.ends = None);
        let retries = self
            .transfers
            .iter()
            .filter(|it| it.end(ticket, failure.is_none(), &mut woken, &mut uploads))
            .count();
        // An upload that has arrived is good for the task behind it, whatever became of the other copies.
        let own_failure =
            |upload: &Upload| failure.as_ref().filter(|_| matches!(upload.mark.poll(), Some(Err(_))));
        let uploads: Vec<_> = uploads
            .into_iter()
            .map(|upload| {
                (
                    own_failure(&upload)
                        .map_or(Ok(()), |why| Err(Error::new(why.status(), why.message()).into())),
                    upload,
                )
            })
            .collect();
        let mut delivery = self.receipt.0.lock();
        delivery.outcome = Some(failure.filter(|_| retries == 0).map_or(Ok(()), Err));
        woken.extend(delivery.waker.take());
        drop(delivery);
        uploads.into_iter().for_each(|(outcome, upload)| upload.end(outcome));
        woken.into_iter().for_each(Waker::wake);
    }
}
