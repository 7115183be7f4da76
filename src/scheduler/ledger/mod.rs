//! Reservations: who holds how much of each device, and who gets it next.
//!
//! A *claim* asks for amounts of several pools, and gets all or none. These rules decide:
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

mod account;
mod direct;
mod holders;
mod pool;
mod queue;
mod treap;

use std::cmp::Reverse;
use std::collections::VecDeque;

use slab::Slab;
use smallvec::SmallVec;

pub use self::account::{AccountId, Accounts};
pub use self::direct::Share;
use self::holders::Holder;
use crate::task::Task;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Resource {
    Memory,
    Vcus,
    CopyEngines,
    /// One for each task that has started and whose device work has not ended.
    Flights,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PoolId {
    pub account: AccountId,
    pub resource: Resource,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// A task that holds something is waiting for this one, or is itself resuming.
    Urgent,
    Ready,
    /// The task still waits for its dependencies.
    Early,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub class: Class,
    pub priority: Reverse<i32>,
    /// Never 0, and different for each task.
    pub arrival: u64,
}

#[derive(Clone, Copy)]
pub struct Need {
    pub pool: PoolId,
    pub amount: u64,
    ticket: u64,
    /// Among the pool's revocable holders.
    place: u32,
}

pub type Needs = SmallVec<[Need; 2]>;

impl Need {
    pub fn new(account: AccountId, resource: Resource, amount: u64) -> Self {
        Self { pool: PoolId { account, resource }, amount, ticket: 0, place: 0 }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ClaimId(u32);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// Kept waiting by this pool.
    Queued(PoolId),
    Revocable,
    Firm,
}

pub struct Claim {
    pub owner: Task,
    pub rank: Rank,
    pub needs: Needs,
    standing: Standing,
}

impl Claim {
    /// The need that keeps it waiting, if it is.
    pub fn unmet(&self) -> Option<&Need> {
        self.needs.iter().find(|need| self.standing == Standing::Queued(need.pool))
    }

    pub fn is_held(&self) -> bool {
        !matches!(self.standing, Standing::Queued(_))
    }
}

#[derive(Default)]
pub struct Ledger {
    pub accounts: Accounts,
    claims: Slab<Claim>,
    /// Pools whose waiters may now get their turn.
    dirty: Vec<PoolId>,
    /// Pools where a claim that fits is kept back. Whatever happens to the first in line, in any of its
    /// pools, may lift that, so they are looked at every time.
    barred: Vec<PoolId>,
    /// The owners of claims that have been granted from a queue, or taken back.
    changed: Vec<Task>,
}

impl Ledger {
    pub fn claim(&self, id: ClaimId) -> &Claim {
        &self.claims[id.0 as usize]
    }

    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.claims.iter().map(|(_, claim)| claim)
    }

    /// Grants or queues a claim, whose amounts are above 0 and within capacity. It is `firm` at once if so asked.
    pub fn request(&mut self, owner: Task, rank: Rank, needs: Needs, firm: bool) -> ClaimId {
        let claim = Claim { owner, rank, needs, standing: Standing::Firm };
        let refusal = self.refusal(&claim);
        let id = ClaimId(self.claims.insert(claim) as u32);
        match refusal {
            Some(pool) => self.enqueue(id, pool),
            None => self.grant(id, firm),
        }
        id
    }

    /// Withdraws a claim, held or not.
    pub fn release(&mut self, id: ClaimId) {
        self.withdraw(id);
        self.claims.remove(id.0 as usize);
    }

    /// Whether a claim is of this class, or could be moved up to it because no other has to be weighed against it.
    pub fn reclass(&mut self, id: ClaimId, class: Class) -> bool {
        let claim = &mut self.claims[id.0 as usize];
        let (old, new) = (claim.rank, Rank { class, ..claim.rank });
        let is_rivalled = |need: &Need| !self.accounts.pool(need.pool).is_clear_for(Class::Ready);
        if class >= old.class || claim.standing != Standing::Revocable || claim.needs.iter().any(is_rivalled)
        {
            return class == old.class;
        }
        claim.rank = new;
        for need in &mut claim.needs {
            let pool = self.accounts.pool_mut(need.pool);
            pool.held[old.class as usize] -= need.amount;
            pool.held[class as usize] += need.amount;
            let holder = pool.revocable[old.class as usize].remove(need.place);
            need.place = pool.revocable[class as usize].push(holder);
        }
        true
    }

    /// A claim that is held can no longer be taken back.
    pub fn make_firm(&mut self, id: ClaimId) {
        let claim = &mut self.claims[id.0 as usize];
        if std::mem::replace(&mut claim.standing, Standing::Firm) == Standing::Revocable {
            for need in &claim.needs {
                let pool = self.accounts.pool_mut(need.pool);
                pool.revocable[claim.rank.class as usize].remove(need.place);
                pool.held[claim.rank.class as usize] -= need.amount;
                pool.held[Class::Urgent as usize] += need.amount;
            }
        }
    }

    /// The holder of a claim has blocked (rule 4).
    pub fn excuse(&mut self, id: ClaimId) {
        for need in &mut self.claims[id.0 as usize].needs {
            self.accounts
                .pool_mut(need.pool)
                .forget_overtaking(std::mem::take(&mut need.ticket), need.amount);
        }
        self.dirty.extend(self.accounts.waited_for(Resource::Memory));
    }

    /// Grants what can be granted, and adds to `stirred` the owners of the claims that have changed.
    #[inline]
    pub fn settle(&mut self, stirred: &mut VecDeque<Task>) {
        if !self.barred.is_empty() {
            self.dirty.splice(..0, self.barred.drain(..));
        }
        while let Some(pool) = self.dirty.pop() {
            self.serve(pool);
        }
        self.changed.iter().for_each(|&task| stirred.push_back(task));
        self.changed.clear();
    }

    fn serve(&mut self, id: PoolId) {
        for class in [Class::Urgent, Class::Ready, Class::Early] {
            while let pool = self.accounts.pool(id)
                && !pool.queues[class as usize].is_empty()
            {
                let Some(next) =
                    pool.queues[class as usize].first_within(pool.available(class).min(HIDDEN - 1))
                else {
                    break;
                };
                let refusal = self.refusal(self.claim(next));
                if refusal == Some(id) {
                    return self.note_if_barred(next, id);
                }
                self.dequeue(next);
                if let Some(other) = refusal {
                    self.enqueue(next, other);
                } else {
                    self.touch(next, Some(id));
                    self.changed.push(self.claim(next).owner);
                    self.grant(next, false);
                }
            }
        }
    }

    /// The pool that keeps a claim waiting, if any does.
    fn refusal(&self, claim: &Claim) -> Option<PoolId> {
        let refuses = |need: &&Need| {
            let pool = self.accounts.pool(need.pool);
            let head = || pool.head().map(|head| self.claim(head)).filter(|head| head.rank < claim.rank);
            let head = || if pool.is_clear_for(claim.rank.class) { None } else { head() };
            !self.is_within_reach(claim.rank, need) || head().is_some_and(|head| self.bars(head, claim, need))
        };
        claim.needs.iter().find(refuses).map(|need| need.pool)
    }

    /// Whether a need can be met from what is free and what can be taken back (rule 2).
    fn is_within_reach(&self, rank: Rank, need: &Need) -> bool {
        let pool = self.accounts.pool(need.pool);
        let mut room = pool.available(rank.class);
        if room < need.amount && need.pool.resource == Resource::Memory && rank.class != Class::Early {
            room += pool.outranked_by(rank).map(|holder| holder.amount).sum::<u64>();
        }
        room >= need.amount
    }

    /// The first in line at the pool that keeps a claim waiting, if the claim may not overtake it.
    pub fn barred_by(&self, claim: &Claim) -> Option<&Claim> {
        let need = claim.unmet()?;
        let head = self.claim(self.accounts.pool(need.pool).head()?);
        (head.rank < claim.rank && self.bars(head, claim, need)).then_some(head)
    }

    /// Rules 3 and 5, for the first in line at the pool of one of the claim's needs.
    fn bars(&self, head: &Claim, claim: &Claim, wanted: &Need) -> bool {
        let competes = |need: &Need| {
            need.pool == wanted.pool
                && self.accounts.pool(need.pool).available(head.rank.class)
                    < need.amount.saturating_add(wanted.amount)
        };
        let lacks_only_overtakers = |need: &Need| {
            let pool = self.accounts.pool(need.pool);
            pool.available(head.rank.class).saturating_add(pool.passed(head.rank)) >= need.amount
        };
        head.rank.class != Class::Early
            && (claim.rank.class == Class::Early
                || head.needs.iter().any(competes) && head.needs.iter().all(lacks_only_overtakers))
    }

    fn grant(&mut self, id: ClaimId, firm: bool) {
        let claim = &mut self.claims[id.0 as usize];
        claim.standing = if firm { Standing::Firm } else { Standing::Revocable };
        let rank = claim.rank;
        for at in 0..claim.needs.len() {
            let Need { pool: pool_id, amount, .. } = self.claim(id).needs[at];
            let pool = self.accounts.pool(pool_id);
            let overtakes = rank.class != Class::Early && !pool.is_clear_for(rank.class);
            let head = overtakes.then(|| pool.head()).flatten().map(|head| self.claim(head).rank);
            while self.accounts.pool(pool_id).available(Class::Early) < amount {
                let victim = self.accounts.pool(pool_id).victim_of(rank).expect("the claim fits");
                self.withdraw(victim);
                self.enqueue(victim, pool_id);
                self.changed.push(self.claim(victim).owner);
            }
            let (pool, need) = (self.accounts.pool_mut(pool_id), &mut self.claims[id.0 as usize].needs[at]);
            need.ticket = head.filter(|&head| head < rank).map_or(0, |head| pool.overtake(head, amount));
            pool.held[if firm { Class::Urgent } else { rank.class } as usize] += amount;
            if !firm {
                need.place = pool.revocable[rank.class as usize].push(Holder {
                    claim: id,
                    priority: rank.priority,
                    amount,
                });
            }
        }
    }

    fn withdraw(&mut self, id: ClaimId) {
        let claim = &self.claims[id.0 as usize];
        if claim.is_held() {
            let revocable = claim.standing == Standing::Revocable;
            for need in &claim.needs {
                let pool = self.accounts.pool_mut(need.pool);
                pool.held[if revocable { claim.rank.class } else { Class::Urgent } as usize] -= need.amount;
                pool.forget_overtaking(need.ticket, need.amount);
                if revocable {
                    pool.revocable[claim.rank.class as usize].remove(need.place);
                }
            }
        } else {
            self.dequeue(id);
        }
        self.touch(id, None);
    }

    /// Has the waiters of a claim's pools looked at again.
    fn touch(&mut self, id: ClaimId, except: Option<PoolId>) {
        let pools = self.claims[id.0 as usize].needs.iter().map(|need| need.pool);
        self.dirty
            .extend(pools.filter(|&pool| Some(pool) != except && self.accounts.pool(pool).has_waiters()));
    }

    fn note_if_barred(&mut self, id: ClaimId, pool: PoolId) {
        let Claim { rank, needs, .. } = self.claim(id);
        let fits =
            |need: &Need| need.pool == pool && need.amount <= self.accounts.pool(pool).available(rank.class);
        if rank.class != Class::Early && needs.iter().any(fits) && !self.barred.contains(&pool) {
            self.barred.push(pool);
        }
    }

    fn enqueue(&mut self, id: ClaimId, refused_by: PoolId) {
        self.note_if_barred(id, refused_by);
        let claim = &mut self.claims[id.0 as usize];
        claim.standing = Standing::Queued(refused_by);
        for need in &claim.needs {
            let shown = if need.pool == refused_by { need.amount.min(HIDDEN - 1) } else { HIDDEN };
            self.accounts.pool_mut(need.pool).queues[claim.rank.class as usize].insert(claim.rank, id, shown);
        }
    }

    fn dequeue(&mut self, id: ClaimId) {
        let claim = &self.claims[id.0 as usize];
        for need in &claim.needs {
            self.accounts.pool_mut(need.pool).queues[claim.rank.class as usize].remove(claim.rank);
        }
    }
}

/// The amount that a claim shows in the queues that are not keeping it waiting.
const HIDDEN: u64 = u64::MAX;
