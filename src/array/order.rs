//! The order of the uses of one managed array, from which edges follow.
//!
//! Each element has its last writer and the readers since. A spawn [asks](Order::infer) what the task must wait for,
//! and [enters](Order::enter) the task once it has been accepted, so a refused spawn changes nothing.
//!
//! Many readers of what many tasks wrote would need an edge for each pair. They form a [`Gather`] instead,
//! with one join point before them and one after.

use std::fmt::Display;

use super::layout::{Layout, Span};
use super::mode::Mode;
use super::ranges::{Hint, Ranges};
use super::users::{Dependencies, Readers, Tasks, Users};
use crate::error::Result;
use crate::sync::Arc;
use crate::task::Task;

/// A read of more segments than this starts a gather.
const MANY_SEGMENTS: usize = 32;
const MAX_GATHERS: usize = 4;

/// The readers of one span of many segments, from the second on, for as long as nobody writes any of it.
struct Gather {
    span: Span,
    /// What each of them waits for. Worked out for the first that needs it.
    writers: Option<Tasks>,
    readers: Readers,
}

/// What the order needs of an array or a slice.
pub trait Hinted: Display {
    /// Where its first segment was last found. It changes under the array's lock.
    fn order_hint(&self) -> Hint;
    fn set_order_hint(&self, hint: Hint);
    /// How many views of the array there are.
    fn num_slices(&self) -> usize;
}

pub struct Order {
    users: Ranges<Users>,
    gathers: Vec<Gather>,
}

impl Order {
    pub fn new(layout: &Arc<Layout>, is_written: bool) -> Self {
        Self { users: Ranges::new(layout, Users::new(None, !is_written)), gathers: Vec::new() }
    }

    /// Cuts the segments for `span`, and returns the hint for it. The array has this many `slices`.
    pub fn locate(&mut self, span: Span, hint: Hint, slices: impl FnOnce() -> usize) -> Hint {
        self.users.tidy(slices, Users::simplify);
        self.users.locate(span, hint)
    }

    /// The users of a span that is one segment, with no gather to mind.
    #[inline(always)]
    fn simple(&mut self, span: Span, hint: Hint) -> Option<&mut Users> {
        self.users.exact(span, hint).filter(|_| self.gathers.is_empty())
    }

    /// Adds what a use of `view` must wait for. Returns bytes that it reads and that have never been written, if there
    /// are any.
    #[inline(always)]
    pub fn infer(
        &mut self,
        view: &impl Hinted,
        span: Span,
        mode: Mode,
        found: &mut Dependencies,
    ) -> Result<Option<Span>> {
        match self.simple(span, view.order_hint()) {
            Some(users) => Ok(users.precede(mode, found).then_some(span)),
            None => self.infer_from_segments(view, span, mode, found),
        }
    }

    #[inline(never)]
    fn infer_from_segments(
        &mut self,
        view: &impl Hinted,
        span: Span,
        mode: Mode,
        found: &mut Dependencies,
    ) -> Result<Option<Span>> {
        let (hint, mut blank) = (self.locate(span, view.order_hint(), || view.num_slices()), None);
        view.set_order_hint(hint);
        if self.gathers.is_empty() || !self.infer_from_gathers(span, mode, view, found)? {
            self.users.update(span, hint, |part, users| {
                if users.precede(mode, found) {
                    blank.get_or_insert(part);
                }
            });
        }
        Ok(blank)
    }

    /// True if the use joins a gather.
    fn infer_from_gathers(
        &mut self,
        span: Span,
        mode: Mode,
        array: &dyn Display,
        found: &mut Dependencies,
    ) -> Result<bool> {
        if mode.writes() {
            return self.close_gathers(span, array).map(|()| false);
        }
        let Some(gather) = self.gathers.iter_mut().find(|gather| gather.span == span) else {
            return Ok(false);
        };
        if gather.writers.is_none() {
            let writers = Dependencies::of(self.users.view(span, 0).filter_map(|(_, users)| users.writer()));
            gather.writers = Some(writers.bundled(|| format!("the writers of {array}"))?);
        }
        gather.writers.iter().flatten().for_each(|&writer| found.add(writer));
        Ok(true)
    }

    /// Moves the readers of the gathers that overlap `span` to their segments, where a writer finds them.
    pub fn close_gathers(&mut self, span: Span, array: &dyn Display) -> Result<()> {
        while let Some(at) =
            self.gathers.iter().position(|gather| self.users.layout().overlap(gather.span, span))
        {
            let readers = Dependencies::of(self.gathers[at].readers.iter());
            for reader in readers.bundled(|| format!("the readers of {array}"))? {
                self.users.update(self.gathers[at].span, 0, |_, users| users.readers.add(reader));
            }
            self.gathers.swap_remove(at);
        }
        Ok(())
    }

