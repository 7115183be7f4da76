//! Freeing memory while streams get work and finish it.

use std::sync::atomic::AtomicU32;

use crate::real::retire::{Backlog, Users};
use crate::sync::{Arc, Lock, Ordering::Relaxed};
use crate::{check, spawn};

/// The models have their own lists.
pub mod sys {
    pub mod fork {
        pub struct PerProcess<T>(std::marker::PhantomData<fn() -> T>);

        impl<T> PerProcess<T> {
            pub const fn new() -> Self {
                Self(std::marker::PhantomData)
            }

            pub fn get(&self) -> &T {
                unreachable!("no model uses the process's")
            }
        }
    }
}

#[derive(Default)]
struct Stream {
    state: Lock<State>,
    /// Not loom's: it changes under the lock, and only the checks read it outside.
    done: AtomicU32,
}

#[derive(Default)]
struct State {
    position: u32,
    is_listed: bool,
    listeners: Vec<Box<dyn FnOnce(()) + Send>>,
}

pub struct Mark(Arc<Stream>, u32);

impl Mark {
    pub fn when_done(self, listener: impl FnOnce(()) + Send + 'static) {
        let mut state = self.0.state.lock();
        if self.0.done.load(Relaxed) < self.1 {
            state.listeners.push(Box::new(listener));
        }
    }
}

impl Backlog for Stream {
    fn unfinished(self: Arc<Self>, _: &Users) -> Option<Mark> {
        let mut state = self.state.lock();
        state.is_listed = false;
        (self.done.load(Relaxed) < state.position).then(|| Mark(self.clone(), state.position))
    }
}

impl Stream {
    fn finish(&self) {
        let mut state = self.state.lock();
        self.done.store(state.position, Relaxed);
        let listeners = std::mem::take(&mut state.listeners);
        drop(state);
        listeners.into_iter().for_each(|listener| listener(()));
    }
}

/// Memory that the work up to a mark uses.
struct Memory(Mark, Arc<AtomicU32>);

impl Drop for Memory {
    fn drop(&mut self) {
        assert!(
            std::thread::panicking() || self.0.0.done.load(Relaxed) >= self.0.1,
            "it was freed while in use"
        );
        self.1.fetch_add(1, Relaxed);
    }
}

#[derive(Default)]
struct Device {
    users: Users,
    streams: [Arc<Stream>; 2],
    freed: Arc<AtomicU32>,
}

impl Device {
    fn use_and_free(&self, stream: usize) {
        let stream = &self.streams[stream];
        let mut state = stream.state.lock();
        if !std::mem::replace(&mut state.is_listed, true) {
            self.users.list(Arc::downgrade(stream) as _);
        }
        state.position += 1;
        let memory = Memory(Mark(stream.clone(), state.position), self.freed.clone());
        drop(state);
        self.users.retire(memory);
    }
}

#[test]
fn memory_is_freed_after_the_work_that_uses_it_and_is_not_kept_for_longer() {
    for others_stream in [0, 1] {
        check(3, move || {
            let device = Arc::new(Device::default());
            // Its second free makes an epoch that knows only its own stream.
            let other = spawn(&device, move |device| (0..2).for_each(|_| device.use_and_free(others_stream)));
            let worker = spawn(&device, move |device| device.streams[others_stream].finish());
            device.use_and_free(0);
            // A free with no work before it may find that no epoch is left.
            device.users.retire(());
            other.join().unwrap();
            worker.join().unwrap();
            device.streams.iter().for_each(|stream| stream.finish());
            assert_eq!(device.freed.load(Relaxed), 3);
        });
    }
}
