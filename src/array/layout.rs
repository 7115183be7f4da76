//! How an array's elements lie in memory, and the geometry of its tiles.
//!
//! A tile is named by a [`Span`]: the offset of its first element, and that of the end of its last. Given the
//! layout, those two are its corners. So tiles are stored and compared as ranges of bytes are, and only work on
//! tiles that differ needs their [`Bounds`]. An array of bytes is the case of one dimension.

use std::fmt::Write;
use std::num::NonZeroU64;

use smallvec::{SmallVec, smallvec};

use crate::device::{Pattern, Repeat};
use crate::error::{Result, ensure, error};
use crate::text::counted;

pub const MAX_RANK: usize = 4;

/// That of the widest type that a GPU loads.
const MAX_SLICE_ALIGNMENT: u64 = 16;

/// One number for each dimension, or for each axis.
pub type Indices = [u64; MAX_RANK];

/// For messages: a huge number was most likely a negative one in the host's code.
pub fn as_signed(numbers: &[u64]) -> Vec<i64> {
    numbers.iter().map(|number| number.cast_signed()).collect()
}

/// Offsets in the host's memory, from the start of the whole array.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

impl Span {
    /// With the gaps between its rows.
    #[inline(always)]
    pub fn len(self) -> u64 {
        self.end - self.start
    }

    /// Whether the ranges of bytes meet. Tiles may interleave without sharing an element.
    #[inline(always)]
    pub fn meets(self, other: Self) -> bool {
        self.start.max(other.start) < self.end.min(other.end)
    }
}

/// A tile's ranges of indices, by axis.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    pub start: Indices,
    pub end: Indices,
}

impl Bounds {
    pub fn overlaps(&self, other: &Self) -> bool {
        (0..MAX_RANK).all(|axis| self.start[axis] < other.end[axis] && other.start[axis] < self.end[axis])
    }

    fn combine(&self, other: &Self, start: fn(u64, u64) -> u64, end: fn(u64, u64) -> u64) -> Self {
        Self {
            start: std::array::from_fn(|axis| start(self.start[axis], other.start[axis])),
            end: std::array::from_fn(|axis| end(self.end[axis], other.end[axis])),
        }
    }
}

/// The kinds of element that the library can reduce itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Number {
    Signed,
    Unsigned,
    Real,
}

/// What the host says of an array or is told of a view. Strides are in elements.
#[derive(Clone, Copy)]
pub struct Shape {
    pub element_size: u64,
    pub number: Option<Number>,
    pub rank: usize,
    pub extents: Indices,
    pub strides: Indices,
}

impl Shape {
    /// Gives it the strides that leave no gaps, with the dimensions in this order from the innermost.
    pub fn pack(&mut self, order: impl Iterator<Item = usize>) {
        let mut stride = 1_u64;
        for dimension in order {
            self.strides[dimension] = stride;
            stride = stride.saturating_mul(self.extents[dimension].max(1));
        }
    }
}

/// How the tiles in some memory lie there.
#[derive(Clone, Copy, PartialEq)]
pub struct Packing(Span);

impl Packing {
    /// As the array's shape says.
    pub const ORIGINAL: Self = Self(Span { start: 0, end: 0 });

    /// The memory has just this tile, with no gaps.
    #[inline(always)]
    pub fn of(tile: Span) -> Self {
        Self(tile)
    }

    #[inline(always)]
    fn tile(self) -> Option<Span> {
        (self.0.end > 0).then_some(self.0)
    }
}

/// Its *axes* are the dimensions in the order of their strides, innermost first.
pub struct Layout {
    shape: Shape,
    /// One dimension and no gaps, so a span is a range of bytes.
    is_line: bool,
    /// It was given as bytes, which a body may view as elements of any size.
    is_untyped: bool,
    /// By axis.
    dimensions: [usize; MAX_RANK],
    /// By axis, in bytes. 0 for one that has a single index.
    pitches: Indices,
    /// The others, outermost first, each as its dimension and its pitch.
    steps: SmallVec<[(usize, NonZeroU64); MAX_RANK]>,
    size: u64,
}

impl Layout {
    pub fn of_bytes(size: u64) -> Self {
        let shape =
            Shape { element_size: 1, number: None, rank: 1, extents: [size, 1, 1, 1], strides: [1, 0, 0, 0] };
        Self {
            shape,
            is_line: true,
            is_untyped: true,
            dimensions: [0, 1, 2, 3],
            pitches: [1, 0, 0, 0],
            steps: smallvec![(0, NonZeroU64::MIN)],
            size,
        }
    }

