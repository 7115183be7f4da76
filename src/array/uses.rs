//! The managed arrays of one task: the references that it holds, and the buffers that it needs and has.

use std::task::Waker;

use smallvec::SmallVec;

use super::copies::{HOST, Hints, Ticket, memory_serial};
use super::layout::{Packing, Span};
use super::location::Location;
use super::managed::Managed;
use super::mode::Mode;
use super::need::{self, Input, NO_NEED, Need, Part, Use};
use super::view::Array;
use crate::device::Device;
use crate::error::{Result, error};
use crate::sync::Arc;
use crate::sys::clock;
use crate::task::Task;

/// Its vectors serve one task after another.
#[derive(Clone, Default)]
#[repr(C)]
pub struct Uses {
    /// The first few lie in the node, so that a worker can prefetch them with it.
    pub(super) all: SmallVec<[Use; 3]>,
    /// Those that overlap are neighbours.
    pub(super) parts: Vec<Part>,
    pub(super) needs: Vec<Need>,
    /// The tasks that write its inputs and had not ended at its spawn, by use and in that order.
    pub(super) writers: Vec<(u32, Task)>,
    /// Its task has waited for others while it had its pins.
    is_blocked: bool,
    /// Those of all needs.
    total_bytes: u64,
}

/// How much of what a task reads, and of what it writes, a device has or will have: each from 0 to 1.
#[derive(Default)]
pub struct Locality {
    pub read: f64,
    pub written: f64,
}

/// What letting go of arrays leaves to do, which mostly is nothing. It is dropped with no lock held.
#[derive(Default)]
pub struct Released(Option<Box<Leftovers>>);

#[derive(Default)]
struct Leftovers {
    woken: Vec<Waker>,
    arrays: Vec<Managed>,
}

impl Released {
    #[cold]
    pub(super) fn wake(&mut self, woken: &mut Vec<Waker>) {
        self.0.get_or_insert_default().woken.append(woken);
    }

    #[inline(always)]
    fn let_go(&mut self, array: Arc<Managed>) {
        if let Some(last) = Arc::into_inner(array) {
            self.0.get_or_insert_default().arrays.push(last);
        }
    }
}

impl Drop for Leftovers {
    fn drop(&mut self) {
        self.woken.drain(..).for_each(Waker::wake);
    }
}

impl Uses {
    /// The one use of the host's turn with an array.
    pub(super) fn of_host(array: &Arc<Managed>, span: Span, mode: Mode) -> Self {
        let only = Use { array: Some(array.clone()), span, mode, slot: 0, need: NO_NEED };
        let mut uses = Self { all: [only].into_iter().collect(), ..Self::default() };
        uses.plan_without_hints();
        uses
    }

    /// Adds the use that `make` gives. That comes last so that the use is written in place.
    #[inline(always)]
    pub(super) fn add(&mut self, make: impl FnOnce() -> Use) {
        let count = self.all.len();
        if count == self.all.capacity() {
            self.grow();
        }
        // SAFETY: there is room for one more.
        unsafe {
            self.all.as_mut_ptr().add(count).write(make());
            self.all.set_len(count + 1);
        }
    }

    #[cold]
    fn grow(&mut self) {
        self.all.reserve(1);
    }

    /// Whether any bytes must be staged.
    #[inline]
    pub fn has_needs(&self) -> bool {
        !self.needs.is_empty()
    }

    /// How many devices the task must have.
    #[inline]
    pub fn slots_named(&self) -> usize {
        self.all.iter().fold(0, |slots, one| slots.max(usize::from(one.slot) + 1))
    }

    /// How many accesses there are.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// What the arrays take in all slots together.
    #[inline(always)]
    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    #[inline(always)]
    pub fn is_in_first_slot(&self) -> bool {
        self.all.iter().all(|one| one.slot == 0)
    }

    /// How many of the accesses are in a slot.
    #[inline]
    pub fn count_in(&self, slot: usize) -> usize {
        self.all.iter().filter(|one| usize::from(one.slot) == slot).count()
    }

    /// The slots of the accesses to a managed array or its slices.
    pub fn slots_of(&self, array: &Array) -> impl Iterator<Item = usize> {
        let wanted = array.managed().map(Arc::as_ptr);
        let own = self.all.iter().filter(move |one| one.array.as_ref().map(Arc::as_ptr) == wanted);
        own.filter(|one| one.span.len() > 0).map(|one| one.slot.into())
    }

    /// Whether any of `span` is used.
    pub(super) fn overlaps(&self, array: &Arc<Managed>, span: Span) -> bool {
        let is_of_array = |one: &&Use| one.array.as_ref().is_some_and(|own| Arc::ptr_eq(own, array));
        self.all.iter().filter(is_of_array).any(|one| array.layout.overlap(one.span, span))
    }

