//! Choosing a task's devices: first by where its arrays are, then by load.

use smallvec::SmallVec;

use super::placement::{Amounts, Candidates, Placement, Requirement};
use crate::array::{Access, Demand};
use crate::device::Device;
use crate::sync::Arc;

/// A byte that need not move outweighs any difference in load.
const LOCALITY_WEIGHT: f64 = 30.0;
const LOAD_WEIGHT: f64 = 10.0;
/// What a task writes of managed arrays stays where it is, whatever the load. What it only reads can be on
/// several devices, and draws it until the load differs by this many units and this share of all load.
const READ_PULL: (f64, f64) = (8.0, 0.1);

pub type Choice<'a> = SmallVec<[(&'a Arc<Device>, Amounts); 2]>;

pub struct Mapper<'a, Room, Load> {
    pub fleet: &'a [Arc<Device>],
    pub accesses: &'a [Access],
    pub demand: Option<&'a Demand>,
    pub total_load: u64,
    /// How many bytes a device could ever give the task.
    pub room: Room,
    /// A device's share of all load, from 0 to 1.
    pub load: Load,
    /// Where the scan of a slot's candidates starts, so that ties go round.
    pub rotation: usize,
}

/// How many slots a task's arrays need it to have.
pub fn slots_named(accesses: &[Access]) -> usize {
    accesses.iter().map(|access| access.slot as usize + 1).max().unwrap_or(0)
}

impl<'a, Room: Fn(&Device) -> u64, Load: Fn(&Device) -> f64> Mapper<'a, Room, Load> {
    /// The best alternative that fits. A tie goes to the later one.
    pub fn choose(&self, placement: &'a Placement) -> Option<Choice<'a>> {
        let slots = slots_named(self.accesses);
        let mut usable = placement.alternatives.iter().filter(|requirements| requirements.len() >= slots);
        if placement.alternatives.len() == 1 {
            return self.fill(usable.next()?);
        }
        let mean = |choice: &Choice| {
            choice.iter().enumerate().map(|(slot, (device, _))| self.score(slot, device)).sum::<f64>()
                / choice.len() as f64
        };
        let scored =
            usable.filter_map(|requirements| self.fill(requirements)).map(|choice| (mean(&choice), choice));
        scored.max_by(|left, right| left.0.total_cmp(&right.0)).map(|(_, choice)| choice)
    }

    /// The uses of declared arrays.
    fn in_slot(&self, slot: usize) -> impl Iterator<Item = &'a Access> + use<'a, Room, Load> {
        self.accesses.iter().filter(move |access| access.slot as usize == slot && !access.array.is_managed())
    }

    fn score(&self, slot: usize, device: &Device) -> f64 {
        let locality = self.in_slot(slot).map(|Access { array, .. }| {
            array.size() as f64 * if array.presence(device).tracked.is_some() { 1.0 } else { -1.0 }
        });
        let managed = self.demand.map_or(0.0, |demand| {
            let nearness = demand.nearness(slot, device);
            let pull = (READ_PULL.0 / self.total_load.max(1) as f64).min(1.0) + READ_PULL.1;
            LOCALITY_WEIGHT * nearness.written + LOAD_WEIGHT * pull * nearness.read
        });
        LOCALITY_WEIGHT * locality.sum::<f64>() + managed - LOAD_WEIGHT * (self.load)(device)
    }

    fn fits(&self, slot: usize, device: &Device, amounts: Amounts) -> bool {
        let array_bytes = self.demand.map_or(0, |demand| demand.bytes(slot, device));
        amounts.memory_bytes.saturating_add(array_bytes) <= (self.room)(device)
            && amounts.vcus <= device.capacity().vcus
    }

    /// The first of [`Self::ranked`] for a task with one slot, without making the list.
    fn best(&self, requirement: &'a Requirement) -> Option<(&'a Arc<Device>, Amounts)> {
        let mut count = 0_u32;
        requirement.visit(self.fleet, |device, amounts| count += u32::from(self.fits(0, device, amounts)));
        let (start, mut index) = ((self.rotation as u32).checked_rem(count)?, 0);
        let mut best = None;
        requirement.visit(self.fleet, |device, amounts| {
            if self.fits(0, device, amounts) {
                // The scan comes to those before its start last.
                let merit = (if count > 1 { self.score(0, device) } else { 0.0 }, index < start);
                if best.is_none_or(|(highest, _)| merit >= highest) {
                    best = Some((merit, (device, amounts)));
                }
                index += 1;
            }
        });
        best.map(|(_, candidate)| candidate)
    }

    /// The candidates that are large enough, best first.
    fn ranked(&self, slot: usize, requirement: &'a Requirement) -> Candidates<'a> {
        let mut candidates = requirement.candidates(self.fleet);
        candidates.retain(|(device, amounts)| self.fits(slot, device, *amounts));
        if let count @ 2.. = candidates.len() {
            candidates.rotate_left(self.rotation % count);
            let mut scored: SmallVec<[_; 8]> = candidates
                .drain(..)
                .rev()
                .map(|candidate| (self.score(slot, candidate.0), candidate))
                .collect();
            scored.sort_by(|left, right| right.0.total_cmp(&left.0));
            candidates.extend(scored.into_iter().map(|(_, candidate)| candidate));
        }
        candidates
    }

    /// A different device for each slot.
    fn fill(&self, requirements: &'a [Requirement]) -> Option<Choice<'a>> {
        if let [only] = requirements {
            return Some(Choice::from_slice(&[self.best(only)?]));
        }
        let ranked: Vec<_> =
            requirements.iter().enumerate().map(|(slot, one)| self.ranked(slot, one)).collect();
        let mut chosen = vec![None; ranked.len()];
        // The slot that has most to lose chooses first.
        let stake = |slot: usize| match &ranked[slot][..] {
            [(best, _), .., (worst, _)] => self.score(slot, best) - self.score(slot, worst),
            _ => f64::INFINITY,
        };
        let mut turns: Vec<_> = (0..ranked.len()).map(|slot| (stake(slot), slot)).collect();
        turns.sort_by(|left, right| right.0.total_cmp(&left.0));
        for (_, slot) in turns {
            assign(&ranked, &mut chosen, slot, &mut vec![false; ranked.len()]).then_some(())?;
        }
        chosen.into_iter().collect()
    }
}

/// Gives `slot` its best free device. If none is free, a slot that chose earlier moves to another.
fn assign<'a>(
    ranked: &[Candidates<'a>],
    chosen: &mut [Option<(&'a Arc<Device>, Amounts)>],
    slot: usize,
    asked: &mut [bool],
) -> bool {
    let user = |chosen: &[Option<(&Arc<Device>, Amounts)>], device| {
        chosen.iter().position(|choice| choice.is_some_and(|(other, _)| Arc::ptr_eq(other, device)))
    };
    asked[slot] = true;
    let free = ranked[slot].iter().find(|(device, _)| user(chosen, device).is_none());
    let found = free.or_else(|| {
        let mut freed = |device| {
            user(chosen, device).is_some_and(|other| !asked[other] && assign(ranked, chosen, other, asked))
        };
        ranked[slot].iter().find(|(device, _)| freed(device))
    });
    chosen[slot] = found.copied().or(chosen[slot]);
    found.is_some()
}
