//! `tutti_placement`, and what placing tasks adds to the other objects.

use super::body::tutti_context;
use super::body::tutti_task;
use super::context;
use super::convert::{self, Growable, output};
use super::device::{self, tutti_architecture, tutti_device};
use super::object::{self, Opaque, borrow};
use super::scheduler::tutti_scheduler;
use super::shared;
use super::status::{guard, tutti_status};
use crate::device::Device;
use crate::error::{Result, ensure, error};
use crate::place::{self, Amounts, Placement, Requirement, Synchronization};
use crate::sync::{Arc, Lock};
use crate::task::Task;

/// Where tasks may run and what they reserve there: a list of alternatives, of which the scheduler takes the
/// one with the task's arrays and the least load. One placement serves any number of tasks, each of which
/// keeps it as it was when given. With no alternative a task runs on the CPU and reserves nothing.
pub struct tutti_placement;

impl Opaque for tutti_placement {
    const NAME: &'static str = "placement";
    type Value = Lock<Arc<Placement>>;
}

/// What the placement is now, or nothing for NULL.
unsafe fn snapshot(placement: *const tutti_placement) -> Result<Option<Arc<Placement>>> {
    (!placement.is_null()).then(|| unsafe { Ok(borrow(placement)?.lock().clone()) }).transpose()
}

/// The tasks that have the placement keep it as it was.
fn edit(placement: &mut Arc<Placement>) -> &mut Placement {
    if Arc::get_mut(placement).is_none() {
        *placement = Arc::new(placement.duplicate());
    }
    Arc::get_mut(placement).expect("nothing else has it").reopen()
}

/// One device of a task.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_requirement {
    pub struct_size: u32,
    /// Counts if `device` is NULL.
    pub architecture: tutti_architecture,
    /// NULL means any device of `architecture`: of those added to the scheduler if there are any, and
    /// otherwise of the real ones.
    pub device: *mut tutti_device,
    /// Reserved from before the task starts until it ends or continues.
    pub memory_bytes: u64,
    /// Reserved while it works, and given back while it waits. With 0 only the workers limit it.
    pub vcus: u64,
}

// SAFETY: integers and a pointer, with no padding.
unsafe impl Growable for tutti_requirement {
    const NAME: &'static str = "tutti_requirement";
}

/// How a task's start is ordered after work that its dependencies have enqueued on devices: one of
/// `TUTTI_SYNCHRONIZATION_*`.
pub type tutti_synchronization = i32;

/// It starts when they have ended, and its dependents start when it has.
pub const TUTTI_SYNCHRONIZATION_NONE: tutti_synchronization = 0;
/// It starts when they have ended. Its dependents may run ahead.
pub const TUTTI_SYNCHRONIZATION_BLOCKING: tutti_synchronization = 1;
/// It starts when their bodies have returned, and its streams wait for their work.
pub const TUTTI_SYNCHRONIZATION_NON_BLOCKING: tutti_synchronization = 2;
/// It starts when their bodies have returned, and waits for their work itself.
pub const TUTTI_SYNCHRONIZATION_USER: tutti_synchronization = 3;

/// Creates a placement with no alternative.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_placement_create(out: *mut *mut tutti_placement) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(object::publish(Lock::default()));
        Ok(())
    })
}

/// Destroys a placement. Tasks that have it keep it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_placement_destroy(placement: *mut tutti_placement) -> tutti_status {
    guard(|| unsafe { object::retire(placement).map(drop) })
}

/// Adds one way to place a task: on a different device for each requirement, all reserved together. A
/// requirement's index is that device's slot.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_placement_add_alternative(
    placement: *mut tutti_placement,
    requirements: *const tutti_requirement,
    num_requirements: usize,
) -> tutti_status {
    guard(|| unsafe {
        let placement = borrow(placement)?;
        let requirement = |given: tutti_requirement| {
            let amounts = Amounts { memory_bytes: given.memory_bytes, vcus: given.vcus };
            let largest = amounts.memory_bytes.max(amounts.vcus) as i64;
            ensure!(largest >= 0, InvalidArgument, "a requirement cannot have an amount of {largest}");
            Ok(match given.device.is_null() {
                true => Requirement::any(device::architecture(given.architecture)?, amounts),
                false => Requirement::OneOf(vec![(borrow(given.device)?.clone(), amounts)]),
            })
        };
        let given = convert::growable_array(requirements, num_requirements, "requirements")?;
        let slots = given.map(|given| requirement(given?)).collect::<Result<_>>()?;
        edit(&mut placement.lock()).add_alternative(slots)
    })
}

