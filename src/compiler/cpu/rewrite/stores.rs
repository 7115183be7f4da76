//! Whether a kernel does all its loads before its first store.
//!
//! Threads are unordered, but `#pragma GCC ivdep` claims more than that: it also lets GCC reorder one thread's
//! accesses, and share a thread's local arrays among lanes. Neither matters if the stores come last. The
//! pragma is what lets GCC vectorise across a kernel that has a loop of its own.

use super::statement::{self, Run};
use crate::compiler::text::functions::Function;
use crate::compiler::text::tokens::{ASSIGNMENTS, Tokens};

pub fn come_last(tokens: Run<'_>, functions: &[Function], kernel: &Function) -> bool {
    let helpers_are_pure = functions.iter().filter(|function| !function.is_kernel).all(|function| {
        !tokens[function.parameters.clone()].has("&") && first_store(&tokens[function.body.clone()]).is_none()
    });
    let body = &tokens[kernel.body.clone()];
    let Some(store) = first_store(body) else { return false };
    let is_in_loop = (0..store).any(|at| {
        matches!(body.text(at), "for" | "while" | "do")
            && statement::parse_first(&body[at..]).is_none_or(|inner| at + inner.tokens.len() > store)
    });
    let rest = &body[store..];
    let (own, rest) = rest.split_at(rest.find_outer(";").unwrap_or(0));
    let only_stores = (0..rest.len()).all(|at| match rest.text(at) {
        "]" => rest.text(at + 1) == "=",
        text => !matches!(text, "*" | "->" | "(" | "goto"),
    });
    helpers_are_pure && !is_in_loop && own.find_outer(",").is_none() && only_stores
}

/// The first operator that may change anything but a plain local variable.
fn first_store(tokens: Run<'_>) -> Option<usize> {
    (0..tokens.len()).find(|&at| {
        let target = match tokens.text(at) {
            "++" | "--" if tokens.get(at + 1).is_some_and(|next| next.is_name()) => at + 1,
            "++" | "--" => at.wrapping_sub(1),
            "memcpy" | "memset" | "sincos" | "sincosf" | "__sincosf" => return true,
            text if ASSIGNMENTS.contains(&text) => at.wrapping_sub(1),
            _ => return false,
        };
        !tokens.get(target).is_some_and(|token| token.is_name())
            || matches!(tokens.before(target), "*" | "&" | "&&" | "." | "->")
            || matches!(tokens.text(target + 1), "[" | "." | "->")
    })
}