    /// Makes a task that cannot run yet the last user. No gather with other readers overlaps what it writes.
    #[inline(always)]
    pub fn enter(&mut self, task: Task, (span, hint): (Span, Hint), mode: Mode) {
        match self.simple(span, hint) {
            Some(users) => users.add(task, mode),
            None => self.enter_segments(task, (span, hint), mode),
        }
    }

    #[inline(never)]
    fn enter_segments(&mut self, task: Task, (span, hint): (Span, Hint), mode: Mode) {
        if !self.gathers.is_empty() && self.enter_gathers(task, span, mode) {
            return;
        } else if mode.writes() {
            return self.users.overwrite(span, hint, |users| users.add(task, mode));
        }
        let mut segments = 0;
        self.users.update(span, hint, |_, users| {
            users.readers.add(task);
            segments += 1;
        });
        if segments > MANY_SEGMENTS {
            self.open_gather(span);
        }
    }

    fn enter_gathers(&mut self, task: Task, span: Span, mode: Mode) -> bool {
        self.gathers.retain(|gather| !(mode.writes() && self.users.layout().overlap(gather.span, span)));
        let own = self.gathers.iter_mut().find(|gather| gather.span == span);
        own.map(|gather| gather.readers.add(task)).is_some()
    }

    #[inline(never)]
    fn open_gather(&mut self, span: Span) {
        if self.gathers.len() == MAX_GATHERS {
            self.gathers.retain(|gather| !gather.readers.can_be_forgotten());
        }
        if self.gathers.len() < MAX_GATHERS && self.blanks(span).next().is_none() {
            self.gathers.push(Gather { span, writers: None, readers: Readers::default() });
        }
    }

    /// Makes one task, or none, stand for all that have used `span`, and have written it last.
    pub fn set_writer(&mut self, writer: Option<Task>, span: Span) {
        self.gathers.retain(|gather| !self.users.layout().overlap(gather.span, span));
        self.users.update(span, 0, |_, users| *users = Users::new(writer, false));
    }

    /// Adds a reader that, unlike the others, does not pass on the failure of the last writer.
    pub fn add_stand_in(&mut self, reader: Task, span: Span) {
        self.users.update(span, 0, |_, users| {
            users.writer().into_iter().chain([reader]).for_each(|task| users.readers.add(task));
        });
    }

    /// Has a join point stand for the readers of `span` where they are many, since many tasks may have to wait for them.
    pub fn bundle_readers(&mut self, span: Span, array: &dyn Display) -> Result<()> {
        self.close_gathers(span, array)?;
        let crowded = self.users.view(span, 0).filter(|(_, users)| users.readers.are_many());
        let crowded: Vec<_> =
            crowded.map(|(part, users)| (part, Dependencies::of(users.readers.iter()))).collect();
        for (part, readers) in crowded {
            let bundle = readers.bundled(|| format!("the readers of {array}"))?;
            self.users.update(part, 0, |_, users| {
                users.readers = Readers::default();
                bundle.iter().for_each(|&reader| users.readers.add(reader));
            });
        }
        Ok(())
    }

    pub fn make_blank(&mut self, span: Span) {
        self.users.update(span, 0, |_, users| users.is_blank = true);
    }

    /// The parts of `span` that have no contents.
    pub fn blanks(&self, span: Span) -> impl Iterator<Item = Span> {
        self.users.view(span, 0).filter(|(_, users)| users.is_blank).map(|(part, _)| part)
    }

    /// Visits the last writers of `span`, or what stands for them once a reader has asked.
    #[inline]
    pub fn visit_inputs(&self, (span, hint): (Span, Hint), visit: impl FnMut(Task)) {
        match self
            .gathers
            .iter()
            .find(|gather| gather.span == span)
            .and_then(|gather| gather.writers.as_ref())
        {
            Some(writers) => writers.iter().copied().for_each(visit),
            None => self.writers(span, hint).for_each(visit),
        }
    }

    #[inline]
    pub fn writers(&self, span: Span, hint: Hint) -> impl Iterator<Item = Task> {
        self.users.view(span, hint).filter_map(|(_, users)| users.writer())
    }

    /// Without those of gathers.
    pub fn readers(&self, span: Span) -> impl Iterator<Item = Task> {
        self.users.view(span, 0).flat_map(|(_, users)| users.readers.iter())
    }
}
