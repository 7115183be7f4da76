//! The variables in scope between the phases of a kernel, and how much their values vary.

use super::statement::Run;
use crate::compiler::text::functions::is_type_word;
use crate::compiler::text::tokens::{Kind, Tokens};

/// Ordered, so that an expression varies as the most varying of its parts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Varies {
    /// The same for all threads of a block, and constant while it is in scope.
    Never,
    /// Constant, and a function of the thread's index, so each phase can compute it again.
    ByIndex,
    /// It changes, or comes from memory or a call.
    Freely,
}

struct Variable<'t> {
    name: &'t str,
    varies: Varies,
    /// A template's parameter, which may be a type.
    is_generic: bool,
    /// The code that brings it back at the start of a phase.
    revival: String,
}

pub struct Variables<'t>(Vec<Variable<'t>>);

impl<'t> Variables<'t> {
    pub fn new(constants: &[&'t str], generics: &[&'t str]) -> Self {
        let variable =
            |name, varies, is_generic| Variable { name, varies, is_generic, revival: String::new() };
        let uniform = ["blockIdx", "blockDim", "gridDim", "warpSize", "true", "false"];
        let indices = ["threadIdx", "tutti_global_x"].map(|name| variable(name, Varies::ByIndex, false));
        let uniform = uniform.iter().chain(constants).map(|name| variable(name, Varies::Never, false));
        let generics = generics.iter().map(|name| variable(name, Varies::Never, true));
        Self(uniform.chain(indices).chain(generics).collect())
    }

    /// `None` if it would hide another, which a revival might name.
    pub fn declare(&mut self, name: &'t str, varies: Varies, revival: String) -> Option<()> {
        self.find(name).is_none().then(|| self.0.push(Variable { name, varies, is_generic: false, revival }))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn truncate(&mut self, count: usize) {
        self.0.truncate(count);
    }

    pub fn revivals(&self) -> String {
        self.0.iter().map(|variable| variable.revival.as_str()).collect()
    }

    fn find(&self, name: &str) -> Option<&Variable<'t>> {
        self.0.iter().rfind(|variable| variable.name == name)
    }

    /// How an expression varies, if it may also use the operators `allowed`.
    pub fn judge(&self, tokens: Run<'_>, allowed: &[&str]) -> Varies {
        (0..tokens.len()).map(|at| self.judge_token(tokens, at, allowed)).max().unwrap_or(Varies::Never)
    }

    fn judge_token(&self, tokens: Run<'_>, at: usize, allowed: &[&str]) -> Varies {
        const PURE: &str = "( ) + - / % << >> < > <= >= == != && || ! ~ ^ | ? : , .";
        const CALLS: [&str; 6] = ["min", "max", "sizeof", "static_cast", "__mul24", "__umul24"];
        let (text, is_called) = (tokens.text(at), tokens.text(at + 1) == "(");
        let is_pure = match tokens[at].kind {
            Kind::Name if tokens.before(at) == "." => !is_called,
            Kind::Name => match self.find(text) {
                Some(variable) if !is_called => return variable.varies,
                _ => is_type_word(text) || CALLS.contains(&text),
            },
            Kind::Symbol if matches!(text, "*" | "&") => self.ends_value(&tokens[..at]),
            Kind::Symbol => PURE.split(' ').any(|known| known == text) || allowed.contains(&text),
            _ => true,
        };
        if is_pure { Varies::Never } else { Varies::Freely }
    }

    /// Whether a `*` or `&` after `tokens` is surely arithmetic, and not a dereference after a cast.
    fn ends_value(&self, tokens: Run<'_>) -> bool {
        let Some(at) = tokens.iter().rposition(|token| token.text != ")") else { return false };
        let may_be_cast = at + 1 < tokens.len() && tokens.before(at) == "(";
        tokens[at].kind == Kind::Number
            || tokens.before(at) == "."
            || self.find(tokens[at].text).is_some_and(|variable| !(variable.is_generic && may_be_cast))
    }
}
