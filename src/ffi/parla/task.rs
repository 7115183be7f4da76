//! `InnerTask`.

use std::ffi::{c_char, c_void};

use super::array::tutti_parla_array;
use super::device::tutti_parla_device;
use super::{field, forward, function, quietly};
use crate::error::HostPointer;
use crate::ffi::convert;
use crate::ffi::object::{self, Opaque, borrow};
use crate::parla::{Node, TaskFields, Token, state_from_number, status_from_number};
use crate::sync::Arc;

pub struct tutti_parla_task;

impl Opaque for tutti_parla_task {
    const NAME: &'static str = "InnerTask";
    type Value = Arc<Node>;
}

/// # Safety
/// The node is new.
pub(super) unsafe fn publish(node: Arc<Node>) -> *mut tutti_parla_task {
    unsafe { object::publish_in(node.handle.as_ptr(), node) }
}

/// Replaces what is in `list`. It must not call the library.
pub type tutti_parla_list_fn =
    Option<unsafe extern "C" fn(list: *mut c_void, items: *const *mut c_void, count: usize)>;

/// Appends to `list` a task that has reached the statuses in `flags`.
pub type tutti_parla_reached_fn =
    Option<unsafe extern "C" fn(list: *mut c_void, host: *mut c_void, flags: u32)>;

/// The next call must bind it.
#[unsafe(no_mangle)]
pub extern "C" fn tutti_parla_task_create() -> *mut tutti_parla_task {
    forward(|| Ok(unsafe { publish(Node::new()?) }))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_bind(
    task: *const tutti_parla_task,
    host: *mut c_void,
    py_task: *mut *mut c_void,
    instance: *mut i32,
) {
    forward(|| unsafe {
        let fields = TaskFields { py_task: field(py_task)?, instance: field(instance)? };
        borrow(task)?.bind(HostPointer::new(host), fields);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_destroy(task: *mut tutti_parla_task) {
    quietly(|| unsafe { object::retire_in_place(task)?.delete() })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_set_name(
    task: *const tutti_parla_task,
    name: *const c_char,
    length: usize,
) {
    forward(|| unsafe {
        borrow(task)?.set_name(convert::array(name.cast(), length, "name")?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_queue_dependency(
    task: *const tutti_parla_task,
    dependency: *const tutti_parla_task,
) {
    forward(|| unsafe {
        borrow(task)?.queue_dependency(borrow(dependency)?);
        Ok(())
    })
}

/// Returns the dependency's state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_add_dependency(
    task: *const tutti_parla_task,
    dependency: *const tutti_parla_task,
) -> i32 {
    forward(|| unsafe {
        borrow(task)?.add_dependency(borrow(dependency)?.clone());
        Ok(borrow(dependency)?.state() as i32)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_process_dependencies(task: *const tutti_parla_task) -> u32 {
    forward(|| unsafe { Ok(borrow(task)?.process_dependencies()) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_clear_dependencies(task: *const tutti_parla_task) {
    forward(|| unsafe {
        borrow(task)?.clear_dependencies();
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_get_dependencies(
    task: *const tutti_parla_task,
    list: *mut c_void,
    fill: tutti_parla_list_fn,
) {
    forward(|| unsafe {
        let hosts = borrow(task)?.dependencies();
        function(fill)?(list, hosts.as_ptr(), hosts.len());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_get_dependents(
    task: *const tutti_parla_task,
    list: *mut c_void,
    fill: tutti_parla_list_fn,
) {
    forward(|| unsafe {
        let hosts = borrow(task)?.dependents();
        function(fill)?(list, hosts.as_ptr(), hosts.len());
        Ok(())
    })
}

/// How many dependencies keep the task from a status, plus 1 until the phase before it is over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_count_obstacles(task: *const tutti_parla_task, status: i32) -> i32 {
    forward(|| unsafe { Ok(borrow(task)?.count_obstacles(status_from_number(status)?)) })
}

/// Requirements and arrays are checked when the task is spawned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_add_device_req(
    task: *const tutti_parla_task,
    device: *const tutti_parla_device,
    memory_bytes: i64,
    vcus: i64,
) {
    forward(|| unsafe {
        // No device has the serial 0, so the spawn refuses it.
        let serial = borrow(device).map_or(0, |device| device.serial());
        borrow(task)?.add_token(Token::Device { serial, memory_bytes, vcus });
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_begin_bracket(task: *const tutti_parla_task, multi_device: bool) {
    forward(|| unsafe {
        borrow(task)?.add_token(Token::Begin { multi_device });
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_end_bracket(task: *const tutti_parla_task, multi_device: bool) {
    forward(|| unsafe {
        borrow(task)?.add_token(Token::End { multi_device });
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_add_array(
    task: *const tutti_parla_task,
    array: *const tutti_parla_array,
    mode: i32,
    slot: i32,
) {
    forward(|| unsafe {
        borrow(task)?.add_array(borrow(array)?, mode, slot);
        Ok(())
    })
}

/// Leaves the list alone if the task has not been spawned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_update_devices(
    task: *const tutti_parla_task,
    list: *mut c_void,
    fill: tutti_parla_list_fn,
) {
    forward(|| unsafe {
        let fill = function(fill)?;
        borrow(task)?.show_devices(|hosts| fill(list, hosts.as_ptr(), hosts.len()));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_add_event(task: *const tutti_parla_task, event: usize) {
    forward(|| unsafe {
        borrow(task)?.add_event(event);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_add_stream(task: *const tutti_parla_task, stream: usize) {
    forward(|| unsafe {
        borrow(task)?.add_stream(stream);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_reset_events_streams(task: *const tutti_parla_task) {
    forward(|| unsafe {
        borrow(task)?.reset_events_and_streams();
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_synchronize_events(task: *const tutti_parla_task) {
    forward(|| unsafe { borrow(task)?.synchronize_events() })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_synchronize_dependency_events(task: *const tutti_parla_task) {
    forward(|| unsafe { borrow(task)?.synchronize_dependency_events() })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_wait_dependency_events(task: *const tutti_parla_task) {
    forward(|| unsafe { borrow(task)?.wait_dependency_events() })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_get_state(task: *const tutti_parla_task) -> i32 {
    forward(|| unsafe { Ok(borrow(task)?.state() as i32) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_get_status(task: *const tutti_parla_task) -> i32 {
    forward(|| unsafe { Ok(borrow(task)?.status() as i32) })
}

/// Returns the old state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_set_state(task: *const tutti_parla_task, state: i32) -> i32 {
    forward(|| unsafe { Ok(borrow(task)?.set_state(state_from_number(state)?) as i32) })
}

/// Returns the old status.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_set_status(task: *const tutti_parla_task, status: i32) -> i32 {
    forward(|| unsafe { Ok(borrow(task)?.set_status(status_from_number(status)?) as i32) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_notify_dependents(
    task: *const tutti_parla_task,
    state: i32,
    list: *mut c_void,
    append: tutti_parla_reached_fn,
) {
    forward(|| unsafe {
        let append = function(append)?;
        let reached = borrow(task)?.notify_dependents(state_from_number(state)?)?;
        reached.into_iter().for_each(|(host, flags)| append(list, host, flags));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_notify(
    task: *const tutti_parla_task,
    state: i32,
    is_data: bool,
) -> u32 {
    forward(|| unsafe { borrow(task)?.notify(state_from_number(state)?, is_data) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_task_reset(task: *const tutti_parla_task) -> bool {
    forward(|| unsafe { borrow(task)?.reset().map(|()| true) })
}
