//! Weighing claims against one another. These rules decide:
//!
//! 1. Claims rank by class, then priority, then arrival.
//! 2. Until it is made firm, a claim can be taken back for one of a better class. Memory also goes to a
//!    claim of the same class, unless that is early, which has a higher priority when it is made.
//! 3. A claim that fits may overtake a better one that does not, until the first in line lacks only what
//!    its overtakers hold. So small claims keep a device busy, and a large one waits at most for the holders
//!    that it found and one round of overtakers. What the first in line has no use for is never kept back.
//! 4. A holder that blocks stops counting as an overtaker, since it may be waiting for a claim behind it.
//! 5. An early claim never overtakes one that is not.
//!
//! A waiting claim stands in the queue of each of its pools, but shows its amount only in the one that
//! last refused it. A release therefore looks only at claims that it can help.

use smallvec::SmallVec;

use super::account::Account;
use super::claim::{BudgetId, Claim, ClaimId, ClaimState, Class, Need, PoolId, Rank, Resource, Share};
use super::holders::Holder;
use super::pool::Pool;
use crate::executor::Orders;
use crate::task::Task;

/// The amount that a claim shows in the queues that are not keeping it waiting.
const HIDDEN: u64 = u64::MAX;

/// Locked accounts, with all that their claims link them to.
pub struct Ledger<'a, 'b> {
    /// In order of id.
    accounts: &'a mut [&'b mut Account],
    /// The owners of claims that have been granted from a queue, or taken back.
    changed: SmallVec<[Task; 4]>,
}

