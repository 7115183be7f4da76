//! Calling a function of the host's that may end its thread, by `pthread_exit` or by being cancelled.
//!
//! The C library then unwinds the stack, which the library's frames cannot bear: other threads rely on them. So the
//! call goes through a frame with a personality routine of its own. The unwinding runs the host's destructors, and
//! stops there. The function seems to have returned [`EXITED`], and the thread goes on.

use std::arch::naked_asm;
use std::cell::Cell;
use std::ffi::{c_int, c_void};

const EXITED: i32 = i32::MIN;

/// Why a function of the host's gave this code, if it did not return it.
pub fn reason(code: i32) -> Option<&'static str> {
    (code == EXITED).then_some("it called pthread_exit, or its thread was cancelled")
}

/// # Safety
/// As for calling the function.
#[inline(always)]
pub unsafe fn call<Arguments, F: Function<Arguments>>(function: F, arguments: Arguments) -> F::Output {
    // SAFETY: the caller's contract.
    unsafe { function.call_shielded(arguments) }
}

/// A C function that takes integers and pointers, and returns an `i32` or nothing.
pub trait Function<Arguments> {
    type Output;

    /// # Safety
    /// As for calling it.
    unsafe fn call_shielded(self, arguments: Arguments) -> Self::Output;
}

/// The function comes after its arguments, in the register named for x86-64 and for AArch64.
macro_rules! shield {
    ($($argument:ident: $type:ident),+; $x86:literal, $arm:literal) => {
        impl<$($type,)+ R> Function<($($type,)+)> for unsafe extern "C" fn($($type),+) -> R {
            type Output = R;

            #[inline(always)]
            unsafe fn call_shielded(self, ($($argument,)+): ($($type,)+)) -> R {
                #[unsafe(naked)]
                unsafe extern "C" fn shield() {
                    #[cfg(target_arch = "x86_64")]
                    naked_asm!(
                        ".cfi_startproc",
                        ".cfi_personality 0x1b, {}",
                        "push rax",
                        ".cfi_def_cfa_offset 16",
                        concat!("call ", $x86),
                        "pop rcx",
                        ".cfi_def_cfa_offset 8",
                        "ret",
                        ".cfi_endproc",
                        sym personality
                    );
                    #[cfg(target_arch = "aarch64")]
                    naked_asm!(
                        ".cfi_startproc",
                        ".cfi_personality 0x1b, {}",
                        "stp x29, x30, [sp, #-16]!",
                        ".cfi_def_cfa_offset 16",
                        ".cfi_offset 29, -16",
                        ".cfi_offset 30, -8",
                        "mov x29, sp",
                        concat!("blr ", $arm),
                        "ldp x29, x30, [sp], #16",
                        ".cfi_def_cfa_offset 0",
                        ".cfi_restore 29",
                        ".cfi_restore 30",
                        "ret",
                        ".cfi_endproc",
                        sym personality
                    );
                }
                const { assert!($(size_of::<$type>() <= 8 &&)+ size_of::<R>() <= 4) };
                // SAFETY: the shield passes on the registers of the arguments and of the result.
                unsafe {
                    std::mem::transmute::<unsafe extern "C" fn(), unsafe extern "C" fn($($type,)+ Self) -> R>(shield)($($argument,)+ self)
                }
            }
        }
    };
}

shield!(a: A; "rsi", "x1");
shield!(a: A, b: B; "rdx", "x2");
shield!(a: A, b: B, c: C; "rcx", "x3");
shield!(a: A, b: B, c: C, d: D; "r8", "x4");
shield!(a: A, b: B, c: C, d: D, e: E; "r9", "x5");

/// The unwinder calls this when it reaches a shield. The Itanium C++ ABI has the numbers.
unsafe extern "C" fn personality(
    _: c_int,
    actions: c_int,
    _: u64,
    _: *mut c_void,
    frame: *mut c_void,
) -> c_int {
    const FORCED: c_int = 8;
    const NO_HANDLER: c_int = 3;
    const RESUME_HERE: c_int = 7;
    unsafe extern "C" {
        fn _Unwind_SetGR(frame: *mut c_void, register: c_int, value: usize);
    }
    if actions & FORCED == 0 {
        // An exception, which so ends the process as it would at the top of any thread.
        return NO_HANDLER;
    }
    if let Some(park_forever) = PARK_FOREVER.get().filter(|_| python_is_exiting()) {
        park_forever();
    }
    // SAFETY: the frame is the unwinder's, and register 0 holds a function's result.
    unsafe { _Unwind_SetGR(frame, 0, EXITED as usize) };
    RESUME_HERE
}

thread_local!(static PARK_FOREVER: Cell<Option<fn() -> !>> = const { Cell::new(None) });

/// CPython ends the threads that call it while it exits, and crashes in those that call it later. So a thread that
/// it has ended must not go on to the next task. This one calls `park_forever` instead.
pub fn if_python_exits(park_forever: fn() -> !) {
    PARK_FOREVER.set(Some(park_forever));
}

fn python_is_exiting() -> bool {
    let process = libloading::os::unix::Library::this();
    // SAFETY: these are its names from 3.13 on and before, and any thread may call it at any time.
    [c"Py_IsFinalizing", c"_Py_IsFinalizing"].into_iter().any(|name| unsafe {
        process.get::<unsafe extern "C" fn() -> c_int>(name).is_ok_and(|is_finalizing| is_finalizing() != 0)
    })
}
