//! Keeping memory and code until the work that may use them is over.
//!
//! An address can hide in any argument, or in a launch that the host makes on a native stream, so uses
//! are not tracked and a launch counts no references. Instead, what the host lets go of is kept until
//! every stream that could reach it has finished what it had at that moment.

use std::sync::Weak;

use smallvec::SmallVec;

use super::{Mark, Place};
use crate::sync::{Arc, Lock};
use crate::sys::fork::PerProcess;

/// The part of a stream that lives until its work is over.
pub(super) trait Backlog: Send + Sync {
    /// The end of its work, unless that is known to have been reached.
    fn unfinished(self: Arc<Self>) -> Option<Mark>;
}

type Streams = Vec<(Place, Weak<dyn Backlog>)>;

static STREAMS: PerProcess<Lock<Streams>> = PerProcess::new();

pub(super) fn register(place: Place, stream: Weak<dyn Backlog>) {
    let mut streams = STREAMS.get().lock();
    if streams.len() == streams.capacity() {
        streams.retain(|(_, stream)| stream.strong_count() > 0);
        let live = streams.len();
        streams.reserve(live);
    }
    streams.push((place, stream));
}

/// Drops `value` once the streams of the places that `may_use` it have caught up. Hold no stream's lock.
pub(super) fn retire(value: Arc<impl Send + Sync + 'static>, may_use: impl Fn(Place) -> bool) {
    let mut users = SmallVec::<[_; 16]>::new();
    STREAMS.get().lock().retain(|(place, stream)| {
        users.extend(may_use(*place).then(|| stream.upgrade()).flatten());
        stream.strong_count() > 0
    });
    for mark in users.into_iter().filter_map(Backlog::unfinished) {
        let value = value.clone();
        mark.when_done(move |_| drop(value));
    }
}
