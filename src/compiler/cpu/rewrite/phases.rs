//! Turning a kernel for one thread into a function for a whole block.
//!
//! The code between two barriers, a phase, becomes a loop over the threads, which the C++ compiler can
//! vectorise. A loop or branch around a barrier runs once for the block, so its condition must be the same
//! for all threads by construction. A loop that deals indices out to the threads runs in step likewise.
//!
//! The analysis sees only tokens, so it is never trusted with a result. It gives up (`None`) on whatever it
//! does not recognise, and states what it assumes in a form that the C++ compiler checks: a variable taken to
//! be constant is `const`, a phase is a lambda that no `break` can leave, and a barrier that was missed does
//! not compile. In either case the kernel is compiled as it was written.

use super::declaration::{self, Declarator, is_changed};
use super::mentions_barrier;
use super::statement::{self, Form, Run, Statement};
use super::variables::{Variables, Varies};
use crate::compiler::text::functions::{self, Function};
use crate::compiler::text::tokens::{self, ASSIGNMENTS, Tokens};

/// The new body of `kernel`, if it has anything to split. `constants` are those of the whole file.
pub fn split<'t>(tokens: Run<'t>, kernel: &Function, constants: &[&'t str]) -> Option<String> {
    let (head, body) = (&tokens[kernel.head.clone()], &tokens[kernel.body.clone()]);
    let parameters = &tokens[kernel.parameters.clone()];
    if body.has("goto") || parameters.has("...") {
        return None;
    }
    let generics = if head.reads(0, "template <") { &head[2..head.closing(1)?] } else { &[] };
    let names = |list| -> Vec<_> {
        functions::parameters(list).into_iter().filter_map(functions::parameter_name).collect()
    };
    let mut splitter = Splitter {
        variables: Variables::new(constants, &names(generics)),
        blocks: Vec::new(),
        code: String::new(),
        phase: None,
        serial: 0,
        has_split: false,
    };
    for name in names(parameters) {
        splitter.parameter(name, body)?;
    }
    splitter.scope(&statement::parse_all(body)?, true)?;
    splitter.has_split.then(|| splitter.code + &"}".repeat(names(parameters).len()))
}

struct Splitter<'t> {
    variables: Variables<'t>,
    /// The variables that hold `this_thread_block()`.
    blocks: Vec<&'t str>,
    /// What the block runs once.
    code: String,
    /// What each thread runs, since the last barrier.
    phase: Option<String>,
    serial: u32,
    has_split: bool,
}

impl<'t> Splitter<'t> {
    fn add_to_phase(&mut self, code: &str) {
        let phase = self.phase.get_or_insert_with(|| self.variables.revivals() + "{\n");
        phase.extend([code, "\n"]);
    }

    fn end_phase(&mut self) {
        if let Some(phase) = self.phase.take() {
            self.code += &format!("tutti::each_thread([&](int tutti_rank) TUTTI_INLINE {{ {phase}}} }});\n");
        }
    }

    /// Declares `name` for the block, ahead of the open phase unless that could mean something else by it.
    fn hoist(&mut self, name: &'t str, varies: Varies, code: &str) -> Option<()> {
        let phase = self.phase.as_deref().map(tokens::code).unwrap_or_default();
        if (0..phase.len()).any(|at| phase.text(at) == name && phase.before(at) != ".") {
            self.end_phase();
        }
        self.code.extend([code, "\n"]);
        self.variables.declare(name, varies, String::new())
    }

    fn fresh_name(&mut self) -> String {
        self.serial += 1;
        format!("tutti_{}", self.serial)
    }

    /// Opens a scope in which `name` is a constant copy of itself.
    fn freeze(&mut self, name: &str) {
        let copy = self.fresh_name();
        self.code += &format!("const auto {copy} = {name}; {{ const auto {name} = {copy};\n");
    }

    fn parameter(&mut self, name: &'t str, body: Run<'t>) -> Option<()> {
        if !is_changed(name, body) {
            self.freeze(name);
            return self.variables.declare(name, Varies::Never, String::new());
        }
        let store = self.fresh_name();
        self.code += &format!("{{ typedef decltype({name}) {store}_t;");
        self.keep(name, &store, Some(""))?;
        Some(())
    }

    /// Gives each thread its own `name`, of the type `store_t`, with the value that `declaration` gives it.
    fn keep(&mut self, name: &'t str, store: &str, declaration: Option<&str>) -> Option<()> {
        self.code += &format!(" static thread_local tutti::Private<{store}_t> {store};\n");
        if let Some(declaration) = declaration {
            self.add_to_phase(&format!("{{ {declaration} {store}.keep(tutti_rank, {name}); }}"));
        }
        self.revive(name, Varies::Freely, format!("{store}_t &{name} = {store}.values[tutti_rank];"))
    }

