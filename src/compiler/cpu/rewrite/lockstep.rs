//! Keeping the lanes of a warp in step, for code that relies on it: for memory, or for the active mask.
//!
//! Every statement begins with a `tutti::step`, which takes the statement's place in the source. Of the lanes that
//! wait there, those furthest behind go on together, so lanes that have parted meet again as on a GPU. An assignment
//! has another step between its loads and its store.

use std::collections::HashSet;

use super::facts::Facts;
use super::polling::{MOST_LOOPS, volatile_names};
use super::{declaration, file};
use crate::compiler::text::edits::Edits;
use crate::compiler::text::outline::Outline;
use crate::compiler::text::statement::{self, Form, Run, Statement};
use crate::compiler::text::tokens::{ASSIGNMENTS, Tokens};

const REFUSAL: &str = " tutti::not_in_step();";

/// Deeper lambdas are refused, which keeps the recursion here within any stack.
const MAX_LAMBDA_DEPTH: u32 = 8;

/// Whether lanes may pass values through memory with no barrier, as old reductions do.
pub fn passes_through_memory(outline: &Outline) -> bool {
    let tokens = outline.tokens;
    let has_bare_tree = || {
        let facts = Facts::of(outline);
        file::functions(outline).into_iter().any(|(_, body)| has_bare_tree(body, &facts))
    };
    tokens.has("volatile")
        || tokens.has("__shared__") && (tokens.has("__threadfence_block") || has_bare_tree())
}

/// Whether one level of a tree follows another with no wait between. That is a race, which a GPU often forgives.
fn has_bare_tree(body: Run, facts: &Facts) -> bool {
    let is_unrolled = body.split(|token| facts.waits(std::slice::from_ref(token))).any(|stretch| {
        let mut seen = HashSet::new();
        levels(stretch).any(|target| !seen.insert(target.spell()))
    });
    let starts =
        (0..body.len()).filter(|&at| matches!(body.text(at), "for" | "while" | "do")).take(MOST_LOOPS);
    is_unrolled
        || levels(body).next().is_some()
            && starts.filter_map(|at| statement::parse_first(&body[at..])).any(|found| {
                // With the loop's counter in its subscript, it is one thread's own recurrence.
                let counter = match found.form {
                    Form::For { header: [start, ..], .. } => start.before(start.find_outer("=").unwrap_or(0)),
                    _ => "",
                };
                let has_inner_loop = found.children()[0].tokens.has("for");
                !has_inner_loop
                    && !facts.waits(found.tokens)
                    && levels(found.tokens).any(|it| !it.has(counter))
            })
}

fn levels(tokens: Run<'_>) -> impl Iterator<Item = Run<'_>> {
    (0..tokens.len()).filter_map(move |at| tree_level(tokens, at))
}

/// The `s[i]`, if the tokens from `at` on assign to it from `s[i + ...]`, `s[i - ...]` or `s[i ^ ...]`.
fn tree_level(tokens: Run<'_>, at: usize) -> Option<Run<'_>> {
    const LONGEST: usize = 64;
    let rest = tokens.get(at..tokens.len().min(at + LONGEST)).filter(|rest| rest.text(1) == "[")?;
    let (target, rest) = rest.split_at(rest.closing(1)? + 1);
    let (opening, value) = (&target[..target.len() - 1], rest.split(|token| token.text == ";").next()?);
    let is_neighbour = |other: Run| {
        opening.iter().zip(other).all(|(a, b)| a.text == b.text)
            && matches!(other.text(opening.len()), "+" | "-" | "^")
    };
    (ASSIGNMENTS.contains(&rest.text(0)) && value.windows(target.len()).any(is_neighbour)).then_some(target)
}

pub fn mark(outline: &Outline, passes_through_memory: bool, edits: &mut Edits) {
    let volatile = Vec::from_iter(volatile_names(outline.tokens));
    let mut marker =
        Marker { edits, volatile: if passes_through_memory { &volatile } else { &[] }, depth: 0 };
    for (_, body) in file::functions(outline).into_iter().filter(|(head, _)| !head.has("constexpr")) {
        marker.function(body);
    }
}

struct Marker<'e> {
    edits: &'e mut Edits,
    /// None if memory does not matter.
    volatile: &'e [&'e str],
    depth: u32,
}

