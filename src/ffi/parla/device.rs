//! `Device` and `DeviceManager`.

use std::ffi::c_void;

use super::{forward, quietly};
use crate::array::tracked_bytes;
use crate::device::Device;
use crate::error::HostPointer;
use crate::ffi::object::{self, Opaque, borrow};
use crate::parla::{Manager, declare_device, free_amount};
use crate::sync::Arc;

pub struct tutti_parla_device;

impl Opaque for tutti_parla_device {
    const NAME: &'static str = "Device";
    type Value = Arc<Device>;
}

pub struct tutti_parla_manager;

impl Opaque for tutti_parla_manager {
    const NAME: &'static str = "DeviceManager";
    type Value = Arc<Manager>;
}

#[unsafe(no_mangle)]
pub extern "C" fn tutti_parla_device_create(
    host: *mut c_void,
    device_type: i32,
    id: u32,
    memory_bytes: i64,
    vcus: i64,
    copy_engines: i64,
) -> *mut tutti_parla_device {
    forward(|| {
        let amounts = [memory_bytes, vcus, copy_engines];
        Ok(object::publish(declare_device(HostPointer::new(host), device_type, id, amounts)))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_device_destroy(device: *mut tutti_parla_device) {
    quietly(|| unsafe { object::retire(device).map(|device| device.set_host(HostPointer::default())) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_device_get_free(
    device: *const tutti_parla_device,
    resource: i32,
) -> i64 {
    forward(|| unsafe { Ok(free_amount(borrow(device)?, resource)? as i64) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_device_get_tracked_bytes(device: *const tutti_parla_device) -> i64 {
    forward(|| unsafe { Ok(tracked_bytes(borrow(device)?).try_into().unwrap_or(i64::MAX)) })
}

#[unsafe(no_mangle)]
pub extern "C" fn tutti_parla_manager_create() -> *mut tutti_parla_manager {
    forward(|| Ok(object::publish(Manager::new())))
}

/// Another handle of the same manager. NULL gives a manager with no devices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_manager_share(
    manager: *const tutti_parla_manager,
) -> *mut tutti_parla_manager {
    forward(|| unsafe {
        Ok(object::publish(if manager.is_null() { Manager::new() } else { borrow(manager)?.clone() }))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_manager_destroy(manager: *mut tutti_parla_manager) {
    quietly(|| unsafe { object::retire(manager).map(drop) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_manager_register_device(
    manager: *const tutti_parla_manager,
    device: *const tutti_parla_device,
) -> bool {
    forward(|| unsafe { borrow(manager)?.register(borrow(device)?).map(|()| true) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_manager_get_device(
    manager: *const tutti_parla_manager,
    global_id: u32,
) -> *mut c_void {
    forward(|| unsafe { Ok(borrow(manager)?.device(global_id)?.host().get()) })
}
