//! One version of a buffer, ready to launch, and how the next version takes its graphs over.

use cudarc::driver::sys::CUstream;

use super::api::{Gpu, Instance};
use super::capture::Form;
use super::graph::Graph;
use super::plan::{Plan, Step};
use crate::command::program::Program;
use crate::command::turns::Turns;
use crate::device::cuda::NativeEvent;
use crate::device::{Device, Stream};
use crate::error::Result;
use crate::sync::{Arc, Lock};

pub struct Executable {
    /// One for each segment. They go before the program, whose kernels they name.
    graphs: Vec<Graph>,
    pub(super) steps: Vec<Step>,
    program: Arc<Program>,
    pub(super) shared: Arc<SharedState>,
}

/// What the versions of one buffer share.
pub struct SharedState {
    pub gpu: Arc<Gpu>,
    pub turns: Arc<Turns>,
    /// Recorded after each launch. The driver keeps the launches of one graph apart, but not those of a
    /// graph and of the one that was rebuilt from it.
    last_launch: NativeEvent,
    /// The serial of the graph that was launched last. The lock also gives the launcher the graph.
    last_graph: Lock<Option<u64>>,
}

impl SharedState {
    pub fn new(device: &Arc<Device>, turns: &Arc<Turns>) -> Result<Arc<Self>> {
        let gpu = Gpu::of(device)?;
        let last_launch = NativeEvent::new(gpu.context.clone(), false)?;
        Ok(Arc::new(Self { gpu, turns: turns.clone(), last_launch, last_graph: Lock::default() }))
    }
}

impl Executable {
    pub fn new(shared: Arc<SharedState>, program: &Arc<Program>) -> Result<Arc<Self>> {
        Self::assemble(shared, program, None)
    }

    /// The version for `program`, which has the structure of the `last`. That must not be submitted again.
    pub fn update(last: &mut Arc<Self>, program: &Arc<Program>) -> Result<Arc<Self>> {
        let shared = last.shared.clone();

        // A run that has yet to reach the driver needs the graphs as they are.
        let spare = Arc::get_mut(last).map(|last| (std::mem::take(&mut last.graphs), &*last.program));
        // A standalone capture cuts the plan where the other version may have a node.
        let spare = spare.filter(|(_, old)| !old.extent.and(program.extent).has_standalone_capture);
        Self::assemble(shared, program, spare)
    }

    fn assemble(
        shared: Arc<SharedState>,
        program: &Arc<Program>,
        spare: Option<(Vec<Graph>, &Program)>,
    ) -> Result<Arc<Self>> {
        let gpu = &shared.gpu;
        let _current = gpu.context.enter()?;
        let (graphs, old) = spare.map(|(graphs, old)| (graphs, Plan::of(old, gpu))).unwrap_or_default();
        let (Plan { segments, steps }, mut spares) =
            (Plan::of(program, gpu), graphs.into_iter().zip(&old.segments));
        let graphs = segments.iter().map(|segment| {
            let patched =
                spares.next().and_then(|(mut graph, old)| graph.patch(old, segment).then_some(graph));
            patched.map_or_else(|| Graph::build(gpu, segment), Ok)
        });
        Ok(Arc::new(Self { graphs: graphs.collect::<Result<_>>()?, steps, program: program.clone(), shared }))
    }

    pub fn submit(self: Arc<Self>, stream: &Stream) -> Result<()> {
        if self.steps.iter().all(|step| matches!(step, Step::Launch(_) | Step::Standalone(_))) {
            stream.enqueue_native(move |raw| self.launch(&self.steps, raw))
        } else {
            stream.enqueue_replay(self)
        }
    }

    /// For [`Stream::enqueue_native`] on a stream of this GPU. All the steps are launches.
    pub(super) fn launch(&self, steps: &[Step], stream: CUstream) -> Result<()> {
        let SharedState { gpu, last_launch, last_graph, .. } = &*self.shared;
        let mut last_graph = last_graph.lock();
        let mut is_first = true;
        let mut launch = |instance: &Instance| {
            if std::mem::take(&mut is_first)
                && last_graph.is_some_and(|last| last != instance.serial || steps.len() > 1)
            {
                last_launch.hold_up(&gpu.context, stream)?;
            }
            // SAFETY: the stream's context is current, and a lock keeps other threads from the instance.
            unsafe { instance.launch(stream) }.map(|()| *last_graph = Some(instance.serial))
        };
        for step in steps {
            match step {
                Step::Launch(segment) => launch(&self.graphs[*segment].instance)?,
                Step::Standalone(captured) => {
                    if let Form::Standalone(instance) = &captured.form {
                        launch(&instance.lock())?;
                    }
                }
                _ => {}
            }
        }
        if steps.is_empty() { Ok(()) } else { last_launch.record(stream) }
    }
}
