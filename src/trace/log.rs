//! Where events go: one mapping, which threads take a chunk at a time.
//!
//! A chunk has one writer, and its first word is its [`Length`]. Each writer keeps the mapping alive, so one that is
//! late for the end of a trace writes to a log that nobody reads.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::ptr::NonNull;

use super::event::{Event, Tag};
use super::events_file::EventsFile;
use super::format::{
    CHUNK_BYTES, CHUNK_HEAD_WORDS, CHUNK_WORDS, HEADER_BYTES, Header, MAGIC, Recording, VERSION,
};
use super::length::Length;
use super::listeners::{LISTENERS, SANITIZER, TOOLS};
use crate::error::{Result, error};
use crate::sync::{Arc, AtomicU32, AtomicUsize, Lock, Ordering::*};
use crate::sys::clock::{Clock, Pace};
use crate::sys::fork::{ChildHandler, PerProcess};
use crate::sys::mapping::Mapping;
use crate::sys::memory::HUGE_PAGE;
use crate::sys::thread::{PerThread, kernel_id, kernel_name, per_thread};
use crate::tuning::{TRACE_FILE_STEP_BYTES, TRACED_EDGES_AN_EVENT, TRACED_TEXT_BYTES};

const _: () = assert!(CHUNK_HEAD_WORDS + 4 + TRACED_EDGES_AN_EVENT + TRACED_TEXT_BYTES / 8 < CHUNK_WORDS);

pub struct Log {
    /// As it stands in [`LISTENERS`].
    serial: u32,
    pages: Mapping,
    chunks: usize,
    /// How many chunks have been asked for.
    taken: AtomicUsize,
    file: Lock<Option<EventsFile>>,
    /// The first reading of the clock against the kernel's.
    pace: Pace,
    pub clock: Clock,
    /// How many events GPUs still owe.
    pub expected: AtomicUsize,
}

static CURRENT: PerProcess<Lock<Option<Arc<Log>>>> = PerProcess::new();

pub fn current() -> Option<Arc<Log>> {
    CURRENT.get().lock().clone()
}

/// Sends events to this log from now on, or nowhere.
pub fn switch_to(log: Option<Arc<Log>>) {
    extern "C" fn fall_silent() {
        LISTENERS.fetch_and(SANITIZER, Relaxed);
    }
    static SILENCE: ChildHandler = ChildHandler::new(fall_silent);
    SILENCE.install();
    let mut current = CURRENT.get().lock();
    LISTENERS.fetch_and(TOOLS, Relaxed);
    LISTENERS.fetch_or(log.as_ref().map_or(0, |log| log.serial), Relaxed);
    *current = log;
}

impl Log {
    /// Its pages cost nothing until they are used. It is kept in a file beside `output`, if one can be made there.
    pub fn new(bytes: usize, output: Option<&Path>) -> Result<Arc<Self>> {
        static SERIALS: AtomicU32 = AtomicU32::new(0);
        let chunks = bytes / CHUNK_BYTES;
        // Only if addresses and offsets agree does one fault map all of a large page of the file.
        let pages = Mapping::sparse_aligned(HEADER_BYTES + chunks * CHUNK_BYTES, HUGE_PAGE)
            .map_err(|_| error!(OutOfResources, "no room for a trace of {bytes} bytes; allow it fewer"))?;
        let clock = Clock::start();
        let pace = clock.pace();
        let mut file = output.and_then(|output| EventsFile::beside(output).ok());
        // SAFETY: the pages are new.
        let refused = file.take_if(|file| unsafe { file.cover(&pages, HEADER_BYTES) }.is_err());
        refused.into_iter().for_each(|mut file| file.remove());
        if file.is_none() {
            pages.prefer_huge_pages();
        }
        let header = Header {
            magic: MAGIC,
            version: VERSION,
            process: std::process::id(),
            bytes: (HEADER_BYTES as u64).into(),
            tick: clock.tick_since(pace).to_bits().into(),
            full_at: u64::MAX.into(),
            dropped: 0.into(),
            cut_at: u64::MAX.into(),
        };
        // SAFETY: the pages are new, and begin with room for it.
        unsafe { pages.start().cast::<Header>().write(header) };
        Ok(Arc::new(Self {
            serial: (SERIALS.fetch_add(1, Relaxed) % (u32::MAX >> 2) + 1) << 2,
            pages,
            chunks,
            taken: AtomicUsize::new(0),
            file: Lock::new(file),
            pace,
            clock,
            expected: AtomicUsize::new(0),
        }))
    }

    fn header(&self) -> &Header {
        // SAFETY: `new` has written it. After `discard` only its atomics are used.
        unsafe { &*self.pages.start().cast() }
    }

    fn chunk(&self, number: usize) -> *mut u64 {
        self.pages.start().wrapping_add(HEADER_BYTES + number * CHUNK_BYTES).cast()
    }

