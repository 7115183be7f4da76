//! Choosing a task's devices: first by where its arrays are, then by load.

use std::cell::Cell;

use smallvec::SmallVec;

use super::choices::{Candidate, Choices, Slot};
use crate::array::{Access, Uses};

/// A byte that need not move outweighs any difference in load.
const LOCALITY_WEIGHT: f64 = 30.0;
const LOAD_WEIGHT: f64 = 10.0;
/// What a task writes of managed arrays stays where it is, whatever the load. What it only reads can be on
/// several devices, and draws it until the load differs by this many units and this share of all load.
const READ_PULL: (f64, f64) = (8.0, 0.1);

/// For each slot, the index of a candidate.
pub type Choice = SmallVec<[u32; 4]>;

pub struct Mapper<'a, Room> {
    pub choices: &'a Choices,
    pub uses: &'a Uses,
    pub declared: &'a [Access],
    /// How many bytes a device could ever give the task.
    pub room: Room,
}

/// What one choice goes by.
#[derive(Clone, Copy)]
struct Weighting {
    /// Over all candidates, and at least 1.
    total_load: f64,
    /// Where the scan of a slot's candidates starts, so that ties go round.
    rotation: u32,
}

impl<Room: Fn(&Candidate) -> u64> Mapper<'_, Room> {
    /// The alternatives that have a device for each of the task's arrays.
    #[inline]
    fn usable(&self) -> impl Iterator<Item = &[Slot]> {
        let slots = self.uses.slots_named();
        self.choices.alternatives.iter().map(|slots| &slots[..]).filter(move |usable| usable.len() >= slots)
    }

    #[inline]
    fn fitting(&self, index: usize, slot: &Slot) -> impl Iterator<Item = u32> + Clone {
        let bytes = self.uses.bytes(index);
        slot.candidates.clone().filter(move |&at| {
            let candidate = &self.choices.candidates[at as usize];
            candidate.fits(bytes, (self.room)(candidate))
        })
    }

    /// Whether there is any choice. This asks no array where it is.
    #[inline(never)]
    pub fn has_any(&self) -> bool {
        self.usable().any(|slots| match slots {
            [only] => self.fitting(0, only).next().is_some(),
            _ => self.has_matching(slots),
        })
    }

    #[inline(never)]
    fn has_matching(&self, slots: &[Slot]) -> bool {
        let fitting: Vec<_> =
            slots.iter().enumerate().map(|(index, slot)| self.fitting(index, slot).collect()).collect();
        self.assign_all(&fitting, 0..slots.len()).is_some()
    }

    /// The best alternative that fits. A tie goes to the later one.
    #[inline(never)]
    pub fn choose(&self) -> Option<Choice> {
        thread_local!(static ROTATION: Cell<u32> = const { Cell::new(0) });
        let total_load = self.choices.budgets.iter().map(|budget| budget.load()).sum::<u64>().max(1) as f64;
        let weighting = Weighting { total_load, rotation: ROTATION.replace(ROTATION.get().wrapping_add(1)) };
        let mut best = None;
        for slots in self.usable() {
            let scored = match slots {
                [only] => self.best(only, weighting).map(|(score, at)| (score, Choice::from_slice(&[at]))),
                _ => self.fill(slots, weighting),
            };
            if scored
                .as_ref()
                .is_some_and(|(score, _)| best.as_ref().is_none_or(|(highest, _)| score >= highest))
            {
                best = scored;
            }
        }
        best.map(|(_, choice)| choice)
    }

    #[inline]
    fn score(&self, slot: usize, at: u32, Weighting { total_load, .. }: Weighting) -> f64 {
        let Candidate { device, budget, .. } = &self.choices.candidates[at as usize];
        let mut score = -LOAD_WEIGHT * (budget.load() as f64 / total_load).min(1.0);
        for Access { array, .. } in self.declared.iter().filter(|access| access.slot as usize == slot) {
            let sign = if array.presence(device).tracked.is_some() { 1.0 } else { -1.0 };
            score += LOCALITY_WEIGHT * array.size() as f64 * sign;
        }
        if self.uses.has_needs() {
            let (locality, pull) =
                (self.uses.locality(slot, device), (READ_PULL.0 / total_load).min(1.0) + READ_PULL.1);
            score += LOCALITY_WEIGHT * locality.written + LOAD_WEIGHT * pull * locality.read;
        }
        score
    }

    /// The first of [`Self::ranked`] for a task with one slot, without making the list.
    #[inline]
    fn best(&self, slot: &Slot, weighting: Weighting) -> Option<(f64, u32)> {
        let start = slot.candidates.start + weighting.rotation.checked_rem(slot.candidates.len() as u32)?;
        let mut best = None;
        for at in self.fitting(0, slot) {
            // The scan comes to those before its start last.
            let merit = (self.score(0, at, weighting), at < start);
            if best.is_none_or(|(highest, _)| merit >= highest) {
                best = Some((merit, at));
            }
        }
        best.map(|((score, _), at)| (score, at))
    }

    /// The candidates that are large enough with their scores, best first.
    fn ranked(&self, index: usize, slot: &Slot, weighting: Weighting) -> Vec<(f64, u32)> {
        let mut scored: Vec<_> =
            self.fitting(index, slot).map(|at| (self.score(index, at, weighting), at)).collect();
        let start = (weighting.rotation as usize).checked_rem(scored.len()).unwrap_or(0);
        scored.rotate_left(start);
        scored.reverse();
        scored.sort_by(|left, right| right.0.total_cmp(&left.0));
        scored
    }

    /// A different device for each slot, and their mean score.
    #[inline(never)]
    fn fill(&self, slots: &[Slot], weighting: Weighting) -> Option<(f64, Choice)> {
        let scored: Vec<_> =
            slots.iter().enumerate().map(|(index, slot)| self.ranked(index, slot, weighting)).collect();
        // The slot that has most to lose chooses first.
        let stake = |slot: usize| match scored[slot][..] {
            [(best, _), .., (worst, _)] => best - worst,
            _ => f64::INFINITY,
        };
        let mut order: Vec<_> = (0..slots.len()).collect();
        order.sort_by(|&left, &right| stake(right).total_cmp(&stake(left)));
        let ranked: Vec<_> = scored.iter().map(|slot| slot.iter().map(|&(_, at)| at).collect()).collect();
        let choice = self.assign_all(&ranked, order)?;
        let scores = scored
            .iter()
            .zip(&choice)
            .flat_map(|(slot, chosen)| slot.iter().filter(move |(_, at)| at == chosen));
        Some((scores.map(|(score, _)| score).sum::<f64>() / slots.len() as f64, choice))
    }

    fn assign_all(&self, ranked: &[Vec<u32>], order: impl IntoIterator<Item = usize>) -> Option<Choice> {
        let mut chosen = vec![None; ranked.len()];
        for slot in order {
            self.assign(ranked, &mut chosen, slot, &mut vec![false; ranked.len()]).then_some(())?;
        }
        chosen.into_iter().collect()
    }

    /// Gives `slot` its best free device. If none is free, a slot that chose earlier moves to another.
    fn assign(
        &self,
        ranked: &[Vec<u32>],
        chosen: &mut [Option<u32>],
        slot: usize,
        asked: &mut [bool],
    ) -> bool {
        let device = |at: u32| self.choices.candidates[at as usize].budget.id;
        let user = |chosen: &[Option<u32>], at| {
            chosen.iter().position(|other| other.map(device) == Some(device(at)))
        };
        asked[slot] = true;
        let free = ranked[slot].iter().find(|&&at| user(chosen, at).is_none());
        let found = free.or_else(|| {
            let mut freed = |at| {
                user(chosen, at)
                    .is_some_and(|other| !asked[other] && self.assign(ranked, chosen, other, asked))
            };
            ranked[slot].iter().find(|&&at| freed(at))
        });
        chosen[slot] = found.copied().or(chosen[slot]);
        found.is_some()
    }
}
