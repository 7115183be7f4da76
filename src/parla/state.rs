//! Parla's numbers for a task's state, and for its status, which is its readiness.

use crate::error::{Result, error};
use crate::place::Readiness::{self, *};
use crate::place::State::{self, *};

const STATES: [State; 8] = [Created, Spawned, Mapped, Reserved, Ready, Running, RunAhead, Completed];
const STATUSES: [Readiness; 6] = [Initial, Spawnable, Mappable, Reservable, ComputeRunnable, Runnable];

// So a cast gives Parla's number.
const _: () = {
    let mut number = 0;
    while number < STATES.len() {
        assert!(STATES[number] as usize == number);
        assert!(number >= STATUSES.len() || STATUSES[number] as usize == number);
        number += 1;
    }
};

pub fn state_from_number(number: i32) -> Result<State> {
    STATES.get(number as usize).copied().ok_or_else(|| error!(InvalidArgument, "{number} is no task state"))
}

pub fn status_from_number(number: i32) -> Result<Readiness> {
    STATUSES
        .get(number as usize)
        .copied()
        .ok_or_else(|| error!(InvalidArgument, "{number} is no task status"))
}

/// The state that every dependency needs for a status.
pub(super) fn needed_for(status: Readiness) -> State {
    match status {
        Initial => Created,
        Spawnable => Spawned,
        Mappable => Mapped,
        Reservable => Reserved,
        ComputeRunnable | Runnable => RunAhead,
    }
}
