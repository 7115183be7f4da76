//! A kernel's parameters, as its compiled code describes them.

use smallvec::SmallVec;

/// The bytes of an argument.
pub type Value = SmallVec<[u8; 16]>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Pointer,
    Signed,
    Unsigned,
    /// Of either sign.
    Integer,
    /// PTX has one type for 64-bit integers and pointers.
    IntegerOrPointer,
    Boolean,
    Real,
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Parameter {
    pub size: usize,
    pub kind: Kind,
}

impl Parameter {
    pub fn takes_address(self) -> bool {
        matches!(self.kind, Kind::Pointer | Kind::IntegerOrPointer)
    }

    /// The bytes for a whole number, if the parameter is a number that can hold it.
    pub fn encode_integer(self, value: i128) -> Option<Value> {
        let half = 1_i128 << (8 * self.size.min(8) - 1);
        let range = match self.kind {
            Kind::Signed => -half..half,
            Kind::Unsigned => 0..2 * half,
            Kind::Integer | Kind::IntegerOrPointer => -half..2 * half,
            Kind::Boolean => 0..2,
            Kind::Real => return self.encode_real(value as f64),
            Kind::Pointer | Kind::Other => return None,
        };
        value.to_le_bytes().get(..self.size).filter(|_| range.contains(&value)).map(Into::into)
    }

    pub fn encode_real(self, value: f64) -> Option<Value> {
        match (self.kind, self.size) {
            (Kind::Real, 4) => Some((value as f32).to_le_bytes()[..].into()),
            (Kind::Real, 8) => Some(value.to_le_bytes()[..].into()),
            _ => None,
        }
    }
}

impl std::fmt::Display for Parameter {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let kind = match self.kind {
            Kind::Pointer => "a pointer",
            Kind::Signed => "a signed integer",
            Kind::Unsigned => "an unsigned integer",
            Kind::Integer => "an integer",
            Kind::IntegerOrPointer => "an integer or a pointer",
            Kind::Boolean => "a bool",
            Kind::Real => "a real number",
            Kind::Other => "a value",
        };
        write!(f, "{kind} of {} bytes", self.size)
    }
}
