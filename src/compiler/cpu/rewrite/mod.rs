//! From preprocessed CUDA C++ to plain C++.

mod declaration;
mod facts;
mod file;
mod indices;
mod lockstep;
mod phases;
mod polling;
mod shared;
mod stores;
mod strided;
mod uses;
mod variables;

use self::facts::{Facts, needs_convergence};
use crate::compiler::text::edits::Edits;
use crate::compiler::text::functions::base_name;
use crate::compiler::text::items::Form;
use crate::compiler::text::outline::Outline;
use crate::compiler::text::statement::Run;
use crate::compiler::text::tokens::{self, Tokens};
use crate::tuning::ANALYSED_KERNEL_TOKENS;

/// How the threads of a block run. The files of the prelude have the details.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Threads {
    /// One loop, for a kernel that never waits.
    Loop,
    /// A loop for each stretch between barriers.
    Phases,
    /// The same, but for the last stretch.
    PhasesThenFibers,
    Fibers,
}

/// One way to compile the kernels of a file.
#[derive(Clone, PartialEq, Eq)]
pub struct Plan {
    /// For each kernel.
    pub threads: Vec<Threads>,
    pub code: String,
    pub stores_come_last: bool,
    /// The parameter that the global index is compared with.
    pub bound: Option<usize>,
}

impl Plan {
    pub fn has_phases(&self) -> bool {
        self.threads.iter().any(|threads| matches!(threads, Threads::Phases | Threads::PhasesThenFibers))
    }

