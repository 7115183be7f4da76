//! A batch of groups, each compiled by a task of its own.

use std::ffi::CString;
use std::sync::OnceLock;

use super::cuda::Architecture;
use super::group::{Group, Lowered};
use super::instruction::Instruction;
use super::program::{Program, Recipe, capability};
use super::tools::{Built, Target, Tools};
use crate::device::{self, Device};
use crate::error::{Error, Result, Status, ensure, error};
use crate::executor::{self, Deadline, Executor};
use crate::sync::Arc;
use crate::task::Task;
use crate::text::c_string;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Lower,
    Generate,
    BuildInstruction,
}

pub struct Request {
    /// With neither, the devices that are here and have a compiler.
    pub for_cpu: bool,
    pub for_cuda: bool,
    pub cuda_architecture: Option<Architecture>,
    pub last_stage: Stage,
    pub cpu_options: Vec<String>,
    pub cuda_options: Vec<String>,
}

/// What became of one group. The texts of stages that were not reached are empty.
#[derive(Default)]
pub struct Report {
    pub failure: Option<(Status, CString)>,
    pub lowered_source: CString,
    pub cpu_source: CString,
    pub cuda_source: CString,
    pub ptx: CString,
    pub cubin: Vec<u8>,
    pub log: CString,
    /// No compiler had to run.
    pub was_cached: bool,
    instruction: Option<Arc<Instruction>>,
}

pub struct Compilation {
    batch: Arc<Batch>,
    /// Ends once all groups have, and succeeds even if some of them do not compile.
    task: Task,
}

struct Batch {
    tools: Arc<Tools>,
    request: Request,
    reports: Vec<OnceLock<Report>>,
}

impl Compilation {
    pub fn start(
        executor: &Arc<Executor>,
        tools: &Arc<Tools>,
        groups: Vec<Group>,
        request: Request,
    ) -> Result<Self> {
        let reports = groups.iter().map(|_| OnceLock::new()).collect();
        let batch = Arc::new(Batch { tools: tools.clone(), request, reports });
        let spawn = |(index, group): (usize, Group)| {
            let batch = batch.clone();
            let job = move || drop(batch.reports[index].set(batch.compile(index, group)));
            executor.spawn_job(&[], job).map(Task::raw)
        };
        let tasks = groups.into_iter().enumerate().map(spawn).collect::<Result<Vec<_>>>()?;
        let tools = tools.clone();
        Ok(Self { task: executor.spawn_job(&tasks, move || tools.trim_cache())?, batch })
    }

    pub fn task(&self) -> Task {
        self.task
    }

    /// Gives the failure of the first group that has one.
    pub fn wait(&self, deadline: Deadline) -> Result<()> {
        executor::wait(self.task, deadline)?;
        let mut failures = self.batch.reports.iter().filter_map(|report| report.get()?.failure.as_ref());
        let Some((status, message)) = failures.next() else { return Ok(()) };
        let message = message.to_string_lossy();
        Err(Error::new(
            *status,
            match failures.count() {
                0 => message.into_owned(),
                others => format!(
                    "{message}\n(and {others} more of the {} groups failed)",
                    self.batch.reports.len()
                ),
            },
        ))
    }

    pub fn report(&self, index: usize) -> Result<&Report> {
        let count = self.batch.reports.len();
        ensure!(index < count, InvalidArgument, "there is no group {index}; the compilation has {count}");
        let report = self.batch.reports[index].get();
        report.ok_or_else(|| {
            error!(InvalidState, "group {index} has not been compiled yet; wait for the compilation")
        })
    }

    pub fn instruction(&self, index: usize) -> Result<Arc<Instruction>> {
        let report = self.report(index)?;
        report.instruction.clone().ok_or_else(|| match &report.failure {
            Some((status, message)) => Error::new(*status, message.to_string_lossy()),
            None => error!(
                InvalidState,
                "group {index} has no instruction: the compilation was told to stop earlier"
            ),
        })
    }
}

impl Batch {
    fn compile(&self, index: usize, group: Group) -> Report {
        let (name, mut report, mut log) = (group.name.clone(), Report::default(), String::new());
        if let Err(why) = self.run_stages(group, &mut report, &mut log) {
            report.failure =
                Some((why.status(), c_string(format!("group {index} ('{name}'): {}", why.message()))));
        }
        // Lowering, or a limit, can fail a group without a word from any compiler.
        let reason = report.failure.as_ref().filter(|_| log.is_empty()).map(|(_, message)| message.clone());
        Report { log: reason.unwrap_or_else(|| c_string(&log)), ..report }
    }

    fn run_stages(&self, group: Group, report: &mut Report, log: &mut String) -> Result<()> {
        let Lowered { unit, arguments, shape } = group.lower(&self.request)?;
        report.lowered_source = c_string(&unit.source);
        if self.request.last_stage == Stage::Lower {
            return Ok(());
        }

        let program = Program::new(Recipe { tools: self.tools.clone(), unit });
        let (mut loaded, mut all_cached) = (Vec::new(), true);
        for target in self.targets()? {
            let Built { code, was_cached } = self.tools.build(&program.recipe.unit, &target)?;
            all_cached &= was_cached;
            let (source, said) =
                code.as_ref().map_or_else(|it| (&it.source, &it.log), |it| (&it.source, &it.log));
            log.push_str(said);
            *if target == Target::Cpu { &mut report.cpu_source } else { &mut report.cuda_source } =
                c_string(source);
            let code = code.map_err(|refusal| refusal.explain(&target))?;
            loaded.push(program.load(&target, &code)?);
            if target != Target::Cpu {
                (report.ptx, report.cubin) = (c_string(&code.ptx), code.binary);
            }
        }
        report.was_cached = all_cached;
        if self.request.last_stage == Stage::Generate {
            return Ok(());
        }

        let instruction = Instruction { program, arguments, shape };
        loaded.iter().try_for_each(|loaded| instruction.names(&loaded.parameters).map(drop))?;
        report.instruction = Some(Arc::new(instruction));
        Ok(())
    }

    fn targets(&self) -> Result<Vec<Target>> {
        let Request { mut for_cpu, mut for_cuda, ref cuda_architecture, .. } = self.request;
        let gpus = || Device::count(device::Architecture::Cuda);
        if !for_cpu && !for_cuda {
            for_cuda = cuda_architecture.is_some() || gpus() > 0 && self.tools.nvrtc().is_ok();
            for_cpu = !for_cuda || self.tools.toolchain().is_ok();
        }
        let mut architectures = Vec::from_iter(cuda_architecture.clone().filter(|_| for_cuda));
        if for_cuda && architectures.is_empty() {
            let nvrtc = self.tools.nvrtc()?;
            let of_gpu = |ordinal| capability(&*Device::discover(device::Architecture::Cuda, ordinal)?);
            let mut capabilities = (0..gpus()).map(of_gpu).collect::<Result<Vec<_>>>()?;
            capabilities.sort_unstable();
            architectures
                .extend(capabilities.into_iter().map(|capability| Architecture::for_gpu(nvrtc, capability)));
            architectures.dedup();
            if architectures.is_empty() {
                architectures.push(Architecture::oldest(nvrtc));
            }
        }
        Ok(for_cpu
            .then_some(Target::Cpu)
            .into_iter()
            .chain(architectures.into_iter().map(Target::Cuda))
            .collect())
    }
}
