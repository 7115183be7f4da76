//! Parla's stand-in for work.

use std::time::{Duration, Instant};

/// Keeps the core busy for `duration`, reading round and round `data`. Returns the sum of what it read.
pub fn busy_sleep(duration: Duration, data: &[f64]) -> f64 {
    let (start, mut values, mut sum) = (Instant::now(), data.iter().cycle(), 0.0);
    loop {
        sum += values.next().unwrap_or(&0.0);
        if start.elapsed() >= duration {
            return sum;
        }
    }
}