    /// The rank is from 1 to [`MAX_RANK`], and the element has a size.
    pub fn new(mut shape: Shape) -> Result<Self> {
        let Shape { element_size, rank, .. } = shape;
        shape.extents[rank..].fill(1);
        shape.strides[rank..].fill(0);
        let (Shape { extents, strides, .. }, mut dimensions) = (shape, [0, 1, 2, 3]);
        dimensions[..rank].sort_by_key(|&dimension| (strides[dimension], extents[dimension] > 1));
        let too_large = || {
            let (extents, strides) = (as_signed(&extents[..rank]), as_signed(&strides[..rank]));
            error!(
                InvalidArgument,
                "extents {extents:?} with strides {strides:?} and elements of {} do not fit in memory",
                counted(element_size as usize, "byte")
            )
        };
        let (mut reach, mut pitches, is_empty) = (1_u64, [0; MAX_RANK], extents.contains(&0));
        for (axis, &dimension) in
            dimensions.iter().enumerate().filter(|&(_, &it)| extents[it] > 1 && !is_empty)
        {
            let stride = strides[dimension];
            ensure!(
                stride >= reach,
                InvalidArgument,
                "dimension {dimension} overlaps itself: its stride is {stride}, but what lies inside it spans {}",
                counted(reach as usize, "element")
            );
            let added = stride.checked_mul(extents[dimension] - 1);
            reach = added.and_then(|added| reach.checked_add(added)).ok_or_else(too_large)?;
            pitches[axis] = stride.saturating_mul(element_size);
        }
        let size = reach
            .checked_mul(element_size)
            .filter(|&size| size <= isize::MAX as u64)
            .ok_or_else(too_large)?;
        let is_line = rank == 1 && (pitches[0] == 0 || pitches[0] == element_size);
        let steps = dimensions.into_iter().zip(pitches).rev();
        let steps =
            steps.filter_map(|(dimension, pitch)| Some((dimension, NonZeroU64::new(pitch)?))).collect();
        Ok(Self {
            shape,
            is_line,
            is_untyped: false,
            dimensions,
            pitches,
            steps,
            size: if is_empty { 0 } else { size },
        })
    }

    /// That of memory which has just this tile, and in which that lies as `packing` says.
    pub fn of_tile(&self, span: Span, packing: Packing) -> Self {
        if self.is_untyped {
            return Self::of_bytes(span.len());
        }
        Self::new(self.shape_of(span, packing)).expect("a tile of a sound shape is sound")
    }

    #[inline(always)]
    pub fn whole(&self) -> Span {
        Span { start: 0, end: self.size }
    }

    pub fn is_line(&self) -> bool {
        self.is_line
    }

    /// About how many segments one more slice or tile can make.
    pub fn pieces_of_a_cut(&self) -> usize {
        if self.is_line { 2 } else { 3_usize.pow(self.shape.rank as u32) }
    }

    pub fn is_untyped(&self) -> bool {
        self.is_untyped
    }

    pub fn element_size(&self) -> u64 {
        self.shape.element_size
    }

    pub fn number(&self) -> Option<Number> {
        self.shape.number
    }

    /// By axis, those of the element at an offset.
    #[inline]
    pub fn indices(&self, mut offset: u64) -> Indices {
        let mut indices = [0; MAX_RANK];
        for (index, &pitch) in indices.iter_mut().zip(&self.pitches).rev().filter(|&(_, &pitch)| pitch != 0) {
            (*index, offset) = (offset / pitch, offset % pitch);
        }
        indices
    }

    #[inline]
    pub fn offset(&self, indices: &Indices) -> u64 {
        indices.iter().zip(&self.pitches).map(|(index, pitch)| index * pitch).sum()
    }

    /// By axis, of a span that is not empty.
    #[inline]
    pub fn extents(&self, span: Span) -> Indices {
        self.indices(span.len() - self.shape.element_size).map(|last| last + 1)
    }

    /// Of a span that is not empty.
    pub fn bounds(&self, span: Span) -> Bounds {
        let end = self.indices(span.end - self.shape.element_size).map(|last| last + 1);
        Bounds { start: self.indices(span.start), end }
    }

    pub fn span(&self, bounds: &Bounds) -> Span {
        let last = self.offset(&bounds.end.map(|end| end - 1));
        Span { start: self.offset(&bounds.start), end: last + self.shape.element_size }
    }

    /// Those of its elements.
    #[inline(always)]
    pub fn bytes(&self, span: Span) -> u64 {
        if self.is_line { span.len() } else { self.bytes_of_tile(span) }
    }

    #[inline(never)]
    fn bytes_of_tile(&self, span: Span) -> u64 {
        if span.len() == 0 { 0 } else { self.extents(span).iter().product::<u64>() * self.shape.element_size }
    }

    #[inline(always)]
    pub fn overlap(&self, one: Span, other: Span) -> bool {
        one.meets(other) && (self.is_line || self.tiles_overlap(one, other))
    }

    #[inline(never)]
    fn tiles_overlap(&self, one: Span, other: Span) -> bool {
        self.bounds(one).overlaps(&self.bounds(other))
    }

