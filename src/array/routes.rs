//! The copies between the devices of one task that does the work of many recorded ones.
//!
//! The task has each element that they write in one slot, its *home*: that of its last writer. Any other slot that uses it
//! has a [mirror](Mode::Mirror). So each round begins and ends with the element valid at home, and has the same copies.

use std::ffi::CStr;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::footprint::{Covering, Elements, merge};
use super::layout::{Packing, Span};
use super::mode::Mode;
use super::view::{Access, Array};
use crate::device::{Device, Operation, Region, Strided, why_no_command};
use crate::error::Result;
use crate::sync::Arc;

/// One copy. Tasks are known by their places in the sequence.
pub struct Route {
    pub array: Arc<Array>,
    pub from: u32,
    pub to: u32,
    pub writer: u32,
    /// Otherwise it brings what the writer left in the round before.
    pub is_of_this_round: bool,
    /// The first task that needs it.
    pub reader: u32,
}

#[derive(Default)]
pub struct Routing {
    /// In the order of their readers.
    pub routes: Vec<Route>,
    /// Pairs of a task and a route that it waits for, sorted.
    pub awaited: Vec<(u32, u32)>,
    /// Those of the one task.
    pub accesses: Vec<Access>,
}

/// A task, and the index of one of its accesses.
type Write = (u32, u32);

#[derive(Clone, Default)]
struct Element {
    last_of_all: Option<Write>,
    last_so_far: Option<Write>,
    is_input: bool,
    /// The slots that have read it since that write, each with the route that brought it there.
    readers: SmallVec<[(u32, Option<u32>); 2]>,
}

impl Routing {
    /// Each task has all its accesses in one slot. They are in an order in which they can run.
    pub fn new(tasks: &[(u32, &[Access])]) -> Self {
        let (mut this, mut elements) = (Self::default(), Elements::<Element>::default());
        let with_data = |task: u32| (0..).zip(tasks[task as usize].1).filter(|(_, it)| it.array.bytes() > 0);
        let writes = |task| with_data(task).filter(|(_, access)| access.mode.writes());
        for task in 0..tasks.len() as u32 {
            for (index, access) in writes(task) {
                elements.update(&access.array, |_, element| element.last_of_all = Some((task, index)));
            }
        }
        let mut mirrors = FxHashMap::<usize, Vec<(u32, Span)>>::default();
        for (task, &(slot, _)) in (0..).zip(tasks) {
            for (_, Access { array, mode, .. }) in with_data(task) {
                mirrors.entry(array.identity()).or_default().push((slot, array.span()));
                if mode.reads() {
                    this.add_read(&mut elements, task, array, |task| tasks[task as usize].0);
                }
            }
            for (index, access) in writes(task) {
                elements.update(&access.array, |_, element| {
                    element.last_so_far = Some((task, index));
                    element.readers.clear();
                });
            }
        }
        this.awaited.sort_unstable();
        this.awaited.dedup();
        for (array, elements) in elements.arrays() {
            let (layout, mut tiles) = (elements.layout(), Vec::new());
            let mut mirrors = mirrors.remove(&array.identity()).unwrap_or_default();
            mirrors.sort_unstable_by_key(|&(slot, _)| slot);
            for of_slot in mirrors.chunk_by(|one, other| one.0 == other.0) {
                let (slot, spans) = (of_slot[0].0, of_slot.iter().map(|&(_, span)| span).collect());
                let own = elements.view(layout.whole(), 0).filter_map(|(span, element)| {
                    let mode = match element.last_of_all {
                        Some((task, _)) if tasks[task as usize].0 != slot => return None,
                        Some(_) if element.is_input => Mode::InOut,
                        Some(_) => Mode::Out,
                        None => element.readers.iter().any(|reader| reader.0 == slot).then_some(Mode::In)?,
                    };
                    Some((span, mode))
                });
                tiles.extend(own);
                layout.coalesce(&mut tiles);
                tiles.extend(merge(layout, spans).into_iter().map(|span| (span, Mode::Mirror)));
                let access = |(span, mode)| Access { array: array.part(span), mode, slot };
                this.accesses.extend(tiles.drain(..).map(access));
            }
        }
        this
    }

    fn add_read(
        &mut self,
        elements: &mut Elements<Element>,
        reader: u32,
        array: &Arc<Array>,
        slot_of: impl Fn(u32) -> u32,
    ) {
        let (to, mut missing) = (slot_of(reader), Vec::new());
        elements.update(array, |span, element| {
            element.is_input |= element.last_so_far.is_none();
            let earlier = element.readers.iter().find(|&&(slot, _)| slot == to);
            match (earlier, element.last_so_far.or(element.last_of_all)) {
                (Some(&(_, route)), _) => self.awaited.extend(route.map(|route| (reader, route))),
                (None, Some(write)) if slot_of(write.0) != to => {
                    missing.push((span, (write, element.last_so_far.is_some())));
                }
                (None, _) => element.readers.push((to, None)),
            }
        });
        // What one access has written lies in one buffer.
        array.recorded().layout.coalesce(&mut missing);
        for (span, ((writer, _), is_of_this_round)) in missing {
            let (array, route) = (array.part(span), self.routes.len() as u32);
            elements.update(&array, |_, element| element.readers.push((to, Some(route))));
            self.awaited.push((reader, route));
            self.routes.push(Route { array, from: slot_of(writer), to, writer, is_of_this_round, reader });
        }
    }
}

impl Route {
    /// Why no command buffer can hold it, if none can. `devices` are by slot.
    pub fn why_no_command(&self, devices: &[Arc<Device>]) -> Option<&'static CStr> {
        let (array, ends) = (self.array.recorded(), [self.to, self.from].map(|slot| &devices[slot as usize]));
        let pattern = array.layout.pattern(self.array.span(), Packing::ORIGINAL, Packing::ORIGINAL);
        why_no_command(ends, &pattern, &array.range)
    }

    /// The commands that do it on `copier`, which is one of its ends.
    pub fn operations(&self, covering: &Covering, copier: &Device) -> Result<Vec<Operation>> {
        let end = |slot| {
            let uses =
                covering.uses_of(&[Access { array: self.array.clone(), mode: Mode::In, slot: 0 }], slot);
            let location = uses.locate(0).expect("it is of a managed array");
            (location.memory(), location.packing())
        };
        let [((to, to_offset, _), to_packing), ((from, from_offset, _), from_packing)] =
            [self.to, self.from].map(end);
        let array = self.array.recorded();
        let pattern = array.layout.pattern(self.array.span(), to_packing, from_packing);
        let ends = (Region::Memory(&to, to_offset), Region::Memory(&from, from_offset));
        Strided::checked(copier, ends, pattern)?.operations(copier, &array.range)
    }
}
