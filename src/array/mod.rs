//! Arrays that tasks read and write, and their slices.

mod tracker;

use std::ffi::c_void;
use std::fmt;

use self::tracker::Tracker;
pub use self::tracker::tracked_bytes;
use crate::device::Facade;
use crate::error::{HostPointer, Result, ensure};
use crate::sync::{Arc, AtomicPtr, AtomicU64, Ordering::*};
use crate::task::Body;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    In,
    Out,
    InOut,
}

impl Mode {
    pub fn writes(self) -> bool {
        self != Self::In
    }
}

/// One task's use of an array, on the device in one slot of its placement.
#[derive(Clone)]
pub struct Access {
    pub array: Arc<Array>,
    pub mode: Mode,
    pub slot: u32,
}

impl Access {
    /// Whether the order of the two matters, counting slices as their whole array.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.array.whole, &other.array.whole) && (self.mode.writes() || other.mode.writes())
    }
}

/// What an array and its slices share.
struct Whole {
    name: Vec<u8>,
    /// The body of its data tasks. Without one they go to a host worker.
    mover: Option<Body>,
    tracker: Tracker,
}

/// An array, or a slice of one.
pub struct Array {
    whole: Arc<Whole>,
    offset: u64,
    size: AtomicU64,
    host: AtomicPtr<c_void>,
    pub facade: Facade,
}

impl Array {
    /// An array whose data the host keeps and moves.
    pub fn declare(name: &[u8], size: u64, mover: Option<Body>, host: HostPointer) -> Arc<Self> {
        let whole = Arc::new(Whole { name: name.to_vec(), mover, tracker: Tracker::default() });
        Self::view(whole, 0, size, host)
    }

    fn view(whole: Arc<Whole>, offset: u64, size: u64, host: HostPointer) -> Arc<Self> {
        let (size, host) = (AtomicU64::new(size), AtomicPtr::new(host.get()));
        Arc::new(Self { whole, offset, size, host, facade: Facade::default() })
    }

    /// Part of this array, with the same host pointer.
    pub fn slice(&self, offset: u64, size: u64) -> Result<Arc<Self>> {
        ensure!(
            offset.checked_add(size).is_some_and(|end| end <= self.size()),
            InvalidArgument,
            "{size} bytes at offset {offset} are outside {self}, which has {} bytes",
            self.size()
        );
        Ok(Self::view(self.whole.clone(), self.offset.saturating_add(offset), size, self.host()))
    }

    /// From the start of the whole array.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn size(&self) -> u64 {
        self.size.load(Relaxed)
    }

    pub fn set_size(&self, size: u64) {
        self.size.store(size, Relaxed);
    }

    pub fn host(&self) -> HostPointer {
        HostPointer::new(self.host.load(Acquire))
    }

    pub fn set_host(&self, host: HostPointer) {
        self.host.store(host.get(), Release);
    }

    pub fn mover(&self) -> Option<Body> {
        self.whole.mover
    }
}

impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.whole.name[..] {
            [] => write!(f, "array {:p}", Arc::as_ptr(&self.whole)),
            name => write!(f, "array '{}'", String::from_utf8_lossy(name)),
        }
    }
}
