//! Finding the edges of recorded tasks, and sorting them into parts.

use std::ffi::CStr;

use rustc_hash::{FxHashMap, FxHashSet};

use super::recorded::Recording;
use super::sites::{Chooser, Fits, Site};
use super::stages::group_by_stage;
use crate::array::{Access, Footprint, Routing, Uses, cover};
use crate::device::Device;
use crate::executor::Executor;
use crate::place::Amounts;
use crate::sync::Arc;
use crate::tuning::{MAX_TASK_ARRAYS, MAX_TASK_DEVICES};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReplayKind {
    /// Its body is called, with no spawn.
    Called,
    /// Its work is in a command buffer.
    Captured,
    /// It is spawned as an ordinary task.
    Spawned,
    /// It is a run of another graph.
    Nested,
}

/// A recorded task, with one binding of its arrays.
pub struct Node {
    pub accesses: Vec<Access>,
    /// Earlier nodes, in ascending order.
    pub after: Vec<u32>,
    pub kind: ReplayKind,
    /// Empty if it is captured.
    pub why_not_captured: &'static CStr,
    /// Every captured task has one. Without one, a spawned task has its own placement.
    pub site: Option<Site>,
    pub part: u32,
    /// How many of its part's copies it is the first to need.
    pub captured_copies: u32,
    /// Empty unless it needs a copy of what a captured task of another part has written.
    pub why_copies_not_captured: &'static CStr,
    /// If it may not share a part with the tasks of other devices, why. That is empty if no copy would be saved.
    why_apart: Option<&'static CStr>,
}

/// What the task of a captured part has.
#[derive(Default)]
pub struct Resources {
    /// By slot.
    pub devices: Vec<Arc<Device>>,
    /// By slot. The bodies are called one by one, but their work may overlap.
    pub amounts: Vec<Amounts>,
    /// Those of each member: the slot of its device, and that of its arrays. All that use the host's memory share one.
    pub slots: Vec<(u32, u32)>,
    pub routing: Routing,
}

#[derive(Default)]
pub struct Outline {
    pub nodes: Vec<Node>,
    /// The nodes of each part, in ascending order. A part has edges only from earlier ones.
    pub parts: Vec<Vec<u32>>,
    /// By part, and empty unless that is captured.
    pub resources: Vec<Resources>,
    /// Those of a run.
    pub accesses: Vec<Access>,
    pub fits: Fits,
}

impl Node {
    fn captured_on(&self) -> Option<&Site> {
        self.site.as_ref().filter(|_| self.kind == ReplayKind::Captured)
    }
}

impl Outline {
    /// `accesses` are those of each task. If `spawns_all`, no task is called.
    pub fn new(
        executor: &Executor,
        recording: &Recording,
        accesses: Vec<Vec<Access>>,
        spawns_all: bool,
    ) -> Self {
        let (mut nodes, mut chooser) = (Vec::<Node>::new(), Chooser::default());
        let (mut footprint, mut last_runs) = (Footprint::default(), FxHashMap::default());
        for ((index, task), accesses) in (0..).zip(&recording.tasks).zip(accesses) {
            let mut after = task.after.clone();
            footprint.add(index, &accesses, &mut after);
            // Runs of one graph take turns.
            let inner = task.nested.iter().flat_map(|nested| nested.recording.with_nested());
            after.extend(inner.filter_map(|inner| last_runs.insert(Arc::as_ptr(inner), index)));
            after.sort_unstable();
            after.dedup();
            let site = chooser.choose(executor, task, (&accesses, &after));
            let is_join = task.closure.body.is_none() && task.placement.is_none() && accesses.is_empty();
            let nearby = after.iter().rev().find_map(|&earlier| nodes[earlier as usize].captured_on());
            let unplaced = if spawns_all { ReplayKind::Spawned } else { ReplayKind::Called };
            let (kind, why_not_captured, site) = match (site, nearby) {
                _ if task.nested.is_some() => (ReplayKind::Nested, c"it is a run of another graph", None),
                (_, Some(near)) if is_join => {
                    (ReplayKind::Captured, c"", Some(Site { amounts: Amounts::default(), ..near.clone() }))
                }
                _ if is_join => (unplaced, c"it has no body", None),
                (Ok(site), _) if task.is_capturable => (ReplayKind::Captured, c"", Some(site)),
                (Err(why), _) if task.is_capturable => (ReplayKind::Spawned, why, None),
                (site, _) => {
                    let kind = if task.placement.is_some() { ReplayKind::Spawned } else { unplaced };
                    (kind, c"it was not spawned as capturable", site.ok())
                }
            };
            nodes.push(Node {
                accesses,
                after,
                kind,
                why_not_captured,
                site,
                part: 0,
                captured_copies: 0,
                why_copies_not_captured: c"",
                why_apart: None,
            });
        }
        let mut outline =
            Self { nodes, accesses: footprint.accesses(), fits: chooser.fits, ..Self::default() };
        while !outline.find_parts() {}
        outline.explain_copies();
        outline
    }

