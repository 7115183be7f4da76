//! Getting the buffers that were not there when a task became ready: pinned, and valid where it reads them.
//!
//! This runs in a job, or on the host's thread. It holds one array's lock at a time, and none while it allocates or
//! copies.

use std::task::{Poll, Wake, Waker, ready};

use smallvec::{SmallVec, smallvec};

use super::copies::{Bytes, HOST, Ticket};
use super::eviction::{self, Eviction, evict};
use super::layout::Span;
use super::managed::Managed;
use super::mode::Mode;
use super::residents::{Residents, Turn, WakeOn};
use super::transfer::{PendingCopies, PendingCopy};
use super::upload::Upload;
use super::uses::{Released, Uses};
use crate::device::Device;
use crate::error::{Error, Result, Status};
use crate::executor::Executor;
use crate::sync::{Arc, Parker};
use crate::task::{HandleState, Task};

/// By slot.
pub type Devices = SmallVec<[Arc<Device>; 1]>;

/// Dropping it lets go of the buffers as for a task that has failed, and is done with no lock held.
pub struct Staging {
    uses: Uses,
    devices: Devices,
    ticket: Ticket,
    /// Of the copies that it sent last.
    receipt: Option<Arc<PendingCopies>>,
    /// Some if the task's streams can wait for uploads in its place: those that they must, each with its slot.
    uploads: Option<Vec<(u8, Upload)>>,
    /// Those of the device that has refused it a buffer. It needs a turn there to look for buffers again.
    refused_by: Option<Arc<Residents>>,
}

/// What one call of [`Staging::advance`] keeps.
struct Attempt<'a> {
    executor: Option<&'a Arc<Executor>>,
    waker: Option<&'a Waker>,
    /// The serial of the device that will wake it when there may be room.
    listens_to: u64,
    /// It has sent uploads and kept no receipt. If they are missing again they have failed, and it must learn why.
    has_gone_on: bool,
    turn: Option<Turn>,
}

impl Attempt<'_> {
    /// Nothing could be evicted. Ready if that was found out too early, before it listened for a change.
    fn wait_for_room(&mut self, device: &Device) -> Poll<()> {
        match self.waker {
            Some(waker) if std::mem::replace(&mut self.listens_to, device.serial()) != device.serial() => {
                Residents::of(device).listen(waker, WakeOn::Refusals);
                Poll::Ready(())
            }
            _ => Poll::Pending,
        }
    }
}

impl Staging {
    /// Takes over the pins that `uses` has. What it writes is claimed with `ticket`.
    pub fn new(uses: Uses, devices: Devices, ticket: Ticket) -> Self {
        Self { uses, devices, ticket, receipt: None, uploads: None, refused_by: None }
    }

    /// If `it_may`, it is done as soon as a GPU has been given all that it lacks from the host.
    pub fn running_ahead(mut self, it_may: bool) -> Self {
        self.uploads = it_may.then(Vec::new);
        self
    }

    pub fn take_uploads(&mut self) -> Vec<(u8, Upload)> {
        self.uploads.take().unwrap_or_default()
    }

    /// The uses with their pins, once it is done.
    pub fn take_uses(&mut self) -> Uses {
        std::mem::take(&mut self.uses)
    }

    /// Goes as far as it can without waiting. `waker` is woken when it may get further. Hold no lock.
    pub fn advance(&mut self, executor: Option<&Arc<Executor>>, waker: Option<&Waker>) -> Poll<Result<()>> {
        let mut attempt = Attempt { executor, waker, listens_to: 0, has_gone_on: false, turn: None };
        let mut next = 0;
        loop {
            if let Some(receipt) = &self.receipt {
                let outcome = ready!(receipt.poll(waker));
                self.receipt = None;
                outcome?;
            }
            next += self.uses.needs[next..].iter().take_while(|need| need.pinned.is_some()).count();
            if next < self.uses.needs.len() {
                if let (Some(residents), Some(waker), None) = (&self.refused_by, waker, &attempt.turn) {
                    let Some(turn) = Turn::take(residents, waker) else { return Poll::Pending };
                    attempt.turn = Some(turn);
                }
                next = ready!(self.find_buffer(next, &mut attempt))?;
                continue;
            }
            attempt.turn = None;
            if let Some(device) = self.devices.iter().find(|device| device.room.is_overfull()).cloned() {
                ready!(self.make_room(&device, &mut attempt));
            } else {
                match self.fill(waker) {
                    (is_done, None) => return if is_done { Poll::Ready(Ok(())) } else { Poll::Pending },
                    (_, Some(pending)) => {
                        let (receipt, all_are_uploads) = pending.send();
                        // It finds those again, whether they are still on their way or not.
                        let may_go_on = all_are_uploads
                            && self.uploads.is_some()
                            && !std::mem::replace(&mut attempt.has_gone_on, true);
                        self.receipt = Some(receipt).filter(|_| !may_go_on);
                    }
                }
            }
        }
    }

