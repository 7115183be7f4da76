//! Task spaces: tasks by integer key, where naming a key creates its task.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::barrier::Barrier;
use crate::error::{Result, ensure};
use crate::executor::{self, Deadline};
use crate::sync::{Arc, Lock};
use crate::task::{Task, expect_bytes};

/// Most programs use their keys in runs, so the handles of this many neighbouring keys share an entry of the map.
const PAGE_KEYS: usize = 8;

/// New tasks go to the barrier so many at a time, unless somebody waits for it.
const BARRIER_BATCH: usize = 64;

pub struct Space {
    /// The length of its name and a bracket.
    prefix: usize,
    tasks: Lock<Tasks>,
    barrier: Arc<Barrier>,
}

#[derive(Default)]
struct Tasks {
    /// Page after page. 0 is no task.
    handles: Vec<u64>,
    /// Where the page of the keys with these upper bits starts.
    pages: FxHashMap<i64, usize>,
    last_page: Option<(i64, usize)>,
    /// The name of the task that was created last, or just its prefix.
    text: Vec<u8>,
    /// Those that the barrier does not have yet.
    new: SmallVec<[Task; BARRIER_BATCH]>,
    num_waiters: usize,
}

impl Tasks {
    #[inline(never)]
    fn find_page(&mut self, number: i64) -> Result<usize> {
        if self.pages.len() == self.pages.capacity() || self.handles.len() == self.handles.capacity() {
            expect_bytes(4 * size_of_val(&self.handles[..]))?;
            let has_room = self.pages.try_reserve(1).and(self.handles.try_reserve(PAGE_KEYS)).is_ok();
            ensure!(has_room, OutOfResources, "out of memory for the keys of a task space");
        }
        let start = *self.pages.entry(number).or_insert_with(|| {
            self.handles.extend([0; PAGE_KEYS]);
            self.handles.len() - PAGE_KEYS
        });
        self.last_page = Some((number, start));
        Ok(start)
    }
}

impl Space {
    pub fn new(name: &[u8]) -> Self {
        let name = if name.is_empty() { b"space" } else { name };
        let barrier = Barrier::new(format!("task space '{}'", String::from_utf8_lossy(name)));
        let tasks = Tasks { text: [name, b"["].concat(), ..Tasks::default() };
        Self { prefix: tasks.text.len(), tasks: Lock::new(tasks), barrier }
    }

    /// The task at `key`, which is created, unspawned, if there is none.
    #[inline]
    pub fn task(&self, key: i64) -> Result<Task> {
        let (mut tasks, number) = (self.tasks.lock(), key >> PAGE_KEYS.ilog2());
        let page = match tasks.last_page {
            Some((last, start)) if last == number => start,
            _ => tasks.find_page(number)?,
        };
        let at = page + key as usize % PAGE_KEYS;
        if tasks.handles[at] == 0 {
            tasks.handles[at] = self.create(key, &mut tasks)?.raw();
        }
        Ok(Task::from_raw(tasks.handles[at]))
    }

    #[inline]
    fn create(&self, key: i64, tasks: &mut Tasks) -> Result<Task> {
        expect_bytes(self.prefix)?;
        let name = &mut tasks.text;
        name.truncate(self.prefix);
        name.extend_from_slice(itoa::Buffer::new().format(key).as_bytes());
        name.push(b']');
        let task = executor::create_named(name)?;
        tasks.new.push(task);
        if tasks.new.len() == BARRIER_BATCH || tasks.num_waiters > 0 {
            self.fill_barrier(tasks).inspect_err(|_| drop(tasks.new.pop().map(executor::release)))?;
        }
        Ok(task)
    }

    #[inline(never)]
    fn fill_barrier(&self, tasks: &mut Tasks) -> Result<()> {
        if !tasks.new.is_empty() {
            self.barrier.add_tasks(&tasks.new)?;
            tasks.new.clear();
        }
        Ok(())
    }

    /// Waits for every task that has been named.
    pub fn wait(&self, deadline: Deadline) -> Result<()> {
        let mut tasks = self.tasks.lock();
        self.fill_barrier(&mut tasks)?;
        tasks.num_waiters += 1;
        drop(tasks);
        let outcome = self.barrier.wait(deadline);
        self.tasks.lock().num_waiters -= 1;
        outcome
    }

    /// Releases every task, which fails the dependents of those never spawned.
    pub fn release_tasks(&self) {
        let mut tasks = self.tasks.lock();
        let handles = std::mem::take(&mut tasks.handles);
        (tasks.pages, tasks.last_page) = Default::default();
        drop(tasks);
        for raw in handles.into_iter().filter(|&raw| raw != 0) {
            // An error says that the host has released the task already.
            let _ = executor::release(Task::from_raw(raw));
        }
    }
}
