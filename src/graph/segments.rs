//! Sharing the tasks and copies of a captured part out to command buffers.
//!
//! Each GPU has buffers of its own, while one buffer can hold the work of the CPU and of all simulated devices.

use super::outline::{Node, Resources};
use super::stages::group_by_stage;

#[derive(Clone, Copy)]
pub enum Action {
    /// By its place among the part's members.
    Task(u32),
    /// By the index of its route.
    Copy(u32),
}

pub struct Step {
    pub action: Action,
    /// The places of earlier steps in its segment.
    pub after: Vec<u64>,
}

/// What one command buffer holds.
pub struct Segment {
    /// That of the stream that it goes to.
    pub slot: u32,
    pub steps: Vec<Step>,
    /// Earlier segments.
    pub after: Vec<u32>,
}

pub fn segments_of(nodes: &[Node], members: &[u32], resources: &Resources) -> Vec<Segment> {
    let (devices, routing) = (&resources.devices, &resources.routing);
    let on_cpu = devices.iter().position(|device| !device.is_gpu());
    let stream_of =
        |slot: u32| on_cpu.filter(|_| !devices[slot as usize].is_gpu()).map_or(slot, |it| it as u32);
    let (mut steps, mut task_steps, mut copy_steps) = (Vec::new(), Vec::new(), Vec::new());
    let mut awaited = routing.awaited.iter().peekable();
    for (place, &member) in (0..).zip(members) {
        while let Some(route) = routing.routes.get(copy_steps.len()).filter(|route| route.reader == place) {
            let after = Vec::from_iter(route.is_of_this_round.then(|| task_steps[route.writer as usize]));
            let slot = stream_of(resources.copier_first(route.from, route.to)[0]);
            steps.push((Action::Copy(copy_steps.len() as u32), slot, after));
            copy_steps.push(steps.len() as u32 - 1);
        }
        let earlier = nodes[member as usize].after.iter().filter_map(|it| members.binary_search(it).ok());
        let mut after: Vec<_> = earlier.map(|place| task_steps[place]).collect();
        while let Some(&(_, route)) = awaited.next_if(|&&(task, _)| task == place) {
            after.push(copy_steps[route as usize]);
        }
        task_steps.push(steps.len() as u32);
        steps.push((Action::Task(place), stream_of(resources.slots[place as usize].0), after));
    }

    // The segment of each step, and its place there.
    let mut places = vec![(0, 0); steps.len()];
    let groups = group_by_stage(steps.iter().map(|(_, slot, after)| (*slot, &after[..])));
    let segment = |(own, group): (u32, Vec<u32>)| {
        let mut segment = Segment { slot: steps[group[0] as usize].1, steps: Vec::new(), after: Vec::new() };
        for (place, step) in (0..).zip(group) {
            places[step as usize] = (own, place);
            let (action, _, after) = &steps[step as usize];
            let earlier = || after.iter().map(|&earlier| places[earlier as usize]);
            segment.after.extend(earlier().map(|(other, _)| other).filter(|&other| other != own));
            let after = earlier().filter(|&(other, _)| other == own).map(|(_, place)| place).collect();
            segment.steps.push(Step { action: *action, after });
        }
        segment.after.sort_unstable();
        segment.after.dedup();
        segment
    };
    (0..).zip(groups).map(segment).collect()
}
