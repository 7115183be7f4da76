//! One batch on its way through the hardware.
//!
//! No thread waits for the device. The batch's task polls it for a moment, then lets other tasks run.

use std::task::Poll;
use std::time::Instant;

use super::Accelerator;
use super::descriptor::{self, Completion, Descriptor, Record};
use crate::copy::{Batch, Transfer};
use crate::error::{Error, Result, error};
use crate::sync::{Arc, Lock, Ordering::Relaxed};
use crate::sys::fork::PerProcess;
use crate::sys::numa::Topology;
use crate::tuning::{DSA_PIECE_BYTES, DSA_POLL, DSA_RETRIES, DSA_WINDOW};

/// Records that a silent device may yet write, so they are never freed. Leak checkers find them here.
static ABANDONED: PerProcess<Lock<Vec<Box<[Record]>>>> = PerProcess::new();

pub struct Offload {
    accelerator: Arc<Accelerator>,
    batch: Batch,
    /// What to submit next: a stage, a transfer in it, and a byte of that.
    stage: usize,
    next: usize,
    offset: usize,
    /// The queues nearest to the memory. Chosen at the first poll, when dependencies have written it.
    queues: Vec<usize>,
    /// The device may write record `i` for as long as `pieces[i]` is set.
    records: Box<[Record]>,
    pieces: [Option<Piece>; DSA_WINDOW],
    /// Since when nothing has moved, and for how many rounds.
    stalled: Option<(Instant, u32)>,
    failure: Option<Error>,
}

#[derive(Clone, Copy)]
struct Piece {
    part: Transfer,
    transfer: usize,
    queue: usize,
}

impl Offload {
    pub fn new(accelerator: Arc<Accelerator>, batch: Batch) -> Self {
        Self {
            accelerator,
            batch,
            stage: 0,
            next: 0,
            offset: 0,
            queues: Vec::new(),
            records: (0..DSA_WINDOW).map(|_| Record::default()).collect(),
            pieces: [None; DSA_WINDOW],
            stalled: None,
            failure: None,
        }
    }

    /// Ready only once the device is done with the host's memory, or has been given up on.
    pub fn poll(&mut self) -> Poll<Result<()>> {
        let start = Instant::now();
        loop {
            self.reap();
            if self.is_idle() {
                if let Some(failure) = self.failure.take() {
                    return Poll::Ready(Err(failure));
                }
                // This is the fence.
                self.stage += usize::from(self.stage_end() == Some(self.next));
                if self.stage_end().is_none() {
                    return Poll::Ready(Ok(()));
                }
            }
            self.submit();
            self.watch();
            if start.elapsed() >= DSA_POLL {
                return Poll::Pending;
            }
        }
    }

    fn is_idle(&self) -> bool {
        self.pieces.iter().all(Option::is_none)
    }

    fn stage_end(&self) -> Option<usize> {
        self.batch.stages().get(self.stage).map(|stage| stage.end)
    }

    fn fail(&mut self, transfer: usize, error: Error) {
        self.failure.get_or_insert_with(|| self.batch.with_entry(transfer, error));
    }

    fn fall_back(&self, part: &Transfer) {
        part.run_here();
        self.accelerator.counters.lock().fallback_bytes += part.bytes() as u64;
    }

    /// Deals with the pieces that have completed.
    fn reap(&mut self) {
        for slot in 0..DSA_WINDOW {
            let Some(Piece { part, transfer, queue }) = self.pieces[slot] else { continue };
            let Some(completion) = self.records[slot].completion() else { continue };
            (self.pieces[slot], self.stalled) = (None, None);
            let queue = &self.accelerator.queues[queue];
            queue.free_slot();

            let mut counters = self.accelerator.counters.lock();
            let done = match completion {
                Completion::Done => part.bytes(),
                Completion::PageFault(done) => {
                    counters.page_faults += 1;
                    if done < part.bytes() { done } else { 0 }
                }
                Completion::Failed(_) => {
                    counters.errors += 1;
                    0
                }
            };
            counters.hardware_bytes += done as u64;
            drop(counters);
            match completion {
                Completion::Done => {}
                Completion::Failed(status) if !self.accelerator.falls_back => {
                    let (name, meaning) = (&queue.config.name, descriptor::explain(status));
                    self.fail(transfer, error!(DeviceError, "{name} gave status {status:#04x}: {meaning}"));
                }
                // Source and destination are apart, so bytes that were written can be written again.
                _ => self.fall_back(&part.part(done..part.bytes())),
            }
        }
    }

