//! What a device is: its kind, its address space and its capacities.

use std::ffi::{CStr, CString, c_void};
use std::fmt;
use std::sync::OnceLock;

use super::facade::Facade;
use super::geometry::Limits;
use super::retire::Users;
use super::room::Room;
use crate::error::HostPointer;
use crate::sync::{Arc, AtomicPtr, AtomicU64, Attachment, Ordering::*};
use crate::sys::fork::PerProcess;
use crate::sys::memory::usable_bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Architecture {
    Cpu,
    Cuda,
}

/// How a device came to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Discovered,
    /// Runs on the CPU, with memory that counts as its own.
    Simulated,
    /// Stands for the real device of its architecture and ordinal, which need not exist.
    Declared,
}

/// An address space. A declared device shares that of the real one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Host,
    /// By the device's serial.
    Simulated(u64),
    /// By ordinal.
    Gpu(u32),
}

/// What the hardware behind a device is.
#[derive(Clone, Copy)]
pub struct Hardware {
    pub model: &'static CStr,
    /// Major and minor. Zero for the CPU.
    pub compute_capability: [u32; 2],
    pub processors: u32,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    pub memory_bytes: u64,
    pub vcus: u64,
    pub copy_engines: u64,
    /// How many of a GPU's streams one scheduler spreads its tasks over.
    pub streams: u64,
}

impl Capacity {
    pub const DEFAULT_VCUS: u64 = 1000;
    pub const DEFAULT_COPY_ENGINES: u64 = 2;
    /// With those for urgent tasks and for copies, as many as the eight queues that the driver opens to a GPU.
    pub const DEFAULT_STREAMS: u64 = 4;

    /// The defaults, with this much memory.
    pub fn with_memory(memory_bytes: u64) -> Self {
        Self {
            memory_bytes,
            vcus: Self::DEFAULT_VCUS,
            copy_engines: Self::DEFAULT_COPY_ENGINES,
            streams: Self::DEFAULT_STREAMS,
        }
    }
}

/// Somewhere that work runs. It belongs to no scheduler.
pub struct Device {
    serial: u64,
    architecture: Architecture,
    origin: Origin,
    ordinal: u32,
    name: CString,
    capacity: Capacity,
    /// The size of all its [`Memory`].
    pub(super) used: AtomicU64,
    /// Those of a simulated device, which alone reach its memory.
    pub(super) streams: Arc<Users>,
    pub room: Room,
    /// What the planner and the arrays keep for it.
    pub budget: Attachment,
    pub residents: Attachment,
    pub tracked: Attachment,
    host: AtomicPtr<c_void>,
    pub facade: Facade,
}

impl Device {
    pub fn cpu() -> &'static Arc<Self> {
        static CPU: PerProcess<OnceLock<Arc<Device>>> = PerProcess::new();
        CPU.get().get_or_init(|| {
            let capacity = Capacity::with_memory(usable_bytes());
            Self::new(Origin::Discovered, Architecture::Cpu, 0, b"", capacity)
        })
    }

    /// A device of the host's own making. It needs no driver. With no name it gets one such as "cuda:0".
    pub fn new(
        origin: Origin,
        architecture: Architecture,
        ordinal: u32,
        name: &[u8],
        capacity: Capacity,
    ) -> Arc<Self> {
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        let kind = match (origin, architecture) {
            (Origin::Simulated, _) => "simulated",
            (_, Architecture::Cpu) => "cpu",
            (_, Architecture::Cuda) => "cuda",
        };
        let name = if name.is_empty() { format!("{kind}:{ordinal}").into_bytes() } else { name.to_vec() };
        Arc::new(Self {
            serial: SERIALS.fetch_add(1, Relaxed),
            architecture,
            origin,
            ordinal,
            name: CString::new(name).unwrap_or_default(),
            capacity,
            used: AtomicU64::new(0),
            streams: Arc::default(),
            room: Room::new(capacity.memory_bytes),
            budget: Attachment::default(),
            residents: Attachment::default(),
            tracked: Attachment::default(),
            host: AtomicPtr::default(),
            facade: Facade::default(),
        })
    }

    /// Never 0, and never that of another device of this process.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    pub fn architecture(&self) -> Architecture {
        self.architecture
    }

    pub fn origin(&self) -> Origin {
        self.origin
    }

    pub fn is_gpu(&self) -> bool {
        self.architecture() == Architecture::Cuda
    }

    pub fn ordinal(&self) -> u32 {
        self.ordinal
    }

    pub fn name(&self) -> &CStr {
        &self.name
    }

    pub fn capacity(&self) -> Capacity {
        self.capacity
    }

    #[inline]
    pub fn place(&self) -> Place {
        match (self.origin, self.architecture) {
            (Origin::Simulated, _) => Place::Simulated(self.serial),
            (_, Architecture::Cpu) => Place::Host,
            (_, Architecture::Cuda) => Place::Gpu(self.ordinal),
        }
    }

    #[inline]
    pub fn has_own_memory(&self) -> bool {
        self.place() != Place::Host
    }

    pub fn memory_used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    pub fn host(&self) -> HostPointer {
        HostPointer::new(self.host.load(Acquire))
    }

    pub fn set_host(&self, host: HostPointer) {
        self.host.store(host.get(), Release);
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "device '{}'", self.name.to_string_lossy())
    }
}