impl<'a, 'b> Ledger<'a, 'b> {
    #[inline(always)]
    pub(super) fn run<T>(
        accounts: &'a mut [&'b mut Account],
        orders: &mut Orders,
        change: impl FnOnce(&mut Ledger) -> T,
    ) -> T {
        let mut ledger = Self { accounts, changed: SmallVec::new() };
        let result = change(&mut ledger);
        if ledger.accounts.iter().any(|account| account.waiting > 0) || !ledger.changed.is_empty() {
            ledger.settle(orders);
        }
        result
    }

    #[inline(always)]
    fn position(&self, id: BudgetId) -> usize {
        if self.accounts.len() == 1 { 0 } else { self.accounts.partition_point(|account| account.id < id) }
    }

    #[inline(always)]
    fn account(&self, id: BudgetId) -> &Account {
        self.accounts[self.position(id)]
    }

    #[inline(always)]
    fn account_mut(&mut self, id: BudgetId) -> &mut Account {
        self.accounts[self.position(id)]
    }

    #[inline(always)]
    fn pool(&self, id: PoolId) -> &Pool {
        &self.account(id.budget).pools[id.resource as usize]
    }

    #[inline(always)]
    fn pool_mut(&mut self, id: PoolId) -> &mut Pool {
        &mut self.account_mut(id.budget).pools[id.resource as usize]
    }

    fn available(&self, id: PoolId, class: Class) -> u64 {
        self.account(id.budget).available(id.resource, class)
    }

    #[inline(always)]
    pub fn claim(&self, id: ClaimId) -> &Claim {
        &self.account(id.budget).claims[id.key as usize]
    }

    #[inline(always)]
    fn claim_mut(&mut self, id: ClaimId) -> &mut Claim {
        &mut self.account_mut(id.budget).claims[id.key as usize]
    }

    /// The claims that one budget keeps.
    pub fn claims_of(&self, budget: BudgetId) -> impl Iterator<Item = &Claim> {
        self.account(budget).claims.iter().map(|(_, claim)| claim)
    }

    /// Takes shares for good and with no claim, if they are free and no ready task waits for their devices.
    #[inline(always)]
    pub fn take(&mut self, shares: impl Iterator<Item = (BudgetId, Share)> + Clone) -> bool {
        let is_free = shares.clone().all(|(budget, share)| self.account(budget).offers(share));
        shares.filter(|_| is_free).for_each(|(budget, share)| self.account_mut(budget).subtract(share));
        is_free
    }

    #[inline(always)]
    pub fn give_back(&mut self, shares: impl Iterator<Item = (BudgetId, Share)>) {
        shares.for_each(|(budget, share)| self.account_mut(budget).add(share));
    }

    /// Grants or queues a claim on shares that are within capacity and not all 0. It is `firm` at once if so asked.
    #[inline]
    pub fn request(
        &mut self,
        rank: Rank,
        shares: impl Iterator<Item = (BudgetId, Share)>,
        firm: bool,
    ) -> ClaimId {
        let mut claim = Claim { rank, needs: SmallVec::new(), state: ClaimState::Firm };
        for (budget, share) in shares {
            for (resource, amount) in Resource::ALL.into_iter().zip(share).filter(|&(_, amount)| amount > 0) {
                claim.needs.push(Need { pool: PoolId { budget, resource }, amount, ticket: 0, place: 0 });
            }
        }
        let (budget, refusal) = (claim.needs[0].pool.budget, self.refusal(&claim));
        let id = ClaimId { budget, key: self.account_mut(budget).claims.insert(claim) as u32 };
        self.link(id, 1);
        match refusal {
            Some(pool) => self.enqueue(id, pool),
            None => self.grant(id, firm),
        }
        id
    }

    /// Withdraws a claim, held or not.
    #[inline]
    pub fn release(&mut self, id: ClaimId) {
        self.withdraw(id);
        self.forget(id);
    }

    #[inline]
    fn forget(&mut self, id: ClaimId) {
        self.link(id, -1);
        self.account_mut(id.budget).claims.remove(id.key as usize);
    }

    #[inline(always)]
    fn link(&mut self, id: ClaimId, change: i32) {
        if self.accounts.len() > 1 {
            self.link_others(id, change);
        }
    }

    #[inline(never)]
    fn link_others(&mut self, id: ClaimId, change: i32) {
        for at in 0..self.claim(id).needs.len() {
            let other = self.claim(id).needs[at].pool.budget;
            for (from, to) in
                [(id.budget, other), (other, id.budget)].into_iter().filter(|_| other != id.budget)
            {
                let to = self.account(to).this.upgrade().expect("it is locked");
                self.account_mut(from).link(to, change);
            }
        }
    }

    /// Whether a claim is of this class, or could be moved up to it because no other has to be weighed against it.
    #[inline]
    pub fn reclass(&mut self, id: ClaimId, class: Class) -> bool {
        let claim = self.claim(id);
        let old = claim.rank.class;
        let is_rivalled = |need: &Need| self.is_contested(need.pool, Class::Ready);
        if class >= old || claim.state != ClaimState::Revocable || claim.needs.iter().any(is_rivalled) {
            return class == old;
        }
        for at in 0..claim.needs.len() {
            let Need { pool, place, .. } = self.claim(id).needs[at];
            let pool = self.pool_mut(pool);
            let holder = pool.remove_holder(old, place);
            self.claim_mut(id).needs[at].place = pool.add_holder(class, holder);
        }
        self.claim_mut(id).rank.class = class;
        true
    }

    /// A claim that is held can no longer be taken back. Gives it, unless its amounts are all that is left to know
    /// of it: it is then as if they had been [taken](Self::take).
    #[inline]
    pub fn make_firm(&mut self, id: ClaimId) -> Option<ClaimId> {
        let claim = self.claim_mut(id);
        let (class, was_revocable) = (claim.rank.class, claim.state == ClaimState::Revocable);
        claim.state = ClaimState::Firm;
        let mut has_overtaken = false;
        for at in 0..claim.needs.len() {
            let Need { pool, place, ticket, .. } = self.claim(id).needs[at];
            has_overtaken |= ticket != 0;
            if was_revocable {
                self.pool_mut(pool).remove_holder(class, place);
            }
        }
        if !has_overtaken {
            self.forget(id);
        }
        has_overtaken.then_some(id)
    }

    /// The holder of a claim has blocked (rule 4).
    pub fn excuse(&mut self, id: ClaimId) {
        for at in 0..self.claim(id).needs.len() {
            let need = &mut self.claim_mut(id).needs[at];
            let (pool, amount, ticket) = (need.pool, need.amount, std::mem::take(&mut need.ticket));
            self.pool_mut(pool).forget_overtaking(ticket, amount);
        }
    }

    /// Counts one more task that holds memory of a budget while it waits, or one less.
    pub fn count_paused(&mut self, budget: BudgetId, change: i32) {
        let account = self.account_mut(budget);
        account.paused = account.paused.wrapping_add_signed(change);
    }

    pub fn has_paused_holders(&self) -> bool {
        self.accounts.iter().any(|account| account.paused > 0)
    }

    /// Grants what can be granted. Whatever happens to the first in line, in any of its pools, may help others.
    #[inline(never)]
    fn settle(&mut self, orders: &mut Orders) {
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for at in 0..self.accounts.len() {
                let budget = self.accounts[at].id;
                for resource in Resource::ALL {
                    has_changed |= self.accounts[at].waiting > 0 && self.serve(PoolId { budget, resource });
                }
            }
        }
        // The best came first, and must go first.
        self.changed.iter().rev().for_each(|&task| orders.advance(task));
    }

    /// True if any waiter has moved.
    #[inline]
    fn serve(&mut self, id: PoolId) -> bool {
        let mut has_moved = false;
        for class in [Class::Urgent, Class::Ready, Class::Early] {
            while let queue = &self.pool(id).queues[class as usize]
                && !queue.is_empty()
                && let Some(next) = queue.first_within(self.available(id, class).min(HIDDEN - 1))
            {
                let refusal = self.refusal(self.claim(next));
                if refusal == Some(id) {
                    return has_moved;
                }
                has_moved = true;
                self.dequeue(next);
                if let Some(other) = refusal {
                    self.enqueue(next, other);
                } else {
                    self.changed.push(self.claim(next).rank.owner);
                    self.grant(next, false);
                }
            }
        }
        has_moved
    }

    /// Whether a claim of this class has a waiter to be weighed against.
    #[inline(always)]
    fn is_contested(&self, id: PoolId, class: Class) -> bool {
        self.account(id.budget).waiting > 0 && !self.pool(id).is_clear_for(class)
    }

    /// The first in line at a pool, if that ranks before `rank`.
    #[inline(always)]
    fn head_before(&self, id: PoolId, rank: Rank) -> Option<&Claim> {
        let head = self.is_contested(id, rank.class).then(|| self.pool(id).head())??;
        Some(self.claim(head)).filter(|head| head.rank < rank)
    }

    /// The pool that keeps a claim waiting, if any does.
    #[inline]
    fn refusal(&self, claim: &Claim) -> Option<PoolId> {
        let refuses = |need: &&Need| {
            !self.is_within_reach(claim.rank, need)
                || self.head_before(need.pool, claim.rank).is_some_and(|head| self.bars(head, claim, need))
        };
        claim.needs.iter().find(refuses).map(|need| need.pool)
    }

    /// Whether a need can be met from what is free and what can be taken back (rule 2).
    #[inline]
    fn is_within_reach(&self, rank: Rank, need: &Need) -> bool {
        let mut room = self.available(need.pool, rank.class);
        if room < need.amount && need.pool.resource == Resource::Memory && rank.class != Class::Early {
            room += self.pool(need.pool).outranked_by(rank).map(|holder| holder.amount).sum::<u64>();
        }
        room >= need.amount
    }

    /// The first in line at the pool that keeps a claim waiting, if the claim may not overtake it.
    pub fn barred_by(&self, claim: &Claim) -> Option<&Claim> {
        let need = claim.unmet()?;
        self.head_before(need.pool, claim.rank).filter(|head| self.bars(head, claim, need))
    }

    /// Rules 3 and 5, for the first in line at the pool of one of the claim's needs.
    #[inline(never)]
    fn bars(&self, head: &Claim, claim: &Claim, wanted: &Need) -> bool {
        let available = |need: &Need| self.available(need.pool, head.rank.class);
        let competes = |need: &Need| {
            need.pool == wanted.pool && available(need) < need.amount.saturating_add(wanted.amount)
        };
        let lacks_only_overtakers = |need: &Need| {
            available(need).saturating_add(self.pool(need.pool).passed(head.rank)) >= need.amount
        };
        head.rank.class != Class::Early
            && (claim.rank.class == Class::Early
                || head.needs.iter().any(competes) && head.needs.iter().all(lacks_only_overtakers))
    }

    #[inline]
    fn grant(&mut self, id: ClaimId, firm: bool) {
        let claim = self.claim_mut(id);
        claim.state = if firm { ClaimState::Firm } else { ClaimState::Revocable };
        let rank = claim.rank;
        for at in 0..claim.needs.len() {
            let Need { pool: pool_id, amount, .. } = self.claim(id).needs[at];
            let head =
                self.head_before(pool_id, rank).map(|head| head.rank).filter(|_| rank.class != Class::Early);
            while self.account(pool_id.budget).free[pool_id.resource as usize] < amount {
                self.take_back(pool_id, rank);
            }
            self.account_mut(pool_id.budget).free[pool_id.resource as usize] -= amount;
            let pool = self.pool_mut(pool_id);
            let ticket = head.map_or(0, |head| pool.overtake(head, amount));
            let holder = Holder { claim: id, priority: rank.priority, amount };
            let place = if firm { 0 } else { pool.add_holder(rank.class, holder) };
            let need = &mut self.claim_mut(id).needs[at];
            (need.ticket, need.place) = (ticket, place);
        }
    }

    #[inline(never)]
    fn take_back(&mut self, pool: PoolId, rank: Rank) {
        let victim = self.pool(pool).victim_of(rank).expect("the claim fits");
        self.withdraw(victim);
        self.enqueue(victim, pool);
        self.changed.push(self.claim(victim).rank.owner);
    }

    #[inline]
    fn withdraw(&mut self, id: ClaimId) {
        let Claim { rank, state, ref needs } = *self.claim(id);
        if matches!(state, ClaimState::Queued(_)) {
            return self.dequeue(id);
        }
        for at in 0..needs.len() {
            let Need { pool, amount, ticket, place } = self.claim(id).needs[at];
            self.account_mut(pool.budget).free[pool.resource as usize] += amount;
            let pool = self.pool_mut(pool);
            pool.forget_overtaking(ticket, amount);
            if state == ClaimState::Revocable {
                pool.remove_holder(rank.class, place);
            }
        }
    }

    #[inline(never)]
    fn enqueue(&mut self, id: ClaimId, refused_by: PoolId) {
        let claim = self.claim_mut(id);
        claim.state = ClaimState::Queued(refused_by);
        let rank = claim.rank;
        for at in 0..claim.needs.len() {
            let Need { pool, amount, .. } = self.claim(id).needs[at];
            let shown = if pool == refused_by { amount.min(HIDDEN - 1) } else { HIDDEN };
            self.pool_mut(pool).queues[rank.class as usize].insert(rank, id, shown);
            self.count_waiter(pool, rank, 1);
        }
    }

    #[inline(never)]
    fn dequeue(&mut self, id: ClaimId) {
        let rank = self.claim(id).rank;
        for at in 0..self.claim(id).needs.len() {
            let pool = self.claim(id).needs[at].pool;
            self.pool_mut(pool).queues[rank.class as usize].remove(rank);
            self.count_waiter(pool, rank, -1);
        }
    }

    fn count_waiter(&mut self, pool: PoolId, rank: Rank, change: i32) {
        let account = self.account_mut(pool.budget);
        account.waiting = account.waiting.wrapping_add_signed(change);
        if rank.class != Class::Early {
            account.waiting_ready = account.waiting_ready.wrapping_add_signed(change);
        }
    }
}
