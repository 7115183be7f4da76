//! What a sequence of recorded tasks does with its arrays: the edges that follow, and what it all amounts to.

use rustc_hash::FxHashMap;

use super::layout::{Layout, MAX_RANK, Packing, Span};
use super::managed::Managed;
use super::mode::Mode;
use super::need::{NO_NEED, Use};
use super::ranges::Ranges;
use super::uses::Uses;
use super::view::{Access, Array};
use crate::error::{Result, ensure};
use crate::sync::Arc;

impl Array {
    pub(super) fn recorded(&self) -> &Arc<Managed> {
        self.managed().expect("a recording has only managed arrays")
    }

    /// The same for an array and all its parts, as long as one of them lives.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(self.recorded()).addr()
    }

    /// The same for all views of these very elements.
    pub fn tile_identity(&self) -> (usize, u64, u64) {
        (self.identity(), self.span().start, self.span().end)
    }

    /// Whether some of its elements have never been written, by the tasks that have been spawned so far.
    pub fn has_blanks(&self) -> bool {
        self.span().len() > 0 && self.recorded().lock().order.blanks(self.span()).next().is_some()
    }

    /// Refuses unless both are whole managed arrays whose elements lie alike.
    pub fn check_can_replace(&self, other: &Self) -> Result<()> {
        let [own, others] = [self.require_data("bind")?, other.require_data("bind")?];
        for (array, whole) in [(self, own), (other, others)] {
            ensure!(
                array.span() == whole.span(),
                InvalidArgument,
                "cannot bind a part of {array}; bind the whole"
            );
        }
        let form = |array: &Managed| {
            let shape = array.layout.shape_of(array.span(), Packing::ORIGINAL);
            (
                array.layout.is_untyped(),
                shape.number,
                shape.element_size,
                shape.rank,
                shape.extents,
                shape.strides,
            )
        };
        ensure!(
            form(own) == form(others),
            InvalidArgument,
            "{self} cannot stand for {other}: they differ in their elements, extents or strides"
        );
        Ok(())
    }

    /// The same elements of an array that [can replace](Self::check_can_replace) its whole.
    pub fn same_part_of(&self, other: &Self) -> Arc<Self> {
        other.part(self.span())
    }
}

/// A value for each element of some arrays.
pub(super) struct Elements<T> {
    places: FxHashMap<usize, usize>,
    arrays: Vec<(Arc<Array>, Ranges<T>)>,
}

impl<T> Default for Elements<T> {
    fn default() -> Self {
        Self { places: FxHashMap::default(), arrays: Vec::new() }
    }
}

impl<T: Clone + Default> Elements<T> {
    pub fn arrays(&self) -> &[(Arc<Array>, Ranges<T>)] {
        &self.arrays
    }

    pub fn update(&mut self, array: &Arc<Array>, visit: impl FnMut(Span, &mut T)) {
        if array.span().len() == 0 {
            return;
        }
        let place = *self.places.entry(array.identity()).or_insert_with(|| {
            self.arrays.push((array.clone(), Ranges::new(&array.recorded().layout, T::default())));
            self.arrays.len() - 1
        });
        self.arrays[place].1.update(array.span(), 0, visit);
    }
}

#[derive(Clone, Default)]
struct Users {
    writer: Option<u32>,
    readers: Vec<u32>,
    /// It is read before it is written.
    is_input: bool,
}

/// The uses of arrays by tasks that are known by their numbers. All modes are [basic](Mode::is_basic).
#[derive(Default)]
pub struct Footprint(Elements<Users>);

impl Footprint {
    /// Adds the next task, and gives the earlier ones that it must wait for to `after`.
    pub fn add(&mut self, task: u32, accesses: &[Access], after: &mut Vec<u32>) {
        for Access { array, mode, .. } in accesses {
            self.0.update(array, |_, users| {
                users.is_input |= mode.reads() && users.writer.is_none();
                match mode.writes() && !users.readers.is_empty() {
                    true => after.extend(&users.readers),
                    false => after.extend(users.writer),
                }
            });
        }
        for Access { array, .. } in accesses.iter().filter(|access| !access.mode.writes()) {
            self.0.update(array, |_, users| users.readers.push(task));
        }
        for Access { array, .. } in accesses.iter().filter(|access| access.mode.writes()) {
            self.0.update(array, |_, users| (users.writer, users.readers) = (Some(task), Vec::new()));
        }
    }

    /// Those of one task that would have the same place in the order of each element as all of them together.
    pub fn accesses(&self) -> Vec<Access> {
        let mut accesses = Vec::new();
        for (array, users) in &self.0.arrays {
            let mode = |users: &Users| match (users.is_input, users.writer.is_some()) {
                (true, true) => Some(Mode::InOut),
                (true, false) => Some(Mode::In),
                (false, true) => Some(Mode::Out),
                (false, false) => None,
            };
            let used =
                users.view(users.layout().whole(), 0).filter_map(|(span, users)| Some((span, mode(users)?)));
            let mut tiles: Vec<_> = used.collect();
            users.layout().coalesce(&mut tiles);
            accesses.extend(tiles.into_iter().map(|(span, mode)| Access {
                array: array.part(span),
                mode,
                slot: 0,
            }));
        }
        accesses
    }
}

