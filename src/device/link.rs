//! The library's own copies to, from and between GPUs.
//!
//! None gives the driver pageable memory. Host memory that is not pinned is staged: it passes through pinned buffers,
//! a chunk at a time, so that the CPU's copy of one overlaps the GPU's of the next.

use std::collections::VecDeque;

use super::allocation::{Retiring, Source};
use super::cuda::Context;
use super::{Address, HostRange, Lease, Mark, Operation, Outcome, Pool, Purpose, Strided, Work};
use crate::error::Result;
use crate::executor::Deadline;
use crate::sync::Arc;
use crate::tuning::{MONITOR_PAUSES, STAGED_ASIDE_BYTES, STAGING_CHUNK_BYTES, STAGING_CHUNKS};

/// A copy that the GPU has been given.
#[must_use]
pub struct LinkCopy {
    /// Once it is reached, a copy to a GPU has arrived.
    pub mark: Mark,
    lease: Lease,
    /// Oldest first.
    chunks: VecDeque<Chunk>,
}

/// A part of a staged copy that is with the GPU.
struct Chunk {
    mark: Mark,
    /// It goes straight back to the heap, since no other work has had its address.
    _buffer: Retiring,
    /// For a download, the CPU's part.
    rest: Option<Strided>,
}

impl LinkCopy {
    /// Starts a copy on a stream of `pool`, whose GPU is one end. If the other end is in
    /// `host`, that may be pinned for it. After an error nothing is left running. Hold no lock.
    ///
    /// # Safety
    /// The copy has been checked for that GPU, and both ends stay alive until [`Self::when_done`] says so.
    pub unsafe fn start(pool: &Arc<Pool>, transfer: Strided, host: Option<&HostRange>) -> Result<Self> {
        let lease = pool.clone().lease()?;
        let stream = &lease.stream;
        let context = stream.cuda()?.context().clone();
        let is_staged = match (transfer.row.to.gpu, transfer.row.from.gpu) {
            (Some(to), Some(from)) => {
                Context::link(to, from);
                false
            }
            _ => !host.is_some_and(|host| host.pin(&context)),
        };
        stream.set_purpose(if transfer.row.from.gpu.is_none() { Purpose::Upload } else { Purpose::Download });
        let mut copy = Self { mark: stream.mark()?, lease, chunks: VecDeque::new() };
        let started = match is_staged {
            // SAFETY: the caller's contract.
            true => unsafe { copy.stage(&context, &transfer) },
            false => copy.enqueue(transfer),
        };
        if started.is_err() {
            let _ = outlast(&copy.mark);
        }
        started.map(|()| copy)
    }

    /// Others may use the driver's stream between two of these.
    fn enqueue(&mut self, transfer: Strided) -> Result<()> {
        let stream = &self.lease.stream;
        let enqueued = match transfer.repeats.is_empty() {
            true => stream.enqueue(&Operation::bare(stream.device(), Work::Copy(transfer.row))),
            false => stream.cuda()?.enqueue_strided(stream.device(), transfer),
        };
        self.mark = stream.end_use();
        enqueued
    }

    unsafe fn stage(&mut self, context: &Arc<Context>, transfer: &Strided) -> Result<()> {
        let is_upload = transfer.row.from.gpu.is_none();
        transfer.for_each_chunk(STAGING_CHUNK_BYTES, |chunk| {
            if self.chunks.len() == STAGING_CHUNKS {
                // SAFETY: the caller's contract.
                unsafe { self.finish_oldest() }?;
            }
            // Few sizes, so that the buffers are soon all reused.
            let allocation = Source::Pinned(context.clone()).allocate(chunk.bytes().next_power_of_two())?;
            let (middle, _buffer) = (Address { value: allocation.address, gpu: None }, allocation.retire());
            let (first, second) = chunk.through(middle);
            if is_upload {
                // SAFETY: the caller's contract, and the buffer is this chunk's.
                unsafe { first.copy_rows(self.lease.stream.executor()) }?;
            }
            let (own, rest) = if is_upload { (second, None) } else { (first, Some(second)) };
            let enqueued = self.enqueue(own);
            self.chunks.push_back(Chunk { mark: self.mark.clone(), _buffer, rest });
            enqueued
        })?;
        // A listener may be the monitor, which must not be kept for long.
        while !is_upload && transfer.bytes() > STAGED_ASIDE_BYTES && !self.chunks.is_empty() {
            // SAFETY: the caller's contract.
            unsafe { self.finish_oldest() }?;
        }
        Ok(())
    }

    unsafe fn finish_oldest(&mut self) -> Outcome {
        let Some(chunk) = self.chunks.pop_front() else { return Ok(()) };
        outlast(&chunk.mark)?;
        // SAFETY: the caller's contract.
        chunk.rest.map_or(Ok(()), |rest| unsafe { rest.copy_rows(self.lease.stream.executor()) })
    }

    /// Calls `listener` once all bytes have arrived or the copy has failed, as [`Mark::when_done`] does.
    pub fn when_done(mut self, listener: impl FnOnce(Outcome) + Send + 'static) {
        self.mark.clone().when_done(move |mut outcome| {
            while outcome.is_ok() && !self.chunks.is_empty() {
                // SAFETY: the contract of `start`. The chunk's mark has been reached.
                outcome = unsafe { self.finish_oldest() };
            }
            if outcome.is_err() {
                self.lease.spoil();
            }
            drop(self);
            listener(outcome);
        });
    }
}

/// Waits for a copy even if the wait is refused, since its memory is in use until then.
fn outlast(mark: &Mark) -> Outcome {
    let _ = mark.wait(&"a copy", Deadline::Never);
    loop {
        match mark.poll() {
            Some(outcome) => return outcome,
            None => std::thread::sleep(MONITOR_PAUSES[0]),
        }
    }
}
