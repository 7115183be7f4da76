//! This process's exit, and running a program as a guest: with no shell, no signal handler, and no need of its exit status.
//!
//! A host that ignores SIGCHLD, or reaps every child, takes that status away. Callers then judge by output.

use std::ffi::{CString, OsStr, OsString, c_char};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Instant;

/// Has `handler` called when the process exits.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the library is never unloaded, so the handler stays callable.
    unsafe { libc::atexit(handler) };
}

/// Whether [`run`] failed for want of processes, memory or descriptors.
pub fn is_exhaustion(cause: &io::Error) -> bool {
    matches!(cause.raw_os_error(), Some(libc::EAGAIN | libc::ENOMEM | libc::EMFILE))
}

pub enum Exit {
    Code(i32),
    Signal(i32),
    /// The host took the status.
    Unknown,
    TimedOut,
}

/// Runs `command` until `deadline`, with all its output going to the file `log`.
pub fn run(
    command: &[&OsStr],
    environment: &[OsString],
    log: &Path,
    deadline: Option<Instant>,
) -> io::Result<Exit> {
    let child = spawn(command, environment, log)?;
    // SAFETY: the call takes no pointer, and a descriptor that it returns is new.
    let watch = unsafe {
        // An older Valgrind prints a warning about it.
        let descriptor =
            if super::valgrind::is_running() { -1 } else { libc::syscall(libc::SYS_pidfd_open, child, 0) };
        (descriptor >= 0).then(|| OwnedFd::from_raw_fd(descriptor as i32))
    };
    loop {
        if let Some(exit) = reap(child, libc::WNOHANG) {
            return Ok(exit);
        }
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if left.is_some_and(|left| left.is_zero()) {
            // SAFETY: the child was running a moment ago, so the group is its own. That includes the
            // programs that it started.
            unsafe { libc::kill(-child, libc::SIGKILL) };
            while reap(child, 0).is_none() {}
            return Ok(Exit::TimedOut);
        }
        // Without a descriptor to watch, `poll` only sleeps.
        let longest = if watch.is_some() { 1000 } else { 2 };
        let fd = watch.as_ref().map_or(-1, AsRawFd::as_raw_fd);
        let milliseconds = left.map_or(longest, |left| longest.min(left.as_millis() + 1));
        // SAFETY: the pointer is to one `pollfd`.
        unsafe {
            libc::poll(&mut libc::pollfd { fd, events: libc::POLLIN, revents: 0 }, 1, milliseconds as i32)
        };
    }
}

fn reap(child: libc::pid_t, flags: i32) -> Option<Exit> {
    let mut status = 0;
    // SAFETY: `status` is writable.
    match unsafe { libc::waitpid(child, &mut status, flags) } {
        0 => None,
        -1 => (io::Error::last_os_error().kind() != io::ErrorKind::Interrupted).then_some(Exit::Unknown),
        _ if libc::WIFEXITED(status) => Some(Exit::Code(libc::WEXITSTATUS(status))),
        _ => Some(Exit::Signal(libc::WTERMSIG(status))),
    }
}

/// `std::process` would pass on this thread's blocked signals and an ignored SIGCHLD, which break compilers.
fn spawn(command: &[&OsStr], environment: &[OsString], log: &Path) -> io::Result<libc::pid_t> {
    fn c_strings(items: &[impl AsRef<OsStr>]) -> io::Result<Vec<CString>> {
        items.iter().map(|item| Ok(CString::new(item.as_ref().as_bytes())?)).collect()
    }
    fn pointers(strings: &[CString]) -> Vec<*mut c_char> {
        strings.iter().map(|string| string.as_ptr().cast_mut()).chain([std::ptr::null_mut()]).collect()
    }

    let (command, environment) = (c_strings(command)?, c_strings(environment)?);
    let log = CString::new(log.as_os_str().as_bytes())?;
    let (mut actions, mut attributes) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let (mut signals, mut child) = (MaybeUninit::uninit(), 0);
    let (actions, attributes, signals) =
        (actions.as_mut_ptr(), attributes.as_mut_ptr(), signals.as_mut_ptr());
    // SAFETY: each object is initialised before use and destroyed after, and the strings outlive the calls.
    let code = unsafe {
        libc::posix_spawn_file_actions_init(actions);
        libc::posix_spawnattr_init(attributes);
        libc::sigemptyset(signals);
        libc::posix_spawnattr_setsigmask(attributes, signals);
        libc::sigfillset(signals);
        libc::posix_spawnattr_setsigdefault(attributes, signals);
        let flags = libc::POSIX_SPAWN_SETSIGMASK | libc::POSIX_SPAWN_SETSIGDEF | libc::POSIX_SPAWN_SETPGROUP;
        libc::posix_spawnattr_setflags(attributes, flags as libc::c_short);
        let create = libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC;
        let refusals = [
            libc::posix_spawn_file_actions_addopen(actions, 0, c"/dev/null".as_ptr(), libc::O_RDONLY, 0),
            libc::posix_spawn_file_actions_addopen(actions, 1, log.as_ptr(), create, 0o600),
            libc::posix_spawn_file_actions_adddup2(actions, 1, 2),
        ];
        let (arguments, variables) = (pointers(&command), pointers(&environment));
        let code = refusals.into_iter().find(|&code| code != 0).unwrap_or_else(|| {
            libc::posix_spawn(
                &mut child,
                arguments[0],
                actions,
                attributes,
                arguments.as_ptr(),
                variables.as_ptr(),
            )
        });
        libc::posix_spawnattr_destroy(attributes);
        libc::posix_spawn_file_actions_destroy(actions);
        code
    };
    if code == 0 { Ok(child) } else { Err(io::Error::from_raw_os_error(code)) }
}
