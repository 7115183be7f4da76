//! The free slots that no thread has in its cache.
//!
//! They are handed out in order of address, whatever order they came back in. Tasks that are spawned one after
//! another thus lie side by side, wave after wave, and can be prefetched.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, TryReserveError};

const WORD_BITS: u32 = u64::BITS;
const ROW_WORDS: usize = 4;
const ROW_SLOTS: u32 = WORD_BITS * ROW_WORDS as u32;

type Row = [u64; ROW_WORDS];

#[derive(Default)]
pub struct Vacancies {
    /// A bit for each slot.
    rows: Vec<Row>,
    /// The rows with a bit set.
    open: BinaryHeap<Reverse<u32>>,
    len: usize,
}

impl Vacancies {
    /// Makes room for the slots below `end`, so that adding one never allocates.
    pub fn grow(&mut self, end: u32) -> Result<(), TryReserveError> {
        let rows = end.div_ceil(ROW_SLOTS) as usize;
        self.rows.try_reserve(rows.saturating_sub(self.rows.len()))?;
        self.open.try_reserve(rows)?;
        self.rows.resize(rows, [0; _]);
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Sets the bits of its slots.
    pub fn add_bits_to(&self, words: &mut [u64]) {
        if self.len > 0 {
            words.iter_mut().zip(self.rows.as_flattened()).for_each(|(word, own)| *word |= own);
        }
    }

    #[inline]
    pub fn add(&mut self, slots: impl ExactSizeIterator<Item = u32>) {
        self.len += slots.len();
        let words = self.rows.as_flattened_mut();
        for slot in slots {
            let at = (slot / WORD_BITS) as usize;
            if words[at] == 0 && words[at / ROW_WORDS * ROW_WORDS..][..ROW_WORDS] == [0; ROW_WORDS] {
                self.open.push(Reverse(slot / ROW_SLOTS));
            }
            words[at] |= 1 << (slot % WORD_BITS);
        }
    }

    /// Moves at least `count` slots to `other`: the highest, which are furthest from those in use. It must have as many.
    pub fn give_highest(&mut self, count: usize, other: &mut Self) {
        let (mut number, goal) = (self.rows.len(), self.len - count);
        while self.len > goal {
            number -= 1;
            let row = std::mem::take(&mut self.rows[number]);
            self.len -= slots_in(&row);
            for_each_slot(number as u32, row, |slot| other.add(std::iter::once(slot)));
        }
        self.open.retain(|&Reverse(open)| (open as usize) < number);
    }

    /// Gives `each` the lowest slots in order, up to `most`, which is at least a row's worth. Returns how many.
    #[inline]
    pub fn take(&mut self, most: usize, mut each: impl FnMut(u32)) -> usize {
        let mut count = 0;
        while let Some(&Reverse(number)) = self.open.peek() {
            let row = &mut self.rows[number as usize];
            let vacant = slots_in(row);
            if count + vacant > most {
                break;
            }
            for_each_slot(number, std::mem::take(row), &mut each);
            self.open.pop();
            count += vacant;
        }
        self.len -= count;
        count
    }
}

#[inline(always)]
fn slots_in(row: &Row) -> usize {
    row.iter().map(|word| word.count_ones() as usize).sum()
}

#[inline(always)]
fn for_each_slot(number: u32, row: Row, mut each: impl FnMut(u32)) {
    for (first, mut word) in (number * ROW_SLOTS..).step_by(WORD_BITS as usize).zip(row) {
        while word != 0 {
            each(first + word.trailing_zeros());
            word &= word - 1;
        }
    }
}
