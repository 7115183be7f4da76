//! A value for each byte of an array, kept as segments that are cut on demand.

use std::collections::BTreeMap;

use slab::Slab;

/// That of the widest type that a GPU loads.
const MAX_SLICE_ALIGNMENT: u64 = 16;

/// Bytes of a whole array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

impl Span {
    pub fn len(self) -> u64 {
        self.end - self.start
    }

    /// The alignment that its start has within the array, and that its address on a device keeps.
    pub fn alignment(self) -> u64 {
        1 << (self.start | MAX_SLICE_ALIGNMENT).trailing_zeros()
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start.max(other.start) < self.end.min(other.end)
    }

    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }
}

/// Where a span's first segment was last found. Any value is safe, and a right one saves the search.
pub type Hint = u32;

struct Segment<T> {
    span: Span,
    next: Hint,
    value: T,
}

/// Every span given to it is within the array, and not empty.
pub struct Ranges<T> {
    segments: Slab<Segment<T>>,
    starts: BTreeMap<u64, Hint>,
}

impl<T: Clone> Ranges<T> {
    pub fn new(size: u64, value: T) -> Self {
        let mut segments = Slab::new();
        let key = segments.insert(Segment { span: Span { start: 0, end: size }, next: 0, value });
        Self { segments, starts: BTreeMap::from([(0, key as Hint)]) }
    }

    fn find(&self, at: u64) -> Hint {
        *self.starts.range(..=at).next_back().expect("a segment starts at 0").1
    }

    /// Makes a segment end at `at`, which is inside it, and returns the rest.
    #[inline(never)]
    fn cut(&mut self, key: Hint, at: u64) -> Hint {
        let Segment { span, next, ref value } = self.segments[key as usize];
        let rest = Segment { span: Span { start: at, end: span.end }, next, value: value.clone() };
        let rest = self.segments.insert(rest) as Hint;
        let front = &mut self.segments[key as usize];
        (front.span.end, front.next) = (at, rest);
        self.starts.insert(at, rest);
        rest
    }

    /// The segment that starts at `start`.
    #[inline]
    pub fn locate(&mut self, start: u64, hint: Hint) -> Hint {
        if self.segments.get(hint as usize).is_some_and(|segment| segment.span.start == start) {
            return hint;
        }
        let key = self.find(start);
        if self.segments[key as usize].span.start == start { key } else { self.cut(key, start) }
    }

    /// Visits the segments of `span`, cut to fit it.
    #[inline]
    pub fn update(&mut self, span: Span, hint: Hint, mut visit: impl FnMut(Span, &mut T)) {
        let mut key = self.locate(span.start, hint);
        loop {
            if self.segments[key as usize].span.end > span.end {
                self.cut(key, span.end);
            }
            let segment = &mut self.segments[key as usize];
            visit(segment.span, &mut segment.value);
            if segment.span.end == span.end {
                return;
            }
            key = segment.next;
        }
    }

    /// Makes `span` one segment, which has the value of its first byte.
    #[inline]
    pub fn merge(&mut self, span: Span, hint: Hint) -> &mut T {
        let key = self.locate(span.start, hint);
        if self.segments[key as usize].span.end != span.end {
            self.stretch(key, span.end);
        }
        &mut self.segments[key as usize].value
    }

    #[inline(never)]
    fn stretch(&mut self, key: Hint, end: u64) {
        let mut last = key;
        loop {
            if self.segments[last as usize].span.end > end {
                self.cut(last, end);
            }
            let Segment { span, next, .. } = self.segments[last as usize];
            if last != key {
                self.segments.remove(last as usize);
                self.starts.remove(&span.start);
            }
            if span.end == end {
                let merged = &mut self.segments[key as usize];
                (merged.span.end, merged.next) = (end, next);
                return;
            }
            last = next;
        }
    }

    /// The parts of `span`, in order.
    pub fn view(&self, span: Span) -> impl Iterator<Item = (Span, &T)> {
        let first = &self.segments[self.find(span.start) as usize];
        std::iter::successors(Some(first), move |segment| {
            (segment.span.end < span.end).then(|| &self.segments[segment.next as usize])
        })
        .map(move |Segment { span: own, value, .. }| {
            (Span { start: own.start.max(span.start), end: own.end.min(span.end) }, value)
        })
    }
}
