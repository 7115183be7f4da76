//! The tasks of a recording, which never change.

use std::cell::UnsafeCell;
use std::ffi::{CString, c_void};
use std::fmt;
use std::mem::MaybeUninit;

use crate::array::{Access, Array};
use crate::error::HostPointer;
use crate::executor::Spawn;
use crate::place::Placement;
use crate::shield;
use crate::sync::{Arc, AtomicU64, Lock};
use crate::task::{Body, DropFn, INLINE_ARG_BYTES, Task};
use crate::tsan;

/// A copy of a small argument, aligned for any type.
#[repr(align(16))]
struct ArgBytes(UnsafeCell<[MaybeUninit<u8>; INLINE_ARG_BYTES]>);

// SAFETY: only the host's functions use the bytes, and a task's are never called twice at once.
unsafe impl Sync for ArgBytes {}

/// A body and its argument, which serves every round.
#[derive(Default)]
pub struct Closure {
    pub body: Option<Body>,
    arg: HostPointer,
    bytes: Option<Box<ArgBytes>>,
    drop: Option<DropFn>,
}

impl Closure {
    pub fn of(spawn: &Spawn) -> Self {
        let bytes = (!spawn.arg_bytes.is_empty()).then(|| {
            let mut bytes = [MaybeUninit::uninit(); INLINE_ARG_BYTES];
            bytes[..spawn.arg_bytes.len()].copy_from_slice(spawn.arg_bytes);
            Box::new(ArgBytes(UnsafeCell::new(bytes)))
        });
        Self { body: spawn.body, arg: HostPointer::new(spawn.arg), bytes, drop: spawn.drop }
    }

    pub fn arg(&self) -> *mut c_void {
        self.bytes.as_ref().map_or(self.arg.get(), |bytes| bytes.0.get().cast())
    }
}

impl Drop for Closure {
    fn drop(&mut self) {
        // SAFETY: the host gave this function for this argument.
        self.drop
            .into_iter()
            .for_each(|drop| tsan::call_host(|| unsafe { shield::call(drop, (self.arg(),)) }));
    }
}

/// Which arrays stand for which recorded ones: pairs of the recorded one and the other, sorted by the first.
#[derive(Clone, Default)]
pub struct Binding(Vec<[Arc<Array>; 2]>);

impl Binding {
    fn find(&self, recorded: &Array) -> Result<usize, usize> {
        self.0.binary_search_by_key(&recorded.identity(), |[recorded, _]| recorded.identity())
    }

    /// The array that stands for a whole recorded one.
    pub fn get(&self, recorded: &Arc<Array>) -> Arc<Array> {
        self.find(recorded).map_or(recorded, |at| &self.0[at][1]).clone()
    }

    pub fn set(&mut self, recorded: &Arc<Array>, array: Arc<Array>) {
        let at = self.find(recorded).inspect(|&at| drop(self.0.remove(at))).unwrap_or_else(|at| at);
        if recorded.identity() != array.identity() {
            self.0.insert(at, [recorded.clone(), array]);
        }
    }

    /// What stands for any part of a recorded array.
    pub fn apply(&self, part: &Arc<Array>) -> Arc<Array> {
        self.find(part).map_or_else(|_| part.clone(), |at| part.same_part_of(&self.0[at][1]))
    }

    /// This one, and then `outer`.
    pub fn within(&self, outer: &Self) -> Self {
        let mut both = outer.clone();
        self.0.iter().for_each(|[recorded, array]| both.set(recorded, outer.get(array)));
        both
    }

    pub fn is(&self, other: &Self) -> bool {
        let identities = |pair: &[Arc<Array>; 2]| [pair[0].identity(), pair[1].identity()];
        self.0.iter().map(identities).eq(other.0.iter().map(identities))
    }
}

/// How often a graph is replayed.
#[derive(Clone)]
pub struct Repeat {
    pub rounds: u64,
    /// One byte, which ends the run early if it is set after a round.
    pub until: Option<Arc<Array>>,
}

/// A run that was spawned in a recording.
pub struct Nested {
    pub recording: Arc<Recording>,
    pub binding: Binding,
    pub repeat: Repeat,
}

#[derive(Default)]
pub struct RecordedTask {
    pub closure: Closure,
    pub name: CString,
    pub priority: i32,
    /// The earlier tasks that it names as dependencies.
    pub after: Vec<u32>,
    /// All are of managed arrays, and read, write, commute or reduce.
    pub accesses: Vec<Access>,
    pub placement: Option<Arc<Placement>>,
    pub is_capturable: bool,
    pub nested: Option<Box<Nested>>,
}

#[derive(Default)]
pub struct Recording {
    pub name: CString,
    pub tasks: Vec<RecordedTask>,
    /// The tasks from outside that some of them depend on.
    pub dependencies: Vec<u64>,
    /// Those that are nested in it at any depth, each once.
    pub nested: Vec<Arc<Recording>>,
    pub depth: usize,
    /// What the next run that calls its bodies must wait for, however that ends.
    pub earlier_runs: Lock<Vec<Task>>,
    /// How often the host has asked for its work to be captured again.
    pub refreshes: AtomicU64,
}

impl Recording {
    pub fn with_nested(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::once(self).chain(&self.nested)
    }

    /// What messages call one of its tasks.
    pub fn label(&self, task: u32) -> String {
        match self.tasks[task as usize].name.to_string_lossy() {
            name if name.is_empty() => format!("recorded task {task}"),
            name => format!("task '{name}'"),
        }
    }
}

impl fmt::Display for Recording {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.name.to_string_lossy() {
            name if name.is_empty() => f.write_str("the graph"),
            name => write!(f, "graph '{name}'"),
        }
    }
}
