//! What a device asks of the hardware behind it.

use super::allocation::Source;
use super::cuda::{Context, Gpu};
use super::{Architecture, Device, Hardware, Limits, Place};
use crate::error::{Result, ensure, error};
use crate::sync::Arc;
use crate::sys::cpus;

impl Device {
    /// How many real devices there are.
    pub fn count(architecture: Architecture) -> u32 {
        match architecture {
            Architecture::Cpu => 1,
            Architecture::Cuda => Gpu::count(),
        }
    }

    /// A real device: the same one each time.
    pub fn discover(architecture: Architecture, ordinal: u32) -> Result<Arc<Self>> {
        match architecture {
            Architecture::Cpu => {
                ensure!(
                    ordinal == 0,
                    InvalidArgument,
                    "there is no CPU device {ordinal}; all cores are device 0"
                );
                Ok(Self::cpu().clone())
            }
            Architecture::Cuda => Ok(Gpu::get(ordinal)?.device.clone()),
        }
    }

    /// The GPU behind the device, or none if that is the CPU. An error if nothing real is behind it.
    pub(super) fn gpu(&self) -> Result<Option<&'static Gpu>> {
        match self.place() {
            Place::Simulated(_) => Ok(None),
            Place::Host => Self::discover(Architecture::Cpu, self.ordinal()).map(|_| None),
            Place::Gpu(ordinal) => Gpu::get(ordinal).map(Some),
        }
        .map_err(|why| error!(Unsupported, "{self} is only declared: {}", why.message()))
    }

    /// The CUDA context in which the device works, or none for the CPU.
    pub(super) fn context(&self) -> Result<Option<Arc<Context>>> {
        self.gpu()?.map(Context::of_gpu).transpose()
    }

    pub fn hardware(&self) -> Result<Hardware> {
        let cpu = || Hardware {
            model: c"CPU",
            compute_capability: [0, 0],
            processors: cpus::usable(&cpus::available()) as u32,
            limits: Limits::CPU,
        };
        Ok(self.gpu()?.map_or_else(cpu, |gpu| gpu.hardware))
    }

    /// Gives back what is pooled and idle.
    pub fn trim(&self) -> Result<()> {
        match self.gpu()? {
            Some(gpu) => Context::trim_gpu(gpu),
            None => Source::Host.trim(),
        }
        Ok(())
    }

    /// Lets copies between the two go directly, where they would go through the host.
    pub fn enable_peer_access(&self, peer: &Self) -> Result<()> {
        match (self.context()?, peer.context()?) {
            (Some(own), Some(other)) if !Arc::ptr_eq(&own, &other) => own.enable_peer_access(&other),
            _ => Ok(()),
        }
    }
}
