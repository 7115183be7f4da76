//! The library's own copies as commands, each row being one.

use std::ffi::CStr;

use super::cuda::Context;
use super::{Architecture, Device, HostRange, Operation, Pattern, Strided, Work};
use crate::error::{Error, Result};
use crate::sync::Arc;
use crate::tuning::MAX_CAPTURED_ROWS;

/// Why no command buffer can hold a copy between two devices, if none can. The array's memory on the `host` is that of
/// a device that has none of its own.
pub fn why_no_command(ends: [&Arc<Device>; 2], pattern: &Pattern, host: &HostRange) -> Option<&'static CStr> {
    let [one, other] = ends.map(|device| (device.architecture() == Architecture::Cuda).then_some(device));
    let refusal = |is_possible: Result<bool>, why| (!is_possible.unwrap_or(false)).then_some(why);
    match (one, other) {
        _ if pattern.rows() > MAX_CAPTURED_ROWS[usize::from(one.or(other).is_some())] => {
            Some(c"a tile that is copied has too many rows that lie apart")
        }
        (None, None) => None,
        (Some(one), Some(other)) => refusal(are_linked(one, other), c"two GPUs have no direct link"),
        _ if ends.iter().all(|device| device.has_own_memory()) => {
            Some(c"a GPU cannot reach a simulated device")
        }
        (Some(gpu), None) | (None, Some(gpu)) => refusal(
            Context::of(gpu).map(|context| host.can_be_pinned(&context)),
            c"an array that a GPU shares with the CPU is not pinned; give it TUTTI_ARRAY_PINNED",
        ),
    }
}

fn are_linked(one: &Arc<Device>, other: &Arc<Device>) -> Result<bool> {
    if one.ordinal() != other.ordinal() {
        let (one, other) = (Context::of(one)?, Context::of(other)?);
        one.enable_peer_access(&other).and_then(|()| other.enable_peer_access(&one))?;
    }
    Ok(true)
}

impl Strided {
    /// Its rows as work for the device that it has been checked for. They keep neither end. Hold no lock.
    pub fn operations(&self, device: &Device, host: &HostRange) -> Result<Vec<Operation>> {
        if self.row.to.gpu.is_none() != self.row.from.gpu.is_none() {
            // If that is refused after all, the driver stages the copy itself.
            device.context()?.inspect(|context| _ = host.pin(context));
        }
        let mut operations = Vec::new();
        self.for_each_start(0, |row| {
            operations.push(Operation::bare(device, Work::Copy(row)));
            Ok::<_, Error>(())
        })?;
        Ok(operations)
    }
}