    /// For the host, which then waits only for copies. Those need no worker, so none has to stand in.
    fn finish(&mut self) -> Result<()> {
        struct Unpark(Parker);

        impl Wake for Unpark {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }

        let thread = Arc::new(Unpark(Parker::default()));
        loop {
            match self.advance(None, Some(&thread.clone().into())) {
                Poll::Ready(outcome) => return outcome,
                Poll::Pending => thread.0.park(),
            }
        }
    }

    /// Takes one step towards a buffer for the need `at`. Gives the first need that may lack one afterwards.
    fn find_buffer(&mut self, at: usize, attempt: &mut Attempt) -> Poll<Result<usize>> {
        let Uses { all, parts, needs, .. } = &mut self.uses;
        let need = &mut needs[at];
        let (array, device) = (need.array(all, parts), self.devices[usize::from(need.slot)].clone());
        let mut state = array.lock();
        let copies = state.copies();
        if copies.is_purged && device.has_own_memory() {
            // Only a fetch ahead can be so late.
            return Poll::Pending;
        }
        let known = copies.buffer_for(need.span, device.serial());
        if let Some(id) = if device.has_own_memory() { known } else { Some(HOST) } {
            copies.pin(id);
            need.settle_in(id, array, copies);
            return Poll::Ready(Ok(at));
        }
        drop(state);
        if !device.room.cache(need.bytes) {
            return self.make_room(&device, attempt).map(|()| Ok(at));
        }
        let changes = Residents::of(&device).counts().changes;
        match eviction::allocate(array, need.span, &device, attempt.executor.expect("only tasks use devices"))
        {
            Ok(made) => {
                made.into_iter().for_each(|id| need.settle_in(id, array, array.lock().copies()));
                Poll::Ready(Ok(at))
            }
            Err(why) => {
                let why = why.context(format_args!("there is no room for {array}"));
                self.free_memory(&device, changes, why, attempt).map_ok(|()| 0)
            }
        }
    }

    fn start(&mut self, eviction: Eviction) {
        match eviction {
            Eviction::WriteBack(pending) => self.receipt = Some(pending.send().0),
            Eviction::Free(freed) => drop(freed),
        }
    }

    fn make_room(&mut self, device: &Device, attempt: &mut Attempt) -> Poll<()> {
        let Some(eviction) = evict(device) else { return attempt.wait_for_room(device) };
        self.start(eviction);
        Poll::Ready(())
    }

    /// The device has refused an allocation for which there was room on paper, when it had seen this many `changes`.
    /// So something that nobody reserved has taken its memory. Ready if the allocation is worth another try.
    fn free_memory(
        &mut self,
        device: &Device,
        changes: u64,
        why: Error,
        attempt: &mut Attempt,
    ) -> Poll<Result<()>> {
        let residents = Residents::of(device);
        if why.status() != Status::OutOfResources {
            return Poll::Ready(Err(why));
        }
        if let Some(eviction) = evict(device) {
            self.start(eviction);
            return Poll::Ready(Ok(()));
        }
        // Without its own pins, the last of several tasks that are squeezed gets all that there is.
        let own_changes = self.unpin_device_buffers(residents, attempt.waker);
        attempt.listens_to = 0;
        let Some(waker) = attempt.waker else { return Poll::Pending };
        if !attempt.turn.as_ref().is_some_and(|turn| turn.is_on(residents)) {
            (self.refused_by, attempt.turn) = (Some(residents.clone()), None);
            return Poll::Ready(Ok(()));
        }
        let may_make_room = eviction::may_make_room(device);
        let now = residents.listen(waker, if may_make_room { WakeOn::Releases } else { WakeOn::Refusals });
        if now.changes != changes + own_changes {
            // The refusal, and what it has seen of the buffers, may be out of date.
            Poll::Ready(Ok(()))
        } else if may_make_room || now.in_transit > 0 {
            Poll::Pending
        } else {
            Poll::Ready(Err(why))
        }
    }

