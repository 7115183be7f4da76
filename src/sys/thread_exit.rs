//! Running the destructors of Rust's thread-locals without the loader's lock.
//!
//! The standard library registers each with `__cxa_thread_atexit_impl`, for which glibc takes that lock. `dlopen` holds
//! it while a plugin's initialisers run, so a worker would hang if one of those waited for a task. The lock only keeps
//! the destructor's library loaded, and this one is never unloaded. So the library has a private function of that
//! name, which serves every crate in it and nothing of the host's.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use crate::sync::{AtomicU64, Ordering};
use crate::tsan;

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "jmp {}"
    };
}
#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "b {}"
    };
}

std::arch::global_asm!(
    ".pushsection .text.thread_atexit, \"ax\"",
    ".balign 4",
    ".weak __cxa_thread_atexit_impl",
    ".hidden __cxa_thread_atexit_impl",
    ".type __cxa_thread_atexit_impl, %function",
    "__cxa_thread_atexit_impl:",
    jump!(),
    ".popsection",
    sym register
);

struct Entry {
    destroy: unsafe extern "C" fn(*mut c_void),
    value: *mut c_void,
    earlier: *mut Entry,
}

thread_local!(static LATEST: Cell<*mut Entry> = const { Cell::new(std::ptr::null_mut()) });

unsafe extern "C" fn register(destroy: unsafe extern "C" fn(*mut c_void), value: *mut c_void) -> c_int {
    at_thread_exit(destroy, value);
    0
}

/// Has `destroy` called with `value` when the calling thread ends, latest first. That is after C++'s destructors, and
/// never on the thread that calls `exit`. It also works while the thread is ending.
pub fn at_thread_exit(destroy: unsafe extern "C" fn(*mut c_void), value: *mut c_void) {
    unsafe extern "C" fn run_all(_: *mut c_void) {
        let _library = tsan::enter();
        while !LATEST.get().is_null() {
            // SAFETY: it came from `Box::into_raw` below, and leaves the list before its function may add to that.
            unsafe {
                let Entry { destroy, value, earlier } = *Box::from_raw(LATEST.get());
                LATEST.set(earlier);
                destroy(value);
            }
        }
    }
    /// The pthread key plus 1, or 0 before it is made.
    static KEY: AtomicU64 = AtomicU64::new(0);

    LATEST.set(Box::into_raw(Box::new(Entry { destroy, value, earlier: LATEST.get() })));
    let mut key = 0;
    // SAFETY: a key that loses the race is deleted before any use. With no key left, the values leak.
    unsafe {
        if KEY.load(Ordering::Acquire) == 0
            && libc::pthread_key_create(&mut key, Some(run_all)) == 0
            && KEY.compare_exchange(0, u64::from(key) + 1, Ordering::AcqRel, Ordering::Acquire).is_err()
        {
            libc::pthread_key_delete(key);
        }
        if let Some(key) = KEY.load(Ordering::Acquire).checked_sub(1) {
            libc::pthread_setspecific(key as libc::pthread_key_t, LATEST.get().cast());
        }
    }
}
