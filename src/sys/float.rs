//! The calling thread's floating-point mode: rounding, flushing to zero, and traps.

use std::arch::asm;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mode {
    /// A [`reading`] without its flags.
    controls: u32,
    #[cfg(target_arch = "x86_64")]
    x87: u16,
}

/// The bits of a reading that only say what has happened, and those that concern traps.
const FLAGS: u32 = if cfg!(target_arch = "x86_64") { 0x3f } else { 0 };
const TRAPS: u32 = if cfg!(target_arch = "x86_64") { 0x1f80 } else { 0x9f00 };
const NO_TRAPS: u32 = if cfg!(target_arch = "x86_64") { TRAPS } else { 0 };

/// A cheap word that changes whenever the C library changes the mode, and sometimes otherwise.
#[inline(always)]
pub fn reading() -> u32 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: without `nostack`, what lies below the stack pointer is free to use.
    unsafe {
        let word;
        asm!("stmxcsr [rsp - 4]", "mov {:e}, [rsp - 4]", out(reg) word, options(preserves_flags));
        word
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it only reads.
    unsafe {
        let word: u64;
        asm!("mrs {}, fpcr", out(reg) word, options(nomem, nostack, preserves_flags));
        word as u32
    }
}

fn write(word: u32) {
    // SAFETY: the word is a reading with other controls. No result of the library's depends on them.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("ldmxcsr [{}]", in(reg) &word, options(nostack, readonly));
        #[cfg(target_arch = "aarch64")]
        asm!("msr fpcr, {}", in(reg) u64::from(word), options(nostack));
    }
}

impl Mode {
    pub fn current() -> Self {
        Self {
            controls: reading() & !FLAGS,
            #[cfg(target_arch = "x86_64")]
            x87: {
                let mut word = 0_u16;
                // SAFETY: it writes the word.
                unsafe { asm!("fnstcw [{}]", in(reg) &mut word, options(nostack, preserves_flags)) };
                word
            },
        }
    }

    /// Calls `run` in this mode, and then goes back to the one before, whatever `run` has left.
    #[inline]
    pub fn during<T>(self, run: impl FnOnce() -> T) -> T {
        let before = Self::current();
        (self != before).then(|| self.set());
        let result = run();
        (Self::current() != before).then(|| before.set());
        result
    }

    pub fn set(self) {
        write(reading() & FLAGS | self.controls);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the word came from `current`. The flags are cleared, since one that is unmasked would trap.
        unsafe {
            asm!("fnclex", "fldcw [{}]", in(reg) &self.x87, options(nostack, readonly));
        }
    }
}

/// No operation traps until this is dropped. It is for code whose compiler may compute what the source guards.
#[must_use]
pub struct NoTraps(Option<u32>);

impl NoTraps {
    #[inline(always)]
    pub fn begin() -> Self {
        let before = Some(reading()).filter(|word| word & TRAPS != NO_TRAPS);
        Self(before.inspect(|word| write(word & !TRAPS | NO_TRAPS)))
    }
}

impl Drop for NoTraps {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.into_iter().for_each(write);
    }
}
