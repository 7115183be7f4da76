//! Creating and destroying a scheduler: an executor, with what the modules above it add.

use std::time::Duration;

use crate::error::Result;
use crate::executor::{Deadline, Executor, Local, Options};
use crate::sync::{Arc, Ordering::Relaxed};
use crate::sys::thread::{PerThread, time_worked};
use crate::tuning::{PATROL_REST, RECHECK_PERIOD};
use crate::{host, place, stall, trace};

/// It must be [destroyed](destroy).
pub fn create(options: &Options) -> Result<Arc<Executor>> {
    let executor = Executor::new(options)?;
    stall::watch_if_asked()?;
    if !options.hosted {
        executor.start_workers().inspect_err(|_| executor.join_workers())?;
    }
    Ok(executor)
}

/// Finishes all that can run, cancels what cannot, joins the threads, and lets go of the devices.
pub fn destroy(executor: &Arc<Executor>) -> Result<()> {
    executor.refuse_from_inside("destroy")?;
    executor.has_destroyer.store(true, Relaxed);
    host::close_polls(executor);
    let mut pause = Duration::from_micros(200);
    loop {
        executor.let_go(true)?;
        match executor.wait_until_stopped(Deadline::After(pause)) {
            Ok(true) => break,
            Ok(false) => {}
            Err(_) if executor.has_panicked() => {
                // Its id stays taken, since some of its tasks never end.
                std::mem::forget(executor.clone());
                break;
            }
            // The caller is another scheduler's task and got no stand-in. It has to wait regardless.
            Err(_) => std::thread::sleep(pause),
        }
        let worked = time_worked();
        if !(executor.all_asleep() && stall::cancel_if_stuck(executor)) {
            pause = (2 * pause).min(RECHECK_PERIOD).max(time_worked().saturating_sub(worked) * PATROL_REST);
        }
    }
    executor.join_workers();
    executor.drop_hooks();
    executor.forget_panic();
    executor.failures.clear(true);
    Local::get().leave(executor.id());
    trace::checkpoint();
    place::release_devices(executor);
    Ok(())
}

/// No host can make the library panic on purpose, so these cannot go through the C ABI.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Status;
    use crate::executor;
    use crate::sync::Lock;

    /// Has a worker call `job`, while another task can never end.
    fn fails_every_wait(job: fn()) {
        // A panic fails the waits of the whole process.
        static ALONE: Lock<()> = Lock::new(());
        let _alone = ALONE.lock();
        let scheduler = create(&Options { workers: 1, ..Options::default() }).unwrap();
        let gate = executor::create().unwrap();
        let stuck = scheduler.spawn_job(&[gate.raw()], || ()).unwrap();
        scheduler.spawn_job(&[], job).unwrap();
        for outcome in [scheduler.wait(Deadline::Never), executor::wait(stuck, Deadline::Never)] {
            let error = outcome.unwrap_err();
            assert_eq!(error.status(), Status::Internal);
            assert!(error.message().contains("out of order"), "{}", error.message());
        }
        destroy(&scheduler).unwrap();

        let next = create(&Options::default()).unwrap();
        next.spawn_job(&[], || std::thread::sleep(Duration::from_millis(2))).unwrap();
        next.wait(Deadline::Never).unwrap();
        destroy(&next).unwrap();
    }

    #[test]
    fn a_panic_in_a_job_fails_the_waits() {
        fails_every_wait(|| panic!("out of order"));
    }

    #[test]
    fn a_panic_in_a_workers_loop_fails_the_waits() {
        fails_every_wait(|| assert!(executor::poll_when_idle(|_, _| panic!("out of order"))));
    }
}