    /// An array of which both use some elements, and at least one writes them.
    pub fn conflict_with(&self, other: &Self) -> Option<String> {
        let conflicts = |one: &Use, array: &Arc<Managed>| {
            let is_of_array = |theirs: &&Use| theirs.array.as_ref().is_some_and(|it| Arc::ptr_eq(it, array));
            other.all.iter().filter(is_of_array).any(|theirs| {
                (one.mode.writes() || theirs.mode.writes()) && array.layout.overlap(one.span, theirs.span)
            })
        };
        let array = self.all.iter().find_map(|one| one.array.as_ref().filter(|array| conflicts(one, array)));
        array.map(|array| array.to_string())
    }

    /// Works out the needs of uses that have none yet and are all in one slot.
    pub(super) fn plan_without_hints(&mut self) {
        for (one, index) in self.all.iter().zip(0..) {
            let bytes = one.array.as_ref().map_or(0, |array| array.bytes(one.span));
            self.parts.extend((bytes > 0).then(|| Part {
                index,
                bytes,
                hints: Hints::default(),
                input: Input::Settled,
            }));
        }
        self.find_needs();
    }

    /// Gives each part a need, which it shares with those that it overlaps.
    #[inline(always)]
    pub(super) fn find_needs(&mut self) {
        if self.may_overlap() {
            need::join(&mut self.all, &mut self.parts, &mut self.needs);
            self.total_bytes = self.needs.iter().fold(0, |bytes, need| bytes.saturating_add(need.bytes));
            return;
        }
        let (all, mut total_bytes) = (&mut self.all[..], 0_u64);
        for (part, at) in self.parts.iter().zip(0..) {
            let one = &mut all[part.index as usize];
            (one.need, total_bytes) = (at, total_bytes.saturating_add(part.bytes));
            self.needs.push(Need::new(one.span, part.bytes, one.slot, at..at + 1));
        }
        self.total_bytes = total_bytes;
    }

    #[inline(always)]
    fn may_overlap(&self) -> bool {
        const FEW_USES: usize = 8;
        let mut rest = &self.all[..];
        while let [one, later @ ..] = rest {
            let array = one.array.as_ref().map(Arc::as_ptr);
            let overlaps = |other: &Use| {
                other.array.as_ref().is_some_and(|it| {
                    Some(Arc::as_ptr(it)) == array && it.layout.overlap(one.span, other.span)
                })
            };
            if later.len() >= FEW_USES || later.iter().any(overlaps) {
                return true;
            }
            rest = later;
        }
        false
    }

    /// Refuses a task that writes bytes on one of its devices and uses them on another.
    #[inline(never)]
    pub(super) fn refuse_races(&self) -> Result<()> {
        let races = |one: &Use, other: &Use| {
            let are_shared = [one.mode, other.mode].iter().all(|&it| !it.is_private() && it != Mode::Mirror);
            are_shared && one.slot != other.slot && (one.mode.writes() || other.mode.writes())
        };
        let Some((one, other)) = need::find_clash(&self.all, races) else { return Ok(()) };
        let (writer, user) = if one.mode.writes() { (one, other) } else { (other, one) };
        Err(error!(
            InvalidArgument,
            "a task cannot write bytes of {} in slot {} and use them in slot {}; give each device its own slice",
            one.array(),
            writer.slot,
            user.slot
        ))
    }

    /// Refuses a task that reduces elements and has another access to them, but for the same reduction in another slot.
    pub(super) fn refuse_mixed_reductions(&self) -> Result<()> {
        let mixes = |one: &Use, other: &Use| {
            let is_twin = (one.mode, one.span) == (other.mode, other.span) && one.slot != other.slot;
            (one.mode.reduces() || other.mode.reduces())
                && ![one.mode, other.mode].contains(&Mode::Scratch)
                && !is_twin
        };
        if self.all.len() == 1 || !self.all.iter().any(|one| one.mode.reduces()) {
            return Ok(());
        }
        need::find_clash(&self.all, mixes).map_or(Ok(()), |(one, _)| {
            Err(error!(
                InvalidArgument,
                "a task cannot reduce elements of {} and use them in another way",
                one.array()
            ))
        })
    }

    /// What the arrays take of the device in a slot, if that has memory of its own.
    #[inline]
    pub fn bytes(&self, slot: usize) -> u64 {
        let needs = self.needs.iter().filter(|need| usize::from(need.slot) == slot);
        needs.fold(0, |bytes, need| bytes.saturating_add(need.bytes))
    }