    pub fn has_fibers(&self) -> bool {
        self.threads.iter().any(|threads| matches!(threads, Threads::PhasesThenFibers | Threads::Fibers))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub has_host_code: bool,
    /// No use of memory needs a warp to run in step.
    pub threads_are_independent: bool,
    pub only_fibers: bool,
}

pub struct Rewritten {
    /// Fastest first. Any that compiles is right. The last has the user's lines.
    pub plans: Vec<Plan>,
    /// Their full names, and whether they are `__constant__`.
    pub variables: Vec<(String, bool)>,
    /// A loop may wait for another block.
    pub polls: bool,
}

pub fn rewrite(source: &str, kernels: &[&str], settings: Settings) -> Rewritten {
    let plan = |threads, code| Plan {
        threads: vec![threads; kernels.len()],
        code,
        stores_come_last: false,
        bound: None,
    };
    try_rewrite(source, kernels, settings).unwrap_or_else(|| {
        // The compiler explains it better. If it does accept the code, nothing can be proved about it.
        let refusal = "\nstatic_assert(false, \"Tutti cannot tell the declarations of this file apart\");\n";
        let plans = vec![plan(Threads::Fibers, source.to_owned() + refusal)];
        Rewritten { plans, variables: Vec::new(), polls: false }
    })
}

fn try_rewrite(source: &str, kernels: &[&str], settings: Settings) -> Option<Rewritten> {
    let pruned = file::prune(source, kernels, settings.has_host_code)?;
    let (mut variables, mut passes_through_memory, mut in_step) = (Vec::new(), false, false);
    let polled = edited(&pruned, |outline, edits| {
        variables = file::device_variables(outline);
        passes_through_memory = !settings.threads_are_independent && lockstep::passes_through_memory(outline);
        in_step = passes_through_memory || outline.tokens.iter().any(|token| needs_convergence(token.text));
        polling::mark(outline, edits);
    })?;
    let polls = polled.len() != pruned.len();
    let as_written = |code: &str, threads| {
        Some(Plan {
            threads,
            code: edited(code, shared::point_to_dynamic)?,
            stores_come_last: false,
            bound: None,
        })
    };
    let on_fibers = vec![Threads::Fibers; kernels.len()];
    if in_step {
        let code = edited(&edited(&polled, shared::point_to_dynamic)?, |it, edits| {
            lockstep::mark(it, passes_through_memory, edits)
        })?;
        return Some(Rewritten { plans: vec![as_written(&code, on_fibers)?], variables, polls });
    }
    let mut plans = Vec::from_iter((!settings.only_fibers).then(|| fastest(&polled, kernels)).flatten());
    // Without the edits that only make it faster.
    if plans.first().is_some_and(|plan| plan.threads.iter().all(|&it| it == Threads::Loop)) {
        plans.push(as_written(&polled, vec![Threads::Loop; kernels.len()])?);
    }
    plans.retain(|plan| plan.threads != on_fibers);
    plans.push(as_written(&polled, on_fibers)?);
    plans.dedup();
    Some(Rewritten { plans, variables, polls })
}

fn edited(source: &str, edit: impl FnOnce(&Outline, &mut Edits)) -> Option<String> {
    let (tokens, mut edits) = (file::own_tokens(source), Edits::default());
    edit(&file::outline(&tokens)?, &mut edits);
    Some(edits.apply(source))
}

fn fastest(source: &str, kernels: &[&str]) -> Option<Plan> {
    let (mut threads, mut stores_come_last, mut bound) = (Vec::new(), false, None);
    let named = edited(source, |outline, edits| indices::name_global_index(outline.tokens, edits))?;
    // What the system's headers do for a device is not looked at.
    let has_unseen_code = source.matches("__device__").count()
        > file::own_tokens(source).iter().filter(|it| it.text == "__device__").count();
    let split = edited(&named, |outline, edits| {
        let facts = Facts::of(outline);
        for kernel in kernels {
            let words = tokens::code(kernel);
            let definition = definition(outline, base_name(kernel)).filter(|_| !has_unseen_code);
            let may_split =
                !facts.waits(words.get(words.find_outer("<").unwrap_or(words.len())..).unwrap_or_default());
            let split = definition.filter(|_| may_split).and_then(|[head, parameters, body]| {
                let split = phases::split(head, parameters, &body[1..body.len() - 1], &facts)?;
                // Of two instances of one template, only the first's text is used.
                edits.replace_all(body, &format!("{{ {} }}", split.body));
                Some(if split.ends_on_fibers { Threads::PhasesThenFibers } else { Threads::Phases })
            });
            // A loop that is wrong about this does not compile, or else fails when it comes to wait.
            let waits = facts.waits(&words) || facts.waits_unseen || has_unseen_code;
            threads.push(split.unwrap_or(if waits { Threads::Fibers } else { Threads::Loop }));
            if let Some([_, parameters, body]) =
                definition.filter(|_| kernels.len() == 1 && threads == [Threads::Loop])
            {
                stores_come_last =
                    stores::come_last(base_name(kernel), parameters, &body[1..body.len() - 1], &facts);
                bound = indices::shorten_bounds_tests(parameters, body, edits);
            }
        }
    })?;
    // Instances of one template share their body.
    let is_split = |at: usize| matches!(threads[at], Threads::Phases | Threads::PhasesThenFibers);
    let agree =
        |a: usize, b: usize| base_name(kernels[a]) != base_name(kernels[b]) || is_split(a) == is_split(b);
    (0..kernels.len()).all(|a| (0..a).all(|b| agree(a, b))).then_some(())?;
    let widened = edited(&split, |outline, edits| {
        let plain = file::functions(outline).into_iter().filter(|(head, _)| !head.has("constexpr"));
        plain.for_each(|(_, body)| indices::widen_subscripts(body, edits));
    })?;
    Some(Plan { threads, code: edited(&widened, shared::point_to_dynamic)?, stores_come_last, bound })
}

/// The head, parameters and braced body of the one function that has this name.
fn definition<'t>(outline: &Outline<'t>, name: &str) -> Option<[Run<'t>; 3]> {
    let tokens = outline.tokens;
    let mut definitions =
        outline.items.iter().filter(|item| item.names == [name]).filter_map(|item| match &item.form {
            Form::Function { parameters, body: Some(body) } => Some(
                [item.head(), parameters.clone(), body.start - 1..body.end + 1].map(|range| &tokens[range]),
            ),
            _ => None,
        });
    let is_small =
        |parts: &[Run; 3]| parts.iter().map(|part| part.len()).sum::<usize>() <= ANALYSED_KERNEL_TOKENS;
    definitions
        .next()
        .filter(|parts| parts[0].has("__global__") && is_small(parts) && definitions.next().is_none())
}
