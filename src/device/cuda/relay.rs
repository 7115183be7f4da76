//! Copying what an event stands for. The driver has no call for that, so an idle stream waits and records.

use super::point::Upstream;
use super::stream::NativeStream;
use super::{Context, NativeEvent, Submission};
use crate::device::{Mark, Outcome};
use crate::error::Result;
use crate::sync::Arc;

/// Has `work` use an idle stream, and returns the end of that.
fn relay(context: &Arc<Context>, work: impl FnOnce(&NativeStream) -> Result<()>) -> Result<Submission> {
    let stream = NativeStream::take(context)?;
    let worked = work(&stream);
    let (number, recorded) = stream.record();
    let record = stream.timeline.at(number);
    record.clone().into_mark().when_done(move |_| drop(stream));
    worked.and(recorded).map(|()| Submission { record, inherited: Ok(()), upstream: Upstream::default() })
}

/// What the host's event stands for now, whatever is recorded in it later.
pub fn snapshot(event: &NativeEvent, inherited: Outcome) -> Result<Mark> {
    let end = relay(&event.context, |stream| stream.wait_for_event(event))?;
    Ok(Submission { inherited, ..end }.into_mark())
}

/// An event for the host to keep, which stands for a mark that the driver has.
pub fn event_for(context: &Arc<Context>, mark: &Mark) -> Result<NativeEvent> {
    let event = NativeEvent::new(context.clone(), false)?;
    let pending = Submission::of(mark).filter(|submission| submission.record.poll().is_none());
    if let Some(awaited) = pending.and_then(|submission| submission.record.event()) {
        relay(context, |stream| {
            stream.wait_for_event(&awaited).and_then(|()| stream.call(|raw| event.record(raw)))
        })?;
    }
    Ok(event)
}