    /// Gives how many changes that makes among `residents`. It wakes any listener but its `own`.
    fn unpin_device_buffers(&mut self, residents: &Arc<Residents>, own: Option<&Waker>) -> u64 {
        let (Uses { all, parts, needs, .. }, mut woken, mut count) = (&mut self.uses, Vec::new(), 0);
        for need in needs {
            if let Some(id) = need.pinned.take_if(|id| *id != HOST)
                && let Some(buffer) = need.array(all, parts).lock().copies().unpin(id, &mut woken)
            {
                count += u64::from(!buffer.is_passing() && Arc::ptr_eq(&buffer.residents, residents));
            }
        }
        woken.retain(|waker| own.is_none_or(|own| !own.will_wake(waker)));
        woken.into_iter().for_each(Waker::wake);
        count
    }

    /// Gives the copies of the bytes that are missing, and waits for those that are in the way. True if there are neither.
    fn fill(&mut self, waker: Option<&Waker>) -> (bool, Option<PendingCopy>) {
        let Uses { all, parts, needs, .. } = &self.uses;
        let (mut pending, mut is_done, mut waker) = (None::<PendingCopy>, true, waker);
        for need in needs {
            let (array, own) = (need.array(all, parts), need.pinned.expect("all needs are pinned"));
            let mut state = array.lock();
            // A task that was cancelled has ended without waiting for this. Later writers may have been here since.
            if matches!(Task::look_up(self.ticket), HandleState::Succeeded | HandleState::Ended) {
                return (false, pending);
            }
            let copies = state.copies();
            if need.commit(all, parts, copies, self.ticket) {
                continue;
            }
            if let Some(awaited) = &mut self.uploads
                && let Some(uploads) = need.commit_behind_uploads(all, parts, copies, self.ticket)
            {
                let is_new = |upload: &Upload| {
                    !awaited.iter().any(|(slot, other)| *slot == need.slot && other.is(upload))
                };
                let new: Vec<_> =
                    uploads.into_iter().filter(is_new).map(|upload| (need.slot, upload)).collect();
                awaited.extend(new);
                continue;
            }
            is_done = false;
            for part in need.parts(parts) {
                let ((span, hint), mode) = (part.place(all), all[part.index as usize].mode);
                let (mut missing, mut obstacle) = (Vec::new(), None);
                for (span, &Bytes { ref valid, writer, copy }) in copies.bytes.view(span, hint) {
                    let lacks = mode.reads() && !valid.contains(&own);
                    if copy != 0 && (lacks || mode.writes()) {
                        obstacle = Some(copy);
                    } else if lacks && writer != 0 && writer != self.ticket {
                        obstacle = Some(writer);
                    } else if lacks {
                        missing.push((span, copies.source(valid, own)));
                    }
                }
                // One is enough, since it has to wait for all.
                obstacle
                    .and_then(|ticket| Some((ticket, waker.take()?)))
                    .inspect(|&(ticket, waker)| copies.watch(ticket, waker));
                if !missing.is_empty() {
                    pending.get_or_insert_default().add(array, copies, missing, own);
                }
            }
        }
        (is_done, pending)
    }
}

/// Has the elements valid on a device that needs no new buffer for them, and claims them with `ticket` if the mode
/// writes. The calling thread waits for that.
pub fn stage_here(
    array: &Arc<Managed>,
    span: Span,
    mode: Mode,
    ticket: Ticket,
    device: &Arc<Device>,
) -> Result<()> {
    let mut staging = Staging::new(Uses::of_host(array, span, mode), smallvec![device.clone()], ticket);
    staging.finish().map(|()| drop(staging.take_uses()))
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.uses.unpin(self.ticket, false, &mut Released::default());
    }
}
