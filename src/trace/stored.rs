//! Reading an events file, which may be anything.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use super::event::Event;
use super::format::{
    CHUNK_BYTES, CHUNK_HEAD_WORDS, CHUNK_WORDS, HEADER_BYTES, Header, MAGIC, Recording, VERSION,
};
use crate::error::{Result, ensure, error};
use crate::sys::files;

/// Over a year. It keeps sums of times far from overflowing.
const LATEST_NANOSECONDS: f64 = (1_u64 << 55) as f64;

pub struct Stored {
    header: Header,
    /// All that follows the header.
    words: Vec<u64>,
    /// Why it does not have all that its process has recorded, if that shows before its events are read.
    flaw: Option<String>,
}

impl Stored {
    pub fn read(path: &Path) -> Result<Self> {
        let unreadable = |why| error!(InvalidArgument, "it cannot be read: {why}");
        let file = File::open(path).map_err(unreadable)?;
        let is_being_written = files::is_claimed(&file);
        let next = |bytes: usize| {
            let mut piece = Vec::with_capacity(bytes);
            (&file).take(bytes as u64).read_to_end(&mut piece).map(|_| piece).map_err(unreadable)
        };
        let start = next(HEADER_BYTES)?;
        let header = parse_header(&start)?;
        let (promised, mut found, mut words) = (header.bytes.load(Relaxed), start.len() as u64, Vec::new());
        while found < promised {
            let chunk = next(CHUNK_BYTES)?;
            if chunk.is_empty() {
                break;
            }
            found += chunk.len() as u64;
            words
                .try_reserve(CHUNK_WORDS)
                .map_err(|_| error!(OutOfResources, "it does not fit in memory"))?;
            words.extend(chunk.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
        }

        let flaw = if is_being_written {
            Some(format!("process {} is still writing it", header.process))
        } else if found < promised {
            Some(format!("it is truncated: it has {found} of its {promised} bytes"))
        } else if header.cut_at.load(Relaxed) != u64::MAX {
            Some("it ends early: its disk was full, or it had reached the limit on a file's size".into())
        } else {
            None
        };
        Ok(Self { header, words, flaw })
    }

    /// All that is sound in it, and what is wrong with the rest.
    pub fn recording(&self) -> (Recording<'_>, Option<String>) {
        let (header, mut flaw) = (&self.header, self.flaw.clone());
        let tick = f64::from_bits(header.tick.load(Relaxed));
        let (mut chunks, mut present) = (Vec::new(), 0);
        for (number, chunk) in self.words.chunks(CHUNK_WORDS).enumerate() {
            let [length, thread, ref room @ ..] = *chunk else { continue };
            let claimed = (length as usize).saturating_sub(CHUNK_HEAD_WORDS);
            let (events, mut sound) = (&room[..claimed.min(room.len())], 0);
            while let Some((ticks, words)) = Event::check(&events[sound..])
                && (ticks as f64 * tick) < LATEST_NANOSECONDS
            {
                (present, sound) = (ticks.max(present), sound + words);
            }
            if sound < claimed {
                let at = HEADER_BYTES + number * CHUNK_BYTES + 8 * (CHUNK_HEAD_WORDS + sound);
                flaw.get_or_insert_with(|| format!("it is damaged at byte {at}"));
            }
            chunks.push((thread as u32, &events[..sound]));
        }
        let (full_at, dropped) = (header.full_at.load(Relaxed), header.dropped.load(Relaxed));
        let present = present.min(header.cut_at.load(Relaxed));
        (Recording { process: header.process, chunks, tick, present, full_at, dropped }, flaw)
    }
}

fn parse_header(start: &[u8]) -> Result<Header> {
    ensure!(!start.is_empty(), InvalidArgument, "it is empty");
    let known = start.len().min(MAGIC.len());
    if start[..known] != MAGIC[..known] {
        let why = if start[..start.len().min(32)].windows(12).any(|name| name == &MAGIC[1..13]) {
            "it has been changed as if it were text; copy it again, as a binary file"
        } else if start.starts_with(b"{") {
            "it is not an events file, but JSON; a timeline opens in Perfetto as it is"
        } else {
            "it is not an events file of Tutti's; one lies beside the trace, with '.events' added to the name"
        };
        return Err(error!(InvalidArgument, "{why}"));
    }
    ensure!(start.len() >= size_of::<Header>(), InvalidArgument, "it is truncated: its header is not whole");
    // SAFETY: there are enough bytes, and any make a header.
    let header = unsafe { start.as_ptr().cast::<Header>().read_unaligned() };
    ensure!(
        header.version == VERSION,
        Unsupported,
        "its format has version {}, and this release of Tutti reads version {VERSION}; use a newer one",
        header.version
    );
    let tick = f64::from_bits(header.tick.load(Relaxed));
    ensure!(
        (1e-3..=1e3).contains(&tick) && header.bytes.load(Relaxed) >= HEADER_BYTES as u64,
        InvalidArgument,
        "its header is damaged"
    );
    Ok(header)
}
