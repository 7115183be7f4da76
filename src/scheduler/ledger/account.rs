//! The pools and the load of each device.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::Weak;

use slab::Slab;

use super::pool::Pool;
use super::{PoolId, Resource};
use crate::device::Device;
use crate::sync::Arc;
use crate::tuning::TASKS_IN_FLIGHT;

/// Good for as long as the device exists.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct AccountId(u32);

pub struct Account {
    device: Weak<Device>,
    pools: [Pool; 4],
    /// Tasks mapped to the device, and one more for each of their arrays that is still to be moved.
    pub load: u64,
    pub tasks: u64,
}

impl Account {
    pub fn device(&self) -> Option<Arc<Device>> {
        self.device.upgrade()
    }

    pub(super) fn pool(&self, resource: Resource) -> &Pool {
        &self.pools[resource as usize]
    }

    pub(super) fn pool_mut(&mut self, resource: Resource) -> &mut Pool {
        &mut self.pools[resource as usize]
    }

    pub fn held(&self, resource: Resource) -> u64 {
        self.pools[resource as usize].total_held()
    }

    pub fn capacity(&self, resource: Resource) -> u64 {
        self.pools[resource as usize].capacity
    }
}

#[derive(Default)]
pub struct Accounts {
    all: Slab<Account>,
    by_serial: BTreeMap<u64, AccountId>,
    pub total_load: u64,
}

impl Accounts {
    #[inline]
    pub fn add_task(&mut self, id: AccountId, load: u64) {
        let account = &mut self[id];
        (account.load, account.tasks) = (account.load + load, account.tasks + 1);
        self.total_load += load;
    }

    #[inline]
    pub fn remove_task(&mut self, id: AccountId, load: u64) {
        let account = &mut self[id];
        (account.load, account.tasks) = (account.load - load, account.tasks - 1);
        self.total_load -= load;
    }

    pub fn find(&self, device: &Device) -> Option<AccountId> {
        self.by_serial.get(&device.serial()).copied()
    }

    pub fn get(&self, device: &Device) -> Option<&Account> {
        self.find(device).map(|id| &self[id])
    }

    pub fn open(&mut self, device: &Arc<Device>) -> AccountId {
        self.find(device).unwrap_or_else(|| self.add(device))
    }

    #[cold]
    fn add(&mut self, device: &Arc<Device>) -> AccountId {
        if self.all.len() == self.all.capacity() {
            self.all.retain(|_, account| account.device.strong_count() > 0);
            self.by_serial.retain(|_, id| self.all.contains(id.0 as usize));
        }
        let capacity = device.capacity();
        let pools =
            [capacity.memory_bytes, capacity.vcus, capacity.copy_engines, TASKS_IN_FLIGHT].map(Pool::new);
        let id = self.all.insert(Account { device: Arc::downgrade(device), pools, load: 0, tasks: 0 });
        *self.by_serial.entry(device.serial()).or_insert(AccountId(id as u32))
    }

    /// The pools of one resource that have waiters.
    pub(super) fn waited_for(&self, resource: Resource) -> impl Iterator<Item = PoolId> {
        let pools = self.all.iter().map(move |(id, _)| PoolId { account: AccountId(id as u32), resource });
        pools.filter(|&id| self.pool(id).has_waiters())
    }

    pub(super) fn pool(&self, id: PoolId) -> &Pool {
        self[id.account].pool(id.resource)
    }

    pub(super) fn pool_mut(&mut self, id: PoolId) -> &mut Pool {
        self[id.account].pool_mut(id.resource)
    }
}

impl Index<AccountId> for Accounts {
    type Output = Account;

    fn index(&self, id: AccountId) -> &Account {
        &self.all[id.0 as usize]
    }
}

impl IndexMut<AccountId> for Accounts {
    fn index_mut(&mut self, id: AccountId) -> &mut Account {
        &mut self.all[id.0 as usize]
    }
}
