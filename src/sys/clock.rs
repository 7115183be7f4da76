//! The cheapest clock that all cores agree on: the cycle counter where the kernel trusts it.

use std::time::Instant;

use super::float::NoTraps;
use super::fork::PerProcess;

#[derive(Clone, Copy)]
pub struct Clock {
    counts_cycles: bool,
    origin: Instant,
    origin_cycles: u64,
}

impl Clock {
    pub fn start() -> Self {
        let source = super::sysfs::text("/sys/devices/system/clocksource/clocksource0/current_clocksource");
        let counts_cycles = cfg!(target_arch = "x86_64") && source.is_some_and(|source| source == "tsc");
        let origin = Instant::now();
        Self { counts_cycles, origin, origin_cycles: if counts_cycles { cycles(true) } else { 0 } }
    }

    /// Ticks since the start. Unless it is `ordered`, the reading may come before earlier loads.
    #[inline(always)]
    pub fn now(&self, ordered: bool) -> u64 {
        if self.counts_cycles {
            cycles(ordered).saturating_sub(self.origin_cycles)
        } else {
            self.nanoseconds()
        }
    }

    #[inline(never)]
    fn nanoseconds(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }

    /// Both clocks at one moment: the best of a few tries, since any may be interrupted.
    pub fn pace(&self) -> Pace {
        let attempt = |_| {
            let (before, nanoseconds) = (self.now(true), self.nanoseconds());
            let length = self.now(true).saturating_sub(before);
            (length, Pace { ticks: before + length / 2, nanoseconds })
        };
        [(); 3].map(attempt).into_iter().min_by_key(|&(length, _)| length).expect("there are three").1
    }

    /// The length of a tick in nanoseconds, as measured since then.
    pub fn tick_since(&self, then: Pace) -> f64 {
        let (now, _quiet) = (self.pace(), NoTraps::begin());
        let ticks = now.ticks.saturating_sub(then.ticks).max(1);
        if self.counts_cycles { (now.nanoseconds - then.nanoseconds) as f64 / ticks as f64 } else { 1.0 }
    }
}

#[derive(Clone, Copy)]
pub struct Pace {
    ticks: u64,
    nanoseconds: u64,
}

/// A number that grows with time, to order what different threads do without a counter that they share.
#[inline]
pub fn stamp() -> u64 {
    static CLOCK: PerProcess<Clock> = PerProcess::new();
    CLOCK.get().now(false)
}

impl Default for Clock {
    fn default() -> Self {
        Self::start()
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn cycles(ordered: bool) -> u64 {
    // SAFETY: every x86-64 processor has both instructions.
    unsafe {
        if ordered {
            std::arch::x86_64::_mm_lfence();
        }
        std::arch::x86_64::_rdtsc()
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn cycles(_ordered: bool) -> u64 {
    0
}
