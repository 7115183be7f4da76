//! Which threads are workers, so that one which runs nothing still has a track.

use std::collections::BTreeMap;
use std::ffi::CStr;

use super::event::{Event, Tag};
use super::record;
use crate::sync::Lock;
use crate::sys::fork::PerProcess;

/// Names by thread id.
static WORKERS: PerProcess<Lock<BTreeMap<u32, Vec<u8>>>> = PerProcess::new();

/// The thread that made this is a worker until it is dropped.
pub struct Enlisted(u32);

impl Enlisted {
    pub fn this_thread() -> Self {
        // The kernel keeps only 15 bytes of a name.
        let (id, name) = (thread_id(), std::thread::current().name().map_or_else(thread_name, Vec::from));
        let mut workers = WORKERS.get().lock();
        announce(id, &name);
        workers.insert(id, name);
        Self(id)
    }
}

impl Drop for Enlisted {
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

pub fn thread_id() -> u32 {
    // SAFETY: the call takes no argument.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

pub fn thread_name() -> Vec<u8> {
    let mut name = [0_u8; 17];
    // SAFETY: it writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_bytes().to_vec()
}