/// The few accesses of one task that does the work of many on one device. Each of theirs lies within one of these.
///
/// `tasks` are in an order in which they can run.
pub fn cover<'a>(tasks: impl Iterator<Item = &'a [Access]>) -> Vec<Access> {
    let mut written = Elements::<bool>::default();
    // By array: what has to be fetched, and what is written.
    let mut spans = FxHashMap::<usize, [Vec<Span>; 2]>::default();
    for accesses in tasks {
        let with_data = || accesses.iter().filter(|access| access.array.bytes() > 0);
        for Access { array, mode, .. } in with_data() {
            let mut is_written = true;
            written.update(array, |_, element| is_written &= *element);
            let [inputs, outputs] = spans.entry(array.identity()).or_default();
            inputs.extend((mode.reads() && !is_written).then(|| array.span()));
            outputs.extend((mode.writes() || is_written).then(|| array.span()));
        }
        with_data()
            .filter(|it| it.mode.writes())
            .for_each(|it| written.update(&it.array, |_, it| *it = true));
    }
    let mut accesses = Vec::new();
    for (array, _) in &written.arrays {
        let merged = spans.remove(&array.identity()).unwrap_or_default();
        let [inputs, outputs] = merged.map(|spans| merge(&array.recorded().layout, spans));
        let has = |spans: &[Span], span: &Span| spans.binary_search_by_key(&ends(span), ends).is_ok();
        let reads =
            inputs.iter().map(|span| (span, if has(&outputs, span) { Mode::InOut } else { Mode::In }));
        let writes = outputs.iter().filter(|span| !has(&inputs, span)).map(|span| (span, Mode::Out));
        accesses.extend(reads.chain(writes).map(|(&span, mode)| Access {
            array: array.part(span),
            mode,
            slot: 0,
        }));
    }
    accesses
}

fn ends(span: &Span) -> (u64, u64) {
    (span.start, span.end)
}

/// Joins the tiles that touch or overlap, wherever they make a tile in which each keeps its alignment. Sorts them.
pub(super) fn merge(layout: &Layout, mut spans: Vec<Span>) -> Vec<Span> {
    for axis in 0..if layout.is_line() { 1 } else { MAX_RANK } {
        let across = |span: Span| {
            let mut bounds = layout.bounds(span);
            (bounds.start[axis], bounds.end[axis]) = (0, 0);
            (bounds.start, bounds.end)
        };
        spans.sort_by_cached_key(|&span| (across(span), ends(&span)));
        spans.dedup_by(|next, kept| {
            let joins = across(*next) == across(*kept)
                && layout.bounds(*next).start[axis] <= layout.bounds(*kept).end[axis]
                && layout.alignment(*next) <= layout.alignment(*kept);
            kept.end = if joins { kept.end.max(next.end) } else { kept.end };
            joins
        });
    }
    spans.sort_unstable_by_key(ends);
    spans
}

/// Where the accesses of a running task are. While that stays the same, so do the addresses in its work.
#[derive(Default, PartialEq)]
pub struct Positions(Vec<(usize, Packing)>);

/// Finds the accesses of many tasks within those of the running task that [covers](cover) them.
pub struct Covering {
    uses: Uses,
    /// The uses of each array in each slot, in the order of their starts.
    of_array: FxHashMap<(usize, u32), Vec<usize>>,
}

impl Covering {
    pub fn new(uses: Uses) -> Self {
        let mut of_array = FxHashMap::<_, Vec<_>>::default();
        for (index, one) in uses.all.iter().enumerate() {
            of_array.entry((Arc::as_ptr(one.array()).addr(), one.slot.into())).or_default().push(index);
        }
        of_array.values_mut().for_each(|own| own.sort_unstable_by_key(|&index| uses.all[index].span.start));
        Self { uses, of_array }
    }

    /// Uses that can be [located](Uses::locate) for as long as the covering task has its pins.
    pub fn uses_of(&self, accesses: &[Access], slot: u32) -> Uses {
        let mut own = Uses::on_host(accesses);
        for (one, access) in own.all.iter_mut().zip(accesses).filter(|(_, access)| access.array.bytes() > 0) {
            let layout = &access.array.recorded().layout;
            let others = &self.of_array[&(access.array.identity(), slot)];
            let earlier = others.partition_point(|&index| self.uses.all[index].span.start <= one.span.start);
            let mut others = others[..earlier].iter().rev().map(|&index| &self.uses.all[index]);
            let outer = others.find(|outer| layout.contains(outer.span, one.span)).expect("it is covered");
            one.need = own.needs.len() as u32;
            own.needs.push(self.uses.needs[outer.need as usize].clone());
        }
        own
    }
}

impl Uses {
    /// Uses in the host's memory. Someone else sees to it that the data is there.
    pub fn on_host(accesses: &[Access]) -> Self {
        let one = |Access { array, mode, .. }: &Access| Use {
            array: array.managed().cloned(),
            span: array.span(),
            mode: *mode,
            slot: 0,
            need: NO_NEED,
        };
        let mut uses = Self::default();
        uses.all.extend(accesses.iter().map(one));
        uses
    }

    /// What a task with these accesses would take of a device that has memory of its own.
    pub fn bytes_for(accesses: &[Access]) -> u64 {
        let mut uses = Self::on_host(accesses);
        uses.plan_without_hints();
        uses.total_bytes()
    }

    fn each_position(&self) -> impl Iterator<Item = (usize, Packing)> {
        let locations = (0..self.all.len()).filter_map(|index| self.locate(index));
        locations.map(|it| (it.address, it.need.map_or(Packing::ORIGINAL, |need| need.packing)))
    }

    pub fn positions(&self) -> Positions {
        Positions(self.each_position().collect())
    }

    pub fn are_at(&self, positions: &Positions) -> bool {
        self.each_position().eq(positions.0.iter().copied())
    }
}

impl Access {
    /// Whether it writes all the elements of `array`.
    pub fn writes_all_of(&self, array: &Array) -> bool {
        self.mode.writes()
            && self.array.identity() == array.identity()
            && array.recorded().layout.contains(self.array.span(), array.span())
    }
}
