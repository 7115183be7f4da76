//! The driver's streams, and the few that all the tasks on a device share.
//!
//! One user at a time holds a shared stream, and only while it enqueues. So a body may capture it, or use a handle
//! that belongs to it, and work that waits for the host keeps nobody else from it.

use cudarc::driver::sys::{CUstream, CUstream_st};
use smallvec::SmallVec;

use super::timeline::{EventTimeline, RecordRef, SpareEvents};
use super::{Context, Handle, NativeEvent};
use crate::device::values::Values;
use crate::error::Result;
use crate::executor::blocking;
use crate::sync::{Arc, AtomicBool, Lock, Ordering::*};
use crate::tuning::{REMEMBERED_WAITS, STREAMS_MADE_AHEAD};

/// A timeline, and a number on it.
type AwaitedPoint = (std::sync::Weak<EventTimeline>, u64);

/// What a shared stream is for. Work of different purposes never queues up behind each other.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Compute,
    /// Its streams have the highest priority.
    Urgent,
    Upload,
    Download,
}

/// It is dropped only once its work is over.
pub struct NativeStream {
    pub timeline: Arc<EventTimeline>,
    /// None if the stream is the host's.
    pub purpose: Option<Purpose>,
    pub values: Values,
    is_held: AtomicBool,
    /// The last records of other streams that it has waited for. They are kept, so that no address is reused.
    awaited: Lock<SmallVec<[AwaitedPoint; REMEMBERED_WAITS]>>,
}

impl NativeStream {
    /// It starts as held.
    pub fn around(
        context: &Arc<Context>,
        raw: Handle<CUstream_st>,
        purpose: Option<Purpose>,
        spare: SpareEvents,
    ) -> Arc<Self> {
        let (timeline, is_held) = (EventTimeline::new(context, raw, spare), AtomicBool::new(true));
        Arc::new(Self { timeline, purpose, values: Values::default(), is_held, awaited: Lock::default() })
    }

    /// One of those that were made ahead.
    fn take_idle(context: &Arc<Context>, purpose: Purpose, spare: SpareEvents) -> Option<Arc<Self>> {
        let raw = context.streams[usize::from(purpose == Purpose::Urgent)].lock().pop()?;
        Some(Self::around(context, raw, Some(purpose), spare))
    }

    /// Hold no lock.
    pub fn take(context: &Arc<Context>) -> Result<Arc<Self>> {
        loop {
            match Self::take_idle(context, Purpose::Compute, SpareEvents::default()) {
                Some(stream) => return Ok(stream),
                None => make_more(context, Purpose::Compute)?,
            }
        }
    }

    #[inline]
    pub fn raw(&self) -> CUstream {
        self.timeline.stream.0
    }

    #[inline]
    pub fn try_hold(&self) -> bool {
        !self.is_held.swap(true, Acquire)
    }

    #[inline]
    pub fn release(&self) {
        self.is_held.store(false, Release);
    }

    /// Makes a launch, a record or a wait.
    #[inline]
    pub fn call(&self, mut call: impl FnMut(CUstream) -> Result<()>) -> Result<()> {
        let context = &self.timeline.context;
        match self.purpose {
            Some(_) => context.on_own_stream(|| call(self.raw())),
            // It may be the default stream, which is that of whichever context is current.
            None => context.enter_for_host().and_then(|_current| call(self.raw())),
        }
    }

    /// Gives the record's number.
    pub fn record(&self) -> (u64, Result<()>) {
        self.timeline.record(|event| self.call(|raw| event.record(raw)))
    }

    pub fn wait_for_event(&self, event: &NativeEvent) -> Result<()> {
        self.call(|raw| event.hold_up(&self.timeline.context, raw))
    }

