//! Lowering element-wise statements to one CUDA kernel.
//!
//! Each thread loads its elements, runs the statements on those copies, and stores the results. So one
//! buffer may be bound to several names: all of them are read before any is written.

use std::collections::HashMap;
use std::fmt::Write;

use super::text::tokens::{self, ASSIGNMENTS, Kind, Token, Tokens};
use super::text::{line_directive, list};
use crate::error::{Error, Result, ensure, error};
use crate::text::shortened;
use crate::tuning::MAX_ARGUMENT_BYTES;

pub const KERNEL: &str = "tutti_elementwise";

/// The most of the user's text that a message repeats.
const QUOTED_LETTERS: usize = 200;

/// The element's position, unless a parameter has this name.
const INDEX: &str = "index";

/// As written, as both compilers know it without a header, and its size.
const TYPES: [(&[&str], &str, usize); 11] = [
    (&["float"], "float", 4),
    (&["double"], "double", 8),
    (&["bool"], "bool", 1),
    (&["int8_t", "signed char", "char"], "signed char", 1),
    (&["uint8_t", "unsigned char"], "unsigned char", 1),
    (&["int16_t", "short"], "short", 2),
    (&["uint16_t", "unsigned short"], "unsigned short", 2),
    (&["int32_t", "int"], "int", 4),
    (&["uint32_t", "unsigned", "unsigned int"], "unsigned", 4),
    (&["int64_t", "long", "long long"], "long long", 8),
    (&["uint64_t", "size_t", "unsigned long", "unsigned long long"], "unsigned long long", 8),
];

/// Each also with an `f` at the end, but for the first six.
const FUNCTIONS: &str = "abs min max isnan isinf isfinite acos acosh asin asinh atan atan2 atanh cbrt ceil \
    copysign cos cosh cospi erf erfc exp exp10 exp2 expm1 fabs floor fma fmax fmin fmod hypot lgamma log log10 \
    log1p log2 normcdf pow remainder rint round rsqrt sin sinh sinpi sqrt tan tanh tgamma trunc";

#[derive(Clone)]
pub struct Operand {
    pub name: String,
    element: &'static str,
    pub element_bytes: usize,
    pub is_array: bool,
    is_constant: bool,
    is_read: bool,
    pub is_written: bool,
}

/// The source of a kernel that takes the operands in order, and then the number of elements.
pub fn lower(name: &str, parameters: &str, statements: &str) -> Result<(String, Vec<Operand>)> {
    let (mut operands, mut places) = (Vec::new(), HashMap::new());
    for declaration in tokens::all(parameters).split(|token| token.text == ",").filter(|run| !run.is_empty())
    {
        let operand = Operand::parse(declaration)?;
        ensure!(
            operands.len() < MAX_ARGUMENT_BYTES,
            CompileFailed,
            "the parameters are over the limit of {MAX_ARGUMENT_BYTES} bytes"
        );
        let is_new = places.insert(operand.name.clone(), operands.len()).is_none();
        ensure!(is_new, CompileFailed, "two parameters are named '{}'", operand.name);
        operands.push(operand);
    }
    let mut body = Body {
        name,
        source: statements,
        operands,
        places,
        temporaries: HashMap::new(),
        code: line_directive(name, 1),
    };
    let (mut line, mut counted) = (1, 0);
    for statement in tokens::all(statements).split(|token| token.text == ";").filter(|run| !run.is_empty()) {
        line += statements[counted..statement[0].start].matches('\n').count();
        counted = statement[0].start;
        body.code += &format!("#line {line}\n");
        body.statement(statement)?;
    }
    if let Some((unused, _)) =
        body.temporaries.values().filter(|(_, is_read)| !is_read).min_by_key(|(token, _)| token.start)
    {
        return Err(body.fault(unused, "is neither a parameter nor read later"));
    }
    let Body { operands, code, .. } = body;
    ensure!(operands.iter().any(|it| it.is_written), CompileFailed, "no statement assigns to an array");

    let (mut signature, mut loads, mut stores) = (String::new(), String::new(), String::new());
    for Operand { name, element, is_array, is_read, is_written, .. } in &operands {
        let qualifier = if *is_written { "" } else { "const " };
        let element_at = format!("tutti_{name}_array[tutti_index]");
        signature += &match is_array {
            true => format!("{qualifier}{element} *tutti_{name}_array, "),
            false => format!("const {element} {name}, "),
        };
        // Writing to a string cannot fail.
        let _ = match (is_array, is_read, is_written) {
            (true, true, _) => writeln!(loads, "    {qualifier}{element} {name} = {element_at};"),
            (true, false, true) => writeln!(loads, "    {element} {name};"),
            _ => Ok(()),
        };
        if *is_written {
            let _ = writeln!(stores, "    {element_at} = {name};");
        }
    }
    // With a test that is the same for a whole block, the CPU's loop over a full one needs no masked stores.
    let source = format!(
        "extern \"C\" __global__ void {KERNEL}({signature}const size_t tutti_count) {{\n    \
         const size_t tutti_index = (size_t)blockIdx.x * blockDim.x + threadIdx.x;\n    \
         const bool tutti_is_last = (blockIdx.x + (size_t)1) * blockDim.x > tutti_count;\n    \
         if (tutti_is_last && tutti_index >= tutti_count) return;\n{loads}{code}{stores}}}\n"
    );
    Ok((source, operands))
}

