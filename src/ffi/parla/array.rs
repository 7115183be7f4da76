//! `InnerPArray` and `PArrayTracker`.

use std::ffi::c_void;

use super::device::tutti_parla_manager;
use super::{forward, quietly};
use crate::error::HostPointer;
use crate::ffi::object::{self, Opaque, borrow};
use crate::parla::Array;

pub struct tutti_parla_array;

impl Opaque for tutti_parla_array {
    const NAME: &'static str = "InnerPArray";
    type Value = Array;
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_array_create(
    py_parray: *mut c_void,
    parent_id: u64,
    parent: *const tutti_parla_array,
) -> *mut tutti_parla_array {
    forward(|| unsafe {
        let parent = (!parent.is_null()).then(|| borrow(parent)).transpose()?;
        Ok(object::publish(Array::new(HostPointer::new(py_parray), parent_id, parent)?))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_array_destroy(array: *mut tutti_parla_array) {
    quietly(|| unsafe { object::retire(array).map(drop) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_array_get_size(array: *const tutti_parla_array) -> u64 {
    forward(|| unsafe { Ok(borrow(array)?.view.size()) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_array_set_size(array: *const tutti_parla_array, bytes: u64) {
    forward(|| unsafe { borrow(array).map(|array| array.view.set_size(bytes)) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_array_get_num_active_tasks(
    array: *const tutti_parla_array,
    global_id: u32,
) -> u64 {
    forward(|| unsafe { Ok(borrow(array)?.num_active_tasks(global_id)) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_manager_set_tracked(
    manager: *const tutti_parla_manager,
    global_id: u32,
    array: *const tutti_parla_array,
    tracked: bool,
) {
    forward(|| unsafe {
        borrow(array)?.view.set_tracked(&*borrow(manager)?.device(global_id)?, tracked);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_manager_is_tracked(
    manager: *const tutti_parla_manager,
    global_id: u32,
    parent_id: u64,
) -> bool {
    forward(|| unsafe { Ok(Array::is_tracked(parent_id, &*borrow(manager)?.device(global_id)?)) })
}
