//! Turning a kernel for one thread into a function for a whole block.
//!
//! The code between two barriers, a phase, becomes a loop over the threads, which the C++ compiler can vectorise. A
//! loop or branch around a barrier runs once for the block, and a loop that deals indices out to the threads runs in
//! step. From the first statement that cannot be treated so, the rest of the kernel is one phase, on fibers if it waits.
//!
//! A variable that lives from one phase to the next is made in place, once for each thread. It is shared by the block,
//! or computed again in each phase, only if all of this is proved:
//!
//! 1. It is a number or a pointer. The C++ compiler checks that (`TUTTI_SCALAR`).
//! 2. Its value comes from such variables and the indices, by the language's own operators (`variables`).
//! 3. It is only read (`uses`). It is also made `const`.
//!
//! What is not recognised gives `None`. What is misread does not compile, and the kernel is then compiled as written.

use super::declaration::{self, Declarator};
use super::facts::{Facts, INDICES};
use super::strided::Strided;
use super::uses::{is_used, only_read, paths};
use super::variables::{Variables, Varies, mentions};
use crate::compiler::text::functions;
use crate::compiler::text::statement::{self, Form, Run, Statement};
use crate::compiler::text::tokens::{ASSIGNMENTS, Tokens};

pub struct Split {
    pub body: String,
    pub ends_on_fibers: bool,
}

/// The kernel's new body, if it has anything to split.
pub fn split<'t>(head: Run<'t>, parameters: Run<'t>, body: Run<'t>, facts: &'t Facts<'t>) -> Option<Split> {
    // These would see that a variable has become a constant or a reference, or has moved.
    const REFUSED: [&str; 7] =
        ["goto", "decltype", "typeof", "__typeof", "__typeof__", "alloca", "__builtin_alloca"];
    let is_unusual = REFUSED.iter().any(|word| body.has(word))
        || parameters.has("...")
        || facts.waits_unseen
        || INDICES.iter().chain(&["__syncthreads", "__syncwarp"]).any(|name| facts.declares(name));
    if is_unusual {
        return None;
    }
    let mut splitter = Splitter {
        facts,
        variables: Variables::new(facts),
        blocks: Vec::new(),
        code: String::new(),
        phase: None,
        serial: 0,
        has_split: false,
    };
    let generics = if head.reads(0, "template <") { head.get(2..head.closing(1)?)? } else { &[] };
    for generic in functions::parameters(generics) {
        let Some(name) = functions::parameter_name(generic) else { continue };
        if !matches!(generic.text(0), "class" | "typename") {
            let is_number = facts.is_scalar(&generic[..generic.len() - 1]);
            splitter.variables.declare(
                name,
                if is_number { Varies::Never } else { Varies::Freely },
                String::new(),
            )?;
        }
    }
    let parameters = functions::parameters(parameters);
    for parameter in &parameters {
        splitter.parameter(parameter, body)?;
    }
    let ends_on_fibers = splitter.kernel(&statement::parse_all(body)?, body);
    let body = splitter.code + &"}".repeat(parameters.len());
    splitter.has_split.then_some(Split { body, ends_on_fibers })
}

