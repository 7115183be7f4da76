//! Finding function definitions, and among them the kernels.

use std::ops::Range;

use super::tokens::{Token, Tokens};

/// A definition. Its parts are positions in the tokens that it was found in.
pub struct Function<'a> {
    pub name: &'a str,
    pub is_kernel: bool,
    /// Everything before the parameters.
    pub head: Range<usize>,
    /// Inside the parentheses.
    pub parameters: Range<usize>,
    /// Inside the braces.
    pub body: Range<usize>,
}

/// Words that take parentheses in a declaration without being its name.
pub const DECORATIONS: [&str; 7] =
    ["__launch_bounds__", "__maxnreg__", "__attribute__", "__align__", "alignas", "decltype", "noexcept"];

/// The functions that are defined outside other functions.
pub fn definitions<'a>(tokens: &[Token<'a>]) -> Vec<Function<'a>> {
    let mut found = Vec::new();
    let (mut at, mut start, mut name, mut signature) = (0, 0, "", None);
    while let Some(token) = tokens.get(at) {
        match token.text {
            "(" => {
                let Some(close) = tokens.closing(at) else { break };
                if !DECORATIONS.contains(&tokens.before(at)) && signature.is_none() {
                    signature = Some((name, at + 1..close));
                }
                at = close;
            }
            "<" if tokens.before(at) != "operator" => at = tokens.closing(at).unwrap_or(at),
            "{" | "}" | ";" => {
                if let (Some((name, parameters)), "{") = (signature.take(), token.text) {
                    let Some(close) = tokens.closing(at) else { break };
                    let head = start..parameters.start - 1;
                    let is_kernel = tokens[head.clone()].has("__global__");
                    found.push(Function { name, is_kernel, head, parameters, body: at + 1..close });
                    at = close;
                }
                start = at + 1;
            }
            _ if token.is_name() => name = token.text,
            _ => {}
        }
        at += 1;
    }
    found
}

/// The name after the first `__global__`, however broken the code around it is.
pub fn first_kernel_name<'a>(tokens: &[Token<'a>]) -> Option<&'a str> {
    let rest = &tokens[tokens.iter().position(|token| token.text == "__global__")?..];
    let is_name =
        |pair: &&[Token]| pair[0].is_name() && pair[1].text == "(" && !DECORATIONS.contains(&pair[0].text);
    Some(rest.windows(2).find(is_name)?[0].text)
}

/// The function that an expression such as `blas::scale<float>` names.
pub fn base_name(expression: &str) -> &str {
    let path = expression.split('<').next().unwrap_or_default();
    path.rsplit("::").next().unwrap_or_default().trim()
}

/// The declarations in a list of function or template parameters, without their defaults.
pub fn parameters<'t, 'a>(list: &'t [Token<'a>]) -> Vec<&'t [Token<'a>]> {
    if list.is_empty() || list.len() == 1 && list.has("void") {
        return Vec::new();
    }
    let (mut found, mut start, mut at) = (Vec::new(), 0, 0);
    while at <= list.len() {
        match list.text(at) {
            "(" | "[" | "{" | "<" => at = list.closing(at).unwrap_or(at),
            "," | "" => {
                let whole = &list[start..at];
                found.push(&whole[..whole.find_outer("=").unwrap_or(whole.len())]);
                start = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    found
}

/// The name that a parameter's declaration gives it.
pub fn parameter_name<'a>(declaration: &[Token<'a>]) -> Option<&'a str> {
    // In `float (*rows)[4]`.
    let declaration = match declaration.find_outer("(").filter(|&open| declaration.text(open + 1) == "*") {
        Some(open) => &declaration[open + 1..declaration.closing(open)?],
        None => declaration,
    };
    let (last, rest) =
        declaration[..declaration.find_outer("[").unwrap_or(declaration.len())].split_last()?;
    let has_type = rest.iter().any(|token| token.text != "const");
    (last.is_name() && has_type && !is_type_word(last.text) && rest.before(rest.len()) != "::")
        .then_some(last.text)
}

/// Whether a word is a qualifier or part of a built-in type.
pub fn is_type_word(word: &str) -> bool {
    const WORDS: &str = "bool char short int long float double signed unsigned void auto const volatile \
        __restrict__ __restrict size_t ptrdiff_t uint int8_t int16_t int32_t int64_t uint8_t uint16_t \
        uint32_t uint64_t";
    WORDS.split(' ').any(|known| known == word)
}
