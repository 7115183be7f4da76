//! Reservations with no claim, for a task that starts at once where nothing has to be weighed against it.

use super::{AccountId, Claim, ClaimId, Class, Ledger, Needs, PoolId, Rank, Resource, Standing};
use crate::task::Task;

/// Amounts of one device's pools. Some may be 0.
pub type Share = [(Resource, u64); 3];

impl Ledger {
    /// Whether the share is free, and no ready task waits for any of its pools.
    #[inline]
    pub fn is_free(&self, account: AccountId, share: &Share) -> bool {
        let account = &self.accounts[account];
        share.iter().all(|&(resource, amount)| {
            let pool = account.pool(resource);
            amount == 0 || pool.available(Class::Early) >= amount && pool.is_clear_for(Class::Ready)
        })
    }

    /// Takes, for good, a share that is free.
    #[inline]
    pub fn take(&mut self, account: AccountId, share: &Share) {
        let account = &mut self.accounts[account];
        for &(resource, amount) in share {
            account.pool_mut(resource).held[Class::Urgent as usize] += amount;
        }
    }

    #[inline]
    pub fn give_back(&mut self, id: AccountId, share: &Share) {
        let account = &mut self.accounts[id];
        for &(resource, amount) in share.iter().filter(|(_, amount)| *amount > 0) {
            let pool = account.pool_mut(resource);
            pool.held[Class::Urgent as usize] -= amount;
            if pool.has_waiters() {
                self.dirty.push(PoolId { account: id, resource });
            }
        }
    }

    /// Makes a firm claim of what was taken, unless that is nothing.
    pub fn assume(&mut self, owner: Task, rank: Rank, needs: Needs) -> Option<ClaimId> {
        let claim = (!needs.is_empty()).then_some(Claim { owner, rank, needs, standing: Standing::Firm })?;
        Some(ClaimId(self.claims.insert(claim) as u32))
    }
}
