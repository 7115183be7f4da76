//! Reductions that have not been combined, and the pools of private copies that they and scratch accesses draw on.
//!
//! The *members* of a reduction are the tasks that reduce exactly one span with one operator, with no other use
//! between them. They have no edges from it. The next other use first has the copies combined, by a writer that waits
//! for the members too. A copy is an array of its own, here of type `A`.

use slab::Slab;

use super::layout::{Layout, Span};
use super::mode::Mode;
use super::operator::Operator;
use super::search::TileIndex;
use super::users::Readers;
use crate::sync::{Arc, Lock};
use crate::sys::thread::this_thread;
use crate::tsan::Key;

/// Who may have a copy next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NextUser {
    /// One task in the memory with this serial. It was last used by this thread.
    One(u64, usize),
    /// All tasks in the memory with this serial, in turns.
    All(u64),
    Nobody,
}

/// It is dropped with no lock held.
pub struct CopyPool<A> {
    pub mode: Mode,
    /// That of each copy.
    pub layout: Arc<Layout>,
    /// None for scratch memory.
    pub operator: Option<Arc<Operator>>,
    copies: Lock<Vec<(NextUser, Arc<A>)>>,
}

impl<A> CopyPool<A> {
    pub fn new(mode: Mode, layout: Layout, operator: Option<Arc<Operator>>) -> Arc<Self> {
        Arc::new(Self { mode, layout: Arc::new(layout), operator, copies: Lock::default() })
    }

    /// An idle copy in the memory with this serial: if it can, the one that this thread's cache has.
    pub fn take(&self, serial: u64) -> Option<Arc<A>> {
        const MOST_SEARCHED: usize = 256;
        let (mut copies, own) = (self.copies.lock(), NextUser::One(serial, this_thread()));
        let at = (copies
            .iter()
            .enumerate()
            .rev()
            .take(MOST_SEARCHED)
            .find(|(_, (next_user, _))| *next_user == own))
        .map(|(at, _)| at)
        .or_else(|| {
            copies
                .iter()
                .rposition(|(next_user, _)| matches!(*next_user, NextUser::One(it, _) if it == serial))
        })?;
        let (_, copy) = copies.swap_remove(at);
        Key::of(&*copy).acquire();
        Some(copy)
    }

    pub fn put(&self, next_user: NextUser, copy: Arc<A>) {
        Key::of(&*copy).release();
        self.copies.lock().push((next_user, copy));
    }

    /// The copy that the tasks in one memory share.
    pub fn shared<E>(&self, serial: u64, make: impl FnOnce() -> Result<Arc<A>, E>) -> Result<Arc<A>, E> {
        let mut copies = self.copies.lock();
        if let Some((_, copy)) = copies.iter().find(|(next_user, _)| *next_user == NextUser::All(serial)) {
            return Ok(copy.clone());
        }
        make().inspect(|copy| copies.push((NextUser::All(serial), copy.clone())))
    }

    pub fn take_all(&self) -> impl Iterator<Item = Arc<A>> + use<A> {
        let copies = std::mem::take(&mut *self.copies.lock());
        copies.into_iter().map(|(_, copy)| copy).inspect(|copy| Key::of(&**copy).acquire())
    }
}

pub struct Reduction<A> {
    pub pool: Arc<CopyPool<A>>,
    pub members: Readers,
}

/// Those of one array, which are disjoint.
pub struct Reductions<A> {
    open: Slab<Reduction<A>>,
    index: TileIndex,
}

impl<A> Default for Reductions<A> {
    fn default() -> Self {
        Self { open: Slab::new(), index: TileIndex::default() }
    }
}

impl<A> Reductions<A> {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// That of exactly this span.
    pub fn get(&self, layout: &Layout, span: Span) -> Option<&Reduction<A>> {
        self.index.get(layout, span).map(|key| &self.open[key as usize])
    }

    pub fn overlapping(&self, layout: &Layout, span: Span) -> impl Iterator<Item = Span> + use<A> {
        self.index.overlapping(layout, span).into_iter().map(|(_, span)| span)
    }

    /// That of this span, which is begun with `pool` if there is none. No other overlaps it.
    pub fn get_or_begin(
        &mut self,
        layout: &Layout,
        span: Span,
        pool: &Arc<CopyPool<A>>,
    ) -> &mut Reduction<A> {
        let key = self.index.get(layout, span).unwrap_or_else(|| {
            let key = self.open.insert(Reduction { pool: pool.clone(), members: Readers::default() }) as u32;
            self.index.insert(layout, span, key);
            key
        });
        &mut self.open[key as usize]
    }

    /// The caller has a reference to its pool.
    pub fn end(&mut self, layout: &Layout, span: Span) {
        if let Some(key) = self.index.get(layout, span) {
            self.index.remove(layout, span);
            self.open.remove(key as usize);
        }
    }
}