    /// Submits as much of the stage as there is room for.
    fn submit(&mut self) {
        while self.failure.is_none() && self.stage_end().is_some_and(|end| self.next < end) {
            let Some(slot) = self.pieces.iter().position(Option::is_none) else { break };
            let whole = self.batch.transfers()[self.next];
            let rest = whole.part(self.offset..whole.bytes());
            if let Some(piece) = self.offer(slot, &rest) {
                self.advance(piece.part.bytes());
                continue;
            }
            let given_up =
                self.queues.is_empty() || self.stalled.is_some_and(|(_, rounds)| rounds >= DSA_RETRIES);
            if self.accelerator.falls_back && given_up && self.is_idle() {
                let part = rest.part(0..rest.bytes().min(DSA_PIECE_BYTES));
                self.fall_back(&part);
                self.advance(part.bytes());
            } else if self.queues.is_empty() && !self.accelerator.falls_back {
                let why = self.accelerator.queues.iter().find_map(|queue| queue.lost.get());
                let error = error!(DeviceError, "no work queue is left: {}", why.map_or("", |why| why));
                self.fail(self.next, error);
            }
            break;
        }
    }

    fn advance(&mut self, bytes: usize) {
        self.stalled = None;
        self.offset += bytes;
        if self.offset == self.batch.transfers()[self.next].bytes() {
            (self.next, self.offset) = (self.next + 1, 0);
        }
    }

    /// Offers the start of `rest` to each queue in turn.
    fn offer(&mut self, slot: usize, rest: &Transfer) -> Option<Piece> {
        let accelerator = &*self.accelerator;
        self.queues.retain(|&queue| accelerator.queues[queue].lost.get().is_none());
        if self.queues.is_empty() {
            self.queues = nearest_queues(accelerator, rest);
        }
        let (first, count) = (accelerator.turn.fetch_add(1, Relaxed), self.queues.len());
        self.pieces[slot] = (0..count).find_map(|turn| {
            let queue = self.queues[first.wrapping_add(turn) % count];
            let limit = accelerator.queues[queue].config.max_transfer_bytes.min(DSA_PIECE_BYTES);
            let part = rest.part(0..rest.bytes().min(limit));
            // SAFETY: the transfer's memory is valid until the task ends, and `self` keeps the task from
            // ending, and the record from being freed, while the piece is listed.
            if unsafe { accelerator.queues[queue].submit(&Descriptor::new(&part, &self.records[slot])) } {
                return Some(Piece { part, transfer: self.next, queue });
            }
            accelerator.counters.lock().retries += 1;
            None
        });
        self.pieces[slot]
    }

    /// Gives up once nothing has moved for too long.
    fn watch(&mut self) {
        std::hint::spin_loop();
        let (since, rounds) = self.stalled.get_or_insert_with(|| (Instant::now(), 0));
        *rounds = rounds.saturating_add(1);
        // Time alone proves nothing: other tasks may have had the worker.
        let timeout = self.accelerator.timeout;
        if *rounds <= DSA_RETRIES || since.elapsed() < timeout {
            return;
        }
        let abandoned: Vec<_> = self.pieces.iter_mut().filter_map(Option::take).collect();
        let Some(first) = abandoned.iter().min_by_key(|piece| piece.transfer) else {
            return self
                .fail(self.next, error!(DeviceError, "the work queues have been full for {timeout:?}"));
        };
        ABANDONED.get().lock().push(std::mem::take(&mut self.records));
        let lose = |piece: &Piece| {
            let queue = &self.accelerator.queues[piece.queue];
            queue.lost.get_or_init(|| format!("{} did not answer within {timeout:?}", queue.config.name))
        };
        abandoned.iter().for_each(|piece| _ = lose(piece));
        let error = error!(DeviceError, "{}, and may still write the destination", lose(first));
        self.failure = Some(self.batch.with_entry(first.transfer, error));
    }
}

/// A task that is cancelled between two polls must not end while the device uses the host's memory.
impl Drop for Offload {
    fn drop(&mut self) {
        while !self.is_idle() {
            self.reap();
            self.watch();
            std::thread::yield_now();
        }
    }
}

/// The working queues on the node nearest to `transfer` that has any, or all if there is no telling.
fn nearest_queues(accelerator: &Accelerator, transfer: &Transfer) -> Vec<usize> {
    let working = || accelerator.queues.iter().enumerate().filter(|(_, queue)| queue.lost.get().is_none());
    let has_queue = |node: usize| working().any(|(_, queue)| queue.config.node == Some(node));
    let nearest = transfer.node().and_then(|home| Topology::get().nearest(home, |node| has_queue(node.id)));
    let near = working().filter(|(_, queue)| nearest.is_none_or(|node| queue.config.node == Some(node.id)));
    near.map(|(index, _)| index).collect()
}
