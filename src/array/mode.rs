//! What a task does with an array.

/// Up to `Reduce` these have the values of the C API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Mode {
    In,
    Out,
    InOut,
    /// Later writers wait for it, and run whatever its outcome.
    InMayFail,
    Commute,
    Scratch,
    Sum,
    Min,
    Max,
    /// With the array's own operator.
    Reduce,
    /// `InMayFail`, for which elements need not have been written.
    Prefetch,
    /// `Out`, after which they count as never written.
    Discard,
    /// `InOut`, by the task that ends a reduction.
    Combine,
    /// Neither reads nor writes. The task has a buffer for the elements, and copies to it from its other slots itself.
    Mirror,
}

impl Mode {
    /// How many modes there are that need only the order of readers and writers.
    pub const BASIC: u8 = 3;

    #[inline(always)]
    pub fn is_basic(self) -> bool {
        (self as u8) < Self::BASIC
    }

    #[inline(always)]
    pub fn reads(self) -> bool {
        matches!(
            self,
            Self::In | Self::InOut | Self::InMayFail | Self::Commute | Self::Prefetch | Self::Combine
        )
    }

    #[inline(always)]
    pub fn writes(self) -> bool {
        matches!(self, Self::Out | Self::InOut | Self::Commute | Self::Discard | Self::Combine)
    }

    /// The task has a copy of its own, and neither reads nor writes the array.
    #[inline(always)]
    pub fn is_private(self) -> bool {
        self == Self::Scratch || self.reduces()
    }

    #[inline(always)]
    pub fn reduces(self) -> bool {
        matches!(self, Self::Sum | Self::Min | Self::Max | Self::Reduce)
    }
}
