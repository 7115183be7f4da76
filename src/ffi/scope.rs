//! `tutti_scope`.

use std::ffi::{c_char, c_void};

use super::convert::{self, output};
use super::memory::tutti_memory;
use super::object::{self, Opaque, borrow};
use super::status::{guard, tutti_status};
use crate::compiler::{Binding, Buffer, Scope};
use crate::error::{Result, ensure};
use crate::sync::Arc;
use crate::tuning::MAX_ARGUMENT_BYTES;

/// Named buffers and scalars, from which instructions take their arguments. Setting a name replaces what it
/// stood for, and does not affect runs that are already enqueued.
pub struct tutti_scope;

impl Opaque for tutti_scope {
    const NAME: &'static str = "scope";
    type Value = Arc<Scope>;
}

unsafe fn set(
    scope: *mut tutti_scope,
    name: *const c_char,
    binding: impl FnOnce() -> Result<Binding>,
) -> tutti_status {
    guard(|| unsafe {
        let (scope, name) = (borrow(scope)?, convert::name(name)?);
        ensure!(!name.is_empty(), InvalidArgument, "the name is NULL or empty");
        scope.set(String::from_utf8_lossy(name).into(), binding()?);
        Ok(())
    })
}

/// Creates an empty scope.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scope_create(out: *mut *mut tutti_scope) -> tutti_status {
    guard(|| unsafe {
        output(out, "out")?.write(object::publish(Arc::default()));
        Ok(())
    })
}

/// Destroys a scope, and lets go of its memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scope_destroy(scope: *mut tutti_scope) -> tutti_status {
    guard(|| unsafe { object::retire(scope).map(drop) })
}

/// Names all of `memory`, and keeps it alive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scope_set_memory(
    scope: *mut tutti_scope,
    name: *const c_char,
    memory: *mut tutti_memory,
) -> tutti_status {
    unsafe {
        set(scope, name, || {
            borrow(memory).and_then(|all| Buffer::within(all, 0, all.size())).map(Binding::Buffer)
        })
    }
}

/// Names a part of `memory`, and keeps it alive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scope_set_memory_range(
    scope: *mut tutti_scope,
    name: *const c_char,
    memory: *mut tutti_memory,
    offset: usize,
    size: usize,
) -> tutti_status {
    unsafe { set(scope, name, || Buffer::within(borrow(memory)?, offset, size).map(Binding::Buffer)) }
}

/// Names a buffer by its address, which may be NULL if `size` is 0. The host sees to it that the device can
/// reach it, until the runs that use it are over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scope_set_pointer(
    scope: *mut tutti_scope,
    name: *const c_char,
    pointer: *const c_void,
    size: usize,
) -> tutti_status {
    let address = pointer.expose_provenance();
    let binding = || {
        let is_possible =
            (address != 0 || size == 0) && size <= isize::MAX as usize && address.checked_add(size).is_some();
        ensure!(is_possible, InvalidArgument, "there cannot be {size} bytes at {address:#x}");
        Ok(Binding::Buffer(Buffer { address, bytes: size, memory: None }))
    };
    unsafe { set(scope, name, binding) }
}

/// Names a whole number. A run converts it to the parameter's type, and refuses it if it is out of range.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scope_set_integer(
    scope: *mut tutti_scope,
    name: *const c_char,
    value: i64,
) -> tutti_status {
    unsafe { set(scope, name, || Ok(Binding::Integer(value.into()))) }
}

/// Names a number for a `float` or `double` parameter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scope_set_real(
    scope: *mut tutti_scope,
    name: *const c_char,
    value: f64,
) -> tutti_status {
    unsafe { set(scope, name, || Ok(Binding::Real(value))) }
}

/// Names a copy of any value, such as a struct. A run checks only its size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tutti_scope_set_value(
    scope: *mut tutti_scope,
    name: *const c_char,
    value: *const c_void,
    size: usize,
) -> tutti_status {
    unsafe {
        set(scope, name, || {
            ensure!(
                (1..=MAX_ARGUMENT_BYTES).contains(&size),
                InvalidArgument,
                "a value has from 1 to {MAX_ARGUMENT_BYTES} bytes, not {size}"
            );
            Ok(Binding::Bytes(convert::array(value.cast(), size, "value")?.to_vec()))
        })
    }
}
