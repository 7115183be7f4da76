//! `InnerWorker`, and the clean-ups.

use std::ffi::c_void;

use super::task::tutti_parla_task;
use super::{field, forward, quietly};
use crate::error::HostPointer;
use crate::ffi::object::{self, Opaque, borrow};
use crate::parla::{Worker, WorkerFields};
use crate::sync::Arc;

pub struct tutti_parla_worker;

impl Opaque for tutti_parla_worker {
    const NAME: &'static str = "InnerWorker";
    type Value = Arc<Worker>;
}

/// `task` points to an `InnerTask *`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_worker_create(
    py_worker: *mut *mut c_void,
    task: *mut c_void,
    ready: *mut bool,
) -> *mut tutti_parla_worker {
    forward(|| unsafe {
        let task = field(task.cast::<*mut c_void>())?;
        Ok(object::publish(Worker::new(WorkerFields {
            py_worker: field(py_worker)?,
            task,
            ready: field(ready)?,
        })))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_worker_destroy(worker: *mut tutti_parla_worker) {
    quietly(|| unsafe { object::retire(worker).map(|worker| worker.delete()) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_worker_wait(worker: *const tutti_parla_worker) {
    forward(|| unsafe { borrow(worker)?.clone().wait() })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_worker_get_task(worker: *const tutti_parla_worker) -> *mut c_void {
    forward(|| unsafe { Ok(borrow(worker)?.get_task().get()) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_worker_assign_task(
    worker: *const tutti_parla_worker,
    task: *const tutti_parla_task,
) {
    forward(|| unsafe { borrow(worker)?.assign_task(borrow(task)?) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_worker_remove_task(worker: *const tutti_parla_worker) {
    forward(|| unsafe { borrow(worker).map(|worker| worker.remove_task()) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_worker_stop(worker: *const tutti_parla_worker) {
    forward(|| unsafe { borrow(worker).map(|worker| worker.clone().stop()) })
}

/// `host` is only compared with the worker's task, so that may have been deleted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_worker_task_cleanup(
    worker: *const tutti_parla_worker,
    host: *mut c_void,
    state: i32,
) {
    forward(|| unsafe { borrow(worker)?.clone().clean_up(HostPointer::new(host), state) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_worker_task_cleanup_presync(
    worker: *const tutti_parla_worker,
    host: *mut c_void,
    state: i32,
) {
    forward(|| unsafe { borrow(worker)?.clone().presync(HostPointer::new(host), state) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_worker_task_cleanup_postsync(
    worker: *const tutti_parla_worker,
    host: *mut c_void,
    state: i32,
) {
    forward(|| unsafe { borrow(worker)?.clone().postsync(HostPointer::new(host), state) })
}
