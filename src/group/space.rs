//! Task spaces: tasks by integer key, where naming a key creates its task.

use std::collections::HashMap;
use std::io::Write;

use super::Barrier;
use crate::error::{Result, error};
use crate::executor::{self, Deadline};
use crate::sync::{Arc, Lock};
use crate::task::{Task, expect_bytes};

pub struct Space {
    name: Vec<u8>,
    tasks: Lock<HashMap<i64, Task>>,
    barrier: Arc<Barrier>,
}

impl Space {
    pub fn new(name: &[u8]) -> Self {
        let name = if name.is_empty() { b"space" } else { name };
        let barrier = Barrier::new(format!("task space '{}'", String::from_utf8_lossy(name)));
        Self { name: name.to_vec(), tasks: Lock::default(), barrier }
    }

    /// The task at `key`, which is created, unspawned, if there is none.
    pub fn task(&self, key: i64) -> Result<Task> {
        let mut tasks = self.tasks.lock();
        if let Some(&task) = tasks.get(&key) {
            return Ok(task);
        }
        let growth =
            if tasks.len() == tasks.capacity() { 4 * size_of::<(i64, Task)>() * tasks.len() } else { 0 };
        expect_bytes(growth + self.name.len())?;
        tasks
            .try_reserve(1)
            .map_err(|_| error!(OutOfResources, "out of memory for key {key} of a task space"))?;
        let task = executor::create()?;
        executor::edit(task, "name", |_, record| {
            record.name.extend_from_slice(&self.name);
            write!(record.name, "[{key}]").expect("a vector takes any bytes");
        })?;
        self.barrier.add_tasks(&[task]).inspect_err(|_| drop(executor::release(task)))?;
        tasks.insert(key, task);
        Ok(task)
    }

    /// Waits for every task that has been named.
    pub fn wait(&self, deadline: Deadline) -> Result<()> {
        self.barrier.wait(deadline)
    }

    /// Releases every task, which fails the dependents of those never spawned.
    pub fn release_tasks(&self) {
        let tasks = std::mem::take(&mut *self.tasks.lock());
        for task in tasks.into_values() {
            // An error says that the host has released the task already.
            let _ = executor::release(task);
        }
    }
}