    fn take_chunk(&self) -> Option<*mut u64> {
        let (number, header) = (self.taken.fetch_add(1, Relaxed), self.header());
        if number >= self.chunks {
            header.full_at.fetch_min(self.clock.now(true), Relaxed);
            header.dropped.fetch_add(1, Relaxed);
            return None;
        }
        // The file grows ahead of need, so that other threads seldom wait for that.
        let (end, kept) = (HEADER_BYTES + (number + 1) * CHUNK_BYTES, header.bytes.load(Acquire) as usize);
        let ahead = (end + end.min(TRACE_FILE_STEP_BYTES) / 2).min(HEADER_BYTES + self.chunks * CHUNK_BYTES);
        let mut file = if kept < end {
            Some(self.file.lock())
        } else {
            (kept < ahead).then(|| self.file.try_lock()).flatten()
        };
        if let Some(Some(file)) = file.as_deref_mut()
            && header.cut_at.load(Relaxed) == u64::MAX
        {
            // SAFETY: nobody has got past here with a chunk that the file does not hold.
            if unsafe { file.cover(&self.pages, ahead) }.is_err() {
                header.cut_at.store(self.clock.now(true), Relaxed);
            }
            header.bytes.store(file.bytes as u64, Release);
            header.tick.store(self.clock.tick_since(self.pace).to_bits(), Relaxed);
        }
        Some(self.chunk(number))
    }

    /// The outputs show all that the file holds.
    pub fn remove_file(&self) {
        self.file.lock().iter_mut().for_each(EventsFile::remove);
    }

    pub fn recording(&self) -> Recording<'_> {
        let (header, present, tick) = (self.header(), self.clock.now(true), self.clock.tick_since(self.pace));
        let (full_at, dropped) = (header.full_at.load(Relaxed), self.dropped());
        Recording { process: header.process, chunks: self.read().collect(), tick, present, full_at, dropped }
    }

    fn read(&self) -> impl Iterator<Item = (u32, &[u64])> {
        (0..self.taken.load(Relaxed).min(self.chunks)).filter_map(|number| {
            // SAFETY: the chunk is mapped, and what its length covers is never written again.
            let words = unsafe {
                let length = (*self.chunk(number).cast::<Length>()).published();
                std::slice::from_raw_parts(self.chunk(number).add(1), length.checked_sub(1)?)
            };
            words.split_first().map(|(&thread, events)| (thread as u32, events))
        })
    }

    pub fn used_bytes(&self) -> usize {
        self.read().map(|(_, events)| size_of_val(events)).sum()
    }

    pub fn dropped(&self) -> u64 {
        self.header().dropped.load(Relaxed)
    }

    /// Gives the pages back, since idle threads keep the mapping.
    ///
    /// # Safety
    /// Nothing that [`Self::recording`] returned is used afterwards, and it is not called again.
    pub unsafe fn discard(&self) {
        self.file.lock().take();
        // SAFETY: a late writer reads nothing, and finds fresh pages.
        unsafe { self.pages.renew() };
    }
}

/// One thread's place in a log.
#[derive(Default)]
struct Writer {
    log: RefCell<Option<Arc<Log>>>,
    /// Those of `log`.
    serial: Cell<u32>,
    clock: Cell<Option<Clock>>,
    thread: Cell<u32>,
    chunk: Cell<Option<NonNull<u64>>>,
    /// Words left in the chunk, which is 0 if there is none.
    room: Cell<usize>,
}

per_thread!(Writer, "thread_local_trace");

/// Records an event, if there is a log and it has room.
#[inline(always)]
pub fn append(event: Event) {
    let (serial, words) = (LISTENERS.load(Relaxed) & !TOOLS, event.words());
    if serial == 0 {
        return;
    }
    let writer = Writer::get();
    if (writer.serial.get() != serial || writer.room.get() < words) && !writer.make_room(serial, words) {
        return;
    }
    writer.write(event, words);
}

impl Writer {
    /// The chunk has room for the event's `words`.
    #[inline(always)]
    fn write(&self, event: Event, words: usize) {
        let (Some(chunk), Some(clock)) = (self.chunk.get(), self.clock.get()) else { return };
        let used = CHUNK_WORDS - self.room.get();
        self.room.set(self.room.get() - words);
        // SAFETY: the writer keeps the chunk mapped, and nobody else touches it beyond its published length.
        unsafe {
            let place = std::slice::from_raw_parts_mut(chunk.as_ptr().add(used), words);
            event.encode(clock.now(event.is_ordered()), place);
            chunk.cast::<Length>().as_ref().publish(used + words);
        }
    }

    #[cold]
    fn make_room(&self, serial: u32, words: usize) -> bool {
        if self.serial.get() != serial {
            let Some(log) = current() else { return false };
            self.serial.set(log.serial);
            self.clock.set(Some(log.clock));
            self.log.replace(Some(log));
            self.thread.set(kernel_id());
            if !self.next_chunk() {
                return false;
            }
            let name = kernel_name();
            let event = Event { text: &name, ..Event::new(Tag::Thread, self.thread.get().into()) };
            self.write(event, event.words());
        }
        self.room.get() >= words || self.next_chunk()
    }

    fn next_chunk(&self) -> bool {
        let chunk = self.log.borrow().as_ref().and_then(|log| log.take_chunk()).and_then(NonNull::new);
        self.chunk.set(chunk);
        self.room.set(chunk.map_or(0, |_| CHUNK_WORDS - CHUNK_HEAD_WORDS));
        // SAFETY: the chunk is this thread's, and its length is still 0.
        chunk.inspect(|chunk| unsafe { chunk.add(1).write(self.thread.get().into()) }).is_some()
    }
}