    pub fn locality(&self, slot: usize, device: &Device) -> Locality {
        let (mut read, mut written, mut all, mut all_written) = (0.0, 0.0, 0.0, 0.0);
        for part in &self.parts {
            let one = &self.all[part.index as usize];
            if usize::from(one.slot) != slot || one.mode.is_private() {
                continue;
            }
            let (left, untouched) =
                one.array().lock().copies().expected_on(one.span, part.hints.homes, memory_serial(device));
            all += part.bytes as f64;
            if one.mode.reads() {
                read += (left + untouched) as f64;
            }
            if one.mode.writes() {
                (written, all_written) = (written + left as f64, all_written + part.bytes as f64);
            }
        }
        Locality { read: read / f64::max(all, 1.0), written: written / f64::max(all_written, 1.0) }
    }

    /// The task has been mapped to the device that `device` gives for each slot.
    #[inline]
    pub fn map<'a>(&mut self, mut device: impl FnMut(usize) -> &'a Device) {
        for part in &mut self.parts {
            let one = &self.all[part.index as usize];
            if one.mode.is_private() {
                continue;
            }
            let (device, mut state) = (device(one.slot.into()), one.array().lock());
            let copies = state.copies();
            let is_local = copies.expect_on((one.span, part.hints.homes), one.mode, memory_serial(device));
            // Until its turn, others may write what a task commutes on.
            part.input = match (one.mode.reads() && one.mode != Mode::Commute, is_local) {
                (false, _) => Input::Settled,
                (true, true) => Input::Local,
                (true, false) => Input::Remote,
            };
        }
    }

    /// For a task that has reserved and still waits. Gives the uses of its inputs that are final and that its devices
    /// lack, if any are, and makes the others the last to be evicted.
    #[inline]
    pub fn missing_inputs<'a>(
        &mut self,
        device: impl Fn(usize) -> &'a Device,
        now: u64,
    ) -> Option<Box<Self>> {
        let mut missing = None::<Box<Self>>;
        for part in self.parts.iter_mut().filter(|part| part.input != Input::Settled) {
            let later = &self.writers[self.writers.partition_point(|&(index, _)| index < part.index)..];
            let mut writers = later.iter().take_while(|&&(index, _)| index == part.index);
            if writers.any(|(_, writer)| !matches!(writer.outcome(), Some(Ok(())))) {
                if part.input == Input::Local {
                    part.input = Input::Settled;
                }
                continue;
            }
            part.input = Input::Settled;
            let one = &self.all[part.index as usize];
            let (need, serial) = (&self.needs[one.need as usize], memory_serial(device(one.slot.into())));
            let mut state = one.array().lock();
            let copies = state.copies();
            copies
                .holder(need.span, part.hints.bytes, serial)
                .into_iter()
                .for_each(|id| copies.touch(id, now));
            if !copies.is_valid_on(one.span, part.hints.bytes, serial) {
                missing.get_or_insert_default().add_input(one, part, need);
            }
        }
        missing
    }

    #[cold]
    fn add_input(&mut self, one: &Use, part: &Part, need: &Need) {
        let at = self.all.len() as u32;
        self.all.push(Use { mode: Mode::In, need: at, ..one.clone() });
        self.parts.push(Part { index: at, ..*part });
        self.needs.push(Need { parts: at..at + 1, pinned: None, ..*need });
    }

    /// Whether some input will be worth fetching when its writers have ended.
    #[inline]
    pub fn awaits_inputs(&self) -> bool {
        self.parts.iter().any(|part| part.input == Input::Remote)
    }

    /// Pins the buffers of a task with one device, as long as each is [resident](Copies::resident). True if all are.
    #[inline(always)]
    pub fn pin_resident(&mut self, task: Task, device: &Device) -> bool {
        let (serial, all) = (memory_serial(device), &self.all[..]);
        self.needs.len() == self.parts.len()
            && self.needs.iter_mut().zip(&self.parts).all(|(need, part)| {
                let one = &all[part.index as usize];
                let mut state = one.array().lock();
                let Some(found) = state.copies().resident((one.span, part.hints.bytes), one.mode, serial)
                else {
                    return false;
                };
                if one.mode.writes() {
                    *found.writer = task.raw();
                }
                (need.pinned, need.packing) = (Some(found.id), Packing::ORIGINAL);
                need.address = found.buffer.map_or(one.array().address + one.span.start as usize, |buffer| {
                    buffer.pins += 1;
                    need.packing = buffer.packing;
                    buffer.address
                });
                true
            })
    }

    /// Pins the other buffers that are there already. True if nothing else is needed. It wakes nobody.
    ///
    /// A buffer that is larger than the need is used if `afford` grants the excess, for a slot.
    #[inline]
    pub fn pin<'a>(
        &mut self,
        task: Task,
        device: impl Fn(usize) -> &'a Device,
        mut afford: impl FnMut(usize, u64) -> bool,
    ) -> bool {
        let Self { all, parts, needs, .. } = self;
        let mut is_done = true;
        for need in needs.iter_mut().filter(|need| need.pinned.is_none()) {
            let (array, slot) = (need.array(all, parts), usize::from(need.slot));
            let (device, mut state) = (device(slot), array.lock());
            let copies = state.copies();
            let holder = match device.has_own_memory() {
                false => Some(HOST),
                true => copies.holder(need.span, need.parts(parts)[0].hints.bytes, device.serial()).filter(
                    |&id| {
                        let excess = copies.buffers[id as usize].bytes.saturating_sub(need.bytes);
                        excess == 0 || afford(slot, excess)
                    },
                ),
            };
            if let Some(id) = holder {
                copies.pin(id);
                need.settle_in(id, array, copies);
            }
            is_done &= need.commit(all, parts, copies, task.raw());
        }
        is_done
    }

    /// A copy that has the pins in place of this one.
    pub fn hand_over_pins(&mut self) -> Self {
        let copy = self.clone();
        self.needs.iter_mut().for_each(|need| need.pinned = None);
        copy
    }

    /// The same for the pins of one array alone.
    pub(super) fn hand_over_pins_of(&mut self, array: &Arc<Managed>) -> Self {
        let (mut copy, Self { all, parts, needs, .. }) = (self.clone(), self);
        let is_of_array = |need: &Need| !need.parts.is_empty() && Arc::ptr_eq(need.array(all, parts), array);
        copy.needs.retain(is_of_array);
        needs.iter_mut().filter(|need| is_of_array(need)).for_each(|need| need.pinned = None);
        copy
    }

    /// The task has started to wait for others.
    pub fn block(&mut self, released: &mut Released) {
        if !self.has_needs() || std::mem::replace(&mut self.is_blocked, true) {
            return;
        }
        let mut woken = Vec::new();
        for need in &self.needs {
            let mut state = need.array(&self.all, &self.parts).lock();
            if let Some(buffer) = need.pinned.and_then(|id| state.copies().buffers.get_mut(id as usize)) {
                buffer.blocked_pins += 1;
                buffer.residents.notify(&mut woken);
            }
        }
        released.wake(&mut woken);
    }

    /// Lets go of the buffers, and of the claim with this `ticket` on what the task writes.
    #[inline]
    pub fn unpin(&mut self, ticket: Ticket, succeeded: bool, released: &mut Released) {
        let (now, was_blocked) = (clock::stamp(), std::mem::take(&mut self.is_blocked));
        let (mut woken, all) = (Vec::new(), &self.all[..]);
        for need in &mut self.needs {
            let parts = need.parts(&self.parts);
            let Some(first) = parts.first().map(|part| &all[part.index as usize]) else { continue };
            let mut state = first.array().lock();
            let copies = state.copies();
            if first.mode.writes() {
                copies.end_write((first.span, parts[0].hints.bytes), ticket, succeeded, &mut woken);
            }
            for part in parts[1..].iter().filter(|part| all[part.index as usize].mode.writes()) {
                copies.end_write(part.place(all), ticket, succeeded, &mut woken);
            }
            if let Some(id) = need.pinned.take() {
                let Some(buffer) = copies.unpin(id, &mut woken) else { continue };
                (buffer.stamp, buffer.blocked_pins) = (now, buffer.blocked_pins - u32::from(was_blocked));
            }
        }
        if !woken.is_empty() {
            released.wake(&mut woken);
        }
    }

    /// The task is to run again, and then finds what the earlier body wrote.
    pub fn continue_writing(&mut self) {
        self.all.iter_mut().filter(|one| one.mode == Mode::Out).for_each(|one| one.mode = Mode::InOut);
        if self.parts.is_empty() {
            self.plan_without_hints();
        }
    }

    /// Gives up the references. Nothing is pinned.
    #[inline(always)]
    pub fn clear(&mut self, released: &mut Released) {
        const KEPT_USES: usize = 32;
        for one in &mut self.all {
            if let Some(array) = one.array.take() {
                released.let_go(array);
            }
        }
        // SAFETY: they own nothing now.
        unsafe { self.all.set_len(0) };
        if !self.parts.is_empty() {
            self.parts.clear();
            self.needs.clear();
            self.writers.clear();
            self.total_bytes = 0;
        }
        if self.all.capacity() > KEPT_USES {
            *self = Self::default();
        }
    }

    /// Where the elements of an access are, once they are staged. None if it is not of a managed array.
    #[inline(always)]
    pub fn locate(&self, index: usize) -> Option<Location<'_>> {
        let one = self.all.get(index)?;
        let array = one.array.as_ref()?;
        let Some(need) = self.needs.get(one.need as usize) else {
            return Some(Location {
                one,
                array,
                need: None,
                address: array.address + one.span.start as usize,
            });
        };
        let offset = |span| array.layout.offset_in(need.packing, span);
        let within = if one.span.start == need.span.start { 0 } else { offset(one.span) - offset(need.span) };
        Some(Location { one, array, need: Some(need), address: need.address + within })
    }
}