    /// False if some captured part cannot be, and has been changed so that the next attempt comes further.
    fn find_parts(&mut self) -> bool {
        self.parts = group_by_stage((0..).zip(&self.nodes).map(|(index, node)| {
            let kind = match node.captured_on() {
                Some(site) => (0, node.why_apart.map(|_| site.device.serial())),
                None if node.kind == ReplayKind::Called => (1, None),
                None => (2, Some(index)),
            };
            (kind, &node.after[..])
        }));
        self.resources = self.parts.iter().map(|members| Resources::of(&self.nodes, members)).collect();
        let mut are_sound = true;
        for ((part, members), resources) in (0..).zip(&self.parts).zip(&self.resources) {
            let objections = resources.objections(&mut self.fits);
            are_sound &= objections.iter().all(Option::is_none);
            members.iter().for_each(|&member| self.nodes[member as usize].part = part);
            for (&member, &(slot, _)) in members.iter().zip(&resources.slots) {
                match (&mut self.nodes[member as usize], objections[slot as usize]) {
                    (_, None) => {}
                    (node, Some(why)) if objections.len() > 1 => node.why_apart = Some(why),
                    (node, Some(why)) => (node.kind, node.why_not_captured) = (ReplayKind::Spawned, why),
                }
            }
        }
        are_sound
    }

    /// Tells each captured task about the copies that it needs from the others.
    fn explain_copies(&mut self) {
        for (members, resources) in self.parts.iter().zip(&self.resources) {
            let readers = resources.routing.routes.iter().map(|route| members[route.reader as usize]);
            readers.for_each(|reader| self.nodes[reader as usize].captured_copies += 1);
        }
        let mut memories = vec![None];
        let mut slot_of = |node: &Node| {
            let memory =
                node.captured_on().map(|site| site.device.has_own_memory().then(|| site.device.serial()));
            memories.extend((!memories.contains(&memory)).then_some(memory));
            memories.iter().position(|&other| other == memory).unwrap_or(0) as u32
        };
        let tasks: Vec<_> = self.nodes.iter().map(|node| (slot_of(node), &node.accesses[..])).collect();
        let routes = if memories.len() > 2 { Routing::new(&tasks).routes } else { Vec::new() };
        for route in routes.iter().filter(|route| route.from != 0 && route.to != 0) {
            let ends = [route.reader, route.writer].map(|end| &self.nodes[end as usize]);
            if ends[0].part != ends[1].part {
                let why = ends.iter().filter_map(|end| end.why_apart).find(|why| !why.is_empty());
                self.nodes[route.reader as usize].why_copies_not_captured =
                    why.unwrap_or(c"other parts have to run between the writer and this task");
            }
        }
    }
}

/// The accesses of the task that does the work of these nodes in one memory.
pub fn cover_of(nodes: &[Node], members: &[u32]) -> Vec<Access> {
    cover(members.iter().map(|&member| &nodes[member as usize].accesses[..]))
}

impl Resources {
    fn of(nodes: &[Node], members: &[u32]) -> Self {
        let (mut this, mut tasks) = (Self::default(), Vec::new());
        for node in members.iter().map(|&member| &nodes[member as usize]) {
            let Some(Site { device, amounts }) = node.captured_on() else { return this };
            let slot = this.devices.iter().position(|own| Arc::ptr_eq(own, device)).unwrap_or_else(|| {
                this.devices.push(device.clone());
                this.amounts.push(Amounts::default());
                this.devices.len() - 1
            });
            let all = &mut this.amounts[slot];
            all.memory_bytes = all.memory_bytes.max(amounts.memory_bytes);
            all.vcus = all.vcus.saturating_add(amounts.vcus);
            this.slots.push((slot as u32, this.memory_slot(slot)));
            tasks.push((this.memory_slot(slot), &node.accesses[..]));
        }
        this.routing = match this.devices.len() {
            1 => Routing { accesses: cover_of(nodes, members), ..Routing::default() },
            _ => Routing::new(&tasks),
        };
        this
    }

    fn memory_slot(&self, slot: usize) -> u32 {
        let on_host = self.devices.iter().position(|device| !device.has_own_memory());
        on_host.filter(|_| !self.devices[slot].has_own_memory()).unwrap_or(slot) as u32
    }

    /// By slot, why a device cannot have its tasks in this part.
    fn objections(&self, fits: &mut Fits) -> Vec<Option<&'static CStr>> {
        let Self { devices, routing: Routing { routes, accesses, .. }, .. } = self;
        let ends: FxHashSet<_> = routes.iter().flat_map(|route| [route.from, route.to]).collect();
        let objection = |slot: usize| {
            if devices.len() > 1 && !ends.contains(&self.memory_slot(slot)) {
                return Some(c"");
            } else if slot >= MAX_TASK_DEVICES || devices.len() > 1 && accesses.len() > MAX_TASK_ARRAYS {
                return Some(c"its neighbours have more devices or arrays than one task can");
            }
            let own: Vec<_> =
                accesses.iter().filter(|access| access.slot as usize == slot).cloned().collect();
            let is_roomy = fits.test(&devices[slot], Uses::bytes_for(&own), self.amounts[slot].memory_bytes);
            (!is_roomy).then_some(c"its arrays and those of its neighbours do not fit on the device at once")
        };
        let mut objections: Vec<_> = (0..devices.len()).map(objection).collect();
        for route in routes {
            // The GPUs may still share a part.
            let blamed = self.copier_first(route.from, route.to)[1];
            if objections[blamed as usize].is_none()
                && let Some(why) = route.why_no_command(devices)
            {
                let sharing = (0..devices.len()).filter(|&slot| self.memory_slot(slot) == blamed);
                sharing.for_each(|slot| objections[slot] = Some(why));
            }
        }
        objections
    }

    /// The two ends of a copy. The first does it: a GPU, or else one with memory of its own, or else the target.
    pub fn copier_first(&self, from: u32, to: u32) -> [u32; 2] {
        let rank = |slot: u32| {
            let device = &self.devices[slot as usize];
            (device.is_gpu(), device.has_own_memory())
        };
        if rank(from) > rank(to) { [from, to] } else { [to, from] }
    }
}
