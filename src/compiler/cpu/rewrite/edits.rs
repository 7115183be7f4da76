//! Small changes to preprocessed source. None moves a line, so messages keep the user's numbers.

use std::ops::Range;

use super::declaration;
use super::mentions_barrier;
use super::statement::Run;
use crate::compiler::text::functions::{self, Function};
use crate::compiler::text::tokens::{self, ASSIGNMENTS, Token, Tokens};

#[derive(Default)]
pub struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    fn replace(&mut self, tokens: Run<'_>, text: &str) {
        let texts = [text].into_iter().chain(std::iter::repeat(""));
        self.0.extend(tokens.iter().zip(texts).map(|(token, text)| (token.start..token.end(), text.into())));
    }

    fn insert_after(&mut self, token: &Token, text: String) {
        self.0.push((token.end()..token.end(), text));
    }

    pub fn apply(mut self, source: &str) -> String {
        self.0.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut result, mut done) = (String::new(), 0);
        for (range, text) in &self.0 {
            if range.start >= done {
                result.extend([&source[done..range.start], text]);
                done = range.end;
            }
        }
        result + &source[done..]
    }

    /// Replaces the usual global index, where it is a whole operand, with the loop's own counter.
    pub fn name_global_index(&mut self, tokens: Run<'_>) {
        const FORMS: [&str; 4] = [
            "blockIdx . x * blockDim . x + threadIdx . x",
            "blockDim . x * blockIdx . x + threadIdx . x",
            "threadIdx . x + blockIdx . x * blockDim . x",
            "threadIdx . x + blockDim . x * blockIdx . x",
        ];
        const LENGTH: usize = 11;
        let is_built_in = |at: usize| matches!(tokens.text(at), "blockIdx" | "blockDim" | "threadIdx");
        // A name that is used in any other way may have been declared anew.
        if (0..tokens.len()).any(|at| is_built_in(at) && tokens.text(at + 1) != ".") {
            return;
        }
        for at in (0..tokens.len()).filter(|&at| is_built_in(at)) {
            if FORMS.iter().any(|form| tokens.reads(at, form))
                && matches!(tokens.before(at), "=" | "(" | "[" | "," | "return")
                && matches!(tokens.text(at + LENGTH), ";" | ")" | "]" | "," | "+" | "-" | "<" | ">=")
            {
                self.replace(&tokens[at..at + LENGTH], " ((unsigned)tutti_global_x)");
            }
        }
    }

    /// PTX would get a baffling message from the assembler, or none.
    pub fn refuse_assembly(&mut self, body: Run<'_>) {
        for statement in body.split(|token| token.text == ";") {
            if let Some(at) = statement.iter().position(|it| matches!(it.text, "asm" | "__asm__" | "__asm")) {
                self.replace(&statement[at..], "tutti::inline_assembly()");
            }
        }
    }

    /// Older reductions leave out their last barriers and rely on `volatile`, which would go wrong here.
    pub fn refuse_warp_synchronous(&mut self, tokens: Run<'_>, function: &Function) {
        let own = &tokens[function.parameters.start..function.body.end];
        let declares_volatile = own
            .split(|token| matches!(token.text, ";" | "," | "(" | ")" | "=" | "["))
            .any(|part| part.has("volatile") && (part.has("*") || part.has("__shared__")));
        let minds_warps = own.iter().any(|token| {
            let text = token.text.to_lowercase();
            matches!(text.trim_end_matches('u'), "31" | "32")
                || text.contains("warp")
                || text.contains("lane")
        });
        // A function that only hands the pointer on is left to the one that uses it.
        let stores = (0..own.len()).any(|at| {
            ASSIGNMENTS.contains(&own.text(at + 1)) && (own.text(at) == "]" || own.before(at) == "*")
        });
        if declares_volatile && stores && (minds_warps || !mentions_barrier(own)) {
            self.insert_after(
                &tokens[function.body.start - 1],
                " tutti::warp_synchronous_volatile();".into(),
            );
        }
    }
}

/// Turns each `extern __shared__ T name[];` into a pointer to the launch's dynamic shared memory.
pub fn with_dynamic_shared(source: &str) -> String {
    let (tokens, mut edits) = (tokens::code(source), Edits::default());
    let (functions, mut start) = (functions::definitions(&tokens), 0);
    for (end, token) in tokens.iter().enumerate().filter(|(_, token)| matches!(token.text, ";" | "{" | "}")) {
        let statement = &tokens[std::mem::replace(&mut start, end + 1)..end];
        if token.text != ";" || !statement.has("extern") || !statement.has("__shared__") {
            continue;
        }
        let Some(arrays) = declaration::parse(statement) else { continue };
        let is_local = functions.iter().any(|function| function.body.contains(&end));
        let storage = if is_local { "" } else { "static thread_local " };
        let pointers = arrays.iter().map(|array| {
            let words = array.specifiers.iter().filter(|word| !matches!(word.text, "extern" | "__shared__"));
            let (element, name) = (words.copied().collect::<Vec<_>>().spell(), array.name);
            let (stars, bounds) = (array.stars.spell(), array.bounds.spell());
            format!(
                "typedef {element} {stars} tutti_{name}_t{bounds}; \
                 {storage}auto *const {name} = tutti::Dynamic<tutti_{name}_t>::get()"
            )
        });
        edits.replace(statement, &pointers.collect::<Vec<_>>().join("; "));
    }
    edits.apply(source)
}