/// Sets how the start of a task with this placement is ordered after device work. The default is
/// `TUTTI_SYNCHRONIZATION_NON_BLOCKING`, unless the placement allows the real CPU, where bodies mostly do
/// their work themselves: then it is `TUTTI_SYNCHRONIZATION_NONE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_placement_set_synchronization(
    placement: *mut tutti_placement,
    synchronization: tutti_synchronization,
) -> tutti_status {
    guard(|| unsafe {
        let synchronization = match synchronization {
            TUTTI_SYNCHRONIZATION_NONE => Synchronization::None,
            TUTTI_SYNCHRONIZATION_BLOCKING => Synchronization::Blocking,
            TUTTI_SYNCHRONIZATION_NON_BLOCKING => Synchronization::NonBlocking,
            TUTTI_SYNCHRONIZATION_USER => Synchronization::User,
            other => return Err(error!(InvalidArgument, "{other} is not a tutti_synchronization")),
        };
        edit(&mut borrow(placement)?.lock()).synchronization = Some(synchronization);
        Ok(())
    })
}

/// Places a task that has not been spawned. NULL means the CPU. If no alternative could ever fit, the spawn
/// gives `TUTTI_INVALID_ARGUMENT`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_set_placement(
    task: tutti_task,
    placement: *const tutti_placement,
) -> tutti_status {
    guard(|| unsafe { place::set_placement(Task::checked(task)?, snapshot(placement)?) })
}

unsafe fn write_devices(
    devices: &[Arc<Device>],
    out: *mut *mut tutti_device,
    capacity: usize,
    out_count: *mut usize,
) -> Result<()> {
    let pointers: smallvec::SmallVec<[_; 4]> = devices.iter().map(shared::lend).collect();
    unsafe { convert::write_array(&pointers, out, capacity, out_count) }
}

/// Lists a task's devices, by slot. A task has them from its mapping until it ends or continues, and they are
/// lent for that long.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_task_get_devices(
    task: tutti_task,
    out: *mut *mut tutti_device,
    capacity: usize,
    out_count: *mut usize,
) -> tutti_status {
    guard(|| unsafe { write_devices(&place::devices(Task::checked(task)?), out, capacity, out_count) })
}

/// The running task's device in `slot`, lent until the task ends. With no placement, slot 0 is the CPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_context_get_device(
    context: *const tutti_context,
    slot: u32,
    out: *mut *mut tutti_device,
) -> tutti_status {
    guard(|| unsafe {
        let (context, out) = (context::shared(context)?, output(out, "out")?);
        out.write(shared::lend(&place::device_in_body(context, slot)?));
        Ok(())
    })
}

/// Makes a device one of those that the scheduler's later tasks choose from when they name only an
/// architecture. The scheduler keeps it alive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_add_device(
    scheduler: *mut tutti_scheduler,
    device: *mut tutti_device,
) -> tutti_status {
    guard(|| unsafe {
        place::add_device(borrow(scheduler)?, borrow(device)?);
        Ok(())
    })
}

/// Lists the devices that were added, in order. They are lent for as long as the scheduler exists.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scheduler_get_devices(
    scheduler: *const tutti_scheduler,
    out: *mut *mut tutti_device,
    capacity: usize,
    out_count: *mut usize,
) -> tutti_status {
    guard(|| unsafe { write_devices(&place::added_devices(borrow(scheduler)?), out, capacity, out_count) })
}

/// What the tasks of all schedulers have of a device.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_device_usage {
    pub struct_size: u32,
    /// Copy engines in use.
    pub copy_engines: u32,
    /// Reserved.
    pub memory_bytes: u64,
    /// Reserved.
    pub vcus: u64,
    /// The sizes of the arrays that are tracked there.
    pub tracked_bytes: u64,
    /// Tasks that are mapped there and have not ended, data tasks too.
    pub num_tasks: u64,
}

// SAFETY: integers, with no padding.
unsafe impl Growable for tutti_device_usage {
    const NAME: &'static str = "tutti_device_usage";
}

/// Says what tasks have of the device now.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_device_get_usage(
    device: *const tutti_device,
    out: *mut tutti_device_usage,
) -> tutti_status {
    guard(|| unsafe {
        let now = place::usage(borrow(device)?);
        let value = tutti_device_usage {
            struct_size: 0,
            copy_engines: now.copy_engines as u32,
            memory_bytes: now.memory_bytes,
            vcus: now.vcus,
            tracked_bytes: now.tracked_bytes,
            num_tasks: now.tasks,
        };
        convert::write_growable(out, value)
    })
}
