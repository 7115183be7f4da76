//! Starting a trace, by a call or from the environment, and writing it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::log::{self, Log};
use super::model::{Model, Totals};
use super::output::{self, Output, Paths};
use super::{nvtx, roster};
use crate::error::{Result, ensure, error};
use crate::sync::{Arc, AtomicBool, AtomicU32, Lock, Ordering::*};
use crate::sys::fork::PerProcess;
use crate::sys::{env, process};
use crate::tuning::{DEFAULT_TRACE_BYTES, TRACE_BYTES, TRACE_GPU_PATIENCE, TRACE_REWRITE_BYTES};

struct Session {
    log: Arc<Log>,
    outputs: Vec<Output>,
    /// How much of the log the files show.
    written_bytes: usize,
    written_dropped: u64,
}

#[derive(Default)]
struct State {
    session: Option<Session>,
    has_read_environment: bool,
}

static STATE: PerProcess<Lock<State>> = PerProcess::new();

/// A `max_bytes` of 0 means the default.
pub fn start(paths: &Paths, max_bytes: u64) -> Result<()> {
    STATE.get().lock().start(paths, max_bytes)
}

/// Does what the environment asks for, once in a process. A trace that is being recorded goes first.
pub fn start_from_environment() -> Result<()> {
    /// The process whose paths these are. A forked child must not write over its files.
    static OWNER: AtomicU32 = AtomicU32::new(0);
    const PATHS: [&str; 3] = ["TUTTI_TRACE", "TUTTI_TRACE_GRAPH", "TUTTI_TRACE_SUMMARY"];

    super::notice_sanitizer();
    nvtx::attach();
    let mut state = STATE.get().lock();
    if state.has_read_environment {
        return Ok(());
    }

    let is_forked = ![0, std::process::id()].contains(&OWNER.load(Relaxed));
    let paths = PATHS.map(|name| {
        let path = env::variable(name).unwrap_or_default().into_encoded_bytes();
        if is_forked && expand(&path).as_os_str().as_bytes() == path { Vec::new() } else { path }
    });
    let asked: Vec<_> =
        PATHS.iter().zip(&paths).filter(|(_, path)| !path.is_empty()).map(|(name, _)| *name).collect();
    if !asked.is_empty() && state.session.is_none() {
        let [timeline, graph, summary] = &paths;
        let max_bytes = env::bytes("TUTTI_TRACE_MAX_BYTES")?.unwrap_or(0);
        state
            .start(&Paths { timeline, graph, summary }, max_bytes)
            .map_err(|why| why.context(asked.join(", ")))?;
        OWNER.store(std::process::id(), Relaxed);
    }
    state.has_read_environment = true;
    Ok(())
}

/// Replaces `%p` with the process id.
fn expand(mut path: &[u8]) -> PathBuf {
    let mut expanded = Vec::new();
    while let Some(at) = path.windows(2).position(|pair| pair == b"%p") {
        expanded.extend(path[..at].iter().copied().chain(std::process::id().to_string().bytes()));
        path = &path[at + 2..];
    }
    expanded.extend_from_slice(path);
    OsStr::from_bytes(&expanded).into()
}

impl State {
    fn start(&mut self, paths: &Paths, max_bytes: u64) -> Result<()> {
        ensure!(self.session.is_none(), InvalidState, "a trace is already being recorded; stop it first");
        let bytes = if max_bytes == 0 { DEFAULT_TRACE_BYTES } else { max_bytes };
        let (least, most) = TRACE_BYTES.into_inner();
        ensure!(
            TRACE_BYTES.contains(&bytes),
            InvalidArgument,
            "a trace cannot be limited to {bytes} bytes; the limit is from {least} to {most}"
        );
        let mut outputs: Vec<_> = paths
            .wanted()
            .map(|(path, format)| Output::open(&expand(path), format))
            .collect::<Result<_>>()?;
        let log = Log::new(bytes as usize, outputs.iter().find_map(Output::regular_path))?;
        // A process that is killed leaves an empty trace and not an old one.
        let empty = Model { process: std::process::id(), ..Model::default() };
        outputs
            .iter_mut()
            .try_for_each(|output| output.write(&empty, false))
            .inspect_err(|_| log.remove_file())?;

        write_at_exit();
        output::withhold_from_children(&outputs);
        log::switch_to(Some(log.clone()));
        roster::announce_workers();
        self.session = Some(Session { log, outputs, written_bytes: 0, written_dropped: 0 });
        Ok(())
    }
}

fn write_at_exit() {
    // The trace goes on, since a later exit handler may still run tasks and destroy their scheduler.
    extern "C" fn write() {
        let _library = crate::tsan::enter();
        // There is nobody left to report a failure to.
        let _ = std::panic::catch_unwind(|| {
            STATE
                .get()
                .lock()
                .session
                .as_mut()
                .map(|session| session.update(true).map(|()| session.log.remove_file()))
        });
    }
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.swap(true, Relaxed) {
        process::at_exit(write);
    }
}

/// Ends the trace, also if it cannot be written. The totals are worked out only if they are `wanted`.
pub fn stop(wanted: bool) -> Result<Totals> {
    let mut state = STATE.get().lock();
    let mut session =
        state.session.take().ok_or_else(|| error!(InvalidState, "no trace is being recorded"))?;
    session.await_gpus();
    log::switch_to(None);
    let totals =
        if wanted || !session.outputs.is_empty() { session.write(true) } else { Ok(Totals::default()) };
    if totals.is_ok() {
        session.log.remove_file();
    }
    // SAFETY: only the session reads its log, and that ends here.
    unsafe { session.log.discard() };
    totals
}

/// Brings the files up to date, if a trace is being recorded.
pub fn flush() -> Result<()> {
    STATE.get().lock().session.as_mut().map_or(Ok(()), |session| session.update(false))
}

/// [`flush`] at a point after which the process may well end without its exit handlers. A large trace is
/// rewritten only once it has doubled, so that any number of calls take linear time.
pub fn checkpoint() {
    if let Some(session) = STATE.get().lock().session.as_mut()
        && (session.written_bytes < TRACE_REWRITE_BYTES
            || session.log.used_bytes() >= 2 * session.written_bytes)
    {
        // The next flush or the stop tries again, and can report.
        let _ = session.update(false);
    }
}

impl Session {
    fn await_gpus(&self) {
        let deadline = Instant::now() + TRACE_GPU_PATIENCE;
        while self.log.expected.load(Acquire) > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    fn update(&mut self, is_last: bool) -> Result<()> {
        self.await_gpus();
        let is_stale =
            (self.log.used_bytes(), self.log.dropped()) != (self.written_bytes, self.written_dropped);
        let is_due = |output: &Output| output.is_due(is_last) && (is_stale || !output.is_due(false));
        if self.outputs.iter().any(is_due) { self.write(is_last).map(drop) } else { Ok(()) }
    }

    fn write(&mut self, is_last: bool) -> Result<Totals> {
        let (used, dropped) = (self.log.used_bytes(), self.log.dropped());
        let totals = output::write_all(&mut self.outputs, &self.log.recording(), is_last)?;
        (self.written_bytes, self.written_dropped) = (used, dropped);
        Ok(totals)
    }
}
