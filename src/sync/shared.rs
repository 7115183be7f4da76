//! Two ways to keep a value in an object that many threads share.

use std::any::Any;
use std::sync::{Arc, OnceLock};

/// What a module further up keeps in an object of a lower one. It is made on first use, and always of one type.
#[derive(Default)]
pub struct Attachment(OnceLock<Box<dyn Any + Send + Sync>>);

impl Attachment {
    #[inline]
    pub fn get_or_init<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> &T {
        self.0.get_or_init(|| Box::new(make())).downcast_ref().expect("an attachment has one type")
    }

    #[inline]
    pub fn get<T: Any + Default + Send + Sync>(&self) -> &T {
        self.get_or_init(T::default)
    }
}

/// References to a value that every task holds and that workers drop.
///
/// They are counted a batch at a time, so the cache line of the count leaves the workers once a batch and not
/// once a task.
pub struct SpareRefs<T>(Vec<Arc<T>>);

impl<T> Default for SpareRefs<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> SpareRefs<T> {
    pub const LARGEST_BATCH: usize = 32;

    #[inline(always)]
    pub fn take(&mut self, value: &Arc<T>) -> Arc<T> {
        self.0.pop().unwrap_or_else(|| self.refill(value))
    }

    /// Batches start small, since many values are used only a few times.
    #[inline(never)]
    fn refill(&mut self, value: &Arc<T>) -> Arc<T> {
        let batch = (2 * self.0.capacity()).clamp(1, Self::LARGEST_BATCH);
        self.0.reserve_exact(batch);
        self.0.resize(batch - 1, value.clone());
        value.clone()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
