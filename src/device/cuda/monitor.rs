//! The thread that notices when a GPU's work is over.
//!
//! It polls, because the driver can block on only one event, and because its callbacks hold the stream up
//! and can deadlock with its other calls. It sleeps between looks, and for good when nothing is watched.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use crossbeam_utils::CachePadded;

use super::Point;
use crate::device::Outcome;
use crate::device::fault::Listener;
use crate::error::Result;
use crate::sync::{Arc, Lock, Parker};
use crate::sys::thread;
use crate::tuning::{MONITOR_LINGER, MONITOR_PAUSE_DIVISOR, MONITOR_PAUSES};

type Watch = (Arc<Point>, Listener);

#[derive(Default)]
pub struct Monitor {
    inbox: CachePadded<Lock<Inbox>>,
    parker: Parker,
}

#[derive(Default)]
struct Inbox {
    arrivals: Vec<Watch>,
    /// The next look is too far off for a new watch to wait for it.
    dozing: bool,
    closed: bool,
}

impl Monitor {
    pub fn start(self: &Arc<Self>, ordinal: u32) -> Result<()> {
        let monitor = self.clone();
        thread::spawn(format!("tutti-cuda-{ordinal}"), move || monitor.run()).map(drop)
    }

    pub fn watch(&self, point: Arc<Point>, listener: Listener) {
        let mut inbox = self.inbox.lock();
        inbox.arrivals.push((point, listener));
        if std::mem::take(&mut inbox.dozing) {
            drop(inbox);
            self.parker.unpark();
        }
    }

    /// Ends the thread. Nothing is watched, since each point holds the context.
    pub fn close(&self) {
        self.inbox.lock().closed = true;
        self.parker.unpark();
    }

    fn run(&self) {
        let mut streams = HashMap::<usize, VecDeque<Watch>>::new();
        let (mut arrivals, mut due) = (Vec::new(), Vec::new());
        let mut last_news = Instant::now();
        loop {
            std::mem::swap(&mut arrivals, &mut self.inbox.lock().arrivals);
            let has_arrivals = !arrivals.is_empty();
            for watch in arrivals.drain(..) {
                let stream = streams.entry(Arc::as_ptr(&watch.0.stream).addr()).or_default();
                stream.insert(stream.partition_point(|(other, _)| other.position <= watch.0.position), watch);
            }
            look(&mut streams, &mut due);
            if has_arrivals || !due.is_empty() {
                last_news = Instant::now();
            }
            for ((_point, listener), outcome) in due.drain(..) {
                // A listener's panic has no caller to be reported to, and the others must still be called.
                let _ = catch_unwind(AssertUnwindSafe(|| listener(outcome)));
            }

            let (now, [shortest, longest]) = (Instant::now(), MONITOR_PAUSES);
            let quiet = now - last_news;
            let dozing = quiet > MONITOR_LINGER;
            let mut inbox = self.inbox.lock();
            if inbox.closed {
                return;
            } else if dozing && !inbox.arrivals.is_empty() {
                continue;
            }
            inbox.dozing = dozing;
            drop(inbox);
            let pause = (quiet / MONITOR_PAUSE_DIVISOR).clamp(shortest, longest);
            self.parker.park_until((!dozing || !streams.is_empty()).then(|| now + pause));
        }
    }
}

/// Moves the watches whose work is over to `due`.
fn look(streams: &mut HashMap<usize, VecDeque<Watch>>, due: &mut Vec<(Watch, Outcome)>) {
    // Once for all the queries. If it fails, so do they.
    let _current = streams.values().flatten().next().map(|(point, _)| point.context.enter());
    streams.retain(|_, watches| {
        // A stream's points are reached in order, so a few queries settle any number of them.
        let is_over = |(point, _): &Watch| point.poll().is_some();
        if watches.front().is_some_and(is_over) {
            let over = watches.partition_point(is_over).max(1);
            let last = watches[over - 1].0.poll().unwrap_or(Ok(()));
            for watch in watches.drain(..over) {
                let outcome = last.is_err().then(|| watch.0.poll()).flatten();
                let outcome = outcome.unwrap_or_else(|| watch.0.settle(last.clone()));
                due.push((watch, outcome));
            }
        }
        !watches.is_empty()
    });
}
