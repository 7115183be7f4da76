//! `gpu_utility.hpp`.

use std::time::Duration;

use super::forward;
use crate::ffi::convert;
use crate::parla;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_cpu_busy_sleep(microseconds: u32, data: *const f64, size: usize) -> f64 {
    forward(|| unsafe {
        Ok(parla::busy_sleep(Duration::from_micros(microseconds.into()), convert::array(data, size, "data")?))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_gpu_busy_sleep(device: i32, cycles: u64, stream: usize) {
    forward(|| unsafe { parla::gpu_busy_sleep(device, cycles, stream) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_event_synchronize(event: usize) {
    forward(|| unsafe { parla::event_synchronize(event) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_event_wait(event: usize, stream: usize) {
    forward(|| unsafe { parla::event_wait(event, stream) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_parla_stream_synchronize(stream: usize) {
    forward(|| unsafe { parla::stream_synchronize(stream) })
}
