//! Starting threads, and state for each thread that works at any point of that thread's life.

use std::cell::{Cell, OnceCell};
use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;
use std::time::Duration;

use super::fork::ChildHandler;
use super::signals::{self, Mask};
use super::thread_exit::at_thread_exit;
use super::{cpus, float};
use crate::error::{Result, error};
use crate::sync::{Arc, AtomicBool, AtomicUsize, Ordering, Parker};
use crate::text::{c_string, shortened};
use crate::tsan;
use crate::tuning::{LEAST_STACK_BYTES, NESTING_STACK_BYTES};

/// What a thread would inherit from the one that starts it. That is often a worker in the middle of a body, so the
/// library's threads hand on what they were given instead.
#[derive(Clone)]
pub struct ThreadSettings {
    pub cpus: Arc<[usize]>,
    pub float_mode: float::Mode,
    pub blocked_signals: Mask,
    /// What is left for the host's code, however deep the library nests it.
    pub stack_bytes: usize,
}

impl ThreadSettings {
    /// That of the calling thread as it is now.
    pub fn current() -> Self {
        Self {
            cpus: cpus::available().into(),
            float_mode: float::Mode::current(),
            blocked_signals: Mask::current(),
            stack_bytes: default_stack_bytes().max(LEAST_STACK_BYTES),
        }
    }
}

