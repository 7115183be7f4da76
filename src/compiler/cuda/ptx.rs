//! Reading a kernel's parameters from PTX, which needs no driver.

use crate::compiler::parameter::{Kind, Parameter};

pub fn parameters(ptx: &str, entry: &str) -> Option<Vec<Parameter>> {
    let list = ptx.split_once(&format!(".entry {entry}("))?.1.split_once(')')?.0;
    list.split(',').filter(|declaration| !declaration.trim().is_empty()).map(parameter).collect()
}

/// From `.param .f32 k_param_0` or `.param .align 8 .b8 k_param_1[16]`.
fn parameter(declaration: &str) -> Option<Parameter> {
    let (class, bits) = declaration.split_whitespace().find_map(|word| {
        let (class, bits) = word.strip_prefix('.')?.split_at_checked(1)?;
        Some((class, bits.parse::<usize>().ok().filter(|bits| (8..=128).contains(bits))?))
    })?;
    if let Some((_, count)) = declaration.split_once('[') {
        let count: usize = count.trim().strip_suffix(']')?.parse().ok()?;
        return Some(Parameter { size: count.checked_mul(bits / 8)?, kind: Kind::Other });
    }
    let kind = match (class, bits) {
        _ if declaration.contains(".ptr") => Kind::Pointer,
        ("f", _) => Kind::Real,
        (_, 64) => Kind::IntegerOrPointer,
        _ => Kind::Integer,
    };
    Some(Parameter { size: bits / 8, kind })
}
