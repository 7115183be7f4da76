//! What a task needs of its managed arrays, on each of its devices.

use smallvec::SmallVec;

use super::managed::Managed;
use super::ranges::Span;
use super::{Access, Mode};
use crate::device::Device;
use crate::error::{Result, ensure};
use crate::sync::Arc;

/// Bytes that must be in one piece on a device. Uses that overlap share one, so they alias as on the host.
#[derive(Clone)]
pub(super) struct Need {
    pub array: Arc<Managed>,
    pub span: Span,
    pub slot: u32,
}

/// One use.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub need: usize,
    pub span: Span,
    pub mode: Mode,
}

#[derive(Clone, Default)]
pub struct Demand {
    pub(super) needs: SmallVec<[Need; 3]>,
    /// By access. None for a declared array, and for an empty slice.
    pub(super) parts: SmallVec<[Option<Part>; 3]>,
}

/// How much of what a task reads, and of what it writes, a device has or will have: each from 0 to 1.
#[derive(Default)]
pub struct Nearness {
    pub read: f64,
    pub written: f64,
}

impl Demand {
    /// None if no array is managed.
    pub fn of(accesses: &[Access]) -> Result<Option<Self>> {
        let managed =
            accesses.iter().enumerate().filter_map(|(at, access)| Some((at, access.array.managed()?)));
        let mut sorted: SmallVec<[_; 4]> = managed.collect();
        if sorted.is_empty() {
            return Ok(None);
        }
        sorted.retain(|&mut (at, _)| accesses[at].array.size() > 0);
        sorted.sort_unstable_by_key(|&(at, array)| {
            (array.order, accesses[at].slot, accesses[at].array.offset())
        });
        let mut demand = Self { needs: SmallVec::new(), parts: SmallVec::from_elem(None, accesses.len()) };
        for &(at, array) in &sorted {
            let Access { array: view, mode, slot } = &accesses[at];
            let span = view.span();
            match demand.needs.last_mut() {
                Some(last)
                    if Arc::ptr_eq(&last.array, array) && last.slot == *slot && last.span.overlaps(span) =>
                {
                    last.span.start -= last.span.start % span.alignment();
                    last.span.end = last.span.end.max(span.end);
                }
                _ => demand.needs.push(Need { array: array.clone(), span, slot: *slot }),
            }
            demand.parts[at] = Some(Part { need: demand.needs.len() - 1, span, mode: *mode });
        }
        if demand.needs.iter().any(|need| need.slot != demand.needs[0].slot) {
            demand.refuse_races()?;
        }
        Ok(Some(demand))
    }

    fn refuse_races(&self) -> Result<()> {
        for (own, part) in self.uses().filter(|(_, part)| part.mode.writes()) {
            for (index, other) in self.needs.iter().enumerate() {
                // A need may begin before its uses do, for their alignment.
                let is_used =
                    || self.uses().any(|(_, one)| one.need == index && one.span.overlaps(part.span));
                ensure!(
                    other.slot == own.slot
                        || !Arc::ptr_eq(&other.array, &own.array)
                        || !other.span.overlaps(part.span)
                        || !is_used(),
                    InvalidArgument,
                    "a task cannot write bytes of {} in slot {} and use them in slot {}; give each device its own slice",
                    own.array,
                    own.slot,
                    other.slot
                );
            }
        }
        Ok(())
    }

    pub(super) fn uses(&self) -> impl Iterator<Item = (&Need, &Part)> {
        self.parts.iter().flatten().map(|part| (&self.needs[part.need], part))
    }

    /// What the arrays take of the device in a slot, if that has memory of its own.
    pub fn bytes(&self, slot: usize, device: &Device) -> u64 {
        let needs = self.needs.iter().filter(|need| need.slot as usize == slot && device.has_own_memory());
        needs.fold(0, |bytes, need| bytes.saturating_add(need.span.len()))
    }

    pub fn nearness(&self, slot: usize, device: &Device) -> Nearness {
        let (mut read, mut written, mut all, mut all_written) = (0.0, 0.0, 0.0, 0.0);
        for (need, part) in self.uses().filter(|(need, _)| need.slot as usize == slot) {
            let (left, untouched) = need.array.expected_on(part.span, device);
            all += part.span.len() as f64;
            if part.mode.reads() {
                read += (left + untouched) as f64;
            }
            if part.mode.writes() {
                (written, all_written) = (written + left as f64, all_written + part.span.len() as f64);
            }
        }
        Nearness { read: read / f64::max(all, 1.0), written: written / f64::max(all_written, 1.0) }
    }

    /// The task has been mapped to these devices.
    pub fn expect_on<'a>(&self, device: impl Fn(u32) -> &'a Device) {
        self.uses().for_each(|(need, part)| need.array.expect_on(part.span, part.mode, device(need.slot)));
    }

    /// The same for a continuation, which finds what the earlier body wrote.
    pub fn continued(&self) -> Self {
        let mut demand = self.clone();
        let writes = demand.parts.iter_mut().flatten().filter(|part| part.mode.writes());
        writes.for_each(|part| part.mode = Mode::InOut);
        demand
    }
}
