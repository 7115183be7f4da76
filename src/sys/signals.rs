//! Which signals the library's threads take.
//!
//! They block all that come from outside, which are the host's. But a child process inherits its parent thread's
//! mask, and nothing can be run in one that `posix_spawn` makes. So while a worker is awake, it blocks only what
//! the host does: a signal then still goes to the host's main thread, or stays for its `sigwait`.

use std::cell::Cell;
use std::mem::MaybeUninit;

use crate::sync::{AtomicU64, Ordering::Relaxed};

/// Signal `n` is bit `n - 1`.
#[derive(Clone, Copy)]
pub struct Mask(u64);

/// That of the host's thread that last woke a worker.
static OF_HOST: AtomicU64 = AtomicU64::new(0);

thread_local!(static IS_LIBRARYS: Cell<bool> = const { Cell::new(false) });

impl Mask {
    /// Faults belong to the thread that causes them, and profilers must be able to sample workers.
    pub const FROM_OUTSIDE: Self = {
        use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP};
        let (mut bits, mut rest) =
            (!0, [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT, SIGPROF].as_slice());
        while let [signal, tail @ ..] = rest {
            (bits, rest) = (bits & !(1 << (*signal - 1)), tail);
        }
        Self(bits)
    };

    fn read(fill: impl FnOnce(*mut libc::sigset_t) -> libc::c_int) -> Self {
        let mut set = MaybeUninit::<libc::sigset_t>::zeroed();
        fill(set.as_mut_ptr());
        // SAFETY: a set begins with a word of the kernel's 64 signals.
        Self(unsafe { set.as_ptr().cast::<u64>().read() })
    }

    /// The calling thread's.
    pub fn current() -> Self {
        // SAFETY: it writes the set.
        Self::read(|set| unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), set) })
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Makes it the calling thread's, and returns the one before. The C library leaves out its own signals.
    pub fn set(self) -> Self {
        let mut new = MaybeUninit::<libc::sigset_t>::zeroed();
        // SAFETY: as in `read`; and it reads one set and writes the other.
        Self::read(|old| unsafe {
            new.as_mut_ptr().cast::<u64>().write(self.0);
            libc::pthread_sigmask(libc::SIG_SETMASK, new.as_ptr(), old)
        })
    }
}

/// The calling thread is one of the library's.
pub fn adopt_this_thread() {
    IS_LIBRARYS.set(true);
}

/// The calling thread is about to wake a worker.
pub fn note_waker() {
    if !IS_LIBRARYS.get() {
        let mask = Mask::current().0;
        if OF_HOST.load(Relaxed) != mask {
            OF_HOST.store(mask, Relaxed);
        }
    }
}

/// A worker's masks.
pub struct WorkerMasks {
    asleep: Mask,
    of_creator: Mask,
}

impl WorkerMasks {
    /// What the calling thread does not block now, it never will.
    pub fn new(of_creator: Mask) -> Self {
        Self { asleep: Mask::current(), of_creator }
    }

    pub fn set_awake(&self) {
        // One that is pending is blocked by every thread of the host's, whatever it was last seen to block.
        // SAFETY: it writes the set.
        let pending = Mask::read(|set| unsafe { libc::sigpending(set) });
        Mask(self.asleep.0 & (self.of_creator.0 | OF_HOST.load(Relaxed) | pending.0)).set();
    }

    pub fn set_asleep(&self) {
        self.asleep.set();
    }
}
