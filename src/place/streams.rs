//! The device work that a task has left on its streams.

use smallvec::SmallVec;

use crate::device::{Lease, Mark};
use crate::error::Cause;
use crate::sync::Arc;
use crate::sys::memory::prefetch_lines_for_write;

pub struct StreamWork {
    pub lease: Lease,
    pub mark: Mark,
    /// A dependent has taken the stream over.
    pub passed_on: bool,
}

/// It is dropped with no lock held.
#[derive(Default)]
pub struct Flight {
    pub streams: SmallVec<[StreamWork; 1]>,
    /// How many of the marks have yet to be reached, and of the uploads that the task did not wait for have yet to end.
    pub pending: usize,
    pub fault: Option<Arc<Cause>>,
}

/// Room for a flight, which is made once and serves one task after another.
#[derive(Default)]
pub struct FlightSlot(Option<Box<Option<Flight>>>);

impl FlightSlot {
    #[inline]
    pub fn as_ref(&self) -> Option<&Flight> {
        self.0.as_deref()?.as_ref()
    }

    #[inline]
    pub fn as_mut(&mut self) -> Option<&mut Flight> {
        self.0.as_deref_mut()?.as_mut()
    }

    #[inline]
    pub fn take(&mut self) -> Option<Flight> {
        self.0.as_deref_mut()?.take()
    }

    /// Starts to fetch the room, for a body that will leave a flight.
    #[inline]
    pub fn prefetch(&self) {
        self.0.as_deref().inspect(|&room| prefetch_lines_for_write::<0>(std::ptr::from_ref(room).cast()));
    }

    pub fn set(&mut self, flight: Flight) {
        **self.0.get_or_insert_default() = Some(flight);
    }
}
