//! Compiled code on disk.
//!
//! An entry is one file, named for the hash of everything that went into it. It appears by a rename and
//! carries a checksum, so processes need no lock. Trouble with the cache is only ever a miss.

use std::fs::{DirBuilder, File};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use super::code::Code;
use crate::sync::{AtomicBool, AtomicU64, Ordering::Relaxed};
use crate::sys::env;
use crate::sys::files::{is_private, open_private};

/// The number changes with a field's meaning or the layout: this line, a checksum, and each field after its
/// length.
const HEADER: &[u8] = b"tutti kernel 2\n";

/// A file that is still being written after this long was left by a process that died.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

pub struct Key([u8; 32]);

#[derive(Default)]
pub struct KeyBuilder(Sha256);

impl KeyBuilder {
    pub fn add(&mut self, part: impl AsRef<[u8]>) {
        self.0.update(part.as_ref().len().to_le_bytes());
        self.0.update(part);
    }

    pub fn add_list(&mut self, parts: impl ExactSizeIterator<Item = impl AsRef<[u8]>>) {
        self.add(parts.len().to_le_bytes());
        parts.for_each(|part| self.add(part));
    }

    /// For a program, which is too large to read each time.
    pub fn add_file_identity(&mut self, path: &Path) {
        let stamp = path.metadata().ok().map(|file| (file.len(), file.mtime(), file.mtime_nsec()));
        self.add(format!("{path:?} {:?} {stamp:?}", path.canonicalize().ok()));
    }

    pub fn finish(self) -> Key {
        Key(self.0.finalize().into())
    }
}

impl Key {
    fn file_name(&self) -> String {
        self.0.iter().map(|byte| format!("{byte:02x}")).chain([".kernel".into()]).collect()
    }

    /// Covers the key, so that an entry under another's name is refused.
    fn checksum(&self, payload: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(self.0).chain_update(payload).finalize().into()
    }
}

pub struct Cache {
    folder: PathBuf,
    max_bytes: u64,
    has_grown: AtomicBool,
}

impl Cache {
    pub fn new(folder: PathBuf, max_bytes: u64) -> Self {
        // The bound may be lower than it was for the last process.
        Self { folder, max_bytes, has_grown: AtomicBool::new(true) }
    }

    /// The XDG cache folder, if the environment gives one.
    pub fn default_folder() -> Option<PathBuf> {
        let absolute = |name| env::variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
        Some(
            absolute("XDG_CACHE_HOME")
                .or_else(|| Some(absolute("HOME")?.join(".cache")))?
                .join("tutti/kernels"),
        )
    }

    /// Makes the folder, or says why it cannot be used.
    pub fn prepare(&self) -> Result<(), String> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        let reason = match made.and_then(|()| self.folder.metadata()) {
            Ok(folder) if is_private(&folder) => return Ok(()),
            Ok(_) => "another user can write to it".into(),
            Err(cause) => cause.to_string(),
        };
        Err(format!("note: the cache {} is not used: {reason}; set TUTTI_CACHE_DIR\n", self.folder.display()))
    }

    pub fn load(&self, key: &Key) -> Option<Code> {
        let (mut file, _) =
            open_private(&self.folder.join(key.file_name())).filter(|(_, it)| it.len() <= self.max_bytes)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let (checksum, mut rest) = bytes.strip_prefix(HEADER)?.split_first_chunk::<32>()?;
        if *checksum != key.checksum(rest) {
            return None;
        }
        // It marks the entry as recently used. A read-only cache works without.
        let _ = file.set_modified(SystemTime::now());
        let mut field = || {
            let (length, tail) = rest.split_first_chunk()?;
            let (field, tail) = tail.split_at_checked(usize::from_le_bytes(*length))?;
            rest = tail;
            Some(field.to_vec())
        };
        let binary = field()?;
        let mut text = || String::from_utf8(field()?).ok();
        Some(Code { binary, source: text()?, log: text()?, ptx: text()?, entries: text()? })
    }

    pub fn store(&self, key: &Key, code: &Code) {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let Code { binary, source, log, ptx, entries } = code;
        let mut payload = Vec::new();
        for field in [binary, source.as_bytes(), log.as_bytes(), ptx.as_bytes(), entries.as_bytes()] {
            payload.extend(field.len().to_le_bytes());
            payload.extend(field);
        }
        let name = key.file_name();
        let draft =
            self.folder.join(format!("{name}.{}-{}.draft", std::process::id(), SERIAL.fetch_add(1, Relaxed)));
        let Ok(mut file) = File::options().write(true).create_new(true).mode(0o600).open(&draft) else {
            return;
        };
        let written = file.write_all(&[HEADER, &key.checksum(&payload), &payload].concat());
        if written.and_then(|()| std::fs::rename(&draft, self.folder.join(name))).is_err() {
            let _ = std::fs::remove_file(draft);
        }
        self.has_grown.store(true, Relaxed);
    }

    /// Removes the entries that were used longest ago until the rest fit. Other files are left alone.
    pub fn trim(&self) {
        if !self.has_grown.swap(false, Relaxed) || !self.folder.metadata().is_ok_and(|it| is_private(&it)) {
            return;
        }
        let mut entries = Vec::new();
        for file in std::fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let name = file.file_name();
            let Some((hash, suffix)) = name.to_str().and_then(|name| name.split_once(".kernel")) else {
                continue;
            };
            let is_ours = hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
            let Ok((used, bytes)) = file.metadata().and_then(|it| Ok((it.modified()?, it.len()))) else {
                continue;
            };
            if is_ours && suffix.is_empty() {
                entries.push((used, bytes, file.path()));
            } else if is_ours
                && suffix.ends_with(".draft")
                && used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)
            {
                let _ = std::fs::remove_file(file.path());
            }
        }
        entries.sort_unstable();
        let mut kept = 0;
        for (_, bytes, path) in entries.iter().rev() {
            kept += bytes;
            if kept > self.max_bytes {
                // Another process may have been first.
                let _ = std::fs::remove_file(path);
            }
        }
    }
}
