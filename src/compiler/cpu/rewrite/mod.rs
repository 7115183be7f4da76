//! From preprocessed CUDA C++ to plain C++.

mod declaration;
mod edits;
mod phases;
mod statement;
mod stores;
mod variables;

use self::edits::Edits;
use self::statement::Run;
use crate::compiler::text::functions;
use crate::compiler::text::tokens::{self, Tokens};
use crate::tuning::ANALYSED_KERNEL_TOKENS;

/// How the threads of a block run. The files of the prelude have the details.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Threads {
    /// A loop for each stretch between barriers.
    Phases,
    /// One loop, for a kernel without barriers.
    Loop,
    Fibers,
}

/// One way to compile a kernel.
pub struct Plan {
    pub threads: Threads,
    pub code: String,
    pub stores_come_last: bool,
}

/// The plans for the kernel called `name`, fastest first. Any that compiles is right.
///
/// `is_wide` says that the global index may not fit an `int`.
pub fn plans(source: &str, name: &str, threads_are_independent: bool, is_wide: bool) -> Vec<Plan> {
    let (tokens, mut edits) = (tokens::code(source), Edits::default());
    let has_shared_memory = tokens.has("__shared__");
    for function in functions::definitions(&tokens) {
        edits.refuse_assembly(&tokens[function.body.clone()]);
        if has_shared_memory && !threads_are_independent {
            edits.refuse_warp_synchronous(&tokens, &function);
        }
    }
    let for_fibers = edits.apply(source);

    let mut edits = Edits::default();
    if !is_wide {
        edits.name_global_index(&tokens::code(&for_fibers));
    }
    let for_loops = edits.apply(&for_fibers);
    let tokens = tokens::code(&for_loops);
    let functions = functions::definitions(&tokens);
    let mut namesakes = functions.iter().filter(|function| function.name == name);
    let kernel = namesakes.next().filter(|kernel| kernel.is_kernel && namesakes.next().is_none());
    let body = kernel.map_or(&tokens[..], |kernel| &tokens[kernel.body.clone()]);

    let plan = |threads, code: &str, stores_come_last| Plan {
        threads,
        code: edits::with_dynamic_shared(code),
        stores_come_last,
    };
    let mut plans = Vec::new();
    let analysed = kernel.filter(|kernel| kernel.body.end - kernel.head.start <= ANALYSED_KERNEL_TOKENS);
    if let Some(kernel) = analysed
        && let Some(phases) = phases::split(&tokens, kernel, &constants(&tokens))
    {
        let (before, after) = (tokens[kernel.body.start - 1].end(), tokens[kernel.body.end].start);
        plans.push(plan(
            Threads::Phases,
            &[&for_loops[..before], &phases, &for_loops[after..]].concat(),
            false,
        ));
    }
    if kernel.is_none() || !mentions_barrier(body) {
        let stores_come_last = analysed.is_some_and(|kernel| stores::come_last(&tokens, &functions, kernel));
        plans.push(plan(Threads::Loop, &for_loops, stores_come_last));
    }
    if mentions_barrier(&tokens) {
        plans.push(plan(Threads::Fibers, &for_fibers, false));
    }
    plans
}

/// The numbers that the file declares constant, outside any braces.
fn constants<'t>(tokens: Run<'t>) -> Vec<&'t str> {
    let (mut names, mut start, mut depth) = (Vec::new(), 0, 0);
    for (end, token) in tokens.iter().enumerate().filter(|(_, token)| matches!(token.text, ";" | "{" | "}")) {
        let statement = &tokens[std::mem::replace(&mut start, end + 1)..end];
        if depth == 0 && token.text == ";" {
            let constants = declaration::parse(statement).into_iter().flatten().filter(|variable| {
                let is_constant = variable.specifiers.has("const") || variable.specifiers.has("constexpr");
                is_constant && variable.stars.is_empty() && variable.value().is_some()
            });
            names.extend(constants.map(|variable| variable.name));
        }
        depth += i32::from(token.text == "{") - i32::from(token.text == "}");
    }
    names
}

fn mentions_barrier(tokens: Run<'_>) -> bool {
    tokens.iter().any(|token| token.text.starts_with("__syncthreads") || token.text == "sync")
}