fn find_type(spelling: &str) -> Option<(&'static str, usize)> {
    TYPES.iter().find(|(spellings, ..)| spellings.contains(&spelling)).map(|&(_, name, bytes)| (name, bytes))
}

fn is_function(word: &str) -> bool {
    let mut names = FUNCTIONS.split(' ');
    names.clone().any(|name| name == word)
        || names.by_ref().skip(6).any(|name| word.strip_suffix('f') == Some(name))
}

fn is_reserved(word: &str) -> bool {
    find_type(word).is_some()
        || word.starts_with("tutti_")
        || matches!(word, "true" | "false" | "blockIdx" | "blockDim" | "threadIdx")
}

impl Operand {
    /// From `float a`, `const float *x` or `float y[]`.
    fn parse(declaration: &[Token]) -> Result<Self> {
        let marks =
            declaration.iter().filter(|token| !token.is_name()).map(|token| token.text).collect::<String>();
        let is_word = |token: &&Token| token.is_name() && !matches!(token.text, "const" | "__restrict__");
        let mut words: Vec<_> = declaration.iter().filter(is_word).map(|token| token.text).collect();
        let name = words.pop().filter(|name| !is_reserved(name) && matches!(marks.as_str(), "" | "*" | "[]"));
        let (Some(name), Some((element, element_bytes))) = (name, find_type(&words.join(" "))) else {
            return Err(error!(
                CompileFailed,
                "the parameter '{}' is not of the form 'float a' or 'const float *x', with a type such as {}",
                shortened(&declaration.spell(), QUOTED_LETTERS),
                list(TYPES.iter().map(|(spellings, ..)| spellings[0]))
            ));
        };
        let is_array = !marks.is_empty();
        let is_constant = !is_array
            || declaration.iter().take_while(|token| token.text != "*").any(|token| token.text == "const");
        Ok(Self {
            name: name.into(),
            element,
            element_bytes,
            is_array,
            is_constant,
            is_read: false,
            is_written: false,
        })
    }
}

const NO_SUBSCRIPT: &str = "is not needed: an array's name is its element";

struct Body<'a> {
    name: &'a str,
    source: &'a str,
    operands: Vec<Operand>,
    /// Where each name is in `operands`.
    places: HashMap<String, usize>,
    /// Each with its first assignment, and whether it has been read.
    temporaries: HashMap<&'a str, (Token<'a>, bool)>,
    code: String,
}

impl<'a> Body<'a> {
    fn fault(&self, token: &Token, complaint: &str) -> Error {
        let operands = list(self.operands.iter().map(|operand| operand.name.as_str()));
        let (name, text) = (self.name, shortened(token.text, QUOTED_LETTERS));
        let line = 1 + self.source[..token.start].matches('\n').count();
        error!(CompileFailed, "{name}:{line}: '{text}' {complaint}; the parameters are {operands}")
    }

