//! A trace's reader against the writer of a chunk.

use loom::cell::Cell;

use crate::real::length::Length;
use crate::sync::Arc;
use crate::{check, spawn};

#[derive(Default)]
struct Chunk {
    length: Length,
    words: [Cell<usize>; 3],
}

#[test]
fn a_reader_sees_whole_events_and_nothing_that_is_being_written() {
    check(3, || {
        let chunk = Arc::<Chunk>::default();
        let reader = spawn(&chunk, |chunk| {
            let seen: Vec<_> = chunk.words[..chunk.length.published()].iter().map(Cell::get).collect();
            assert!(matches!(seen[..], [] | [1, 2] | [1, 2, 3]));
        });
        for event in [0..2, 2..3] {
            event.clone().for_each(|at| chunk.words[at].set(at + 1));
            chunk.length.publish(event.end);
        }
        reader.join().unwrap();
    });
}
