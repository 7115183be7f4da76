//! A linked program, and running one strand of it.

use std::ffi::c_void;
use std::ops::Range;

use super::lane::{Lane, Place};
use crate::command::HostFunction;
use crate::command::condition::Rule;
use crate::device::{Block, Entry, Fault, Launch, Operation};
use crate::executor::Executor;
use crate::shield;
use crate::sync::{Arc, AtomicBool, AtomicU32, Ordering::Relaxed};
use crate::tsan;

/// A place in [`Code::steps`].
pub type Label = u32;

pub enum Step {
    /// These of [`Code::calls`], in order.
    Calls(Range<u32>),
    Work(*const Operation),
    Host(*const HostFunction),
    /// Leaves the number of a body in one of [`Code::choices`].
    Test {
        rule: Rule,
        address: usize,
        choice: u32,
    },
    /// Jumps to the chosen one of [`Code::tables`], counted from `table`.
    Switch {
        choice: u32,
        table: u32,
    },
    Jump(Label),
    /// Ends the strand, which arrives at each gate in this range of [`Code::tables`].
    Arrive(Range<u32>),
    /// One of [`Code::layers`]. The lane's holder makes its calls and goes on behind it. Others end here.
    Layer(u32),
}

/// A fork into strands of one call each, which all arrive at a gate that waits for nothing else.
pub struct Layer {
    pub step: Label,
    pub calls: Range<u32>,
    /// Where the gates of those strands start in [`Code::tables`].
    pub gates: u32,
    pub join: u32,
}

/// Where a strand has ended.
pub enum Ending<'a> {
    Gates(&'a [u32]),
    /// Before a layer, for want of the lane.
    Layer(u32),
    /// Before a call whose claim has failed.
    Recalled(Place),
}

/// A kernel of one block.
pub struct Call {
    pub entry: Entry,
    /// Where they start in [`Code::arguments`].
    pub arguments: usize,
    pub block: Block,
    pub launch: *const Launch,
}

/// The start of a strand, which runs each time that enough others have arrived.
#[derive(Clone, Copy)]
pub struct Gate {
    pub start: Label,
    pub arrivals: u32,
}

/// It starts at step 0. All the pointers lead into its program, which must be kept while it runs.
pub struct Code {
    pub steps: Vec<Step>,
    pub calls: Vec<Call>,
    pub arguments: Vec<*mut c_void>,
    /// Lists of labels and of gates.
    pub tables: Vec<u32>,
    pub gates: Vec<Gate>,
    pub layers: Vec<Layer>,
    /// The graph's edges order their use.
    pub choices: Vec<AtomicU32>,
}

// SAFETY: what the pointers lead to never changes, and is `Sync`.
unsafe impl Send for Code {}
// SAFETY: as above.
unsafe impl Sync for Code {}

impl Code {
    /// The strand that makes only this call.
    pub fn strand(&self, place: Place) -> Label {
        let layer = &self.layers[place.layer as usize];
        self.gates[self.tables[(layer.gates + (place.call - layer.calls.start)) as usize] as usize].start
    }

    #[inline(always)]
    fn call(&self, call: &Call) -> Result<(), Fault> {
        // SAFETY: the program keeps the launch and what it names, and they have been checked.
        unsafe {
            match shield::call(
                call.entry,
                (&raw const call.block, self.arguments.as_ptr().add(call.arguments)),
            ) {
                0 => Ok(()),
                code => Err((*call.launch).failure(code)),
            }
        }
    }

    /// Runs a strand. Once `stop` is set, no branch is taken.
    #[inline]
    pub fn run(
        &self,
        start: Label,
        executor: &Arc<Executor>,
        stop: &AtomicBool,
        lane: Option<&Lane>,
    ) -> Result<Ending<'_>, Fault> {
        let mut next = start as usize;
        loop {
            let step = &self.steps[next];
            next += 1;
            // SAFETY: the program keeps the commands and what they name, and they have been checked.
            unsafe {
                match *step {
                    Step::Calls(ref calls) => {
                        let calls = &self.calls[calls.start as usize..calls.end as usize];
                        tsan::call_host(|| calls.iter().try_for_each(|call| self.call(call)))?;
                    }
                    Step::Layer(layer) => {
                        let Some(lane) = lane else { return Ok(Ending::Layer(layer)) };
                        let Layer { calls, join, .. } = &self.layers[layer as usize];
                        for call in calls.clone() {
                            if !lane.claim(Place { layer, call }) {
                                return Ok(Ending::Recalled(Place { layer, call }));
                            }
                            self.call(&self.calls[call as usize])?;
                        }
                        next = self.gates[*join as usize].start as usize;
                    }
                    Step::Work(operation) => {
                        (*operation).show_to_sanitizer();
                        (*operation).run(executor)?;
                    }
                    Step::Host(function) => (*function).call()?,
                    Step::Test { rule, address, choice } => {
                        self.choices[choice as usize].store(rule.choose(address), Relaxed);
                    }
                    Step::Switch { .. } if stop.load(Relaxed) => return Ok(Ending::Gates(&[])),
                    Step::Switch { choice, table } => {
                        next = self.tables[(table + self.choices[choice as usize].load(Relaxed)) as usize]
                            as usize;
                    }
                    Step::Jump(label) => next = label as usize,
                    Step::Arrive(ref gates) => {
                        return Ok(Ending::Gates(&self.tables[gates.start as usize..gates.end as usize]));
                    }
                }
            }
        }
    }
}
