//! A task's side of its devices: its load there, its memory, and its runtime resources.

use std::task::Waker;

use super::budget::{self, BudgetId, Claim, Class, Ledger, Rank, Resource, Share};
use super::choices::Candidate;
use super::mapper::Mapper;
use super::node::{MappedSlot, Node, Reservation, Stage, Timing, Urgency};
use crate::device::Device;
use crate::executor::{Orders, suspect};
use crate::trace::Hindrance;

/// What of its shares a task takes in one step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Memory,
    Runtime,
    Both,
}

/// What a task asks of each of its devices.
#[derive(Clone, Copy)]
pub struct Demand<'a>(&'a [MappedSlot]);

impl MappedSlot {
    #[inline(always)]
    fn part(&self, part: Part) -> Share {
        let [memory, vcus, copy_engines, flights] = self.share;
        match part {
            Part::Memory => [memory, 0, 0, 0],
            Part::Runtime => [0, vcus, copy_engines, flights],
            Part::Both => self.share,
        }
    }
}

impl Demand<'_> {
    /// One device, as most tasks have, takes no loop.
    #[inline(always)]
    fn for_each(self, mut visit: impl FnMut(&MappedSlot)) {
        match self.0 {
            [only] => visit(only),
            all => all.iter().for_each(visit),
        }
    }

    #[inline(always)]
    pub fn shares(self, part: Part) -> impl Iterator<Item = (BudgetId, Share)> + Clone {
        self.0.iter().map(move |slot| (slot.candidate().budget.id, slot.part(part)))
    }

    #[inline(always)]
    fn is_nothing(self, part: Part) -> bool {
        self.shares(part).all(|(_, share)| is_zero(share))
    }

    /// Takes a part for good, if that passes nobody. On one device that needs no ledger.
    #[inline(always)]
    fn take(self, part: Part, orders: &mut Orders) -> bool {
        match self.0 {
            [only] => is_zero(only.part(part)) || only.candidate().budget.take(only.part(part)),
            _ => self.take_several(part, orders),
        }
    }

    #[inline(never)]
    fn take_several(self, part: Part, orders: &mut Orders) -> bool {
        self.is_nothing(part) || self.with_ledger(orders, |ledger| ledger.take(self.shares(part)))
    }

    /// Gives back both parts, which have no claims, if it has one device and nobody waits for that.
    #[inline(always)]
    fn give_back_quietly(self) -> bool {
        matches!(self.0, [only] if is_zero(only.share) || only.candidate().budget.give_back_quietly(only.share))
    }

    #[inline(always)]
    pub fn with_ledger<T>(self, orders: &mut Orders, change: impl FnOnce(&mut Ledger) -> T) -> T {
        budget::with_ledger(self.0.iter().map(|slot| &slot.candidate().budget), orders, change)
    }

    #[inline(always)]
    fn release(self, ledger: &mut Ledger, reservation: Reservation, part: Part) {
        match reservation {
            Reservation::None => {}
            Reservation::Firm(None) => ledger.give_back(self.shares(part)),
            Reservation::Claimed(claim) | Reservation::Firm(Some(claim)) => ledger.release(claim),
        }
    }

    fn count_paused(self, ledger: &mut Ledger, change: i32) {
        let holds_memory = self.shares(Part::Memory).filter(|(_, share)| share[0] > 0);
        holds_memory.for_each(|(budget, _)| ledger.count_paused(budget, change));
    }

    /// Visits the devices on which the body may allocate, and how much.
    #[inline(always)]
    fn allocations(self, mut visit: impl FnMut(&Device, u64)) {
        self.for_each(
            #[inline(always)]
            |slot| {
                // A data task has no memory.
                let bytes = slot.candidate().amounts.memory_bytes.min(slot.share[Resource::Memory as usize]);
                if bytes > 0 {
                    visit(&slot.candidate().device, bytes);
                }
            },
        );
    }

    /// Tells the devices to keep copies of arrays out of that. False if some are in its way.
    #[inline(always)]
    fn promise_room(self) -> bool {
        let mut is_free = true;
        self.allocations(|device, bytes| is_free &= device.room.promise(bytes));
        is_free
    }

    #[inline(always)]
    fn withdraw_promise(self) {
        self.allocations(|device, bytes| device.room.withdraw(bytes));
    }
}

