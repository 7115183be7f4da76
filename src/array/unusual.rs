//! The part of a spawn for an access that needs more than the order of readers and writers: because of its mode, or
//! because of what else the array is being used for.

use std::slice::Iter;

use super::combination::Combination;
use super::extras::{Extras, Private, SpareExtras};
use super::layout::{Packing, Span};
use super::managed::{Managed, State};
use super::mode::Mode;
use super::need::Use;
use super::operator::Operator;
use super::order::Hinted;
use super::reduction::CopyPool;
use super::users::Dependencies;
use super::view::AccessRef;
use crate::error::{Result, ensure, error};
use crate::sync::Arc;
use crate::task::Task;
use crate::tuning::KEPT_SCRATCH_SHAPES;

/// What follows for a task from the arrays that it uses.
#[derive(Default)]
pub struct Inference {
    pub dependencies: Dependencies,
    /// Some array may have to move, or is not for the library to keep.
    pub needs_planning: bool,
    pub extras: Option<Box<Extras>>,
}

impl Inference {
    fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    #[cold]
    pub(super) fn reads_blank(&mut self, array: &Managed, blank: Span) {
        self.extras().flaw.get_or_insert_with(|| array.never_written(blank));
        self.needs_planning = true;
    }
}

/// Adds what follows from the access that comes after the `earlier` ones of its task.
#[inline(never)]
pub fn infer(
    (access, earlier): (AccessRef, &[Use]),
    (array, state): (&Arc<Managed>, &mut State),
    spare: &mut SpareExtras,
    found: &mut Inference,
) -> Result<()> {
    let (view, span, mode, index) = (access.array, access.array.span(), access.mode, earlier.len());
    array.check_use(state, mode)?;
    if span.len() == 0 {
        return Ok(());
    } else if found.extras.is_none() && (mode.is_private() || mode == Mode::Commute) {
        found.extras = spare.take();
    }
    if mode == Mode::Scratch {
        let pool = scratch_pool(array, state, span, found.extras());
        found.extras().privates.push(Private::new(index, pool));
        return Ok(());
    }
    let own =
        state.reduction(span).filter(|own| mode == Mode::Combine || has_operator(&own.pool, mode, state));
    if own.is_none() {
        ensure!(mode != Mode::Combine, InvalidState, "the reduction of {array} has been combined already");
        state.uncombined(span).for_each(|reduced| found.extras().uncombined.push(view.part(reduced)));
    }
    if mode.reduces() {
        // The same reduction in another slot may be about to begin it.
        let is_twin = |private: &&Private| {
            let other = &earlier[private.index];
            (other.span, other.mode) == (span, mode) && Arc::ptr_eq(other.array(), array)
        };
        let twin = found.extras().privates.iter().find(is_twin).map(|twin| &twin.pool);
        let known = own.map(|own| &own.pool).or(twin).cloned();
        let pool = known.map_or_else(|| reduction_pool(array, state, span, mode), Ok)?;
        found.extras().privates.push(Private::new(index, pool));
        found.extras().ask_for_turns();
        return Ok(());
    }
    own.iter().flat_map(|own| own.members.iter()).for_each(|member| found.dependencies.add(member));

    state.close_unordered(span, mode, array)?;
    if mode == Mode::Commute {
        state.order.bundle_readers(span, array)?;
        found.extras().ask_for_turns();
        found.needs_planning = true;
    }
    match (state.order.infer(&**view, span, mode, &mut found.dependencies)?, mode) {
        (_, Mode::Combine) => found.extras().combination = Combination::of(array, state, span),
        (None, _) | (_, Mode::Prefetch) => {}
        (Some(blank), _) => found.reads_blank(array, blank),
    }
    Ok(())
}

fn has_operator(pool: &CopyPool<Managed>, mode: Mode, state: &State) -> bool {
    let is_current = || pool.operator.as_ref().map(Arc::as_ptr) == state.operator().map(Arc::as_ptr);
    pool.mode == mode && (mode != Mode::Reduce || is_current())
}

fn reduction_pool(array: &Managed, state: &State, span: Span, mode: Mode) -> Result<Arc<CopyPool<Managed>>> {
    let layout = &array.layout;
    let operator = match (mode, layout.number()) {
        (Mode::Reduce, _) => state.operator().cloned().ok_or_else(|| {
            error!(InvalidState, "cannot reduce {array}: it has no operator; call tutti_array_set_reduction")
        })?,
        (_, Some(number)) => Arc::new(Operator::built_in(mode, number, layout.element_size())),
        (_, None) => {
            return Err(error!(
                InvalidArgument,
                "{array} has no sum, minimum or maximum: its shape does not say that its elements are numbers"
            ));
        }
    };
    let (bytes, size) = (layout.bytes(span), operator.identity.len() as u64);
    ensure!(
        bytes.is_multiple_of(size),
        InvalidArgument,
        "cannot reduce {bytes} bytes of {array}: its operator has an element size of {size}"
    );
    Ok(CopyPool::new(mode, layout.of_tile(span, Packing::of(span)), Some(operator)))
}

fn scratch_pool(
    array: &Managed,
    state: &mut State,
    span: Span,
    extras: &mut Extras,
) -> Arc<CopyPool<Managed>> {
    let make = || CopyPool::new(Mode::Scratch, array.layout.of_tile(span, Packing::of(span)), None);
    let pools = &mut state.cold().scratch;
    if pools.len() == KEPT_SCRATCH_SHAPES && !pools.contains_key(&span.len()) {
        extras.retired.extend(pools.drain().map(|(_, pool)| pool));
    }
    pools.entry(span.len()).or_insert_with(make).clone()
}

/// Makes a task that has been accepted a user. `privates` are those of this access and the later ones.
#[inline(never)]
pub fn enter(task: Task, access: AccessRef, state: &mut State, privates: &mut Iter<Private>) {
    let (view, span, mode) = (access.array, access.array.span(), access.mode);
    match mode {
        Mode::Scratch => _ = privates.next(),
        Mode::InMayFail | Mode::Prefetch | Mode::Commute | Mode::Mirror => {
            state.unordered().add(task, span, mode, view.num_slices())
        }
        Mode::Sum | Mode::Min | Mode::Max | Mode::Reduce => {
            state.join_reduction(task, span, &privates.next().expect("a reduction is private").pool);
        }
        Mode::In | Mode::Out | Mode::InOut | Mode::Discard | Mode::Combine => {
            state.order.enter(task, (span, view.order_hint()), mode);
            match mode {
                Mode::Discard => state.order.make_blank(span),
                Mode::Combine => state.end_reduction(span),
                _ => {}
            }
        }
    }
}