    /// Of spans that overlap.
    pub fn intersection(&self, one: Span, other: Span) -> Span {
        if self.is_line || one == other {
            return Span { start: one.start.max(other.start), end: one.end.min(other.end) };
        }
        self.span(&self.bounds(one).combine(&self.bounds(other), u64::max, u64::min))
    }

    /// The smallest that has both. `second` keeps its [alignment](Self::alignment) there.
    pub fn hull(&self, first: Span, second: Span) -> Span {
        if self.is_line {
            let start = first.start.min(second.start);
            return Span { start: start - start % self.alignment(second), end: first.end.max(second.end) };
        }
        self.span(&self.bounds(first).combine(&self.bounds(second), u64::min, u64::max))
    }

    /// Neither is empty.
    #[inline]
    pub fn contains(&self, outer: Span, inner: Span) -> bool {
        outer.start <= inner.start
            && inner.end <= outer.end
            && (self.is_line || self.hull(outer, inner) == outer)
    }

    /// The alignment that the start of a slice has within the array, and that its address on a device keeps.
    pub fn alignment(&self, span: Span) -> u64 {
        let is_kept = self.is_line && self.shape.element_size.is_power_of_two();
        if is_kept { 1 << (span.start | MAX_SLICE_ALIGNMENT).trailing_zeros() } else { 1 }
    }

    /// By axis.
    fn pitches(&self, packing: Packing) -> Indices {
        let Some(tile) = packing.tile() else { return self.pitches };
        let mut pitch = self.shape.element_size;
        self.extents(tile).map(|extent| {
            pitch *= extent;
            pitch / extent
        })
    }

    /// Where a span starts in memory that contains it.
    #[inline(always)]
    pub fn offset_in(&self, packing: Packing, span: Span) -> usize {
        match packing.tile() {
            Some(tile) if !self.is_line && tile.start != span.start => self.offset_in_tile(tile, span),
            _ => (span.start - packing.0.start) as usize,
        }
    }

    #[inline(never)]
    fn offset_in_tile(&self, tile: Span, span: Span) -> usize {
        let (indices, pitches) = (self.indices(span.start - tile.start), self.pitches(Packing::of(tile)));
        indices.iter().zip(pitches).map(|(index, pitch)| index * pitch).sum::<u64>() as usize
    }

    /// The bytes from the start of a span to its end, in memory that contains it.
    pub fn reach_in(&self, packing: Packing, span: Span) -> usize {
        if self.is_line || span.len() == 0 {
            return span.len() as usize;
        }
        let last = Span { start: span.end - self.shape.element_size, ..span };
        self.offset_in(packing, last) - self.offset_in(packing, span) + self.shape.element_size as usize
    }

    /// What a copy of a span takes, from one memory to another.
    pub fn pattern(&self, span: Span, to: Packing, from: Packing) -> Pattern {
        if self.is_line {
            return Pattern::new(span.len() as usize, []);
        }
        let (counts, to, from) = (self.extents(span), self.pitches(to), self.pitches(from));
        let repeat = |axis: usize| Repeat {
            count: counts[axis] as usize,
            to_pitch: to[axis] as usize,
            from_pitch: from[axis] as usize,
        };
        Pattern::new(self.shape.element_size as usize, (0..MAX_RANK).map(repeat))
    }

    /// Of a span, in memory that contains it. All the extents of one with no elements are 0.
    pub fn shape_of(&self, span: Span, packing: Packing) -> Shape {
        let mut shape = self.shape;
        match span.len() {
            0 => shape.extents[..shape.rank].fill(0),
            _ => self.write_shape(span, packing, (&mut shape.extents, &mut shape.strides)),
        }
        shape
    }

    /// The extents and the strides of that, for a span that is not empty.
    #[inline(always)]
    pub fn write_shape(
        &self,
        span: Span,
        packing: Packing,
        (extents, strides): (&mut Indices, &mut Indices),
    ) {
        self.write_extents(span, extents);
        *strides = self.shape.strides;
        if let Some(tile) = packing.tile() {
            self.write_packed_strides(tile, strides);
        }
    }

    #[inline(always)]
    fn write_extents(&self, span: Span, extents: &mut Indices) {
        let mut rest = span.len() - self.shape.element_size;
        *extents = [1; MAX_RANK];
        for &(dimension, pitch) in &self.steps {
            (extents[dimension % MAX_RANK], rest) = (rest / pitch + 1, rest % pitch);
        }
    }

    #[inline(never)]
    fn write_packed_strides(&self, tile: Span, strides: &mut Indices) {
        let (mut extents, mut stride) = (Indices::default(), 1);
        self.write_extents(tile, &mut extents);
        for &dimension in &self.dimensions[..self.shape.rank] {
            strides[dimension % MAX_RANK] = stride;
            stride *= extents[dimension % MAX_RANK];
        }
    }