    fn revive(&mut self, name: &'t str, varies: Varies, revival: String) -> Option<()> {
        if let Some(phase) = &mut self.phase {
            phase.extend([&revival, "\n"]);
        }
        self.variables.declare(name, varies, revival)
    }

    fn scope(&mut self, statements: &[Statement<'t>], is_outermost: bool) -> Option<()> {
        let outer = self.variables.count();
        self.code += "{\n";
        let last_split =
            statements.iter().rposition(|it| mentions_barrier(it.tokens) || Dealt::parse(it).is_some());
        for (at, statement) in statements.iter().enumerate() {
            let is_last_phase = last_split.is_none_or(|split| at > split);
            // Only in the last phase of all does leaving the lambda end the thread.
            if statement.tokens.has("return") && !(is_last_phase && is_outermost) {
                return None;
            }
            match statement.form {
                _ if is_last_phase => self.add_to_phase(&statement.tokens.spell()),
                Form::Simple if self.is_barrier(statement.tokens) => {
                    self.has_split = true;
                    self.end_phase();
                }
                _ if mentions_barrier(statement.tokens) => self.control(statement)?,
                Form::Simple => self.simple(statement.tokens, &statements[at + 1..])?,
                _ => match self.dealt_loop(statement) {
                    Some(dealt) => self.run_in_step(&dealt),
                    None => self.add_to_phase(&statement.tokens.spell()),
                },
            }
        }
        self.end_phase();
        self.code += "}\n";
        self.variables.truncate(outer);
        Some(())
    }

    fn is_barrier(&self, tokens: Run<'t>) -> bool {
        let call = if tokens.text(1) == "::" { &tokens[2..] } else { tokens };
        tokens.reads(0, "__syncthreads ( ) ;")
            || self.blocks.iter().any(|block| {
                tokens.reads(0, &format!("{block} . sync ( ) ;"))
                    || call.reads(0, &format!("sync ( {block} ) ;"))
            })
    }

    fn simple(&mut self, tokens: Run<'t>, later: &[Statement<'t>]) -> Option<()> {
        let content = &tokens[..tokens.len() - 1];
        if matches!(tokens.text(0), "using" | "typedef") {
            let name = if tokens.text(0) == "using" { tokens.text(1) } else { content.last()?.text };
            let hides = tokens::code(&self.variables.revivals()).has(name);
            return self.hoist(name, Varies::Freely, &tokens.spell()).filter(|()| !hides);
        }
        let declarators = declaration::parse(content)?;
        if declarators.is_empty() {
            self.add_to_phase(&tokens.spell());
        }
        declarators.iter().try_for_each(|declarator| self.declare(declarator, content, later))
    }

