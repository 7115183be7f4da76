//! Making buffers, and making room for them.

use super::copies::{Buffer, BufferId, Copies, Freed, HOST};
use super::layout::Span;
use super::managed::Managed;
use super::residents::{Position, Residents};
use super::transfer::PendingCopy;
use crate::device::{Device, Memory};
use crate::error::Result;
use crate::executor::Executor;
use crate::sync::Arc;
use crate::sys::clock;

/// The first step towards more room on a device. It is dropped with no lock held.
pub enum Eviction {
    WriteBack(PendingCopy),
    Free(Freed),
}

/// Makes a pinned buffer in room that the caller has taken. None if there is to be no new one.
pub fn allocate(
    array: &Arc<Managed>,
    span: Span,
    device: &Arc<Device>,
    executor: &Arc<Executor>,
) -> Result<Option<BufferId>> {
    let (residents, bytes) = (Residents::of(device), array.layout.bytes(span));
    let give_back = |has_freed| {
        device.room.uncache(bytes);
        residents.end_transit(has_freed);
    };
    let streams = Residents::streams(device, executor);
    residents.begin_allocation();
    let memory = Memory::allocate(device, bytes as usize, false).inspect_err(|_| give_back(false))?;
    let (mut state, serial, stamp) = (array.lock(), device.serial(), clock::stamp());
    let copies = state.copies();
    if copies.is_purged || copies.by_span.contains_key(&(serial, span)) {
        drop(state);
        drop(memory);
        give_back(true);
        return Ok(None);
    }
    let (id, owner) = (copies.buffers.vacant_key() as BufferId, Arc::downgrade(array));
    copies.by_span.insert((serial, span), id);
    copies.buffers.insert(Buffer::new(span, memory, streams, residents.add(stamp, (owner, id))));
    Ok(Some(id))
}

/// Visits a device's buffers under their arrays' locks, in the order of its list, until `visit` gives something.
/// An array that is being dropped is left out, and sets `is_freeing`.
fn find_buffer<T>(
    device: &Device,
    is_freeing: &mut bool,
    mut visit: impl FnMut(&Arc<Managed>, &mut Copies, BufferId) -> Option<T>,
) -> Option<T> {
    let (residents, mut cursor) = (Residents::of(device), Position::default());
    while let Some((position, (owner, id))) = residents.next(cursor) {
        cursor = position;
        let Some(array) = owner.upgrade().and_then(|owner| owner.downcast::<Managed>().ok()) else {
            *is_freeing = true;
            continue;
        };
        let mut state = array.lock();
        let copies = state.copies();
        let is_listed = |buffer: &Buffer| buffer.position == position && buffer.serial == device.serial();
        let found = copies.buffer(id).is_some_and(is_listed).then(|| visit(&array, copies, id)).flatten();
        drop(state);
        if found.is_some() {
            return found;
        }
    }
    None
}

/// Starts on the idle buffer that has been unused for longest, if there is one. Hold no lock.
pub fn evict(device: &Device) -> Option<Eviction> {
    let start = clock::stamp();
    find_buffer(device, &mut false, |array, copies, id| {
        let buffer = &mut copies.buffers[id as usize];
        // One that is in use now goes to the back too, so that later searches need not pass it.
        let used = if buffer.pins > 0 { start } else { buffer.stamp };
        if used > buffer.position.0 {
            buffer.residents.restamp(&mut buffer.position, used);
            return None;
        }
        let span = Some(buffer.span).filter(|_| buffer.pins == 0)?;
        let changed =
            copies.bytes.view(span, 0).filter(|(_, bytes)| bytes.valid[..] == [id] && !copies.is_purged);
        let changed: Vec<_> = changed.map(|(part, _)| (part, id)).collect();
        if changed.is_empty() {
            copies.traffic.evicted += array.layout.bytes(span);
            return Some(Eviction::Free(copies.take_out(id)));
        }
        let mut pending = PendingCopy::default();
        pending.add(array, copies, changed, HOST);
        Some(Eviction::WriteBack(pending))
    })
}

/// Whether a buffer of the device will become idle without waiting for any task that has not started.
pub fn may_make_room(device: &Device) -> bool {
    let mut is_freeing = false;
    let found = find_buffer(device, &mut is_freeing, |_, copies, id| {
        copies.buffer(id).filter(|it| it.is_passing()).map(drop)
    });
    found.is_some() || is_freeing
}