    /// Makes later work wait for a record of any GPU. None if the driver cannot, as that has no event.
    pub fn wait_for(&self, record: &RecordRef) -> Option<Result<()>> {
        if record.is_on(&self.timeline) {
            return Some(Ok(()));
        }
        let mut awaited = self.awaited.lock();
        let known = awaited.iter().position(|(other, _)| std::ptr::eq(other.as_ptr(), record.timeline));
        if known.is_some_and(|at| awaited[at].1 >= record.number) {
            return Some(Ok(()));
        }
        let Some(event) = record.event() else { return record.known().map(|_| Ok(())) };
        // The event is dead if the host has reset its GPU.
        let is_foreign = !Arc::ptr_eq(&event.context, &self.timeline.context);
        let alive = if is_foreign { event.context.check_alive() } else { Ok(()) };
        Some(alive.and_then(|()| self.wait_for_event(&event)).map(|()| match known {
            Some(at) => awaited[at].1 = record.number,
            None => {
                awaited.truncate(REMEMBERED_WAITS - 1);
                awaited.insert(0, (record.timeline.this.clone(), record.number));
            }
        }))
    }

    /// Returns the job that destroys the host's values, with the context current if it is alive.
    fn take_values(&self) -> Option<impl FnOnce() + Send + use<>> {
        let (values, context) = (self.values.take(), self.timeline.context.clone());
        (!values.is_empty()).then_some(move || {
            let _current = context.enter_for_host();
            drop(values);
        })
    }
}

impl Drop for NativeStream {
    fn drop(&mut self) {
        let (context, raw, purpose) = (self.timeline.context.clone(), self.timeline.stream, self.purpose);
        let put_back = move || {
            purpose.inspect(|&purpose| {
                context.streams[usize::from(purpose == Purpose::Urgent)].lock().push(raw)
            });
        };
        match self.take_values() {
            Some(drop_values) => self.timeline.context.defer(move || {
                drop_values();
                put_back();
            }),
            None => put_back(),
        }
    }
}

fn make_more(context: &Context, purpose: Purpose) -> Result<()> {
    blocking(|| context.create_streams(purpose == Purpose::Urgent, 1))
}

/// The streams of one device's tasks.
pub struct StreamSet {
    pub context: Arc<Context>,
    /// By purpose.
    groups: [Lock<Group>; 4],
    spare: SpareEvents,
}

struct Group {
    /// Work is spread over the first `shared`. The others serve only while all of those are held.
    streams: Vec<Arc<NativeStream>>,
    shared: usize,
    turn: usize,
}

impl StreamSet {
    pub fn new(context: Arc<Context>, streams: usize) -> Arc<Self> {
        let shared = [streams, streams.min(STREAMS_MADE_AHEAD[1] / 2), 1, 1];
        Arc::new(Self {
            context,
            groups: shared.map(|shared| Lock::new(Group { streams: Vec::new(), shared, turn: 0 })),
            spare: SpareEvents::default(),
        })
    }

    /// Holds a stream for work that comes after `after`: the one that ends with that, or else an idle one, or else
    /// each in turn. None means that one must be made first.
    pub(super) fn hold(&self, purpose: Purpose, after: Option<&RecordRef>) -> Option<Arc<NativeStream>> {
        let Group { streams, shared, turn } = &mut *self.groups[purpose as usize].lock();
        let (first, others) = streams.split_at(streams.len().min(*shared));
        let ends_with = |stream: &NativeStream| {
            after.is_some_and(|after| after.is_on(&stream.timeline) && after.is_last())
        };
        let best = (first.iter().find(|stream| ends_with(stream) && stream.try_hold()))
            .or_else(|| first.iter().find(|stream| stream.timeline.is_idle() && stream.try_hold()));
        if let Some(stream) = best {
            return Some(stream.clone());
        }
        let take_new = || NativeStream::take_idle(&self.context, purpose, self.spare.clone());
        let new = (first.len() < *shared).then(take_new).flatten();
        if new.is_none() {
            *turn += 1;
            let (later, sooner) = first.split_at(*turn % first.len().max(1));
            if let Some(stream) = sooner.iter().chain(later).chain(others).find(|stream| stream.try_hold()) {
                return Some(stream.clone());
            }
        }
        new.or_else(take_new).inspect(|stream| streams.push(stream.clone()))
    }

    /// Hold no lock.
    pub(super) fn make_more(&self, purpose: Purpose) -> Result<()> {
        make_more(&self.context, purpose)
    }

    /// No task is left. It calls the host's code.
    pub fn drop_values(&self) {
        let streams: Vec<_> = self.groups.iter().flat_map(|group| group.lock().streams.clone()).collect();
        streams.iter().filter_map(|stream| stream.take_values()).for_each(|drop_values| drop_values());
    }
}
