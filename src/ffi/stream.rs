//! `tutti_stream`.

use std::ffi::{c_char, c_void};

use super::body::tutti_drop_fn;
use super::convert::{self, Growable, output};
use super::device::tutti_device;
use super::event::tutti_event;
use super::kernel::{self, Arguments, tutti_argument, tutti_geometry, tutti_kernel};
use super::memory::tutti_memory;
use super::object::{Opaque, borrow};
use super::scheduler::tutti_scheduler;
use super::shared::{self, Shared};
use super::status::{guard, guard_unrecorded, tutti_status};
use crate::device::{Callback, Facade, Fault, Outcome, Region, Stream, set_failure_reason};
use crate::error::{HostPointer, Payload, ensure, error};
use crate::executor::Deadline;
use crate::shield;
use crate::sync::Arc;
use crate::tsan;

/// Work on one device that runs in order, while the thread that enqueued it goes on.
///
/// A stream that fails stays failed. Later launches, copies and fills are accepted and skipped. Its waits,
/// events and callbacks give the error, and streams that wait for those events fail too.
pub struct tutti_stream;

impl Opaque for tutti_stream {
    const NAME: &'static str = "stream";
    type Value = Arc<Stream>;
}

impl Shared for tutti_stream {
    type Target = Stream;

    fn facade(stream: &Stream) -> &Facade {
        &stream.facade
    }
}

/// The stream is the host's own `native`, which it keeps until this one is destroyed and its work is over.
pub const TUTTI_STREAM_BORROWED: u32 = 1;

/// For `tutti_stream_create`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tutti_stream_options {
    pub struct_size: u32,
    /// Any of `TUTTI_STREAM_*`.
    pub flags: u32,
    /// For `TUTTI_STREAM_BORROWED`: a `CUstream` or `cudaStream_t` in the device's primary context, or NULL for
    /// its default stream.
    pub native: *mut c_void,
}

// SAFETY: integers and a pointer, with no padding.
unsafe impl Growable for tutti_stream_options {
    const NAME: &'static str = "tutti_stream_options";
}

/// A stream's callback. `status` is that of the work before it, with its message in `tutti_last_error`.
/// Returning anything but 0 fails the stream.
pub type tutti_stream_fn = Option<unsafe extern "C" fn(arg: *mut c_void, status: tutti_status) -> i32>;

/// Creates a stream. Its callbacks, and all the work of a CPU or simulated device, run on the scheduler's
/// own workers, and waiting for the scheduler or destroying it covers them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_stream_create(
    scheduler: *mut tutti_scheduler,
    device: *mut tutti_device,
    options: *const tutti_stream_options,
    out: *mut *mut tutti_stream,
) -> tutti_status {
    guard(|| unsafe {
        let (executor, device) = (borrow(scheduler)?, borrow(device)?);
        let (options, out) = (convert::options(options)?, output(out, "out")?);
        let stream = if convert::flags(options.flags, TUTTI_STREAM_BORROWED, tutti_stream_options::NAME)? != 0
        {
            Stream::borrow(device, executor, options.native.expose_provenance())?
        } else {
            ensure!(
                options.native.is_null(),
                InvalidArgument,
                "a native stream is given without TUTTI_STREAM_BORROWED"
            );
            Stream::new(device, executor)?
        };
        out.write(shared::give(stream));
        Ok(())
    })
}

/// Destroys a stream without waiting. Its work still runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_stream_destroy(stream: *mut tutti_stream) -> tutti_status {
    guard(|| unsafe { shared::release(stream).map(drop) })
}

/// The stream's device. It is lent for as long as the stream lasts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_stream_get_device(
    stream: *const tutti_stream,
    out: *mut *mut tutti_device,
) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(shared::lend(borrow(stream)?.device()));
        Ok(())
    })
}

