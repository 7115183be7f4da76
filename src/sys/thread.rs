//! Starting threads, and state for each thread that works at any point of that thread's life.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;

use crate::error::{Result, error};
use crate::sync::{AtomicU64, AtomicUsize, Ordering};
use crate::text::{c_string, shortened};
use crate::tsan;
use crate::tuning::STACK_BYTES;

/// Starts a named thread that takes none of the host's asynchronous signals.
pub fn spawn(name: String, run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    const LONGEST_NAME: usize = 15;
    // Faults belong to the thread that causes them, and profilers must be able to sample workers.
    const DELIVERED: [libc::c_int; 8] = [
        libc::SIGSEGV,
        libc::SIGBUS,
        libc::SIGFPE,
        libc::SIGILL,
        libc::SIGTRAP,
        libc::SIGSYS,
        libc::SIGABRT,
        libc::SIGPROF,
    ];
    let (mut blocked, mut saved) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` initialises `blocked` and `pthread_sigmask` initialises `saved`.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        for signal in DELIVERED {
            libc::sigdelset(blocked.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), saved.as_mut_ptr());
    }
    let run = move || {
        let _library = tsan::enter();
        run();
    };
    let started = std::thread::Builder::new().name(name.clone()).stack_size(STACK_BYTES).spawn(run);
    // SAFETY: `saved` was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, saved.as_ptr(), std::ptr::null_mut()) };
    // The thread names itself too, but perhaps only after the host has looked.
    let short = c_string(shortened(&name, LONGEST_NAME));
    let name_it = |thread: &JoinHandle<()>| {
        // SAFETY: the thread has been neither joined nor detached.
        unsafe { libc::pthread_setname_np(thread.as_pthread_t(), short.as_ptr()) };
    };
    started.inspect(name_it).map_err(|cause| {
        error!(
            OutOfResources,
            "cannot start thread {name}: {cause}; ask for fewer threads or raise the limit"
        )
    })
}

/// A number for the calling thread: even, and not 0. Unlike a `pthread_t`, no later thread gets it again.
#[inline]
pub fn this_thread() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(2);
    thread_local!(static NUMBER: Cell<usize> = const { Cell::new(0) });
    if NUMBER.get() == 0 {
        NUMBER.set(NEXT.fetch_add(2, Ordering::Relaxed));
    }
    NUMBER.get()
}

/// The id by which the kernel, and so a profiler, knows the calling thread.
pub fn kernel_id() -> u32 {
    // SAFETY: the call takes no argument.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// The kernel's name for the calling thread, which has at most 15 bytes.
pub fn kernel_name() -> Vec<u8> {
    let mut name = [0_u8; 17];
    // SAFETY: it writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_bytes().to_vec()
}

/// The half of the calling thread's stack that is used first. Empty if it cannot be found.
pub fn upper_stack_half() -> Range<usize> {
    let mut attributes = MaybeUninit::uninit();
    let (mut base, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: `attributes` is read and destroyed only after it has been initialised.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut base, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    base.addr() + size / 2..base.addr() + size
}

/// How long the calling thread has run. Unlike the clock, this stands still while the process is stopped.
pub fn time_worked() -> std::time::Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write. On failure it stays 0.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    std::time::Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Roughly where the calling thread's stack pointer is.
#[inline(always)]
pub fn stack_position() -> usize {
    let marker = MaybeUninit::<u8>::uninit();
    marker.as_ptr().addr()
}

/// A value for each thread, made on first use and dropped when the thread exits.
///
/// A `thread_local!` with a destructor is gone by the time that `atexit` handlers and some C++
/// destructors run. This one is dropped by a pthread key, which comes later and not at all on the main
/// thread, and it comes back if it is needed after that. Declare one with [`per_thread!`].
pub trait PerThread: Default + 'static {
    /// Where the calling thread keeps the pointer to its value.
    fn pointer<'a>() -> &'a Cell<*const Self>;

    /// The pthread key plus 1, or 0 before it is made.
    fn key() -> &'static AtomicU64;

    /// The calling thread's value. Types that use this are not `Sync`, so it cannot leave the thread.
    #[inline(always)]
    fn get<'a>() -> &'a Self {
        Self::existing().unwrap_or_else(create)
    }

    /// The same if it has been made.
    #[inline(always)]
    fn existing<'a>() -> Option<&'a Self> {
        // SAFETY: the value lives until the key's destructor, which never runs inside a library call.
        unsafe { Self::pointer().get().as_ref() }
    }

    /// Leaks the calling thread's value, so that the next use makes a new one.
    fn forget() {
        Self::pointer().set(std::ptr::null());
    }
}

#[cold]
fn create<'a, T: PerThread>() -> &'a T {
    unsafe extern "C" fn destroy<T: PerThread>(_: *mut c_void) {
        let _library = tsan::enter();
        let value = T::pointer().replace(std::ptr::null());
        if !value.is_null() {
            // SAFETY: it came from `Box::into_raw` below, and the thread's pointer no longer names it.
            drop(unsafe { Box::from_raw(value.cast_mut()) });
        }
    }

    let mut key = 0;
    // SAFETY: a key that loses the race is deleted before any use. With no key left, the value leaks.
    unsafe {
        if T::key().load(Ordering::Acquire) == 0
            && libc::pthread_key_create(&mut key, Some(destroy::<T>)) == 0
            && T::key().compare_exchange(0, u64::from(key) + 1, Ordering::AcqRel, Ordering::Acquire).is_err()
        {
            libc::pthread_key_delete(key);
        }
    }
    crate::sync::prepare_to_sleep_on_locks();
    let value = Box::into_raw(Box::<T>::default());
    T::pointer().set(value);
    if let Some(key) = T::key().load(Ordering::Acquire).checked_sub(1) {
        // SAFETY: the key was created above and is never deleted.
        unsafe { libc::pthread_setspecific(key as libc::pthread_key_t, value.cast()) };
    }
    // SAFETY: just allocated.
    unsafe { &*value }
}

/// Implements [`PerThread`] for a type. One that every task uses gives a symbol for a [`thread_word!`].
macro_rules! per_thread {
    ($type:ty) => {
        $crate::sys::thread::per_thread!($type, at {
            thread_local!(static WORD: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });
            WORD.with(std::cell::Cell::as_ptr)
        });
    };
    ($type:ty, $symbol:literal) => {
        $crate::sys::thread_word::thread_word!(thread_word, $symbol);
        $crate::sys::thread::per_thread!($type, at { thread_word() });
    };
    ($type:ty, at $word:block) => {
        impl $crate::sys::thread::PerThread for $type {
            #[inline(always)]
            fn pointer<'a>() -> &'a std::cell::Cell<*const Self> {
                let word: *mut usize = $word;
                // SAFETY: the word is the calling thread's own, and lasts as long as that does.
                unsafe { &*word.cast() }
            }

            fn key() -> &'static $crate::sync::AtomicU64 {
                static KEY: $crate::sync::AtomicU64 = $crate::sync::AtomicU64::new(0);
                &KEY
            }
        }
    };
}

pub(crate) use per_thread;