#[inline(always)]
fn is_zero([memory, vcus, copy_engines, flights]: Share) -> bool {
    memory | vcus | copy_engines | flights == 0
}

pub fn whole_memory(candidate: &Candidate) -> u64 {
    candidate.device.capacity().memory_bytes
}

impl Node {
    #[inline(always)]
    pub fn demand(&self) -> Demand<'_> {
        Demand(&self.slots)
    }

    #[inline(always)]
    pub fn mapper<Room>(&self, room: Room) -> Mapper<'_, Room> {
        Mapper { choices: self.choices(), uses: &self.uses, declared: self.declared(), room }
    }

    /// Whether any of its devices will do for it, once nothing else is there.
    #[inline(always)]
    pub fn can_ever_fit(&self) -> bool {
        self.uses.is_in_first_slot()
            && self.choices().array_room.is_some_and(|room| self.uses.total_bytes() <= room)
            || self.mapper(whole_memory).has_any()
    }

    /// Gives the task the best of its devices.
    #[inline(always)]
    pub fn map(&mut self) {
        if self.choices().only_device().is_none() {
            return self.choose_and_map();
        }
        self.map_slot(0, self.uses.count(), self.uses.total_bytes());
        self.map_arrays();
    }

    #[inline(never)]
    fn choose_and_map(&mut self) {
        let choice = match self.choices() {
            fixed if fixed.is_fixed => Some((0..fixed.candidates.len() as u32).collect()),
            _ => self.mapper(whole_memory).choose(),
        };
        self.map_to(&choice.expect("the spawn found a place for the task"));
    }

    pub fn map_to(&mut self, choice: &[u32]) {
        for (slot, &at) in choice.iter().enumerate() {
            self.map_slot(at, self.uses.count_in(slot), self.uses.bytes(slot));
        }
        self.map_arrays();
    }

    #[inline(always)]
    fn map_slot(&mut self, at: u32, arrays: usize, array_bytes: u64) {
        let load = 1 + arrays as u32;
        self.add_slot(at as usize, load, array_bytes).budget.count(1, load.into());
    }

    #[inline(always)]
    fn map_arrays(&mut self) {
        for access in self.declared() {
            access.array.enter(&self.slots[access.slot as usize].candidate().device);
        }
        if self.uses.has_needs() && self.timing != Timing::AtStart {
            let (uses, device) = self.uses_and_devices();
            uses.map(device);
        }
        self.stage = Stage::Mapped;
    }

    /// Gives back all that the task has of its devices, but for its pins.
    #[inline(always)]
    pub fn unmap(&mut self, orders: &mut Orders) {
        if self.slots.is_empty() {
            return;
        }
        self.release_reservations(orders);
        for access in self.declared() {
            access.array.leave(&self.slots[access.slot as usize].candidate().device);
        }
        self.demand().for_each(|mapped| mapped.candidate().budget.count(-1, -i64::from(mapped.load)));
        self.slots.clear();
    }

    #[inline(always)]
    pub fn release_reservations(&mut self, orders: &mut Orders) {
        let (memory, runtime) = (std::mem::take(&mut self.memory), std::mem::take(&mut self.runtime));
        let (demand, has_no_claims) =
            (self.demand(), matches!((memory, runtime), (Reservation::Firm(None), Reservation::Firm(None))));
        if matches!(memory, Reservation::Firm(_)) {
            demand.withdraw_promise();
        }
        if !(has_no_claims && self.cold.is_none() && demand.give_back_quietly()) {
            self.release_through_ledger(memory, runtime, orders);
        }
    }

    #[inline(never)]
    fn release_through_ledger(&mut self, memory: Reservation, runtime: Reservation, orders: &mut Orders) {
        if (memory, runtime) == (Reservation::None, Reservation::None) {
            return;
        }
        let excess = self.cold.as_mut().map(|cold| {
            cold.resumer.take().into_iter().for_each(Waker::wake);
            std::mem::take(&mut cold.excess)
        });
        let demand = self.demand();
        if demand.is_nothing(Part::Both) {
            return;
        }
        demand.with_ledger(orders, |ledger| {
            demand.release(ledger, memory, Part::Memory);
            demand.release(ledger, runtime, Part::Runtime);
            if self.stage == Stage::Paused {
                demand.count_paused(ledger, -1);
            }
            let budget = |slot: usize| self.slots[slot].candidate().budget.id;
            ledger.give_back(excess.iter().flatten().map(|&(slot, bytes)| (budget(slot), [bytes, 0, 0, 0])));
        });
    }

    /// The class of a task that lacks nothing else.
    #[inline]
    fn ready_class(&self) -> Class {
        if self.urgency == Urgency::Normal { Class::Ready } else { Class::Urgent }
    }

    /// Whether the task has its memory. If it `keeps` that, for good.
    #[inline]
    pub fn reserve_memory(&mut self, is_ready: bool, keeps: bool, orders: &mut Orders) -> bool {
        if matches!(self.memory, Reservation::Firm(_)) {
            return true;
        } else if self.slots.iter().all(|mapped| mapped.share[Resource::Memory as usize] == 0) {
            self.memory = if keeps { Reservation::Firm(None) } else { Reservation::None };
            return true;
        }
        let rank = self.rank(if is_ready { self.ready_class() } else { Class::Early });
        let (demand, mut memory, mut runtime) = (self.demand(), self.memory, self.runtime);
        let (is_held, may_starve) = demand.with_ledger(orders, |ledger| {
            if keeps && memory == Reservation::None && ledger.take(demand.shares(Part::Memory)) {
                memory = Reservation::Firm(None);
                return (true, false);
            }
            let claim = match memory {
                Reservation::Claimed(claim)
                    if !is_outranked(ledger.claim(claim), &rank) && ledger.reclass(claim, rank.class) =>
                {
                    claim
                }
                // An early claim competes anew, or it would have overtaken ready ones unnoticed.
                outdated => {
                    demand.release(ledger, outdated, Part::Memory);
                    ledger.request(rank, demand.shares(Part::Memory), false)
                }
            };
            let is_held = ledger.claim(claim).is_held();
            memory = if is_held && keeps {
                Reservation::Firm(ledger.make_firm(claim))
            } else {
                Reservation::Claimed(claim)
            };
            if !is_held {
                demand.release(ledger, std::mem::take(&mut runtime), Part::Runtime);
            }
            (is_held, !is_held && is_ready && ledger.has_paused_holders())
        });
        if is_held && keeps {
            // The staging that follows sees for itself whether copies are in the way.
            demand.promise_room();
        }
        (self.memory, self.runtime) = (memory, runtime);
        if may_starve {
            suspect(self.task);
        }
        is_held
    }

    /// Whether the task does not stand in line for runtime resources. If it has become urgent there, it asks again in
    /// the better class.
    #[inline]
    pub fn may_try_to_start(&mut self, orders: &mut Orders) -> bool {
        let Reservation::Claimed(id) = self.runtime else { return true };
        let rank = self.rank(self.ready_class());
        let (is_held, is_outdated) = self.demand().with_ledger(orders, |ledger| {
            let claim = ledger.claim(id);
            let is_held = claim.is_held();
            let is_outdated = !is_held && rank.class < claim.rank.class || is_outranked(claim, &rank);
            if is_outdated {
                ledger.release(id);
            }
            (is_held, is_outdated)
        });
        if is_outdated {
            self.runtime = Reservation::None;
        }
        is_held || is_outdated
    }

    /// Takes, for good, all that the task still lacks. Gives whether the room that it reserves is free of copies.
    #[inline(always)]
    pub fn reserve_to_start(&mut self, orders: &mut Orders) -> Result<bool, Hindrance> {
        let (demand, had_memory) = (self.demand(), matches!(self.memory, Reservation::Firm(_)));
        match (self.memory, self.runtime) {
            (Reservation::None, Reservation::None) if demand.take(Part::Both, orders) => {
                let is_free = demand.promise_room();
                (self.memory, self.runtime) = (Reservation::Firm(None), Reservation::Firm(None));
                return Ok(is_free);
            }
            (Reservation::Firm(_), Reservation::None) if demand.take(Part::Runtime, orders) => {
                self.runtime = Reservation::Firm(None);
            }
            _ => self.compete_to_start(orders)?,
        }
        Ok(had_memory || self.demand().promise_room())
    }

    #[inline(never)]
    fn compete_to_start(&mut self, orders: &mut Orders) -> Result<(), Hindrance> {
        if self.memory == Reservation::None && !self.reserve_memory(true, false, orders) {
            return Err(Hindrance::Memory);
        }
        let class = if self.stage == Stage::Paused { Class::Urgent } else { self.ready_class() };
        let rank = self.rank(class);
        let (demand, mut memory, mut runtime) = (self.demand(), self.memory, self.runtime);
        let outcome = demand.with_ledger(orders, |ledger| {
            if matches!(memory, Reservation::Claimed(claim) if !ledger.claim(claim).is_held()) {
                return Err(Hindrance::Memory);
            }
            if runtime == Reservation::None {
                let shares = demand.shares(Part::Runtime);
                runtime = match demand.is_nothing(Part::Runtime) || ledger.take(shares.clone()) {
                    true => Reservation::Firm(None),
                    false => Reservation::Claimed(ledger.request(rank, shares, true)),
                };
            }
            if matches!(runtime, Reservation::Claimed(claim) if !ledger.claim(claim).is_held()) {
                return Err(Hindrance::Resources);
            }
            for reservation in [&mut memory, &mut runtime] {
                *reservation = match *reservation {
                    Reservation::None => Reservation::Firm(None),
                    Reservation::Claimed(claim) => Reservation::Firm(ledger.make_firm(claim)),
                    firm => firm,
                };
            }
            Ok(())
        });
        (self.memory, self.runtime) = (memory, runtime);
        outcome
    }

    /// Gives back the runtime resources. If the task has begun to wait, it `keeps_memory` meanwhile.
    pub fn release_runtime(&mut self, keeps_memory: bool, orders: &mut Orders) {
        let runtime = std::mem::take(&mut self.runtime);
        let demand = self.demand();
        if demand.is_nothing(Part::Both) {
            return;
        }
        demand.with_ledger(orders, |ledger| {
            demand.release(ledger, runtime, Part::Runtime);
            if let (true, Reservation::Firm(Some(claim))) = (keeps_memory, self.memory) {
                ledger.excuse(claim);
            }
            if keeps_memory && self.stage == Stage::Paused {
                demand.count_paused(ledger, 1);
            }
        });
    }

    /// Whether a paused task has its runtime resources again.
    pub fn reserve_to_resume(&mut self, orders: &mut Orders) -> bool {
        let resumes = self.reserve_to_start(orders).is_ok();
        let demand = self.demand();
        if resumes && !demand.is_nothing(Part::Memory) {
            demand.with_ledger(orders, |ledger| demand.count_paused(ledger, -1));
        }
        resumes
    }
}

/// Whether the claim stands in line at a lower priority than its task has been raised to since.
fn is_outranked(claim: &Claim, now: &Rank) -> bool {
    !claim.is_held() && now.priority < claim.rank.priority
}
