//! The variables in scope between the phases of a kernel, and how much their values vary.

use super::facts::{Facts, INDICES};
use super::uses::{ends_value, is_used};
use crate::compiler::text::statement::Run;
use crate::compiler::text::tokens::{self, Kind, Tokens};

/// Ordered, so that an expression varies as the most varying of its parts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Varies {
    /// A number or pointer that is the same for all threads of a block, and constant while it is in scope.
    Never,
    /// Constant too, but a function of the thread's index, so each phase can compute it again.
    ByIndex,
    /// It changes, comes from memory or a call, or has operators of its own.
    Freely,
}

#[derive(Clone)]
struct Variable<'t> {
    name: &'t str,
    varies: Varies,
    /// The code that declares it at the start of a phase. Empty if it is declared for the whole block.
    redeclaration: String,
}

#[derive(Clone)]
pub struct Variables<'t> {
    facts: &'t Facts<'t>,
    all: Vec<Variable<'t>>,
}

impl<'t> Variables<'t> {
    pub fn new(facts: &'t Facts<'t>) -> Self {
        Self { facts, all: Vec::new() }
    }

    /// `None` if it would hide something that a phase or the rules here rely on.
    pub fn declare(&mut self, name: &'t str, varies: Varies, redeclaration: String) -> Option<()> {
        let is_taken = self.find(name).is_some()
            || INDICES.contains(&name)
            || name.starts_with("__")
            || self.facts.is_number(name)
            || self.all.iter().any(|it| it.redeclaration.contains(name) && mentions(&it.redeclaration, name));
        (!is_taken).then(|| self.all.push(Variable { name, varies, redeclaration }))
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn truncate(&mut self, count: usize) {
        self.all.truncate(count);
    }

    pub fn redeclarations(&self) -> String {
        self.all.iter().map(|variable| variable.redeclaration.as_str()).collect()
    }

    /// Whether `tokens` mean the same outside a phase.
    pub fn are_for_the_block(&self, tokens: Run) -> bool {
        self.all.iter().all(|variable| variable.redeclaration.is_empty() || !is_used(variable.name, tokens))
    }

    fn find(&self, name: &str) -> Option<&Variable<'t>> {
        self.all.iter().rfind(|variable| variable.name == name)
    }

    /// How an expression varies, if it may also use the operators `allowed`.
    pub fn variation(&self, tokens: Run<'_>, allowed: &[&str]) -> Varies {
        (0..tokens.len())
            .map(|at| self.variation_of_token(tokens, at, allowed))
            .max()
            .unwrap_or(Varies::Never)
    }

    fn variation_of_token(&self, tokens: Run<'_>, at: usize, allowed: &[&str]) -> Varies {
        const PURE: &str = "( ) + - / % << >> < > <= >= == != && || ! ~ ^ | ? : , .";
        const CALLS: [&str; 4] = ["min", "max", "__mul24", "__umul24"];
        let (before, text, after) = (tokens.before(at), tokens.text(at), tokens.text(at + 1));
        let facts = self.facts;
        let is_pure = match tokens[at].kind {
            Kind::Name if before == "." => after != "(",
            Kind::Name => match self.find(text) {
                Some(variable) if after != "(" => return variable.varies,
                Some(_) => false,
                None if text == "tutti_global_x" || text == "threadIdx" && after == "." => {
                    return Varies::ByIndex;
                }
                None if INDICES.contains(&text) => after == ".",
                None if CALLS.contains(&text) || text == "warpSize" => !facts.declares(text),
                None => {
                    let is_in_pointer_cast = after == "*" && matches!(tokens.text(at + 2), ")" | ">");
                    matches!(text, "true" | "false" | "const" | "sizeof" | "static_cast" | "reinterpret_cast")
                        || facts.is_number(text)
                        || facts.constants.contains(&text)
                        || facts.may_be_type(text) && is_in_pointer_cast
                        || after == ")" && tokens.reads(at.wrapping_sub(2).min(at), "sizeof (")
                }
            },
            Kind::Symbol if text == "*" && matches!(after, ")" | ">") => true,
            Kind::Symbol if matches!(text, "*" | "&") => ends_value(&tokens[..at], facts),
            Kind::Symbol => PURE.split(' ').any(|known| known == text) || allowed.contains(&text),
            // A suffix with an underscore calls an operator.
            Kind::Number => !text.contains('_'),
            Kind::Quoted | Kind::Directive => false,
        };
        if is_pure { Varies::Never } else { Varies::Freely }
    }
}

/// Whether `code` uses `name`, other than as a member.
pub fn mentions(code: &str, name: &str) -> bool {
    let tokens = tokens::code(code);
    (0..tokens.len()).any(|at| tokens.text(at) == name && tokens.before(at) != ".")
}
