//! Replaying linked code on an executor's workers.
//!
//! Strands that are ready wait in one queue. A *runner* takes one, runs it, and takes another; the runner
//! that leaves nothing ready and nothing running ends the replay. No thread ever waits for another.
//!
//! Sharing tiny commands costs more than it gains, since the queue's cache line then moves between cores
//! for each. So a runner that leaves strands behind does not call for runners. It calls for one *watcher*,
//! a job that looks at the queue now and then, and becomes a runner only if strands are being taken slowly.
//! A strand that blocks is the slowest of all, so commands that wait for one another do finish.
//!
//! Even the queue's lock costs more than a tiny command. So a runner that reaches a layer with nothing else
//! ready or running takes the [`Lane`], and goes through that layer and those behind it as through a chain.
//! A watcher that finds it slow recalls the lane, and queues the rest of the layer. Later layers then go
//! through the queue too, until a watcher finds them quick.
//!
//! The rule that keeps this live: while the queue is not empty or the lane is held, a watcher exists or has been spawned.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use super::code::{Code, Ending, Label};
use super::lane::{Lane, Place};
use super::link::link;
use crate::command::program::Program;
use crate::command::turns::{Turn, Turns};
use crate::device::{Completion, Fault, Replay};
use crate::executor::Executor;
use crate::sync::{Arc, AtomicBool, Lock, MutexGuard, Ordering::Relaxed};
use crate::tsan::{self, Key};
use crate::tuning::{LANE_PATIENCE, SHARED_REPLAYS, SHARED_STRAND, WATCH_PAUSES, WATCH_SHIFT};

/// One version of a buffer. Runners and watchers keep the machine a little longer than its replay lasts. They
/// must not keep the program, whose memory has to be free for the next task once the stream has gone on.
pub struct Executable {
    machine: Arc<Machine>,
    program: Arc<Program>,
}

struct Machine {
    code: Code,
    turns: Arc<Turns>,
    /// A command has failed.
    stop: AtomicBool,
    lane: CachePadded<Lane>,
    state: CachePadded<Lock<State>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Hold {
    /// Nobody has the lane, or it has been recalled with nothing left of a layer.
    None,
    Held,
    /// The calls after this one have been queued. Their join also waits for one arrival from the holder.
    SplitAfter(u32),
}

struct State {
    /// It has room for every strand.
    ready: VecDeque<Label>,
    /// How many arrivals each gate still needs.
    missing: Vec<u32>,
    running: usize,
    /// How many strands have been taken.
    taken: u32,
    hold: Hold,
    /// How many replays must end before the lane is taken again.
    shared_replays: u8,
    /// Some watcher answers for the queue and the lane.
    watched: bool,
    /// Counts the replays that have ended, so that a late watcher knows that it is one.
    round: u64,
    fault: Option<Fault>,
    turn: Option<Turn>,
    /// Kept for the replay that has the turn.
    program: Option<Arc<Program>>,
}

impl State {
    fn needs_watcher(&self) -> bool {
        !self.ready.is_empty() || self.hold == Hold::Held
    }
}

impl Executable {
    pub fn new(program: &Arc<Program>, turns: &Arc<Turns>) -> Arc<Self> {
        Arc::new(Self { machine: Machine::new(program, turns), program: program.clone() })
    }
}

impl Replay for Executable {
    fn start(self: Arc<Self>, executor: &Arc<Executor>, completion: Completion) {
        let (machine, program) = (self.machine.clone(), self.program.clone());
        drop(self);
        Key::of(&*machine.turns).release();
        machine.turns.clone().take(executor, completion, move |turn| {
            let (executor, mut state) = (turn.executor.clone(), machine.state.lock());
            Key::of(&*machine.turns).acquire();
            Key::of(&*machine).at(0).release();
            (state.turn, state.program) = (Some(turn), Some(program));
            state.ready.push_back(0);
            machine.run(&executor, state);
        });
    }
}

impl Machine {
    fn new(program: &Program, turns: &Arc<Turns>) -> Arc<Self> {
        let code = link(program);
        let state = State {
            ready: VecDeque::with_capacity(code.gates.len() + 1),
            missing: code.gates.iter().map(|gate| gate.arrivals).collect(),
            running: 0,
            taken: 0,
            hold: Hold::None,
            shared_replays: 0,
            watched: false,
            round: 0,
            fault: None,
            turn: None,
            program: None,
        };
        let (lane, state) = (CachePadded::default(), CachePadded::new(Lock::new(state)));
        Arc::new(Self { code, turns: turns.clone(), stop: AtomicBool::new(false), lane, state })
    }

