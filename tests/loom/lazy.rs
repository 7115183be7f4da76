//! A lazy stack's owner against its thieves.

use std::rc::Rc;

use loom::cell::Cell;

use crate::real::lazy::LazyStack;
use crate::sync::Arc;
use crate::{check, spawn};

type Stack = LazyStack<2>;

/// What the entries stand for. The owner fills each before the push, and whoever takes the entry empties it.
#[derive(Clone)]
struct Slots(Rc<[Cell<bool>; 3]>);

impl Slots {
    fn new() -> Self {
        Self(Rc::new(std::array::from_fn(|_| Cell::new(false))))
    }

    fn push(&self, stack: &Stack, entry: u64) {
        self.0[entry as usize].set(true);
        stack.room().unwrap()(entry);
    }

    fn take(&self, entry: u64) {
        assert!(self.0[entry as usize].replace(false), "an entry was taken twice");
    }

    fn pop_or_drain(&self, stack: &Stack) {
        match stack.pop_with(Some) {
            Some(entry) => self.take(entry),
            None => _ = stack.drain(|entry| self.take(entry)),
        }
    }

    fn thief(&self, stack: &Arc<Stack>, steals: usize) -> loom::thread::JoinHandle<()> {
        let slots = self.clone();
        spawn(stack, move |stack| {
            (0..steals).filter_map(|_| stack.steal(|_| true, || ())).for_each(|entry| slots.take(entry));
        })
    }

    fn check_all_taken(&self, stack: &Stack) {
        assert_eq!(stack.len(), 0);
        assert!(self.0.iter().all(|slot| !slot.get()), "an entry was lost");
    }
}

#[test]
fn each_entry_goes_to_the_owner_or_to_a_thief() {
    check(3, || {
        let (stack, slots) = (Arc::<Stack>::default(), Slots::new());
        slots.push(&stack, 0);
        let thief = slots.thief(&stack, 2);
        slots.push(&stack, 1);
        slots.pop_or_drain(&stack);
        slots.push(&stack, 2);
        (0..2).for_each(|_| slots.pop_or_drain(&stack));
        thief.join().unwrap();
        slots.check_all_taken(&stack);
    });
}

#[test]
fn a_second_thief_relies_on_the_fence_of_the_first() {
    check(2, || {
        let (stack, slots) = (Arc::<Stack>::default(), Slots::new());
        (0..2).for_each(|entry| slots.push(&stack, entry));
        let thieves = [slots.thief(&stack, 1), slots.thief(&stack, 1)];
        (0..2).for_each(|_| slots.pop_or_drain(&stack));
        thieves.into_iter().for_each(|thief| thief.join().unwrap());
        slots.check_all_taken(&stack);
    });
}

#[test]
#[should_panic]
fn the_first_thief_needs_its_heavy_fence() {
    crate::fences::with_no_heavy_fence(each_entry_goes_to_the_owner_or_to_a_thief);
}
