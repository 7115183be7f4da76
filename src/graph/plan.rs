//! All that is worked out once for a recording and one binding of its arrays.

use std::ffi::CString;

use rustc_hash::FxHashSet;

use super::captured::CapturedPart;
use super::host::HostPart;
use super::outline::{Outline, ReplayKind, cover_of};
use super::recorded::{Binding, RecordedTask, Recording, Repeat};
use crate::array::{Access, Array, Mode};
use crate::device::Device;
use crate::error::{Result, ensure};
use crate::executor::Executor;
use crate::place::{Amounts, Placement, Requirement, Synchronization};
use crate::sync::{Arc, AtomicU64};
use crate::text::c_string;
use crate::trace;

pub enum Work {
    Host(Arc<HostPart>),
    Captured(CapturedPart),
    /// The recorded task of this number.
    Spawned(u32),
    Nested(Arc<Plan>, Repeat),
}

/// What is spawned as one task.
pub struct Part {
    pub work: Work,
    pub name: CString,
    pub priority: i32,
    pub placement: Option<Arc<Placement>>,
    pub accesses: Vec<Access>,
    /// Earlier parts.
    pub after: Vec<u32>,
    /// How many rounds its last task has done, if it does them itself.
    pub rounds_done: AtomicU64,
}

pub struct Plan {
    pub recording: Arc<Recording>,
    pub outline: Outline,
    pub parts: Vec<Part>,
    /// The parts that no other comes after.
    pub ends: Vec<u32>,
    /// Some of its arrays may go to a device.
    pub is_placed: bool,
    /// The accesses that were recorded as reductions, in their own modes and order, each once.
    pub reductions: Vec<Access>,
    binding: Binding,
    is_traced: bool,
}

impl Plan {
    pub fn new(executor: &Executor, recording: &Arc<Recording>, binding: &Binding) -> Result<Arc<Self>> {
        let (mut nested, mut accesses, mut reductions) = (Vec::new(), Vec::new(), Vec::new());
        for task in &recording.tasks {
            let bound = |access: &Access| Access { array: binding.apply(&access.array), ..*access };
            let Some(run) = &task.nested else {
                nested.push(None);
                let own: Vec<_> = task.accesses.iter().map(bound).collect();
                reductions.extend(own.iter().filter(|access| access.mode.reduces()).cloned());
                accesses.push(own.into_iter().map(in_recorded_order).collect());
                continue;
            };
            let plan = Self::new(executor, &run.recording, &run.binding.within(binding))?;
            let until = run.repeat.until.as_ref().map(|flag| binding.apply(flag));
            until.iter().try_for_each(|flag| plan.check_flag(flag))?;
            reductions.extend_from_slice(&plan.reductions);
            accesses.push(plan.outline.accesses.clone());
            nested.push(Some((plan, Repeat { until, ..run.repeat })));
        }
        let mut seen = FxHashSet::default();
        reductions.retain(|access: &Access| seen.insert(access.array.tile_identity()));
        let is_placed = nested.iter().flatten().any(|(plan, _)| plan.is_placed)
            || recording.tasks.iter().any(|task| task.placement.is_some() || task.is_capturable);
        // Traces and ThreadSanitizer follow tasks, and the host's own workers run nothing else.
        let is_traced = trace::is_on();
        let outline = Outline::new(executor, recording, accesses, is_traced || executor.is_hosted());
        let part =
            |members: &Vec<u32>| Part::new(recording, &outline, members, nested[members[0] as usize].take());
        let parts = outline.parts.iter().map(part).collect::<Result<Vec<_>>>()?;
        let mut is_end = vec![true; parts.len()];
        parts.iter().flat_map(|part| &part.after).for_each(|&earlier| is_end[earlier as usize] = false);
        let ends = (0..).zip(is_end).filter_map(|(part, is_end)| is_end.then_some(part)).collect();
        let (recording, binding) = (recording.clone(), binding.clone());
        Ok(Arc::new(Self { recording, outline, parts, ends, is_placed, reductions, binding, is_traced }))
    }

    /// Whether a plan that was made now for `binding` would be the same.
    pub fn suits(&self, binding: &Binding) -> bool {
        self.binding.is(binding) && self.is_traced == trace::is_on() && self.fits_as_before()
    }