    fn run<'a>(self: &'a Arc<Self>, executor: &Arc<Executor>, state: MutexGuard<'a, State>) {
        let stream = state.turn.as_ref().map(Turn::stream).unwrap_or_default();
        let state = stream.help(|| self.run_strands(executor, state));
        if state.running == 0 { self.end(state) } else { self.unlock(executor, state) }
    }

    /// Goes on for as long as this thread is of use.
    fn run_strands<'a>(
        self: &'a Arc<Self>,
        executor: &Arc<Executor>,
        mut state: MutexGuard<'a, State>,
    ) -> MutexGuard<'a, State> {
        while let Some(strand) = state.ready.pop_front() {
            // Whoever takes the lane queues the only strand, and is here before it unlocks.
            let lane = (state.hold == Hold::Held).then_some(&*self.lane);
            state.running += 1;
            state.taken = state.taken.wrapping_add(1);
            self.unlock(executor, state);
            let ending = if tsan::is_on() {
                self.run_sanitized(strand, executor)
            } else {
                self.code.run(strand, executor, &self.stop, lane)
            };
            let uncontended = self.state.try_lock();
            let is_crowded = uncontended.is_none();
            state = uncontended.unwrap_or_else(|| self.state.lock());
            state.running -= 1;
            let hold =
                if lane.is_some() { std::mem::replace(&mut state.hold, Hold::None) } else { Hold::None };
            match ending {
                Ok(_) if state.fault.is_some() => {}
                Ok(Ending::Gates(gates)) => self.arrive(&mut state, gates),
                Ok(Ending::Layer(layer)) => self.open(&mut state, layer),
                Ok(Ending::Recalled(place)) => self.leave_lane(&mut state, place, hold),
                Err(fault) => self.fail(&mut state, fault),
            }
            // Runners that get in each other's way are too many. A watcher comes back if they were not.
            if is_crowded && state.running > 0 {
                break;
            }
        }
        state
    }

    /// Runs a strand, and tells ThreadSanitizer of the edges that lead to it and from it.
    #[cold]
    #[inline(never)]
    fn run_sanitized(&self, strand: Label, executor: &Arc<Executor>) -> Result<Ending<'_>, Fault> {
        let key = |strand: Label| Key::of(self).at(strand.into());
        key(strand).acquire();
        let ending = self.code.run(strand, executor, &self.stop, None);
        match ending {
            Ok(Ending::Gates(gates)) => {
                gates.iter().for_each(|&gate| key(self.code.gates[gate as usize].start).release());
            }
            Ok(Ending::Layer(layer)) => {
                let calls = self.code.layers[layer as usize].calls.clone();
                calls.for_each(|call| key(self.code.strand(Place { layer, call })).release());
            }
            Ok(Ending::Recalled(_)) | Err(_) => {}
        }
        Key::of(&*self.turns).release();
        ending
    }

    #[inline]
    fn arrive(&self, state: &mut State, gates: &[u32]) {
        for &index in gates {
            let missing = &mut state.missing[index as usize];
            *missing -= 1;
            if *missing == 0 {
                // That readies the gate for the next iteration or replay.
                let gate = self.code.gates[index as usize];
                *missing = gate.arrivals;
                state.ready.push_back(gate.start);
            }
        }
    }

    fn open(&self, state: &mut State, index: u32) {
        let layer = &self.code.layers[index as usize];
        let first = Place { layer: index, call: layer.calls.start };
        // In the lane, ThreadSanitizer would take the layer for a chain.
        if state.running == 0 && state.ready.is_empty() && state.shared_replays == 0 && !tsan::is_on() {
            self.lane.enter(first);
            state.hold = Hold::Held;
            state.ready.push_back(layer.step);
        } else {
            self.queue_from(state, first);
        }
    }

    /// Queues the rest of a layer, and has its join wait for just those calls.
    fn queue_from(&self, state: &mut State, first: Place) {
        let layer = &self.code.layers[first.layer as usize];
        let calls = first.call..layer.calls.end;
        state.missing[layer.join as usize] = calls.len() as u32;
        state.ready.extend(calls.map(|call| self.code.strand(Place { call, ..first })));
    }

    /// The holder has made the calls before `place`, and not that one.
    #[cold]
    fn leave_lane(&self, state: &mut State, place: Place, hold: Hold) {
        match hold {
            Hold::SplitAfter(call) if call == place.call => state.ready.push_front(self.code.strand(place)),
            Hold::SplitAfter(_) => self.arrive(state, &[self.code.layers[place.layer as usize].join]),
            Hold::None | Hold::Held => self.queue_from(state, place),
        }
    }

    #[cold]
    fn recall_lane(&self, state: &mut State) {
        let place = self.lane.recall();
        let layer = &self.code.layers[place.layer as usize];
        state.hold = Hold::None;
        if place.call + 1 < layer.calls.end {
            state.hold = Hold::SplitAfter(place.call);
            self.queue_from(state, Place { call: place.call + 1, ..place });
            state.missing[layer.join as usize] += 1;
        }
    }

    #[cold]
    fn fail(&self, state: &mut State, fault: Fault) {
        state.fault.get_or_insert(fault);
        state.ready.clear();
        state.missing.iter_mut().zip(&self.code.gates).for_each(|(missing, gate)| *missing = gate.arrivals);
        self.stop.store(true, Relaxed);
    }

    fn end(&self, mut state: MutexGuard<State>) {
        Key::of(&*self.turns).acquire();
        state.round += 1;
        state.shared_replays = state.shared_replays.saturating_sub(1);
        state.watched = false;
        let (turn, fault, program) = (state.turn.take(), state.fault.take(), state.program.take());
        if fault.is_some() {
            self.stop.store(false, Relaxed);
        }
        drop(state);
        drop(program);
        if let Some(turn) = turn {
            turn.finish(fault.map_or(Ok(()), Err));
        }
    }

    /// Calls a watcher, if one is needed.
    #[inline]
    fn unlock(self: &Arc<Self>, executor: &Arc<Executor>, mut state: MutexGuard<State>) {
        if !state.watched && state.needs_watcher() {
            state.watched = true;
            let round = state.round;
            drop(state);
            self.call_watcher(executor, round);
        }
    }

    #[cold]
    fn call_watcher(self: &Arc<Self>, executor: &Arc<Executor>, round: u64) {
        // A job that comes late must not keep the code.
        let (machine, own) = (Arc::downgrade(self), executor.clone());
        let watch = move || machine.upgrade().into_iter().for_each(|machine| machine.watch(&own, round));
        // Without it, the runners that there are still go through every strand.
        let _ = executor.spawn_job(&[], watch);
    }

    fn watch(self: &Arc<Self>, executor: &Arc<Executor>, round: u64) {
        let (start, mut pause, mut is_on_duty) = (Instant::now(), WATCH_PAUSES[0], true);
        let progress = |state: &State| state.taken.wrapping_add(self.lane.claims());
        let (mut last_look, mut last_taken) = (start, progress(&self.state.lock()));
        loop {
            let now = spin(last_look, pause);
            let mut state = self.state.lock();
            if state.round != round || !is_on_duty && (state.watched || !state.needs_watcher()) {
                return;
            }
            let (taken, is_sure) = (progress(&state), now - last_look >= LANE_PATIENCE);
            if state.hold == Hold::Held && !is_sure {
                pause = LANE_PATIENCE;
                continue;
            }
            let is_slow = SHARED_STRAND * taken.wrapping_sub(last_taken) < now - last_look;
            if is_slow || is_sure {
                state.shared_replays = if is_slow { SHARED_REPLAYS } else { 0 };
            }
            if is_slow || !is_on_duty {
                if state.hold == Hold::Held {
                    self.recall_lane(&mut state);
                }
                state.watched = false;
                return if state.ready.is_empty() { drop(state) } else { self.run(executor, state) };
            }
            // Other tasks may want this worker. It looks once more, to see that a runner has called another.
            if now - start >= WATCH_SHIFT {
                (state.watched, is_on_duty) = (false, false);
                self.lane.ask_back();
            }
            (last_look, last_taken, pause) = (now, taken, (2 * pause).min(WATCH_PAUSES[1]));
        }
    }
}

/// Returns the time, once `pause` has passed since `start`.
fn spin(start: Instant, pause: Duration) -> Instant {
    loop {
        // The runner, or the thread that waits for the replay, may need this very core.
        if pause >= LANE_PATIENCE {
            std::thread::yield_now()
        } else {
            std::hint::spin_loop()
        }
        let now = Instant::now();
        if now - start >= pause {
            return now;
        }
    }
}
