//! How a runner that is alone goes through layers of commands with no lock and no atomic exchange, and how
//! the rest of a layer is taken from it all the same.
//!
//! Before each command the lane's *holder* stores where it is, and then loads `recalled`. A watcher stores
//! `recalled`, and then loads where the holder is. A fence parts the two on each side, and the watcher's
//! pays for both. So the watcher sees every claim that succeeds. The place that it sees is that of the last
//! such claim, or of the one that fails: what comes after it is free, and the holder learns the rest under
//! the machine's lock.

use crate::sync::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{AtomicBool, AtomicU32, AtomicU64, heavy_fence, light_fence};

/// A call, and the layer that it is in.
#[derive(Clone, Copy)]
pub struct Place {
    pub layer: u32,
    pub call: u32,
}

#[derive(Default)]
pub struct Lane {
    place: AtomicU64,
    claims: AtomicU32,
    recalled: AtomicBool,
}

impl Lane {
    /// Makes the caller the holder, whose first claim is `first`. A lock orders this with each recall.
    pub fn enter(&self, first: Place) {
        self.recalled.store(false, Relaxed);
        self.publish(first);
    }

    /// Whether the holder may make this call. If not, it claims no other.
    #[inline(always)]
    pub fn claim(&self, place: Place) -> bool {
        self.claims.store(self.claims.load(Relaxed).wrapping_add(1), Relaxed);
        self.publish(place);
        light_fence();
        !self.recalled.load(Relaxed)
    }

    /// How many there have been, lately.
    pub fn claims(&self) -> u32 {
        self.claims.load(Relaxed)
    }

    /// Makes one of the next claims fail.
    pub fn ask_back(&self) {
        self.recalled.store(true, Relaxed);
    }

    /// Returns a place after which no claim succeeds. The calls before it have ended.
    pub fn recall(&self) -> Place {
        self.ask_back();
        heavy_fence();
        let word = self.place.load(Acquire);
        Place { layer: (word >> 32) as u32, call: word as u32 }
    }

    #[inline(always)]
    fn publish(&self, place: Place) {
        self.place.store(u64::from(place.layer) << 32 | u64::from(place.call), Release);
    }
}
