//! Writing the outputs of a trace from its events file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::output::{self, Output, Paths};
use super::stored::Stored;
use crate::error::{Result, ensure, error};

/// A file that lacks events is refused, unless a `partial` trace will do.
pub fn convert(events: &[u8], paths: &Paths, partial: bool) -> Result<()> {
    fn path(bytes: &[u8]) -> &Path {
        Path::new(OsStr::from_bytes(bytes))
    }
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let events = path(events);
    let convert = || {
        let stored = Stored::read(events)?;
        let (recording, flaw) = stored.recording();
        flaw.filter(|_| !partial).map_or(Ok(()), |flaw| Err(error!(InvalidState, "{flaw}")))?;
        let open = |(bytes, format)| {
            ensure!(identity(path(bytes)) != identity(events), InvalidArgument, "an output would replace it");
            Output::open(path(bytes), format)
        };
        let mut outputs = paths.wanted().map(open).collect::<Result<Vec<_>>>()?;
        output::write_all(&mut outputs, &recording, true).map(drop)
    };
    convert().map_err(|why| why.context(format_args!("{events:?}")))
}
