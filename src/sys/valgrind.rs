//! What Valgrind has to be told. Its requests are instructions that do nothing on a real processor.
//!
//! It also needs process-wide state to hold no hash map. One points into the middle of its memory, which
//! Valgrind reports as possibly lost.

use std::ops::Range;

const IS_RUNNING: usize = 0x1001;
const REGISTER_STACK: usize = 0x1501;
const DEREGISTER_STACK: usize = 0x1502;

/// The answer, or 0 without Valgrind.
#[cfg(target_arch = "x86_64")]
fn request(what: usize, first: usize, second: usize) -> usize {
    let (words, mut answer) = ([what, first, second, 0, 0, 0], 0);
    // SAFETY: the rotations come full circle, and the exchange is of a register with itself.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") words.as_ptr(),
            inout("rdx") answer,
            options(nostack),
        );
    }
    answer
}

#[cfg(not(target_arch = "x86_64"))]
fn request(_: usize, _: usize, _: usize) -> usize {
    0
}

pub fn is_running() -> bool {
    request(IS_RUNNING, 0, 0) != 0
}

/// A stack that is no thread's. Valgrind would take a switch to it for a huge call or return.
pub struct Stack(usize);

impl Stack {
    pub fn register(addresses: Range<usize>) -> Self {
        Self(request(REGISTER_STACK, addresses.start, addresses.end - 1))
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        request(DEREGISTER_STACK, self.0, 0);
    }
}