#[derive(Clone)]
struct Splitter<'t> {
    facts: &'t Facts<'t>,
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
        let phase = self.phase.get_or_insert_with(|| self.variables.redeclarations() + "\n");
        phase.extend([code, "\n"]);
    }

    fn end_phase(&mut self) {
        self.end_phase_in("tutti::each_thread");
    }

    fn end_phase_in(&mut self, runner: &str) {
        if let Some(phase) = self.phase.take() {
            self.code += &format!("{runner}([&](long tutti_rank) TUTTI_INLINE {{ {phase} }});\n");
        }
    }

    /// Declares `name` for the block, ahead of the open phase unless that could mean something else by it.
    fn hoist(&mut self, name: &'t str, varies: Varies, code: &str) -> Option<()> {
        if self.phase.as_deref().is_some_and(|phase| mentions(phase, name)) {
            self.end_phase();
        }
        self.code.extend([code, "\n"]);
        self.variables.declare(name, varies, String::new())
    }

    fn redeclare(&mut self, name: &'t str, varies: Varies, redeclaration: String) -> Option<()> {
        if let Some(phase) = &mut self.phase {
            phase.extend([&redeclaration, "\n"]);
        }
        self.variables.declare(name, varies, redeclaration)
    }

    fn fresh_name(&mut self) -> String {
        self.serial += 1;
        format!("tutti_{}", self.serial)
    }

    /// Opens a scope in which `name` is a constant copy of itself.
    fn freeze(&mut self, name: &'t str, users: Run<'t>) -> Option<()> {
        let copy = self.fresh_name();
        self.code += &format!("const auto {copy} = {name}; {{ const auto {name} = {copy};\n");
        paths(name, users).iter().for_each(|path| self.code += &format!("TUTTI_SCALAR({path});"));
        self.variables.declare(name, Varies::Never, String::new())
    }

    /// Opens one scope.
    fn parameter(&mut self, declaration: Run<'t>, body: Run<'t>) -> Option<()> {
        let Some(name) = functions::parameter_name(declaration) else {
            // One that is not understood might hide a constant.
            self.code += "{";
            return declaration
                .iter()
                .all(|it| !it.is_name() || self.facts.may_be_type(it.text))
                .then_some(());
        };
        let is_scalar = declaration.before(declaration.len()) != name
            || self.facts.is_scalar(&declaration[..declaration.len() - 1]);
        if (is_scalar || !paths(name, body).contains(name)) && only_read(name, body, self.facts) {
            return self.freeze(name, body);
        }
        let store = self.fresh_name();
        self.code += &format!("auto &{store}_given = {name}; {{ typedef decltype({name}) {store}_t;");
        self.keep(name, &store, &format!("TUTTI_NEW({store}) {store}_t({store}_given);"))
    }

    /// Gives each thread its own `name`, of the type `store_t`, which the statement `making` initialises.
    fn keep(&mut self, name: &'t str, store: &str, making: &str) -> Option<()> {
        self.code += &format!(" static thread_local tutti::Private<{store}_t> {store};\n");
        if !making.is_empty() {
            self.add_to_phase(making);
        }
        self.redeclare(name, Varies::Freely, format!("{store}_t &{name} = {store}.slots[tutti_rank].value;"))
    }

    /// Says whether the last phase is on fibers.
    fn kernel(&mut self, statements: &[Statement<'t>], body: Run<'t>) -> bool {
        let (mut rest, mut done) = (body, 0);
        self.code += "{\n";
        for statement in &statements[..self.before_last_phase(statements)] {
            let (before, later) = (self.clone(), &rest[statement.tokens.len()..]);
            if self.statement(statement, later).is_none() {
                *self = before;
                break;
            }
            (rest, done) = (later, done + 1);
        }
        let waits = self.facts.waits(rest);
        if waits {
            self.end_phase();
            let (redeclarations, rest) = (self.variables.redeclarations(), rest.spell());
            self.code +=
                &format!("tutti::each_fiber([&](long tutti_rank) {{ {redeclarations} {{ {rest} }} }});\n");
        } else if done < statements.len() {
            // Leaving the last phase ends a thread, so it may return.
            self.add_to_phase(&format!("{{ {} }}", rest.spell()));
        }
        self.end_phase();
        self.code += "}\n";
        waits
    }

    /// How many statements come before those that need no splitting.
    fn before_last_phase(&self, statements: &[Statement<'t>]) -> usize {
        let splits =
            |it: &Statement<'t>| self.facts.waits(it.tokens) || Strided::parse(it, self.facts).is_some();
        statements.iter().rposition(splits).map_or(0, |last| last + 1)
    }

    /// `tokens` are those of the statements.
    fn scope(&mut self, statements: &[Statement<'t>], mut tokens: Run<'t>) -> Option<()> {
        let (outer, blocks) = (self.variables.count(), self.blocks.len());
        self.code += "{\n";
        for statement in &statements[..self.before_last_phase(statements)] {
            tokens = &tokens[statement.tokens.len()..];
            self.statement(statement, tokens)?;
        }
        if !tokens.is_empty() {
            self.add_to_phase(&format!("{{ {} }}", tokens.spell()));
        }
        self.end_phase();
        self.code += "}\n";
        self.variables.truncate(outer);
        self.blocks.truncate(blocks);
        Some(())
    }

    /// `later` is the rest of its scope.
    fn statement(&mut self, statement: &Statement<'t>, later: Run<'t>) -> Option<()> {
        let tokens = statement.tokens;
        match statement.form {
            _ if tokens.has("return") => return None,
            Form::Labelled(_) => return None,
            Form::Simple if self.is_barrier(tokens) => {
                self.has_split = true;
                self.end_phase();
            }
            _ if self.facts.waits(tokens) => self.control(statement)?,
            Form::Simple => self.simple(tokens, later)?,
            _ => match self.strided(statement) {
                Some(strided) => self.run_in_step(&strided)?,
                None => self.add_to_phase(&tokens.spell()),
            },
        }
        Some(())
    }

    /// With every thread here, a barrier for a warp may as well be one for the block.
    fn is_barrier(&self, tokens: Run<'t>) -> bool {
        let call = if tokens.text(1) == "::" { &tokens[2..] } else { tokens };
        tokens.reads(0, "__syncthreads ( ) ;")
            || tokens.reads(0, "__syncwarp ( ) ;")
            || self.blocks.iter().any(|block| {
                tokens.reads(0, &format!("{block} . sync ( ) ;"))
                    || !self.facts.has_own_sync && call.reads(0, &format!("sync ( {block} ) ;"))
            })
    }

    fn simple(&mut self, tokens: Run<'t>, later: Run<'t>) -> Option<()> {
        let content = &tokens[..tokens.len() - 1];
        if ["struct", "class", "union", "enum", "namespace", "initializer_list"]
            .iter()
            .any(|word| content.has(word))
        {
            return None;
        } else if content.has("typedef") || content.has("using") {
            let name = if content.reads(0, "using") { content.get(1) } else { content.last() }?;
            let is_one_alias =
                if content.reads(0, "using") { content.text(2) == "=" } else { !content.has(",") };
            (name.is_name() && is_one_alias && self.variables.are_for_the_block(content)).then_some(())?;
            return self.hoist(name.text, Varies::Freely, &tokens.spell());
        }
        let declarators = declaration::parse(content)?;
        if declarators.is_empty() {
            // `T (x);` declares `x`.
            let callee = &content[..content.find_outer("(").unwrap_or(0)];
            let is_path = callee.iter().all(|it| it.is_name() || matches!(it.text, "::" | "<" | ">" | ","));
            let last = callee[..callee.find_outer("<").unwrap_or(callee.len())].last();
            if is_path && last.is_some_and(|it| self.facts.may_be_type(it.text)) {
                return None;
            }
            self.add_to_phase(&tokens.spell());
        }
        declarators.iter().try_for_each(|declarator| self.declare(declarator, content, later))
    }

    fn declare(&mut self, variable: &Declarator<'t>, statement: Run<'t>, later: Run<'t>) -> Option<()> {
        let Declarator { specifiers, stars, name, bounds, initialiser } = *variable;
        let has = |words: &[&str]| words.iter().any(|word| specifiers.has(word));
        let words: Vec<_> =
            specifiers.iter().chain(stars).filter(|it| it.text != "constexpr").copied().collect();
        let is_scalar = bounds.is_empty() && self.facts.is_scalar(&words);
        if !self.variables.are_for_the_block(specifiers)
            || !self.variables.are_for_the_block(bounds)
            || is_used(name, initialiser)
        {
            return None;
        } else if has(&["constexpr", "__shared__", "static", "extern", "thread_local"]) {
            self.variables.are_for_the_block(initialiser).then_some(())?;
            // An array's name is an address. Any other is a read.
            let is_fixed = if has(&["constexpr"]) { is_scalar } else { !bounds.is_empty() };
            return self.hoist(
                name,
                if is_fixed { Varies::Never } else { Varies::Freely },
                &variable.spell(),
            );
        } else if initialiser.len() <= 6
            && initialiser.reads(initialiser.len().saturating_sub(3), "this_thread_block ( )")
        {
            self.blocks.push(name);
            let check =
                format!("static_assert(__is_base_of(::cooperative_groups::thread_block, decltype({name})));");
            return self.hoist(name, Varies::Freely, &(variable.spell() + &check));
        }
        let start = initialiser.last().map_or(usize::MAX, |last| last.start);
        let siblings =
            &statement[statement.iter().position(|it| it.start > start).unwrap_or(statement.len())..];
        let is_constant = (is_scalar || has(&["auto"]))
            && [siblings, later].iter().all(|users| only_read(name, users, self.facts));
        match variable.value().filter(|_| is_constant).map(|value| self.variables.variation(value, &[])) {
            Some(Varies::Never) => self.hoist(name, Varies::Never, &variable.spell_constant()),
            Some(Varies::ByIndex) => self.redeclare(name, Varies::ByIndex, variable.spell_constant()),
            _ if has(&["__attribute__", "alignas"]) => None,
            _ => self.declare_private(variable, is_scalar),
        }
    }

    fn declare_private(&mut self, variable: &Declarator<'t>, is_scalar: bool) -> Option<()> {
        let Declarator { specifiers, name, bounds, initialiser, .. } = *variable;
        let (store, declaration) = (self.fresh_name(), variable.spell());
        self.code += &if specifiers.has("auto") {
            // A lambda or a list would refer to what the phase has made.
            variable.value().filter(|value| !value.has("{"))?;
            format!(
                "auto {store}_f = [&](long tutti_rank) {{ {} {declaration} return tutti::Identity<decltype({name})>(); }};\n\
                 typedef typename decltype({store}_f(0))::Type {store}_t;",
                self.variables.redeclarations()
            )
        } else {
            format!("typedef {};", variable.spell_as(&format!("{store}_t")))
        };
        let (new, slot) = (format!("TUTTI_NEW({store})"), format!("tutti::Slot<{store}_t>"));
        let making = match initialiser.text(0) {
            "" if self.facts.is_scalar(specifiers) => String::new(),
            "" => format!("{new} {slot};"),
            _ if is_scalar => format!("{{ {declaration} {store}.slots[tutti_rank].value = {name}; }}"),
            "=" => format!("{new} {slot}{{{}}};", initialiser[1..].spell()),
            "{" if !bounds.is_empty() => format!("{new} {slot}{{{}}};", initialiser.spell()),
            _ if initialiser.reads(0, "( )") => return None,
            _ => format!("{new} {store}_t{};", initialiser.spell()),
        };
        self.keep(name, &store, &making)
    }

    /// A block, branch or loop with a barrier inside.
    fn control(&mut self, statement: &Statement<'t>) -> Option<()> {
        self.end_phase();
        match &statement.form {
            Form::Block(statements) => {
                self.scope(statements, &statement.tokens[1..statement.tokens.len() - 1])
            }
            Form::If { head, condition, branches } => {
                self.require_uniform(condition, &[])?;
                for (branch, opening) in branches.iter().zip([head.spell(), "else".into()]) {
                    self.code += &opening;
                    self.scope(std::slice::from_ref(branch), branch.tokens)?;
                }
                Some(())
            }
            Form::For { header: [start, test, step], body } if !body.jumps_out() => {
                let (outer, counters) = (self.variables.count(), declaration::parse(start)?);
                self.code += &format!("for ({}; {}; {}) {{ ", start.spell(), test.spell(), step.spell());
                for counter in &counters {
                    self.require_uniform(counter.value()?, &[])?;
                    only_read(counter.name, body.tokens, self.facts).then_some(())?;
                    self.code += &format!("TUTTI_SCALAR({});", counter.name);
                    self.freeze(counter.name, &[])?;
                }
                self.require_uniform(if counters.is_empty() { start } else { &[] }, &[])?;
                self.require_uniform(test, &[])?;
                // Whatever else this could change is `const`.
                self.require_uniform(step, &[&ASSIGNMENTS[..], &["++", "--"]].concat())?;
                self.scope(std::slice::from_ref(body), body.tokens)?;
                self.code += &"}".repeat(counters.len() + 1);
                self.variables.truncate(outer);
                Some(())
            }
            _ => None,
        }
    }

    fn require_uniform(&self, expression: Run<'t>, allowed: &[&str]) -> Option<()> {
        (self.variables.variation(expression, allowed) == Varies::Never).then_some(())
    }

    fn strided(&self, statement: &Statement<'t>) -> Option<Strided<'t>> {
        let strided = Strided::parse(statement, self.facts)?;
        self.require_uniform(strided.limit, &[]).and(self.require_uniform(strided.stride, &[]))?;
        let start = strided.counter.value().filter(|start| !is_used(strided.counter.name, start))?;
        (self.variables.variation(start, &[]) == Varies::ByIndex).then_some(strided)
    }

    /// Runs the rounds that all threads take in step, and then lets each finish alone.
    fn run_in_step(&mut self, strided: &Strided<'t>) -> Option<()> {
        let Strided { counter, body, .. } = strided;
        let (name, limit, stride, id) =
            (counter.name, strided.limit.spell(), strided.stride.spell(), self.fresh_name());
        let (start, body) = (counter.spell(), body.spell());
        self.has_split = true;
        self.code += &format!(
            "typedef {}; tutti::Span<{id}_t> {id}; const auto {id}_stride = {id}.stride({stride});\n",
            counter.spell_as(&format!("{id}_t"))
        );
        self.add_to_phase(&format!("{{ {start} {id}.add({name}); }}"));
        self.end_phase();
        self.code +=
            &format!("for (; {id}.is_in_order() && {id}.last() < ({limit}); {id}.done += {id}_stride) {{\n");
        let mut inside = self.variables.clone();
        let can_fetch = inside.declare(name, Varies::Never, String::new()).is_some();
        let mut accesses = strided.accesses();
        accesses.retain(|(array, index)| {
            can_fetch && inside.variation(array, &[]).max(inside.variation(index, &[])) == Varies::Never
        });
        for (array, index) in &accesses {
            let (count, array, index) = (accesses.len(), array.spell(), index.spell());
            self.code += &format!(
                "{id}.template fetch<{count}>({id}_stride, [&]({id}_t {name}) {{ return &{array}[{index}]; }});\n"
            );
        }
        self.add_to_phase(&format!(
            "{id}_t {id}_first {}; {{ const {id}_t {name} = {id}_first + {id}.done; {{ {body} }} }}",
            counter.initialiser.spell()
        ));
        self.end_phase_in("tutti::each_thread<true>");
        self.code += &format!("}}\nif (!{id}.is_in_order() || {id}.first() < ({limit}))\n");
        self.add_to_phase(&format!(
            "{{ {start} for ({name} += {id}.done; {name} < ({limit}); {name} += ({stride})) {body} }}"
        ));
        self.end_phase();
        Some(())
    }
}
