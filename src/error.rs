//! Statuses, errors, and the causes that travel along edges.

use std::ffi::c_void;
use std::sync::Arc;

use crate::sync::Lock;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. `ffi::status` numbers these and says what each asks of the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    InvalidArgument,
    InvalidHandle,
    InvalidState,
    Timeout,
    TaskFailed,
    DependencyFailed,
    Cancelled,
    Deadlock,
    OutOfResources,
    Internal,
    Unsupported,
    DeviceError,
    CompileFailed,
}

/// A status and its message. One word wide, so that `Result<()>` is returned in a register.
pub struct Error(Box<Details>);

struct Details {
    status: Status,
    message: Message,
    cause: Option<Arc<Cause>>,
}

enum Message {
    Written(String),
    /// Costly to work out, so left until somebody reads it.
    Deferred(Box<dyn Fn() -> String + Send + Sync>),
}

impl Error {
    #[cold]
    pub fn new(status: Status, message: impl Into<String>) -> Self {
        Self(Box::new(Details { status, message: Message::Written(message.into()), cause: None }))
    }

    /// An error whose message is worked out only if it is read.
    #[cold]
    pub fn deferred(status: Status, message: impl Fn() -> String + Send + Sync + 'static) -> Self {
        Self(Box::new(Details { status, message: Message::Deferred(Box::new(message)), cause: None }))
    }

    pub fn caused_by(mut self, cause: Arc<Cause>) -> Self {
        self.0.cause = Some(cause);
        self
    }

    pub fn status(&self) -> Status {
        self.0.status
    }

    pub fn cause(&self) -> Option<&Arc<Cause>> {
        self.0.cause.as_ref()
    }

    pub fn message(&self) -> String {
        match &self.0.message {
            Message::Written(text) => text.clone(),
            Message::Deferred(write) => write(),
        }
    }
}

impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:?}: {}", self.status(), self.message())
    }
}

/// Makes an [`Error`]: `error!(InvalidState, "{task} is running")`.
macro_rules! error {
    ($status:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::Status::$status, format!($($message)+))
    };
}

/// Returns an [`Error`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $status:ident, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error::error!($status, $($message)+));
        }
    };
}

pub(crate) use {ensure, error};

/// Why a task did not succeed. Every task skipped because of it shares the one value.
pub struct Cause {
    /// The handle of the task where the trouble began.
    pub task: u64,
    /// That task's outcome.
    pub status: Status,
    /// The outcome of its dependents.
    pub inherited: Status,
    /// What its body returned, or 0.
    pub code: i32,
    /// A whole sentence that names the task.
    pub message: Arc<str>,
    /// Emptied when the host clears its failures, which may be before the last reference goes.
    pub payload: Lock<Option<Arc<Payload>>>,
}

/// A host's object that goes with a failure, such as a C++ exception.
pub struct Payload {
    pub tag: u64,
    pub pointer: HostPointer,
    pub drop: Option<unsafe extern "C" fn(*mut c_void)>,
}

impl Drop for Payload {
    fn drop(&mut self) {
        if let Some(drop) = self.drop {
            // SAFETY: the host gave this function to be called once with this pointer.
            unsafe { drop(self.pointer.get()) }
        }
    }
}

/// A pointer that the library keeps for the host and never dereferences.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct HostPointer(usize);

impl HostPointer {
    pub fn new(pointer: *mut c_void) -> Self {
        Self(pointer.expose_provenance())
    }

    pub fn get(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }
}
