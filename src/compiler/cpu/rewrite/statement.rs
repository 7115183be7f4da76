//! The statements of a kernel's body, parsed just far enough to split it at its barriers.

use crate::compiler::text::tokens::{Token, Tokens};

/// Deeper nesting is left to fibers, which keeps the recursion here within any stack.
const MAX_DEPTH: u32 = 100;

pub type Run<'t> = &'t [Token<'t>];

pub struct Statement<'t> {
    pub tokens: Run<'t>,
    pub form: Form<'t>,
}

pub enum Form<'t> {
    Block(Vec<Statement<'t>>),
    If {
        head: Run<'t>,
        condition: Run<'t>,
        branches: Vec<Statement<'t>>,
    },
    For {
        header: [Run<'t>; 3],
        body: Box<Statement<'t>>,
    },
    /// A declaration or an expression.
    Simple,
    Other,
}

pub fn parse_all(tokens: Run<'_>) -> Option<Vec<Statement<'_>>> {
    sequence(tokens, 0)
}

/// The statement that `tokens` start with.
pub fn parse_first(tokens: Run<'_>) -> Option<Statement<'_>> {
    first(tokens, 0)
}

fn sequence(mut tokens: Run<'_>, depth: u32) -> Option<Vec<Statement<'_>>> {
    let mut statements = Vec::new();
    while !tokens.is_empty() {
        let statement = first(tokens, depth)?;
        tokens = &tokens[statement.tokens.len()..];
        statements.push(statement);
    }
    Some(statements)
}

fn first(tokens: Run<'_>, depth: u32) -> Option<Statement<'_>> {
    let inner = |at: usize| first(tokens.get(at..).filter(|_| depth < MAX_DEPTH)?, depth + 1);
    let (length, form) = match tokens.text(0) {
        "{" if depth < MAX_DEPTH => {
            let close = tokens.closing(0)?;
            (close + 1, Form::Block(sequence(&tokens[1..close], depth + 1)?))
        }
        "if" | "for" | "while" | "switch" => {
            let open = tokens.find_outer("(")?;
            let close = tokens.closing(open)?;
            let (inside, body) = (&tokens[open + 1..close], inner(close + 1)?);
            let end = close + 1 + body.tokens.len();
            match (tokens.text(0), inside.split_outer(";").as_slice()) {
                ("if", _) => {
                    let otherwise = if tokens.text(end) == "else" { Some(inner(end + 1)?) } else { None };
                    let end = end + otherwise.as_ref().map_or(0, |branch| 1 + branch.tokens.len());
                    let branches = [body].into_iter().chain(otherwise).collect();
                    (end, Form::If { head: &tokens[..=close], condition: inside, branches })
                }
                ("for", &[start, test, step]) => {
                    (end, Form::For { header: [start, test, step], body: Box::new(body) })
                }
                _ => (end, Form::Other),
            }
        }
        "do" => {
            let end = 1 + inner(1)?.tokens.len();
            (end + tokens[end..].find_outer(";")? + 1, Form::Other)
        }
        "{" => return None,
        _ => (tokens.find_outer(";")? + 1, Form::Simple),
    };
    Some(Statement { tokens: &tokens[..length], form })
}
