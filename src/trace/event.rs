//! Events, and their form in the log.
//!
//! An event is a word of time and tag, and a word for its subject. All but the two that every run has go on
//! with a word of lengths and detail, a value, a list and text. This, and the order in each enum, is part of the
//! [format](super::format) of files.

use crate::tuning::TRACED_TEXT_BYTES;

/// Declares an enum of which `ALL[value as usize]` is `value`.
macro_rules! numbered {
    ($(#[$about:meta])* $name:ident { $($(#[$comment:meta])* $variant:ident,)+ }) => {
        $(#[$about])*
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum $name { $($(#[$comment])* $variant,)+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)+];
        }
    };
}

numbered! {
    /// The hook of the same name says what an event means and what its fields hold.
    Tag {
        Began,
        Returned,
        Spawned,
        Depends,
        Hindered,
        Carries,
        Assigned,
        HandedBack,
        Blocked,
        Copying,
        SpanEnded,
        Awaited,
        Ended,
        StepBegan,
        StepEnded,
        StepTook,
        Mark,
        /// Names the thread whose id is the subject. Its detail is 1 for a worker.
        Thread,
    }
}

numbered! {
    Flavor {
        Plain,
        /// The planner reports what it waits for.
        Planned,
        /// The library's own work.
        Job,
    }
}

numbered! {
    /// What a task that has not started waits for.
    Hindrance {
        Dependencies,
        Memory,
        /// Its data tasks.
        Data,
        /// Compute units or a copy engine.
        Resources,
        Worker,
    }
}

numbered! {
    Outcome {
        Succeeded,
        Failed,
        Skipped,
        Cancelled,
        Deadlocked,
        Unfinished,
    }
}

#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub tag: Tag,
    pub subject: u64,
    pub detail: u32,
    pub value: u64,
    pub list: &'a [u64],
    /// Only the first [`TRACED_TEXT_BYTES`] are kept.
    pub text: &'a [u8],
}

const TAG_BITS: u32 = 5;

impl<'a> Event<'a> {
    #[inline(always)]
    pub fn new(tag: Tag, subject: u64) -> Self {
        Self { tag, subject, detail: 0, value: 0, list: &[], text: &[] }
    }

    #[inline(always)]
    fn is_short(&self) -> bool {
        matches!(self.tag, Tag::Began | Tag::Returned)
    }

    /// Whether it must not seem to come before what another thread did first. The two that are spared the
    /// fence come before all that they cause.
    #[inline(always)]
    pub fn is_ordered(&self) -> bool {
        !matches!(self.tag, Tag::Spawned | Tag::Returned)
    }

    #[inline(always)]
    fn kept_text(&self) -> &[u8] {
        &self.text[..self.text.len().min(TRACED_TEXT_BYTES)]
    }

    #[inline(always)]
    pub fn words(&self) -> usize {
        if self.is_short() { 2 } else { 4 + self.list.len() + self.kept_text().len().div_ceil(8) }
    }

    /// Fills in exactly [`Self::words`].
    #[inline(always)]
    pub fn encode(&self, ticks: u64, words: &mut [u64]) {
        (words[0], words[1]) = (ticks << TAG_BITS | self.tag as u64, self.subject);
        if self.is_short() {
            return;
        }
        let text = self.kept_text();
        words[2] = u64::from(self.detail) << 32 | (self.list.len() as u64) << 16 | text.len() as u64;
        words[3] = self.value;
        let (list, letters) = words[4..].split_at_mut(self.list.len());
        list.copy_from_slice(self.list);
        if !text.is_empty() {
            // SAFETY: `words` counted room for the text, and any bytes make a word.
            unsafe { letters.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(text.as_ptr(), text.len()) };
        }
    }

    /// If `words` start with an event that a hook could have written, its time and its [`Self::words`].
    pub fn check(words: &'a [u64]) -> Option<(u64, usize)> {
        let tag = *Tag::ALL.get((words.first()? % (1 << TAG_BITS)) as usize)?;
        let mut length = 2;
        if !Self::new(tag, 0).is_short() {
            let (list, text) = (usize::from((words.get(2)? >> 16) as u16), usize::from(words[2] as u16));
            length = (text <= TRACED_TEXT_BYTES).then_some(4 + list + text.div_ceil(8))?;
        }
        let (ticks, Event { subject, detail, list, .. }) = Self::decode(words.get(..length)?);
        let is_sound = match tag {
            Tag::Began | Tag::Returned => subject != 0,
            Tag::Spawned => (detail as usize) < Flavor::ALL.len(),
            Tag::Hindered => (detail as usize) < Hindrance::ALL.len(),
            Tag::Ended => (detail as usize) < Outcome::ALL.len(),
            Tag::StepTook => !list.is_empty(),
            _ => true,
        };
        is_sound.then_some((ticks, length))
    }

    /// The event at the start of `words`, and its time.
    pub fn decode(words: &'a [u64]) -> (u64, Self) {
        let mut event = Self::new(Tag::ALL[(words[0] % (1 << TAG_BITS)) as usize], words[1]);
        if !event.is_short() {
            let (list, letters) = words[4..].split_at(usize::from((words[2] >> 16) as u16));
            // SAFETY: words are initialised bytes.
            let letters =
                unsafe { std::slice::from_raw_parts(letters.as_ptr().cast(), size_of_val(letters)) };
            (event.detail, event.value) = ((words[2] >> 32) as u32, words[3]);
            (event.list, event.text) = (list, &letters[..usize::from(words[2] as u16)]);
        }
        (words[0] >> TAG_BITS, event)
    }
}
