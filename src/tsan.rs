//! Telling ThreadSanitizer what it cannot see, if the host is built with it.
//!
//! The library is not instrumented, so the sanitizer knows nothing of its locks and atomics, yet it sees its
//! calls of `memcpy` and `free`. Two things make up for that:
//!
//! 1. From [`enter`] on, a thread's accesses are ignored, except during [`call_host`].
//! 2. Where the API promises an order, the earlier side [releases](Key::release) a key and the later side
//!    [acquires](Key::acquire) it. The library's own locks tell the sanitizer nothing: they also order work that
//!    merely happened not to overlap, and would hide its races.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::AtomicU8;

/// The sanitizer's functions, or all NULL.
#[repr(C)]
struct Runtime {
    acquire: Option<unsafe extern "C" fn(*const AtomicU8)>,
    release: Option<unsafe extern "C" fn(*const AtomicU8)>,
    begin_ignoring: Option<unsafe extern "C" fn()>,
    end_ignoring: Option<unsafe extern "C" fn()>,
    read: Option<unsafe extern "C" fn(*const c_void, usize)>,
    write: Option<unsafe extern "C" fn(*const c_void, usize)>,
}

// Weak references, which stable Rust cannot spell. Unlike `dlsym` they need no first call, and they find a
// runtime that is linked statically and exports nothing.
std::arch::global_asm!(
    ".pushsection .data.rel.ro.weak_tsan_runtime, \"aw\"",
    ".balign 8",
    ".globl weak_tsan_runtime",
    ".hidden weak_tsan_runtime",
    "weak_tsan_runtime:",
    ".irp name, acquire, release, ignore_thread_begin, ignore_thread_end, read_range, write_range",
    ".weak __tsan_\\name",
    ".dc.a __tsan_\\name",
    ".endr",
    ".popsection",
);

// SAFETY: the table above has this layout, and only the loader writes it.
unsafe extern "C" {
    #[link_name = "weak_tsan_runtime"]
    safe static RUNTIME: Runtime;
}

/// Whether the process runs under the sanitizer. This is all that a hook costs when it does not.
#[inline(always)]
pub fn is_on() -> bool {
    RUNTIME.begin_ignoring.is_some()
}

/// Names what one side hands to another.
#[derive(Clone, Copy)]
pub struct Key(u64);

impl Key {
    /// Released whenever a thread passes from the host's code to the library's. It is for orders that are too
    /// rare or too entangled to follow: acquiring it hides the thread's races with all that came before.
    pub const EVERYTHING: Self = Self(0);

    /// By handle and not by slot, so it outlasts the task and the slot's next task does not share it.
    #[inline(always)]
    pub fn task(handle: u64) -> Self {
        Self(handle)
    }

    #[inline(always)]
    pub fn of<T>(object: &T) -> Self {
        Self(std::ptr::from_ref(object).addr() as u64)
    }

    /// One of a series.
    #[inline(always)]
    pub fn at(self, position: u64) -> Self {
        Self(self.scrambled().rotate_left(32).wrapping_add(position))
    }

    fn scrambled(self) -> u64 {
        self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    /// What this thread has done so far comes before whatever follows a later `acquire`.
    #[inline(always)]
    pub fn release(self) {
        if is_on() {
            self.pass_to(RUNTIME.release);
        }
    }

    #[inline(always)]
    pub fn acquire(self) {
        if is_on() {
            self.pass_to(RUNTIME.acquire);
        }
    }

    /// The sanitizer keeps a clock for each address for good, so keys share a fixed number of them. Two that
    /// collide can hide a race, but never invent one.
    #[cold]
    #[inline(never)]
    fn pass_to(self, function: Option<unsafe extern "C" fn(*const AtomicU8)>) {
        static ADDRESSES: [AtomicU8; 1 << 16] = [const { AtomicU8::new(0) }; _];
        let index = if self.0 == 0 { 0 } else { (self.scrambled() >> 48).max(1) };
        // SAFETY: both functions take any address of the program's.
        function.inspect(|function| unsafe { function(&ADDRESSES[index as usize]) });
    }
}

/// A region of the library's code or of the host's. Dropping it goes back to the other.
#[must_use]
pub struct Region {
    /// Whether the thread was in the library before, if that has changed.
    before: Option<bool>,
}

impl Region {
    #[inline(always)]
    fn begin(in_library: bool) -> Self {
        Self { before: (is_on() && switch(in_library)).then_some(!in_library) }
    }
}

impl Drop for Region {
    #[inline(always)]
    fn drop(&mut self) {
        self.before.inspect(|&before| _ = switch(before));
    }
}

/// False if the thread is there already.
#[cold]
#[inline(never)]
fn switch(to_library: bool) -> bool {
    thread_local!(static IN_LIBRARY: Cell<bool> = const { Cell::new(false) });
    if IN_LIBRARY.replace(to_library) == to_library {
        return false;
    }
    let function = if to_library { RUNTIME.begin_ignoring } else { RUNTIME.end_ignoring };
    // SAFETY: the flag makes the calls alternate.
    function.inspect(|function| unsafe { function() });
    if to_library {
        Key::EVERYTHING.release();
    }
    true
}

/// The thread runs the library's code until the result is dropped.
#[inline(always)]
pub fn enter() -> Region {
    Region::begin(true)
}

#[inline(always)]
pub fn call_host<T>(call: impl FnOnce() -> T) -> T {
    let _host = Region::begin(false);
    call()
}

/// Counts a copy, or with no `source` a fill, as this thread's own, whichever threads and instructions do it.
#[cold]
pub fn note_transfer(destination: usize, source: Option<usize>, bytes: usize) {
    call_host(|| {
        for (function, address) in [(RUNTIME.read, source), (RUNTIME.write, Some(destination))] {
            if let Some((function, address)) = function.zip(address) {
                // SAFETY: the functions touch only the sanitizer's own memory.
                unsafe { function(std::ptr::without_provenance(address), bytes) }
            }
        }
    });
}
