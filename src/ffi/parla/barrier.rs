//! `TaskBarrier` and `InnerTaskSpace`.

use std::ffi::c_void;

use super::task::tutti_parla_task;
use super::{forward, quietly, saturate};
use crate::error::Result;
use crate::ffi::convert;
use crate::ffi::object::{self, Opaque, borrow};
use crate::parla::Barrier;
use crate::sync::Arc;

pub struct tutti_parla_barrier;

impl Opaque for tutti_parla_barrier {
    const NAME: &'static str = "TaskBarrier";
    type Value = Arc<Barrier>;
}

#[unsafe(no_mangle)]
pub extern "C" fn tutti_parla_barrier_create(count: i32) -> *mut tutti_parla_barrier {
    forward(|| {
        let barrier = Barrier::new();
        forward(|| barrier.add_count(count));
        Ok(object::publish(barrier))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_barrier_destroy(barrier: *mut tutti_parla_barrier) {
    quietly(|| unsafe { object::retire(barrier).map(drop) })
}

/// Takes a key for each task, or none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_barrier_add_tasks(
    barrier: *const tutti_parla_barrier,
    tasks: *const *const tutti_parla_task,
    num_tasks: usize,
    keys: *const i64,
    num_keys: usize,
) {
    forward(|| unsafe {
        let nodes = convert::array(tasks, num_tasks, "tasks")?.iter().map(|&task| borrow(task));
        let keys = convert::array(keys, num_keys, "keys")?;
        borrow(barrier)?.add_tasks(&nodes.collect::<Result<Vec<_>>>()?, keys)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_barrier_get_task(
    barrier: *const tutti_parla_barrier,
    key: i64,
) -> *mut c_void {
    forward(|| unsafe { Ok(borrow(barrier)?.task(key).get()) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_barrier_notify(barrier: *const tutti_parla_barrier) {
    forward(|| unsafe { borrow(barrier)?.notify() })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_barrier_get_num_incomplete(barrier: *const tutti_parla_barrier) -> i32 {
    forward(|| unsafe { Ok(saturate(borrow(barrier)?.num_incomplete())) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_barrier_wait(barrier: *const tutti_parla_barrier) {
    forward(|| unsafe { borrow(barrier)?.clone().wait() })
}
