//! Streams that are handed from one task to the next.

use super::{Device, Stream};
use crate::error::Result;
use crate::executor::Executor;
use crate::sync::{Arc, Lock};

/// Streams of one device and one executor.
pub struct Pool {
    device: Arc<Device>,
    executor: Arc<Executor>,
    idle: Lock<Vec<Arc<Stream>>>,
}

impl Pool {
    pub fn new(device: Arc<Device>, executor: Arc<Executor>) -> Self {
        Self { device, executor, idle: Lock::default() }
    }

    pub fn take(&self) -> Result<Arc<Stream>> {
        let idle = self.idle.lock().pop();
        idle.map_or_else(|| Stream::new(&self.device, &self.executor), Ok)
    }

    /// Takes back a stream whose work is over. One that has failed is not used again.
    pub fn put(&self, stream: Arc<Stream>) {
        if stream.fault().is_none() {
            self.idle.lock().push(stream);
        }
    }
}