    fn statement(&mut self, tokens: &[Token<'a>]) -> Result<()> {
        let (target, operator) = (&tokens[0], tokens.text(1));
        if operator == "[" {
            return Err(self.fault(&tokens[1], NO_SUBSCRIPT));
        }
        if !target.is_name() || is_reserved(target.text) || !ASSIGNMENTS.contains(&operator) {
            return Err(self.fault(target, "does not start a statement of the form 'name = expression'"));
        }
        let value = self.expression(&tokens[1..])?;
        if operator != "=" {
            self.read(target)?;
        }
        let prefix = match self.places.get(target.text).copied() {
            Some(at) if self.operands[at].is_constant => {
                return Err(self.fault(target, "is a scalar or a const array, so it cannot be assigned"));
            }
            Some(at) => {
                self.operands[at].is_written = true;
                ""
            }
            None if self.temporaries.contains_key(target.text) => "",
            None if target.text == INDEX => return Err(self.fault(target, "cannot be assigned")),
            None => {
                self.temporaries.insert(target.text, (*target, false));
                "auto "
            }
        };
        self.code += &format!("    {prefix}{} {operator} {value};\n", target.text);
        Ok(())
    }

    /// Checks the names, and that operands and operators alternate. `tokens` start with the assignment.
    fn expression(&mut self, tokens: &[Token<'a>]) -> Result<String> {
        const BINARY: &str = "+ - * / % << >> < > <= >= == != & ^ | && || ? :";
        let (mut words, mut wants_operand, mut at) = (Vec::new(), true, 1);
        // For each open parenthesis, whether it is a function's.
        let mut open = Vec::new();
        while let Some(token) = tokens.get(at) {
            let is_called = tokens.text(at + 1) == "(";
            let cast =
                tokens[at + 1..].iter().take(4).position(|token| token.text == ")").and_then(|length| {
                    Some((find_type(&tokens[at + 1..at + 1 + length].spell())?.0, length))
                });
            let mut word = token.text.to_owned();
            match (wants_operand, token.kind, token.text, cast) {
                (true, _, "(", Some((element, length))) => {
                    (word, at) = (format!("({element})"), at + length + 1)
                }
                (true, _, "(", None) => open.push(is_function(tokens.before(at))),
                (true, _, "+" | "-" | "!" | "~", _) => {}
                (true, Kind::Number, ..) | (true, _, "true" | "false", _) => wants_operand = false,
                (true, Kind::Name, text, _) if is_called => match find_type(text) {
                    Some((element, _)) => word = format!("({element})"),
                    None if is_function(text) => {}
                    None => return Err(self.fault(token, "is not a known function")),
                },
                (true, Kind::Name, ..) => (word, wants_operand) = (self.read(token)?.into(), false),
                (false, _, ")", _) if open.pop().is_some() => {}
                (false, _, ",", _) if open.last() == Some(&true) => wants_operand = true,
                (false, _, text, _) if BINARY.split(' ').any(|known| known == text) => wants_operand = true,
                (false, _, "[", _) => {
                    return Err(self.fault(token, NO_SUBSCRIPT));
                }
                (false, Kind::Name, ..) => {
                    return Err(self.fault(token, "needs an operator or a ';' before it"));
                }
                _ => return Err(self.fault(token, "is not expected here")),
            }
            words.push(word);
            at += 1;
        }
        if wants_operand || !open.is_empty() {
            return Err(self.fault(&tokens[tokens.len() - 1], "ends an expression that is not complete"));
        }
        Ok(words.join(" ").replace("( ", "(").replace(" )", ")").replace(" ,", ","))
    }

    /// Notes that a name is read, and gives the C++ for it.
    fn read(&mut self, token: &Token<'a>) -> Result<&'a str> {
        if let Some(operand) = self.places.get(token.text).map(|&at| &mut self.operands[at]) {
            operand.is_read |= !operand.is_written;
        } else if let Some((_, is_read)) = self.temporaries.get_mut(token.text) {
            *is_read = true;
        } else if token.text == INDEX {
            return Ok("(long long)tutti_index");
        } else {
            return Err(self.fault(token, "is an unknown name"));
        }
        Ok(token.text)
    }
}