    /// Part of `within`, by dimension. An error finishes "... is".
    pub fn tile(&self, within: Span, starts: &[u64], extents: &[u64]) -> Result<Span> {
        let Shape { rank, extents: own, .. } = self.shape_of(within, Packing::ORIGINAL);
        ensure!(
            starts.len() == rank,
            InvalidArgument,
            "of rank {}, and the array of rank {rank}",
            starts.len()
        );
        if let Some(dimension) =
            (0..rank).find(|&at| starts[at].checked_add(extents[at]).is_none_or(|end| end > own[at]))
        {
            return Err(error!(
                InvalidArgument,
                "out of range in dimension {dimension}: the extents there are {:?}",
                &own[..rank]
            ));
        } else if extents.contains(&0) {
            return Ok(Span { start: within.start, end: within.start });
        }
        let by_axis =
            |given: &[u64], missing| self.dimensions.map(|at| given.get(at).copied().unwrap_or(missing));
        let start = within.start + self.offset(&by_axis(starts, 0));
        let last = self.offset(&by_axis(extents, 1).map(|extent| extent - 1));
        Ok(Span { start, end: start + last + self.shape.element_size })
    }

    /// Whether a range of bytes inside `within` is a tile of it that has no gaps.
    pub fn is_slice(&self, within: Span, bytes: Span) -> bool {
        if self.is_untyped || bytes.len() == 0 {
            return true;
        } else if bytes.len() < self.shape.element_size {
            return false;
        }
        let (bounds, outer) = (self.bounds(bytes), self.bounds(within));
        let is_inside = |axis: usize| {
            let (start, end) = (bounds.start[axis], bounds.end[axis]);
            outer.start[axis] <= start && start < end && end <= outer.end[axis]
        };
        (0..MAX_RANK).all(is_inside) && self.span(&bounds) == bytes && self.bytes(bytes) == bytes.len()
    }

    /// Joins the neighbours among disjoint tiles that have equal values, wherever they make a tile.
    pub fn coalesce<T: PartialEq>(&self, tiles: &mut Vec<(Span, T)>) {
        for axis in (0..MAX_RANK).filter(|&axis| self.pitches[axis] != 0) {
            let across = |span: Span| {
                let Bounds { mut start, mut end } = self.bounds(span);
                (start[axis], end[axis]) = (0, 0);
                (start, end)
            };
            if tiles.len() > 1 {
                tiles.sort_by_cached_key(|&(span, _)| (across(span), span.start));
            }
            tiles.dedup_by(|(next, value), (span, kept)| {
                let joins = value == kept
                    && across(*next) == across(*span)
                    && self.bounds(*span).end[axis] == self.bounds(*next).start[axis];
                span.end = if joins { next.end } else { span.end };
                joins
            });
        }
    }

    /// Whether it has such elements, and so many dimensions.
    #[inline(always)]
    pub fn is_of_type(&self, element_size: u64, rank: usize) -> bool {
        self.shape.element_size == element_size && self.shape.rank == rank
    }

    /// The shape of a span for a body that takes it to be of that type. An error finishes "it has".
    pub fn view(&self, span: Span, packing: Packing, element_size: u64, rank: usize) -> Result<Shape> {
        let mut shape = self.shape_of(span, packing);
        if self.is_of_type(element_size, rank) {
            return Ok(shape);
        }
        ensure!(shape.rank == rank, InvalidArgument, "rank {}, not {rank}", shape.rank);
        ensure!(
            self.is_untyped,
            InvalidArgument,
            "an element size of {}, not {element_size}",
            shape.element_size
        );
        let bytes = shape.extents[0];
        ensure!(
            element_size > 0 && bytes.is_multiple_of(element_size),
            InvalidArgument,
            "{bytes} bytes, which are no multiple of an element size of {element_size}"
        );
        (shape.element_size, shape.extents[0]) = (element_size, bytes / element_size);
        Ok(shape)
    }

    /// Such as "bytes 8 to 15", or "elements [0 to 3, 8]".
    pub fn describe(&self, span: Span) -> String {
        if self.is_untyped {
            return format!("bytes {} to {}", span.start, span.end - 1);
        }
        let (bounds, mut text) = (self.bounds(span), String::from("elements ["));
        for dimension in 0..self.shape.rank {
            let axis = self.dimensions.iter().position(|&it| it == dimension).unwrap_or(0);
            let (first, last) = (bounds.start[axis], bounds.end[axis] - 1);
            let comma = if dimension > 0 { ", " } else { "" };
            let _ = if first == last {
                write!(text, "{comma}{first}")
            } else {
                write!(text, "{comma}{first} to {last}")
            };
        }
        text + "]"
    }
}
