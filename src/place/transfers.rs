//! Tasks with no body, which only move or drop the contents of a managed array.

use super::placement::Placement;
use super::requirement::{Amounts, Requirement};
use super::spawn::spawn_out_of_line;
use crate::array::{Access, Array, Mode};
use crate::device::Device;
use crate::error::Result;
use crate::executor::{Executor, Spawn};
use crate::sync::Arc;
use crate::task::Task;

/// Has the elements on a device, once their writers have ended.
pub fn spawn_prefetch(
    executor: &Executor,
    array: &Arc<Array>,
    device: &Arc<Device>,
    accepted: &mut dyn FnMut(Task),
) -> Result<()> {
    array.require_data("prefetch")?;
    let mut placement = Placement::default();
    placement.add_alternative(vec![Requirement::OneOf(vec![(device.clone(), Amounts::default())])])?;
    let (name, access) =
        (format!("copy {array} to {device}"), Access { array: array.clone(), mode: Mode::Prefetch, slot: 0 });
    let given = &Spawn { name: name.as_bytes(), ..Spawn::default() };
    spawn_out_of_line(executor, given, Some(Arc::new(placement)), &[access], accepted)
}

/// Writing them on the CPU, which this only claims to do, leaves no copy on a device that is worth keeping.
pub fn spawn_discard(executor: &Executor, array: &Arc<Array>, accepted: &mut dyn FnMut(Task)) -> Result<()> {
    array.require_data("discard")?;
    let (name, access) =
        (format!("discard {array}"), Access { array: array.clone(), mode: Mode::Discard, slot: 0 });
    spawn_out_of_line(
        executor,
        &Spawn { name: name.as_bytes(), ..Spawn::default() },
        None,
        &[access],
        accepted,
    )
}