impl Marker<'_> {
    /// The body has its braces.
    fn function(&mut self, body: Run) {
        let statements =
            statement::parse_all(&body[1..body.len() - 1]).filter(|_| self.depth < MAX_LAMBDA_DEPTH);
        let Some(statements) = statements else { return self.edits.insert(body[0].end(), REFUSAL) };
        self.edits.insert(body[0].end(), " tutti::Call tutti_call;");
        self.depth += 1;
        statements.iter().for_each(|statement| self.statement(statement));
        self.depth -= 1;
    }

    fn statement(&mut self, statement: &Statement) {
        let tokens = statement.tokens;
        let (start, end) = (tokens[0].start, tokens[tokens.len() - 1].end());
        match &statement.form {
            Form::Block(_) | Form::Labelled(_) => {
                return statement.children().iter().for_each(|child| self.statement(child));
            }
            _ if tokens.reads(0, "[ [") => return,
            _ => self.edits.insert(start, format!("tutti::step({start}); ")),
        }
        let parts = match &statement.form {
            Form::If { condition: part, .. } | Form::Other { header: part, .. } => vec![*part],
            Form::For { header, .. } => header.to_vec(),
            _ => vec![&tokens[..tokens.len() - 1]],
        };
        let is_simple = matches!(statement.form, Form::Simple);
        parts.into_iter().for_each(|part| self.expression(part, is_simple));
        for child in statement.children() {
            let turn = if statement.is_loop() {
                format!("tutti::Turn tutti_turn{{{}}}; ", end - 1)
            } else {
                String::new()
            };
            self.edits.insert(child.tokens[0].start, format!("{{ {turn}"));
            self.statement(child);
            self.edits.insert(child.tokens[child.tokens.len() - 1].end(), " }");
        }
    }

    fn expression(&mut self, tokens: Run, is_statement: bool) {
        let declares = declaration::parse(tokens).is_none_or(|declarators| !declarators.is_empty());
        let (mut at, mut depth) = (0, 0);
        while at < tokens.len() {
            match tokens.text(at) {
                "{" if matches!(tokens.before(at), ")" | "]" | "(" | "mutable" | "const")
                    || tokens[..at].has("->") =>
                {
                    let close = tokens.closing(at).unwrap_or(at);
                    if tokens[at..=close].has(";") {
                        self.function(&tokens[at..=close]);
                        at = close;
                    } else {
                        depth += 1;
                    }
                }
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth -= 1,
                text if ASSIGNMENTS.contains(&text) && self.is_store(tokens, at) => {
                    let is_initialiser = declares
                        && depth == 0
                        && !tokens[..at].rsplit(|it| it.text == ",").next().is_some_and(|it| it.has("="));
                    if !is_initialiser {
                        self.store(tokens, at, is_statement);
                    }
                }
                _ => {}
            }
            at += 1;
        }
    }

    fn is_store(&self, tokens: Run, operator: usize) -> bool {
        let target = operator.wrapping_sub(1);
        !self.volatile.is_empty()
            && (matches!(tokens.text(target), "]" | ")" | "++" | "--")
                || matches!(tokens.before(target), "*" | "." | "->")
                || self.volatile.contains(&tokens.text(target)))
    }

    fn store(&mut self, tokens: Run, operator: usize, is_statement: bool) {
        let (mut end, mut questions) = (operator + 1, 0);
        loop {
            match tokens.text(end) {
                "(" | "[" | "{" => end = tokens.closing(end).unwrap_or(end),
                "<" => {
                    end = tokens.closing(end).filter(|&close| tokens.text(close + 1) == "(").unwrap_or(end)
                }
                "?" => questions += 1,
                ":" if questions > 0 => questions -= 1,
                "" | "," | ";" | ")" | "]" | "}" | ":" => break,
                _ => {}
            }
            end += 1;
        }
        let (value, rest) = (&tokens[operator + 1..end], &tokens[end..]);
        let Some(last) = value.last() else { return };
        if value.text(0) != "{" && value.iter().any(|it| it.is_name() && it.text != "__null") {
            self.edits.insert(value[0].start, format!("tutti::stepped({}, ", last.start));
            self.edits.insert(last.end(), ")");
        }
        // A load may follow before the next statement does.
        if !is_statement || rest.iter().any(|it| it.text != ")") {
            let start = tokens[target_start(&tokens[..operator])].start;
            self.edits.insert(start, format!("tutti::stepped({}, ", last.end()));
            self.edits.insert(last.end(), ")");
        }
    }
}

/// Where the left side of an assignment starts, among the tokens before its operator.
fn target_start(tokens: Run) -> usize {
    let mut depth = 0;
    let boundary = tokens.iter().rposition(|token| {
        depth += i32::from(matches!(token.text, ")" | "]" | "}"))
            - i32::from(matches!(token.text, "(" | "[" | "{"));
        depth < 0
            || depth == 0
                && (matches!(token.text, "," | ";" | "?" | ":" | "return")
                    || ASSIGNMENTS.contains(&token.text))
    });
    boundary.map_or(0, |at| at + 1)
}