    fn fits_as_before(&self) -> bool {
        let inner_fits = |part: &Part| !matches!(&part.work, Work::Nested(plan, _) if !plan.fits_as_before());
        self.outline.fits.still_hold() && self.parts.iter().all(inner_fits)
    }

    /// Whether one thread would soon be done with so many rounds.
    pub fn is_brief(&self, rounds: u64) -> bool {
        matches!(&self.parts[..], [Part { work: Work::Host(only), .. }] if only.is_brief(rounds))
    }

    /// Refuses an array that cannot end its runs.
    pub fn check_flag(&self, flag: &Array) -> Result<()> {
        let (graph, size) = (&self.recording, flag.size());
        flag.require_data("end a run by")?;
        ensure!(size == 1, InvalidArgument, "a run is ended by one byte, and it was given {size} of {flag}");
        ensure!(
            self.outline.accesses.iter().any(|access| access.writes_all_of(flag)),
            InvalidArgument,
            "no task of {graph} writes the byte of {flag} that is to end its run"
        );
        Ok(())
    }
}

impl Part {
    fn new(
        recording: &Recording,
        outline: &Outline,
        members: &[u32],
        nested: Option<(Arc<Plan>, Repeat)>,
    ) -> Result<Self> {
        let task = |member: u32| -> &RecordedTask { &recording.tasks[member as usize] };
        let (first, node) = (task(members[0]), &outline.nodes[members[0] as usize]);
        let named = |kind| {
            let ends = [members[0], members[members.len() - 1]].map(|member| recording.label(member));
            let to = if members.len() > 1 { format!(" to {}", ends[1]) } else { String::new() };
            c_string(format!("{kind} part {} ({}{to})", node.part, ends[0]))
        };
        let (work, name, placement, accesses) = match (nested, node.kind) {
            (Some((plan, repeat)), _) => (Work::Nested(plan, repeat), first.name.clone(), None, Vec::new()),
            (_, ReplayKind::Captured) => {
                let resources = &outline.resources[node.part as usize];
                let sites = resources.devices.iter().zip(&resources.amounts).map(|(device, &amounts)| {
                    (device.clone(), Amounts { vcus: amounts.vcus.min(device.capacity().vcus), ..amounts })
                });
                let work = Work::Captured(CapturedPart::new(outline, node.part as usize));
                (
                    work,
                    named("captured"),
                    Some(placement_on(sites, None)?),
                    resources.routing.accesses.clone(),
                )
            }
            (_, ReplayKind::Called) => {
                let work = Work::Host(HostPart::new(recording, outline, members));
                (work, named("host"), None, cover_of(&outline.nodes, members))
            }
            _ => {
                let name = if first.name.is_empty() {
                    c_string(recording.label(members[0]))
                } else {
                    first.name.clone()
                };
                let synchronization = first.placement.as_ref().and_then(|given| given.synchronization);
                let chosen = node
                    .site
                    .clone()
                    .map(|site| placement_on([(site.device, site.amounts)], synchronization));
                let placement = chosen.transpose()?.or_else(|| first.placement.clone());
                (Work::Spawned(members[0]), name, placement, node.accesses.clone())
            }
        };
        let edges = members.iter().flat_map(|&member| &outline.nodes[member as usize].after);
        let mut after: Vec<_> = edges
            .map(|&earlier| outline.nodes[earlier as usize].part)
            .filter(|&part| part != node.part)
            .collect();
        after.sort_unstable();
        after.dedup();
        let priority = members.iter().map(|&member| task(member).priority).max().unwrap_or(0);
        Ok(Self { work, name, priority, placement, accesses, after, rounds_done: AtomicU64::new(0) })
    }
}

/// One with just these devices, by slot.
fn placement_on(
    sites: impl IntoIterator<Item = (Arc<Device>, Amounts)>,
    synchronization: Option<Synchronization>,
) -> Result<Arc<Placement>> {
    let mut placement = Placement::default();
    placement.synchronization = synchronization;
    placement.add_alternative(sites.into_iter().map(|site| Requirement::OneOf(vec![site])).collect())?;
    Ok(Arc::new(placement))
}

/// Updates that may come in any order come in the recorded one.
fn in_recorded_order(access: Access) -> Access {
    Access { mode: if access.mode.is_basic() { access.mode } else { Mode::InOut }, ..access }
}