    fn declare(
        &mut self,
        variable: &Declarator<'t>,
        statement: Run<'t>,
        later: &[Statement<'t>],
    ) -> Option<()> {
        let Declarator { specifiers, name, initialiser, .. } = *variable;
        if specifiers.has("constexpr") {
            return self.hoist(name, Varies::Never, &variable.spell());
        } else if ["__shared__", "static", "extern"].iter().any(|word| specifiers.has(word)) {
            // An array's name is an address. Any other is a read.
            let varies = if variable.bounds.is_empty() { Varies::Freely } else { Varies::Never };
            return self.hoist(name, varies, &variable.spell());
        } else if initialiser.reads(initialiser.len().saturating_sub(3), "this_thread_block ( )") {
            self.blocks.push(name);
            return self.hoist(name, Varies::Freely, &variable.spell());
        }
        let siblings = &statement[statement.iter().position(|token| token.text == name)? + 1..];
        let changes = is_changed(name, siblings) || later.iter().any(|later| is_changed(name, later.tokens));
        match variable.value().filter(|_| !changes).map(|value| self.variables.judge(value, &[])) {
            Some(Varies::Never) => self.hoist(name, Varies::Never, &variable.spell_constant("")),
            Some(Varies::ByIndex) => self.revive(name, Varies::ByIndex, variable.spell_constant("")),
            _ => {
                let (store, declaration) = (self.fresh_name(), variable.spell());
                self.code += &if specifiers.has("auto") {
                    let revivals = self.variables.revivals();
                    format!(
                        "auto {store}_f = [&](int tutti_rank) {{ {revivals} {declaration} return {name}; }};\n\
                         typedef decltype({store}_f(0)) {store}_t;"
                    )
                } else {
                    format!("typedef {};", variable.spell_as(&format!("{store}_t")))
                };
                self.keep(name, &store, (!initialiser.is_empty()).then_some(&declaration))
            }
        }
    }

    /// A block, branch or loop with a barrier inside.
    fn control(&mut self, statement: &Statement<'t>) -> Option<()> {
        self.end_phase();
        match &statement.form {
            Form::Block(statements) => self.scope(statements, false),
            Form::If { head, condition, branches } => {
                self.require_uniform(condition, &[])?;
                for (branch, opening) in branches.iter().zip([head.spell(), "else".into()]) {
                    self.code += &opening;
                    self.scope(std::slice::from_ref(branch), false)?;
                }
                Some(())
            }
            Form::For { header: [start, test, step], body } => {
                let (outer, counters) = (self.variables.count(), declaration::parse(start)?);
                self.code += &format!("for ({}; {}; {}) {{ ", start.spell(), test.spell(), step.spell());
                for counter in &counters {
                    self.require_uniform(counter.value()?, &[])?;
                    self.variables.declare(counter.name, Varies::Never, String::new())?;
                    self.freeze(counter.name);
                }
                // Whatever else these could change is `const`.
                self.require_uniform(if counters.is_empty() { start } else { &[] }, &[])?;
                self.require_uniform(test, &[])?;
                self.require_uniform(step, &[&ASSIGNMENTS[..], &["++", "--"]].concat())?;
                self.scope(std::slice::from_ref(body), false)?;
                self.code += &"}".repeat(counters.len() + 1);
                self.variables.truncate(outer);
                Some(())
            }
            Form::Simple | Form::Other => None,
        }
    }

    fn require_uniform(&self, expression: Run<'t>, allowed: &[&str]) -> Option<()> {
        (self.variables.judge(expression, allowed) == Varies::Never).then_some(())
    }

    fn dealt_loop(&self, statement: &Statement<'t>) -> Option<Dealt<'t>> {
        let dealt = Dealt::parse(statement)?;
        let (start, judge) = (dealt.counter.value()?, |tokens| self.variables.judge(tokens, &[]));
        let is_plain = |tokens: Run<'t>| judge(tokens) == Varies::Never && !tokens.has(dealt.counter.name);
        (judge(start) == Varies::ByIndex && is_plain(dealt.limit) && is_plain(dealt.stride)).then_some(dealt)
    }

    /// Runs the rounds that all threads take in step, and then lets each finish alone.
    fn run_in_step(&mut self, dealt: &Dealt<'t>) {
        let Dealt { counter, body, .. } = dealt;
        let (name, limit, stride, id) =
            (counter.name, dealt.limit.spell(), dealt.stride.spell(), self.fresh_name());
        let (start, body) = (counter.spell(), body.spell());
        self.has_split = true;
        self.code +=
            &format!("typedef {}; tutti::Span<{id}_t> {id};\n", counter.spell_as(&format!("{id}_t")));
        self.add_to_phase(&format!("{{ {start} {id}.add({name}); }}"));
        self.end_phase();
        self.code += &format!(
            "{id}_t {id}_done = 0;\nif ({id}.least >= 0 && ({stride}) > 0)\n\
             for (; {id}_t({id}.most + {id}_done) < ({limit}); {id}_done += ({stride}))\n"
        );
        self.add_to_phase(&format!(
            "{id}_t {id}_first {}; const {id}_t {name} = {id}_first + {id}_done; {{ {body} }}",
            counter.initialiser.spell()
        ));
        self.end_phase();
        self.code += &format!("if ({id}.least < 0 || {id}_t({id}.least + {id}_done) < ({limit}))\n");
        self.add_to_phase(&format!(
            "{start} for ({name} += {id}_done; {name} < ({limit}); {name} += ({stride})) {body}"
        ));
        self.end_phase();
    }
}

/// `for (T counter = start; counter < limit; counter += stride) body`
struct Dealt<'t> {
    counter: Declarator<'t>,
    limit: Run<'t>,
    stride: Run<'t>,
    body: Run<'t>,
}

impl<'t> Dealt<'t> {
    fn parse(statement: &Statement<'t>) -> Option<Self> {
        let Form::For { header: [start, test, step], body } = &statement.form else { return None };
        let [counter] = <[_; 1]>::try_from(declaration::parse(start)?).ok()?;
        let operand = |tokens: Run<'t>, operator| {
            let looser = ["<", ">", "<=", ">=", "==", "!=", "&", "^", "|", "&&", "||", "?", ","];
            let operand =
                tokens.get(2..).filter(|_| tokens.text(0) == counter.name && tokens.text(1) == operator)?;
            looser.iter().all(|symbol| operand.find_outer(symbol).is_none()).then_some(operand)
        };
        let (limit, stride, body) = (operand(test, "<")?, operand(step, "+=")?, body.tokens);
        let is_regular =
            !["break", "continue", "return", "static", "__shared__"].iter().any(|word| body.has(word))
                && !is_changed(counter.name, body)
                && !counter.specifiers.has("auto");
        is_regular.then_some(Self { counter, limit, stride, body })
    }
}