/// The `CUstream`, which is also a `cudaStream_t`, for the host's own launches.
///
/// Work behind a callback, or behind a wait for the CPU, reaches the driver late, and this call waits until
/// it has. So call it again after adding a callback. It gives the stream's error if the driver would not
/// skip the host's work for it, and `TUTTI_UNSUPPORTED` for other devices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_stream_get_native(
    stream: *mut tutti_stream,
    out: *mut *mut c_void,
) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(std::ptr::with_exposed_provenance_mut(borrow(stream)?.clone().native()?));
        Ok(())
    })
}

/// Makes a stream's value and writes it to `out`. A GPU's context is current. It returns 0, or a code that fails
/// the call that asked for the value, but not the stream.
pub type tutti_stream_value_fn =
    Option<unsafe extern "C" fn(arg: *mut c_void, stream: *mut tutti_stream, out: *mut *mut c_void) -> i32>;

/// A value that belongs to the stream, such as a cuBLAS handle. `key` is any address of the host's, and names it.
///
/// If the stream has none yet, `create` is called here with `arg`. `drop`, which may be NULL, gets the value once, with a
/// GPU's context current, when the stream has been destroyed and its work is over. Tasks share their streams until the
/// scheduler is destroyed, but no two bodies have one at the same time. So a body asks each time, and needs no lock.
///
/// On a GPU the call counts as `tutti_stream_get_native`, and the value belongs to the handle that that gives.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_stream_get_value(
    stream: *mut tutti_stream,
    key: *const c_void,
    create: tutti_stream_value_fn,
    drop: tutti_drop_fn,
    arg: *mut c_void,
    out: *mut *mut c_void,
) -> tutti_status {
    guard(|| unsafe {
        let (own, out, tag) = (borrow(stream)?.clone(), output(out, "out")?, key.addr() as u64);
        let create =
            create.ok_or_else(|| error!(InvalidArgument, "the function that creates the value is NULL"))?;
        ensure!(!key.is_null(), InvalidArgument, "the key is NULL; use the address of a static variable");
        let value = own.value(tag, || {
            let mut value = std::ptr::null_mut();
            match tsan::call_host(|| shield::call(create, (arg, stream, &raw mut value))) {
                0 => Ok(Payload { tag, pointer: HostPointer::new(value), drop }),
                code => Err(Fault::of_host_code(
                    code,
                    format_args!("creating a value for {own} failed with code {code}"),
                )
                .into()),
            }
        })?;
        out.write(value.get());
        Ok(())
    })
}

/// Enqueues a kernel on a grid of blocks. `TUTTI_INVALID_ARGUMENT` if the geometry is past the limits of the
/// device, or the kernel has no code for it or takes other arguments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_stream_launch(
    stream: *mut tutti_stream,
    kernel: *const tutti_kernel,
    geometry: *const tutti_geometry,
    arguments: *const tutti_argument,
    num_arguments: usize,
) -> tutti_status {
    guard_unrecorded("tutti_stream_launch", || unsafe {
        let (stream, kernel, mut converted) = (borrow(stream)?, borrow(kernel)?, Arguments::new());
        kernel::arguments(arguments, num_arguments, &mut converted)?;
        stream.launch(kernel, kernel::geometry(geometry)?, &converted)
    })
}

/// Enqueues a copy between ranges that do not overlap. Each is the device's or the host's, or one is the
/// device's and the other is on another device. A GPU's memory needs a CUDA stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_stream_copy(
    stream: *mut tutti_stream,
    destination: *mut tutti_memory,
    destination_offset: usize,
    source: *const tutti_memory,
    source_offset: usize,
    size: usize,
) -> tutti_status {
    guard_unrecorded("tutti_stream_copy", || unsafe {
        let to = Region::Memory(borrow(destination)?, destination_offset);
        borrow(stream)?.copy(to, Region::Memory(borrow(source)?, source_offset), size)
    })
}

/// Enqueues a copy from host memory, which must stay as it is until the copy is over. On a GPU the call may
/// block unless that memory is pinned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_stream_copy_from_host(
    stream: *mut tutti_stream,
    destination: *mut tutti_memory,
    destination_offset: usize,
    source: *const c_void,
    size: usize,
) -> tutti_status {
    guard_unrecorded("tutti_stream_copy_from_host", || unsafe {
        let to = Region::Memory(borrow(destination)?, destination_offset);
        borrow(stream)?.copy(to, Region::Host(source.expose_provenance()), size)
    })
}

