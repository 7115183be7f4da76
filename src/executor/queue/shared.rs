//! The queues that all threads share. Each mirrors enough in one word to be checked without its lock.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::sync::{AtomicBool, AtomicI64, Lock, Ordering::Relaxed};
use crate::task::{Kind, Task};

/// Highest priority first; equal ones in order of arrival, but data tasks last.
#[derive(Default)]
pub struct ByPriority {
    /// Most programs have a few priorities, and each gets a line. The best comes first.
    lines: Vec<Line>,
    /// The first of those that is not empty, or their number.
    first: usize,
    /// The tasks that found no line.
    heap: BinaryHeap<(Key, Reverse<u64>, Task)>,
    arrivals: u64,
    len: usize,
}

/// Twice the priority, and one less for a data task.
type Key = i64;

struct Line {
    key: Key,
    /// With their numbers of arrival.
    tasks: VecDeque<(u64, Task)>,
}

impl ByPriority {
    const MAX_LINES: usize = 8;

    #[inline(always)]
    pub fn push(&mut self, task: Task, priority: impl Into<i64>) {
        let key = 2 * priority.into() - i64::from(task.slot().kind().has(Kind::TRANSFER));
        (self.arrivals, self.len) = (self.arrivals + 1, self.len + 1);
        match self.lines.iter_mut().enumerate().find(|(_, line)| line.key == key) {
            Some((at, line)) => {
                line.tasks.push_back((self.arrivals, task));
                self.first = self.first.min(at);
            }
            None => self.push_with_new_key(task, key),
        }
    }

    #[inline(never)]
    fn push_with_new_key(&mut self, task: Task, key: Key) {
        let mut tasks = VecDeque::new();
        if self.lines.len() == Self::MAX_LINES {
            // While the heap is in use there are many priorities, and a line would serve only this task.
            match self.heap.is_empty().then(|| self.lines.iter().position(|line| line.tasks.is_empty())) {
                Some(Some(unused)) => tasks = self.lines.remove(unused).tasks,
                _ => return self.heap.push((key, Reverse(self.arrivals), task)),
            }
        }
        tasks.push_back((self.arrivals, task));
        self.lines.insert(self.lines.partition_point(|line| line.key > key), Line { key, tasks });
        self.find_first(0);
    }

    #[inline(always)]
    fn find_first(&mut self, from: usize) {
        self.first = from + self.lines[from..].iter().take_while(|line| line.tasks.is_empty()).count();
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Task> {
        self.len = self.len.checked_sub(1)?;
        if !self.heap.is_empty() && self.is_heap_first() {
            return self.pop_from_heap();
        }
        let tasks = &mut self.lines[self.first].tasks;
        let (_, task) = tasks.pop_front()?;
        if tasks.is_empty() {
            self.find_first(self.first + 1);
        }
        Some(task)
    }

    fn is_heap_first(&self) -> bool {
        let line = self.lines.get(self.first).map(|line| (line.key, Reverse(line.tasks[0].0)));
        self.heap.peek().map(|&(key, arrival, _)| (key, arrival)) > line
    }

    #[inline(never)]
    fn pop_from_heap(&mut self) -> Option<Task> {
        self.heap.pop().map(|(.., task)| task)
    }

    /// A guess at the task that will come after so many others.
    #[inline]
    pub fn peek(&self, others: usize) -> Option<Task> {
        self.lines.get(self.first)?.tasks.get(others).map(|&(_, task)| task)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// In no order.
    pub fn tasks(&self) -> impl Iterator<Item = Task> {
        let in_lines = self.lines.iter().flat_map(|line| &line.tasks).map(|&(_, task)| task);
        in_lines.chain(self.heap.iter().map(|&(.., task)| task))
    }

    pub fn retain(&mut self, keep: impl Fn(Task) -> bool) {
        self.lines.iter_mut().for_each(|line| line.tasks.retain(|&(_, task)| keep(task)));
        self.heap.retain(|&(.., task)| keep(task));
        self.len = self.tasks().count();
        self.find_first(0);
    }

    /// The highest priority, or [`NONE`].
    #[inline(always)]
    fn best(&self) -> i64 {
        let priority = |key: Key| (key + 1) >> 1;
        let in_line = self.lines.get(self.first).map_or(NONE, |line| priority(line.key));
        self.heap.peek().map_or(in_line, |&(key, ..)| in_line.max(priority(key)))
    }
}

/// Tasks with a [rank](crate::task::rank) other than 0, and tasks that have yielded.
pub struct Ranked {
    best: AtomicI64,
    tasks: Lock<ByPriority>,
}

const NONE: i64 = i64::MIN;
/// The lowest rank that goes before the tasks with none, and one below all.
pub const URGENT: i64 = 1;
pub const ANY_RANK: i64 = NONE + 1;

impl Default for Ranked {
    fn default() -> Self {
        Self { best: AtomicI64::new(NONE), tasks: Lock::default() }
    }
}

impl Ranked {
    #[inline(always)]
    pub fn push(&self, task: Task, rank: i64) {
        let mut tasks = self.tasks.lock();
        tasks.push(task, rank);
        self.best.store(self.best.load(Relaxed).max(rank), Relaxed);
    }

    /// The best task, if its rank is at least `floor`.
    #[inline]
    pub fn pop(&self, floor: i64) -> Option<Task> {
        if self.reaches(floor) { self.pop_locked(floor) } else { None }
    }

    #[inline(never)]
    fn pop_locked(&self, floor: i64) -> Option<Task> {
        let mut tasks = self.tasks.lock();
        let task = if self.reaches(floor) { tasks.pop() } else { None };
        self.best.store(tasks.best(), Relaxed);
        task
    }

    /// Drops the entries of tasks that have been run out of turn, and returns how many are left.
    pub fn prune(&self) -> usize {
        let mut tasks = self.tasks.lock();
        tasks.retain(Task::is_ready);
        self.best.store(tasks.best(), Relaxed);
        tasks.len()
    }

    #[inline(always)]
    pub fn reaches(&self, floor: i64) -> bool {
        self.best.load(Relaxed) >= floor
    }

    pub fn is_empty(&self) -> bool {
        !self.reaches(ANY_RANK)
    }
}

/// Tasks left behind by workers that block or retire.
///
/// They are taken newest first, as their owner would have taken them. A spare thread thus goes on depth
/// first, and recursion blocks about as many threads as it is deep rather than as it is wide.
#[derive(Default)]
pub struct HandedOver {
    any: AtomicBool,
    tasks: Lock<Vec<Task>>,
}

impl HandedOver {
    #[cold]
    pub fn add(&self, oldest_first: impl IntoIterator<Item = Task>) {
        let mut tasks = self.tasks.lock();
        tasks.extend(oldest_first);
        self.any.store(!tasks.is_empty(), Relaxed);
    }

    #[inline]
    pub fn pop(&self) -> Option<Task> {
        if self.is_empty() {
            return None;
        }
        let mut tasks = self.tasks.lock();
        let task = tasks.pop();
        self.any.store(!tasks.is_empty(), Relaxed);
        task
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.any.load(Relaxed)
    }
}
