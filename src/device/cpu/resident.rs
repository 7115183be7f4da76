//! Launches whose blocks wait for each other.
//!
//! A block keeps its thread until it ends, since its shared memory is that thread's. So blocks are handed out
//! one at a time and in order, and when every block that has begun is waiting, the next gets a new thread.

use std::cell::Cell;
use std::collections::HashSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::spread::spread;
use crate::device::{Fault, Outcome};
use crate::error::{Result, ensure, error};
use crate::executor::Executor;
use crate::sync::{Arc, Lock, Parker};
use crate::sys::thread::{self, Thread};
use crate::tuning::{BLOCK_WAIT_LIMIT, BLOCK_WAIT_STEP, MAX_RESIDENT_BLOCKS};

/// Whether a kernel's blocks may wait for each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BlockWaits {
    Never,
    /// It has loops that poll memory, and calls [`poll_grid`] from them.
    Polls,
    /// It may also call [`sync_grid`].
    Cooperative,
}

type Body<'a> = dyn Fn(Range<u64>) -> Outcome + Sync + 'a;

struct Grid<'a> {
    body: &'a Body<'a>,
    count: u64,
    state: Lock<State>,
}

struct State {
    begun: u64,
    ended: u64,
    /// When a block last ended, and those that have polled in vain since.
    last_end: Instant,
    polling: HashSet<u64>,
    at_barrier: Vec<Arc<Parker>>,
    threads: Vec<Thread>,
    fault: Option<Fault>,
}

thread_local! {
    /// The block that this thread is running.
    static RUNNING: Cell<Option<(&'static Grid<'static>, u64)>> = const { Cell::new(None) };
}

/// Calls `body` on each of `0..count`. After a failure, the blocks not yet begun are skipped.
pub fn run(executor: &Arc<Executor>, count: u64, body: &Body) -> Outcome {
    let state = State {
        begun: 0,
        ended: 0,
        last_end: Instant::now(),
        polling: HashSet::new(),
        at_barrier: Vec::new(),
        threads: Vec::new(),
        fault: None,
    };
    let grid = Grid { body, count, state: Lock::new(state) };
    // SAFETY: `spread` returns when its workers have left the grid, and the other threads are joined below.
    let grid = unsafe { std::mem::transmute::<&Grid<'_>, &'static Grid<'static>>(&grid) };
    let shared = spread(executor, count.min(executor.num_workers() as u64), |_| {
        grid.work(None);
        Ok(())
    });
    // All blocks have begun, so no thread is added now.
    let threads = std::mem::take(&mut grid.state.lock().threads);
    for thread in threads {
        if thread.join().is_err() {
            grid.state.lock().fail(error!(Internal, "a thread that ran a block panicked").into());
        }
    }
    grid.state.lock().fault.take().map_or(shared, Err)
}

/// For a block that has polled memory for a while. An error means that it must stop.
pub fn poll_grid() -> Result<()> {
    let pause = RUNNING.get().map_or(Ok(Duration::ZERO), |(grid, block)| grid.poll(block))?;
    if pause.is_zero() {
        std::thread::yield_now()
    } else {
        std::thread::sleep(pause)
    };
    Ok(())
}

/// Returns once every block of the grid has called it. An error means that the block must stop.
pub fn sync_grid() -> Result<()> {
    // A launch of one block may be a plain call.
    let Some((grid, _)) = RUNNING.get() else { return Ok(()) };
    let (mut state, parker) = (grid.state.lock(), Arc::new(Parker::default()));
    state.check()?;
    ensure!(state.ended == 0, DeviceError, "it waits in grid.sync() for a block that has ended");
    if state.at_barrier.len() as u64 + 1 == grid.count {
        state.release_barrier();
        return Ok(());
    }
    if state.begun < grid.count {
        grid.add_thread(&mut state)?;
    }
    state.at_barrier.push(parker.clone());
    drop(state);
    parker.park();
    grid.state.lock().check()
}

impl Grid<'static> {
    fn work(&'static self, mut own: Option<u64>) {
        while let Some(block) = own.take().or_else(|| self.state.lock().begin(self.count)) {
            let outer = RUNNING.replace(Some((self, block)));
            let outcome = (self.body)(block..block + 1);
            RUNNING.set(outer);
            self.state.lock().end(outcome);
        }
    }

    /// How long the block should leave its core to others.
    fn poll(&'static self, block: u64) -> Result<Duration> {
        let mut state = self.state.lock();
        state.check()?;
        let is_new = state.polling.insert(block);
        let (waited, running) = (state.last_end.elapsed(), state.begun - state.ended);
        if waited < BLOCK_WAIT_STEP {
            return Ok(Duration::ZERO);
        }
        if state.begun < self.count && (state.polling.len() + state.at_barrier.len()) as u64 >= running {
            if running < MAX_RESIDENT_BLOCKS {
                self.add_thread(&mut state)?;
            }
            ensure!(
                running < MAX_RESIDENT_BLOCKS || waited < BLOCK_WAIT_LIMIT,
                DeviceError,
                "{running} blocks have waited for {BLOCK_WAIT_LIMIT:?}, and the other {} cannot begin until one ends; \
                 blocks that wait for each other need a smaller grid",
                self.count - state.begun
            );
        }
        // However many wait, together they wake at the same rate.
        Ok(if is_new { Duration::ZERO } else { BLOCK_WAIT_STEP / 10 * running as u32 })
    }

    /// Begins the next block on a thread of its own.
    fn add_thread(&'static self, state: &mut State) -> Result<()> {
        let block = state.begun;
        state.threads.push(thread::spawn("tutti-block".into(), move || self.work(Some(block)))?);
        state.begin(self.count);
        Ok(())
    }
}

impl State {
    fn begin(&mut self, count: u64) -> Option<u64> {
        (self.begun < count && self.fault.is_none()).then(|| {
            self.begun += 1;
            self.begun - 1
        })
    }

    fn end(&mut self, outcome: Outcome) {
        self.last_end = Instant::now();
        self.polling.clear();
        self.ended += 1;
        match outcome {
            Err(fault) => self.fail(fault),
            Ok(()) if self.at_barrier.is_empty() => {}
            Ok(()) => {
                self.fail(error!(DeviceError, "a block has ended while others wait in grid.sync()").into())
            }
        }
    }

    fn fail(&mut self, fault: Fault) {
        self.fault.get_or_insert(fault);
        self.release_barrier();
    }

    fn release_barrier(&mut self) {
        self.at_barrier.drain(..).for_each(|parker| parker.unpark());
    }

    fn check(&self) -> Result<()> {
        self.fault.clone().map_or(Ok(()), |fault| Err(fault.into()))
    }
}