/// Enqueues a copy to host memory, which must last until the copy is over. On a GPU the call may block
/// unless that memory is pinned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_stream_copy_to_host(
    stream: *mut tutti_stream,
    destination: *mut c_void,
    source: *const tutti_memory,
    source_offset: usize,
    size: usize,
) -> tutti_status {
    guard_unrecorded("tutti_stream_copy_to_host", || unsafe {
        let from = Region::Memory(borrow(source)?, source_offset);
        borrow(stream)?.copy(Region::Host(destination.expose_provenance()), from, size)
    })
}

/// Enqueues filling `size` bytes of the device's memory with an integer of `pattern_size` bytes, 1, 2 or 4: the
/// low ones of `pattern`. `offset` and `size` are multiples of that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_stream_fill(
    stream: *mut tutti_stream,
    destination: *mut tutti_memory,
    offset: usize,
    pattern: u64,
    pattern_size: u32,
    size: usize,
) -> tutti_status {
    guard_unrecorded("tutti_stream_fill", || unsafe {
        borrow(stream)?.fill((borrow(destination)?, offset), (pattern, pattern_size), size)
    })
}

/// Has one of the scheduler's workers call `callback` exactly once, when the work so far is over, even if it
/// failed. Later work waits for it to return. It may call the library and CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_stream_add_callback(
    stream: *mut tutti_stream,
    callback: tutti_stream_fn,
    arg: *mut c_void,
) -> tutti_status {
    fn call([callback, arg]: [HostPointer; 2], so_far: Outcome) -> i32 {
        let callback = unsafe { std::mem::transmute::<*mut c_void, tutti_stream_fn>(callback.get()) };
        callback.map_or(0, |callback| {
            let status = guard(|| Ok(so_far?));
            tsan::call_host(|| unsafe { shield::call(callback, (arg.get(), status)) })
        })
    }

    guard_unrecorded("tutti_stream_add_callback", || unsafe {
        let callback = callback.ok_or_else(|| error!(InvalidArgument, "the callback is NULL"))?;
        borrow(stream)?
            .add_callback(Callback { call, data: [callback as *mut c_void, arg].map(HostPointer::new) })
    })
}

/// For a callback or CPU kernel to call just before it returns a nonzero code: adds `reason` to the error of
/// the stream that it is about to fail. NULL takes it back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_set_stream_failure_reason(reason: *const c_char) -> tutti_status {
    guard(|| unsafe {
        set_failure_reason(convert::text(reason).map(Into::into));
        Ok(())
    })
}

/// Makes `event`, which is of the same device, stand for the work so far.
///
/// If the host has the event's native handle, the call waits as `tutti_stream_get_native` does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_stream_record_event(
    stream: *mut tutti_stream,
    event: *mut tutti_event,
) -> tutti_status {
    guard_unrecorded("tutti_stream_record_event", || unsafe {
        borrow(event)?.clone().record(&borrow(stream)?.clone())
    })
}

/// Makes later work wait for what `event`, of any device, stands for now.
///
/// The call itself waits only if the host has the stream's native handle and the driver cannot do the
/// waiting, as for an event of the CPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_stream_wait_event(
    stream: *mut tutti_stream,
    event: *const tutti_event,
) -> tutti_status {
    guard_unrecorded("tutti_stream_wait_event", || unsafe {
        borrow(event)?.hold_up(&borrow(stream)?.clone())
    })
}

/// Waits for the work so far, and gives the stream's error if it has failed. With a timeout of 0 it is a
/// query: `TUTTI_TIMEOUT` means not yet. `TUTTI_DEADLOCK` from the stream's own callback.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_stream_synchronize(
    stream: *mut tutti_stream,
    timeout_ns: u64,
) -> tutti_status {
    guard_unrecorded("tutti_stream_synchronize", || unsafe {
        borrow(stream)?.clone().synchronize(Deadline::from_timeout(timeout_ns))
    })
}
