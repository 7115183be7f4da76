//! Making, evicting and freeing buffers.

use super::shipment::Shipment;
use super::{Buffer, BufferId, Cache, HOST, with};
use crate::array::demand::Need;
use crate::device::{Device, Memory};
use crate::error::Result;
use crate::executor::Executor;
use crate::sync::Arc;

/// The first step towards more room on a device.
pub(super) enum Eviction {
    WriteBack(Shipment),
    Free(Freed),
}

/// The memory of a buffer that has left the cache. It is dropped with no lock held.
pub(super) struct Freed(Option<Buffer>);

impl Drop for Freed {
    fn drop(&mut self) {
        let Some(buffer) = self.0.take() else { return };
        let (device, size) = (buffer.memory.device().clone(), buffer.span.len());
        drop(buffer);
        give_back(&device, size, 1);
    }
}

fn give_back(device: &Device, size: u64, frees: u64) {
    with(|cache| {
        cache.frees += frees;
        device.room.uncache(size);
        cache.passed(device.serial(), 1);
    });
}

/// Frees an array's buffers, whatever they hold. One that is pinned is left to be evicted.
pub fn purge(array: usize) {
    let freed: Vec<_> = with(|cache| {
        cache.arrays[array].is_purged = true;
        let ids = cache.arrays[array].buffers.values().copied();
        let idle: Vec<_> = ids.filter(|&id| cache.buffers[id as usize].pins == 0).collect();
        idle.into_iter().map(|id| cache.take_out(id)).collect()
    });
    drop(freed);
}

/// Makes a pinned buffer in room that has been [taken](Cache::take_room). None if there is to be no new one.
pub(super) fn allocate(
    need: &Need,
    device: &Arc<Device>,
    executor: &Arc<Executor>,
) -> Result<Option<BufferId>> {
    let (array, span) = (need.array.copies, need.span);
    let memory = Memory::allocate(device, span.len() as usize, false);
    let memory = memory.inspect_err(|_| give_back(device, span.len(), 0))?;
    let buffer =
        Buffer { array, span, memory, executor: executor.clone(), pins: 1, stamp: 0, is_suspect: false };
    let inserted = with(|cache| {
        let (stamp, key) = (cache.tick(), (device.serial(), span));
        let copies = &mut cache.arrays[array];
        if copies.is_purged || copies.buffers.contains_key(&key) {
            return Err(Freed(Some(buffer)));
        }
        let id = cache.buffers.insert(Buffer { stamp, ..buffer }) as BufferId;
        copies.buffers.insert(key, id);
        Ok(id)
    });
    Ok(inserted.ok())
}

impl Cache {
    /// Counts `size` more bytes as cached, if they fit beside what tasks have reserved for themselves.
    pub(super) fn take_room(&mut self, device: &Device, size: u64) -> bool {
        if !device.room.cache(size) {
            return false;
        }
        self.shelves.entry(device.serial()).or_default().passing += 1;
        true
    }

    /// Starts on the idle buffer that has been unused for longest, if there is one.
    pub(super) fn evict(&mut self, device: &Device) -> Option<Eviction> {
        let id = *self.shelves.get(&device.serial())?.idle.first_key_value()?.1;
        let Buffer { array, span, .. } = self.buffers[id as usize];
        let copies = &self.arrays[array];
        let changed =
            copies.bytes.view(span).filter(|(_, bytes)| bytes.valid[..] == [id] && !copies.is_purged);
        let changed: Vec<_> = changed.map(|(part, _)| part).collect();
        if let Some(owner) = (!changed.is_empty()).then(|| copies.owner.upgrade()).flatten() {
            let mut shipment = self.start_shipment();
            changed.into_iter().for_each(|part| self.load(&mut shipment, &owner, part, (id, HOST)));
            shipment.keep(owner);
            return Some(Eviction::WriteBack(shipment));
        }
        self.arrays[array].traffic.evicted += span.len();
        Some(Eviction::Free(self.take_out(id)))
    }

    /// Removes an idle buffer.
    fn take_out(&mut self, id: BufferId) -> Freed {
        // The pin stands for the free that is under way.
        self.pin(id);
        let buffer = self.buffers.remove(id as usize);
        let copies = &mut self.arrays[buffer.array];
        copies.buffers.remove(&(buffer.serial(), buffer.span));
        copies.bytes.update(buffer.span, 0, |_, bytes| {
            bytes.valid.retain(|other| *other != id);
            // Only if nobody will read the array again.
            bytes.valid.extend(bytes.valid.is_empty().then_some(HOST));
        });
        Freed(Some(buffer))
    }
}
