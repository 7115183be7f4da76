//! One version of a buffer, ready to launch, and how the next version takes its graphs over.

use std::ptr::null_mut;

use cudarc::driver::sys::{CUevent_flags, CUevent_st, CUstream};

use super::api::{Gpu, call};
use super::graph::Graph;
use super::plan::{Plan, Step};
use crate::command::program::Program;
use crate::command::turns::Turns;
use crate::device::cuda::Handle;
use crate::device::{Device, Stream};
use crate::error::Result;
use crate::sync::{Arc, Lock};

pub struct Executable {
    /// One for each segment. They go before the program, whose kernels they name.
    graphs: Vec<Graph>,
    pub(super) steps: Vec<Step>,
    program: Arc<Program>,
    pub(super) family: Arc<Family>,
}

/// What the versions of one buffer share.
pub struct Family {
    pub gpu: Arc<Gpu>,
    pub turns: Arc<Turns>,
    /// Recorded after each launch. The driver keeps the launches of one graph apart, but not those of a
    /// graph and of the one that was rebuilt from it.
    last_launch: Handle<CUevent_st>,
    /// The serial of the graph that was launched last. The lock also gives the launcher the graph.
    last_graph: Lock<Option<u64>>,
}

impl Executable {
    pub fn new(device: &Arc<Device>, program: &Arc<Program>, turns: &Arc<Turns>) -> Result<Arc<Self>> {
        let gpu = Gpu::of(device)?;
        let (_current, api, mut event) = (gpu.context.enter()?, gpu.context.api(), null_mut());
        // SAFETY: it writes one handle.
        unsafe { call!(gpu, api.cuEventCreate(&mut event, CUevent_flags::CU_EVENT_DISABLE_TIMING as u32)) }?;
        let family =
            Family { gpu, turns: turns.clone(), last_launch: Handle(event), last_graph: Lock::default() };
        Self::assemble(Arc::new(family), program, None)
    }

    /// The version for `program`, which has the structure of the `last`. That must not be submitted again.
    pub fn update(last: &mut Arc<Self>, program: &Arc<Program>) -> Result<Arc<Self>> {
        let family = last.family.clone();
        let _current = family.gpu.context.enter()?;
        // A run that has yet to reach the driver needs the graphs as they are.
        let spare = Arc::get_mut(last).map(|last| (std::mem::take(&mut last.graphs), &*last.program));
        Self::assemble(family, program, spare)
    }

    fn assemble(
        family: Arc<Family>,
        program: &Arc<Program>,
        spare: Option<(Vec<Graph>, &Program)>,
    ) -> Result<Arc<Self>> {
        let gpu = &family.gpu;
        let (graphs, old) = spare.map(|(graphs, old)| (graphs, Plan::of(old, gpu))).unwrap_or_default();
        let (Plan { segments, steps }, mut spares) =
            (Plan::of(program, gpu), graphs.into_iter().zip(&old.segments));
        let graphs = segments.iter().map(|segment| {
            let patched =
                spares.next().and_then(|(mut graph, old)| graph.patch(old, segment).then_some(graph));
            patched.map_or_else(|| Graph::build(gpu, segment), Ok)
        });
        Ok(Arc::new(Self { graphs: graphs.collect::<Result<_>>()?, steps, program: program.clone(), family }))
    }

    pub fn submit(self: Arc<Self>, stream: &Stream) -> Result<()> {
        match self.steps[..] {
            [] => stream.enqueue_native(|_| Ok(())),
            [Step::Launch(segment)] => stream.enqueue_native(move |raw| self.launch(segment, raw)),
            _ => stream.enqueue_replay(self),
        }
    }

    /// For [`Stream::enqueue_native`] on a stream of this GPU.
    pub(super) fn launch(&self, segment: usize, stream: CUstream) -> Result<()> {
        let (Family { gpu, last_launch, last_graph, .. }, graph) = (&*self.family, &self.graphs[segment]);
        let (api, mut last_graph) = (gpu.context.api(), last_graph.lock());
        // SAFETY: the stream's context is current, and the lock keeps other threads from the graph.
        unsafe {
            if last_graph.is_some_and(|last| last != graph.serial) {
                call!(gpu, api.cuStreamWaitEvent(stream, last_launch.0, 0))?;
            }
            graph.launch(stream)?;
            *last_graph = Some(graph.serial);
            call!(gpu, api.cuEventRecord(last_launch.0, stream))
        }
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        // SAFETY: this is the event's last use.
        self.gpu.context.dispose(|api| unsafe { (api.cuEventDestroy_v2)(self.last_launch.0) });
    }
}
