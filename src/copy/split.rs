//! Running transfers on several threads.
//!
//! The caller works through the chunks, and idle workers join in. It never waits for a helper to start,
//! only for the chunks that helpers are in the middle of, so busy workers cost speed and never progress.

use std::ops::Range;
use std::time::Instant;

use super::Transfer;
use super::stream::Stores;
use super::transfer::Source;
use crate::executor::Executor;
use crate::sync::{Arc, Lock, Parker};
use crate::sys::numa::{self, Node, Topology};
use crate::tuning::{
    COPY_BYTES_A_THREAD, COPY_CHUNK_BYTES, COPY_STRAGGLER_SPIN, COPY_STREAMING_BYTES, DEFAULT_COPY_THREADS,
    FILL_STREAMING_FACTOR, SHORTEST_STREAM_BYTES,
};

/// Runs `transfer` to its end, with the help of idle workers if it is large.
#[inline]
pub fn run(executor: &Arc<Executor>, transfer: &Transfer) {
    run_one(executor, *transfer, default_threads(executor));
}

/// [`run_all`] for one transfer, with nothing in the way of a small one.
#[inline(always)]
pub(super) fn run_one(executor: &Arc<Executor>, transfer: Transfer, max_threads: usize) {
    if is_shared(transfer.bytes()) {
        run_all(executor, &[transfer], max_threads)
    } else {
        transfer.run_here()
    }
}

fn is_shared(bytes: usize) -> bool {
    bytes >= 2 * COPY_BYTES_A_THREAD
}

#[inline]
pub(super) fn default_threads(executor: &Executor) -> usize {
    executor.num_workers().min(DEFAULT_COPY_THREADS)
}

/// Runs transfers that may go in any order, on up to `max_threads` threads, the caller's included.
pub(super) fn run_all(executor: &Arc<Executor>, transfers: &[Transfer], max_threads: usize) {
    let bytes: usize = transfers.iter().map(Transfer::bytes).sum();
    if is_shared(bytes) {
        lead(executor, transfers, max_threads.min(bytes / COPY_BYTES_A_THREAD));
    } else {
        transfers.iter().for_each(Transfer::run_here);
    }
}

fn lead(executor: &Arc<Executor>, transfers: &[Transfer], threads: usize) {
    let work = Arc::new(Work::new(transfers));
    for _ in 1..threads.min(work.home.map_or(usize::MAX, |node| node.cpus.len())) {
        let work = work.clone();
        // A helper that is refused is not needed.
        let _ = executor.spawn_job(&[], move || work.take_part());
    }
    work.take_part();

    let spin_until = Instant::now() + COPY_STRAGGLER_SPIN;
    while work.progress.lock().threads > 0 {
        if Instant::now() < spin_until { std::thread::yield_now() } else { work.all_left.park() }
    }
}

/// Transfers laid end to end, so that a chunk is a range of bytes.
struct Work {
    transfers: Vec<Transfer>,
    /// Where each transfer ends.
    ends: Vec<usize>,
    bytes: usize,
    stores: Option<Stores>,
    /// The node whose CPUs should do the work, on a machine that has several.
    home: Option<&'static Node>,
    progress: Lock<Progress>,
    all_left: Parker,
}

#[derive(Default)]
struct Progress {
    /// The bytes that have been given out.
    taken: usize,
    /// The threads that hold a chunk.
    threads: usize,
}

impl Work {
    fn new(transfers: &[Transfer]) -> Self {
        let node = transfers.iter().max_by_key(|transfer| transfer.bytes()).and_then(Transfer::node);
        let weight = |transfer: &Transfer| match transfer.source() {
            Source::Memory(_) => transfer.bytes(),
            Source::Pattern(_) => transfer.bytes() / FILL_STREAMING_FACTOR,
        };
        let is_streamed = transfers.iter().map(weight).sum::<usize>() >= COPY_STREAMING_BYTES;
        let mut bytes = 0;
        let ends = transfers.iter().map(|transfer| {
            bytes += transfer.bytes();
            bytes
        });
        Self {
            transfers: transfers.to_vec(),
            ends: ends.collect(),
            bytes,
            stores: is_streamed.then(Stores::best),
            home: node.and_then(|node| Topology::get().nearest(node, |node| !node.cpus.is_empty())),
            progress: Lock::default(),
            all_left: Parker::default(),
        }
    }

    /// Runs chunks until none is left. A helper that comes late touches none of the host's memory.
    fn take_part(&self) {
        let mut next = self.next_chunk(false);
        // Only the library's own threads are moved: the host's may be watched, or set from elsewhere.
        let home = self.home.filter(|_| next.is_some() && Executor::owns_this_thread());
        let _pin = home.and_then(numa::TemporaryPin::to);
        while let Some(chunk) = next {
            self.run_chunk(&chunk);
            next = self.next_chunk(true);
        }
    }

    fn next_chunk(&self, held_one: bool) -> Option<Range<usize>> {
        let mut progress = self.progress.lock();
        let chunk = progress.taken..self.bytes.min(progress.taken + COPY_CHUNK_BYTES);
        progress.taken = chunk.end;
        progress.threads = progress.threads + usize::from(!chunk.is_empty()) - usize::from(held_one);
        if held_one && progress.threads == 0 {
            drop(progress);
            self.all_left.unpark();
        }
        (!chunk.is_empty()).then_some(chunk)
    }

    fn run_chunk(&self, chunk: &Range<usize>) {
        let first = self.ends.partition_point(|&end| end <= chunk.start);
        for (transfer, &end) in self.transfers[first..].iter().zip(&self.ends[first..]) {
            let start = end - transfer.bytes();
            if start >= chunk.end {
                break;
            }
            let part = transfer.part(chunk.start.max(start) - start..chunk.end.min(end) - start);
            match self.stores {
                Some(stores) if transfer.bytes() >= SHORTEST_STREAM_BYTES => stores.run(&part),
                _ => part.run_here(),
            }
        }
    }
}
