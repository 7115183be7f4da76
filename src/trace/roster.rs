//! Which threads are workers, so that one which runs nothing still has a track.

use std::collections::BTreeMap;

use super::event::{Event, Tag};
use super::record;
use crate::sync::Lock;
use crate::sys::fork::PerProcess;
use crate::sys::thread::{kernel_id, kernel_name};

/// Names by thread id.
static WORKERS: PerProcess<Lock<BTreeMap<u32, Vec<u8>>>> = PerProcess::new();

/// The thread that made this is a worker until it is dropped.
pub struct ListedWorker(u32);

impl ListedWorker {
    pub fn this_thread() -> Self {
        let (id, name) = (kernel_id(), std::thread::current().name().map_or_else(kernel_name, Vec::from));
        let mut workers = WORKERS.get().lock();
        announce(id, &name);
        workers.insert(id, name);
        Self(id)
    }
}

impl Drop for ListedWorker {
    fn drop(&mut self) {
        WORKERS.get().lock().remove(&self.0);
    }
}

fn announce(id: u32, name: &[u8]) {
    record(Event { detail: 1, text: name, ..Event::new(Tag::Thread, id.into()) });
}

/// Tells a new log of the workers that exist.
pub fn announce_workers() {
    WORKERS.get().lock().iter().for_each(|(&id, name)| announce(id, name));
}