/// Those of a `std::thread`, which follow `ulimit -s` unless the host has chosen otherwise.
fn default_stack_bytes() -> usize {
    let (mut attributes, mut bytes) = (MaybeUninit::uninit(), 0);
    // SAFETY: `attributes` is read and destroyed only after it has been initialised.
    unsafe {
        if libc::pthread_attr_init(attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstacksize(attributes.as_ptr(), &mut bytes);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    bytes
}

/// One of the library's threads. Dropping it lets the thread go on.
pub struct Thread {
    handle: JoinHandle<()>,
    shared: Arc<Shared>,
}

struct Shared {
    settings: ThreadSettings,
    is_parked_forever: AtomicBool,
    /// Told when the thread has done its work, or never will.
    joiner: Parker,
}

/// What the calling thread shares with its [`Thread`], if it is one.
#[derive(Default)]
struct Own(OnceCell<Arc<Shared>>);

impl Drop for Own {
    fn drop(&mut self) {
        self.0.get().inspect(|shared| shared.joiner.unpark());
    }
}

thread_local!(static OWN: Own = Own::default());

fn own() -> Option<Arc<Shared>> {
    OWN.try_with(|own| own.0.get().cloned()).ok()?
}

impl Thread {
    /// Waits until it has ended or is [parked for good](park_forever). An error is its panic.
    pub fn join(self) -> std::thread::Result<()> {
        self.shared.joiner.park();
        if self.shared.is_parked_forever.load(Ordering::Relaxed) { Ok(()) } else { self.handle.join() }
    }
}

/// Puts the calling thread to sleep for good.
pub fn park_forever() -> ! {
    Mask::FROM_OUTSIDE.set();
    if let Some(shared) = own() {
        shared.is_parked_forever.store(true, Ordering::Relaxed);
        shared.joiner.unpark();
    }
    loop {
        std::thread::sleep(Duration::MAX);
    }
}

/// Starts a named thread that takes none of the host's [signals].
pub fn spawn(name: String, run: impl FnOnce() + Send + 'static) -> Result<Thread> {
    spawn_with(own().map_or_else(ThreadSettings::current, |own| own.settings.clone()), name, run)
}

pub fn spawn_with(
    settings: ThreadSettings,
    name: String,
    run: impl FnOnce() + Send + 'static,
) -> Result<Thread> {
    const LONGEST_NAME: usize = 15;
    let stack_bytes = settings.stack_bytes + NESTING_STACK_BYTES;
    let shared = Arc::new(Shared { settings, is_parked_forever: false.into(), joiner: Parker::default() });
    let given = shared.clone();
    let run = move || {
        let _library = tsan::enter();
        signals::adopt_this_thread();
        given.settings.float_mode.set();
        // The set may have shrunk since it was read. The thread then stays where the kernel put it.
        let _ = cpus::confine(&given.settings.cpus);
        OWN.with(|own| _ = own.0.set(given));
        run();
    };
    let saved = Mask::FROM_OUTSIDE.with(Mask::current()).set();
    let started = std::thread::Builder::new().name(name.clone()).stack_size(stack_bytes).spawn(run);
    saved.set();
    let handle = started.map_err(|cause| {
        error!(
            OutOfResources,
            "cannot start thread {name}, with a stack of {stack_bytes} bytes: {cause}; ask for fewer threads or raise the limit"
        )
    })?;
    // The thread names itself too, but perhaps only after the host has looked.
    // SAFETY: the thread has been neither joined nor detached.
    unsafe {
        libc::pthread_setname_np(handle.as_pthread_t(), c_string(shortened(&name, LONGEST_NAME)).as_ptr())
    };
    Ok(Thread { handle, shared })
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

/// The part of the calling thread's stack in which waits may nest tasks. Empty if it cannot be found.
pub fn nesting_stack() -> Range<usize> {
    let mut attributes = MaybeUninit::uninit();
    let (mut base, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: `attributes` is read and destroyed only after it has been initialised.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut base, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    base.addr() + own().map_or(size / 2, |own| own.settings.stack_bytes)..base.addr() + size
}

/// How long the calling thread has run. Unlike the clock, this stands still while the process is stopped.
pub fn time_worked() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write. On failure it stays 0.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Roughly where the calling thread's stack pointer is.
#[inline(always)]
pub fn stack_position() -> usize {
    let marker = MaybeUninit::<u8>::uninit();
    marker.as_ptr().addr()
}

/// A value for each thread, made on first use and dropped when the thread exits.
///
/// Unlike a `thread_local!`, it comes back if it is needed after that, as by a later destructor of the host's. Declare
/// one with [`per_thread!`].
pub trait PerThread: Default + 'static {
    /// Where the calling thread keeps the pointer to its value.
    fn pointer<'a>() -> &'a Cell<*const Self>;

    /// The calling thread's value. Types that use this are not `Sync`, so it cannot leave the thread.
    #[inline(always)]
    fn get<'a>() -> &'a Self {
        Self::existing().unwrap_or_else(create)
    }

    /// The same if it has been made.
    #[inline(always)]
    fn existing<'a>() -> Option<&'a Self> {
        // SAFETY: the value lives until the thread's exit, which never comes inside a library call.
        unsafe { Self::pointer().get().as_ref() }
    }

    /// What a forked child does about the value of the thread that forked.
    fn child_handler() -> Option<&'static ChildHandler> {
        None
    }

    /// Leaks the calling thread's value, so that the next use makes a new one.
    extern "C" fn forget() {
        Self::pointer().set(std::ptr::null());
    }
}

#[cold]
fn create<'a, T: PerThread>() -> &'a T {
    unsafe extern "C" fn destroy<T: PerThread>(_: *mut c_void) {
        let value = T::pointer().replace(std::ptr::null());
        if !value.is_null() {
            // SAFETY: it came from `Box::into_raw` below, and the thread's pointer no longer names it.
            drop(unsafe { Box::from_raw(value.cast_mut()) });
        }
    }

    T::child_handler().inspect(|handler| handler.install());
    let value = Box::into_raw(Box::<T>::default());
    T::pointer().set(value);
    at_thread_exit(destroy::<T>, std::ptr::null_mut());
    // SAFETY: just allocated.
    unsafe { &*value }
}

/// Implements [`PerThread`] for a type. One that every task uses gives a symbol for a [`thread_word!`]. One that
/// a forked child must not use ends in `; after_fork = forget`.
macro_rules! per_thread {
    ($type:ty $(; after_fork = $handler:ident)?) => {
        $crate::sys::thread::per_thread!($type, at {
            thread_local!(static WORD: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });
            WORD.with(std::cell::Cell::as_ptr)
        } $(; after_fork = $handler)?);
    };
    ($type:ty, $symbol:literal $(; after_fork = $handler:ident)?) => {
        $crate::sys::thread_word::thread_word!(thread_word, $symbol);
        $crate::sys::thread::per_thread!($type, at { thread_word() } $(; after_fork = $handler)?);
    };
    ($type:ty, at $word:block $(; after_fork = $handler:ident)?) => {
        impl $crate::sys::thread::PerThread for $type {
            #[inline(always)]
            fn pointer<'a>() -> &'a std::cell::Cell<*const Self> {
                let word: *mut usize = $word;
                // SAFETY: the word is the calling thread's own, and lasts as long as that does.
                unsafe { &*word.cast() }
            }

            $(fn child_handler() -> Option<&'static $crate::sys::fork::ChildHandler> {
                use $crate::sys::{fork::ChildHandler, thread::PerThread};
                static HANDLER: ChildHandler = ChildHandler::new(<$type as PerThread>::$handler);
                Some(&HANDLER)
            })?
        }
    };
}

pub(crate) use per_thread;
