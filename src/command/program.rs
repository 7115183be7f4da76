//! The recorded form: a graph of checked commands that never changes.

use smallvec::SmallVec;

use super::HostFunction;
use super::condition::Control;
use super::cuda::Captured;
use crate::device::{Memory, Operation, Work};
use crate::error::Result;
use crate::sync::Arc;

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "most actions are work, and a box would be allocated for each")]
pub enum Action {
    /// Does nothing. It is the only kind of node that comes after several others.
    Join,
    Work(Operation),
    Host(Arc<HostFunction>),
    Nested(Arc<Program>),
    Traced(Traced),
    /// The first test of a conditional's value. Later commands of the scope wait for this much of it.
    Test(Box<Conditional>),
    /// The rest of the conditional whose test it comes after.
    Bodies,
}

/// What a stream was given. An update may replace it with anything of its kind.
#[derive(Clone)]
pub enum Traced {
    /// To run in order.
    Operations(Arc<[Operation]>),
    Captured(Arc<Captured>),
}

#[derive(Clone)]
pub struct Conditional {
    pub control: Control,
    pub memory: Arc<Memory>,
    pub offset: usize,
    /// Runs before each test of the value.
    pub condition: Option<Arc<Program>>,
    /// A choice beyond them runs nothing.
    pub bodies: Vec<Arc<Program>>,
}

#[derive(Clone)]
pub struct Node {
    pub action: Action,
    pub scope: u64,
    /// Earlier nodes, in ascending order.
    pub after: SmallVec<[u32; 2]>,
}

/// What some commands amount to, with all that is nested in them.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    /// A buffer counts each time that it is nested.
    pub commands: usize,
    pub depth: usize,
    pub has_host_function: bool,
    pub has_standalone_capture: bool,
    pub has_lent_memory: bool,
}

pub struct Program {
    /// Their order depends on the order within each scope, and not on how the scopes were interleaved.
    pub nodes: Vec<Node>,
    pub extent: Extent,
}

impl Conditional {
    /// `parts` are what the builders recorded.
    pub fn new(control: Control, memory: Arc<Memory>, offset: usize, mut parts: Vec<Arc<Program>>) -> Self {
        let condition = (control == Control::While).then(|| parts.remove(0));
        Self { control, memory, offset, condition, bodies: parts }
    }

    pub fn address(&self) -> usize {
        self.memory.address() + self.offset
    }

    /// In the builders' order.
    pub fn parts(&self) -> impl Iterator<Item = &Arc<Program>> {
        self.condition.iter().chain(&self.bodies)
    }
}

impl Extent {
    pub fn and(self, other: Self) -> Self {
        Self {
            commands: self.commands.saturating_add(other.commands),
            depth: self.depth.max(other.depth),
            has_host_function: self.has_host_function || other.has_host_function,
            has_standalone_capture: self.has_standalone_capture || other.has_standalone_capture,
            has_lent_memory: self.has_lent_memory || other.has_lent_memory,
        }
    }

    fn nested(self) -> Self {
        Self { commands: self.commands.saturating_add(1), depth: self.depth + 1, ..self }
    }
}

impl Action {
    pub fn extent(&self) -> Extent {
        let has_lent_memory = self.memories().any(Memory::is_lent);
        let plain = Extent { commands: 1, has_lent_memory, ..Extent::default() };
        match self {
            Self::Join | Self::Bodies => Extent::default(),
            Self::Work(_) => plain,
            Self::Traced(Traced::Captured(captured)) => {
                Extent { has_standalone_capture: captured.is_standalone(), ..plain }
            }
            Self::Host(_) => Extent { has_host_function: true, ..plain },
            Self::Nested(program) => program.extent.nested(),
            Self::Traced(Traced::Operations(operations)) => Extent { commands: operations.len(), ..plain },
            // A While's condition is laid out twice: before the loop, and at the end of its body.
            Self::Test(conditional) => (conditional.parts().chain(&conditional.condition))
                .fold(Extent { commands: 0, ..plain }, |sum, part| sum.and(part.extent.nested())),
        }
    }

    /// What it names itself, apart from what is nested in it.
    fn memories(&self) -> impl Iterator<Item = &Memory> {
        let (operations, value) = match self {
            Self::Work(operation) => (std::slice::from_ref(operation), None),
            Self::Traced(Traced::Operations(operations)) => (&operations[..], None),
            Self::Traced(Traced::Captured(captured)) => (&captured.operations[..], None),
            Self::Test(conditional) => (&[][..], Some(&conditional.memory)),
            _ => (&[][..], None),
        };
        operations.iter().flat_map(Operation::memories).chain(value).map(|memory| &**memory)
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Join => "a barrier",
            Self::Work(Operation { work: Work::Launch(_), .. }) => "a launch",
            Self::Work(Operation { work: Work::Copy(_), .. }) => "a copy",
            Self::Work(Operation { work: Work::Fill(_), .. }) => "a fill",
            Self::Host(_) => "a host function",
            Self::Nested(_) => "a nested buffer",
            Self::Traced(_) => "a capture",
            Self::Test(conditional) => conditional.control.name(),
            Self::Bodies => "the end of a conditional",
        }
    }

    /// Whether the host recorded it as a command.
    fn is_command(&self) -> bool {
        !matches!(self, Self::Join | Self::Bodies)
    }

    /// How what is nested here differs from what was nested in `old`, an action of the same name.
    fn difference(&self, old: &Self) -> Option<String> {
        match (self, old) {
            (Self::Nested(new), Self::Nested(old)) => {
                new.difference(old).map(|what| format!("is a nested buffer in which {what}"))
            }
            (Self::Test(new), Self::Test(old)) if new.bodies.len() != old.bodies.len() => {
                Some(format!("is a Case of {} branches, and had {}", new.bodies.len(), old.bodies.len()))
            }
            (Self::Test(new), Self::Test(old)) => {
                new.parts().zip(old.parts()).enumerate().find_map(|(index, (part, old))| {
                    let what = part.difference(old)?;
                    Some(format!("holds {}, in which {what}", new.control.part(index)))
                })
            }
            _ => None,
        }
    }
}

impl Program {
    /// `nodes` are in the order of their recording. Also returns where each has gone, if they have moved.
    /// They lie in at most that many `scopes`.
    pub fn new(mut nodes: Vec<Node>, scopes: usize, extent: Extent) -> (Arc<Self>, Option<Vec<u32>>) {
        let is_mixed = scopes > 1 && nodes.iter().any(|node| node.scope != nodes[0].scope);
        let places = is_mixed.then(|| sort(&mut nodes));
        (Arc::new(Self { nodes, extent }), places)
    }

    /// The conditional that a [`Action::Bodies`] belongs to.
    pub fn conditional_of(&self, bodies: &Node) -> &Conditional {
        match &self.nodes[bodies.after[0] as usize].action {
            Action::Test(conditional) => conditional,
            _ => unreachable!("the bodies of a conditional come after its test"),
        }
    }

    /// Fails as [`Memory::check_loan`] does for any memory that it names.
    pub fn check_loans(&self) -> Result<()> {
        if !self.extent.has_lent_memory {
            return Ok(());
        }
        self.nodes.iter().try_for_each(|Node { action, .. }| {
            action.memories().try_for_each(Memory::check_loan)?;
            match action {
                Action::Nested(program) => program.check_loans(),
                Action::Test(conditional) => conditional.parts().try_for_each(|part| part.check_loans()),
                _ => Ok(()),
            }
        })
    }

    /// The nodes that no other comes after.
    pub fn ends(&self) -> Vec<u32> {
        let mut is_end = vec![true; self.nodes.len()];
        self.nodes.iter().flat_map(|node| &node.after).for_each(|&earlier| is_end[earlier as usize] = false);
        (0..).zip(is_end).filter_map(|(index, is_end)| is_end.then_some(index)).collect()
    }

    /// How the structure differs from that of `old`, if it does.
    pub fn difference(&self, old: &Self) -> Option<String> {
        if std::ptr::eq(self, old) {
            return None;
        }
        let is_same = |(new, old): (&Node, &Node)| {
            new.scope == old.scope && new.after == old.after && new.action.name() == old.action.name()
        };
        if self.nodes.len() != old.nodes.len() || !self.nodes.iter().zip(&old.nodes).all(is_same) {
            return Some(self.changed_command(old).unwrap_or_else(|| "the barriers have changed".into()));
        } else if self.extent.depth == 0 && old.extent.depth == 0 {
            return None;
        }
        self.nodes.iter().zip(&old.nodes).enumerate().find_map(|(index, (node, old))| {
            let what = node.action.difference(&old.action)?;
            let place = Self::commands(&self.nodes[..index], node.scope).count();
            Some(format!("command {place} of scope {} {what}", node.scope))
        })
    }

    #[cold]
    fn changed_command(&self, old: &Self) -> Option<String> {
        let [new, old] = [self, old].map(|program| {
            let commands = program.nodes.iter().filter(|node| node.action.is_command());
            let mut names: Vec<_> = commands.map(|node| (node.scope, node.action.name())).collect();
            names.sort_by_key(|&(scope, _)| scope);
            names
        });
        let index = (0..new.len().max(old.len())).find(|&index| new.get(index) != old.get(index))?;
        let scope = new.get(index).into_iter().chain(old.get(index)).map(|&(scope, _)| scope).min()?;
        let place = index - new.partition_point(|&(other, _)| other < scope);
        let [is, was] =
            [new, old].map(|names| names.get(index).filter(|name| name.0 == scope).map(|name| name.1));
        let (is, was) = (is.unwrap_or("missing"), was.unwrap_or("not there"));
        Some(format!("command {place} of scope {scope} is {is}, and was {was}"))
    }

    fn commands(nodes: &[Node], scope: u64) -> impl Iterator<Item = &Node> {
        nodes.iter().filter(move |node| node.scope == scope && node.action.is_command())
    }
}

/// Orders nodes by the longest path that leads to them, and then by scope. Returns their places.
fn sort(nodes: &mut [Node]) -> Vec<u32> {
    let mut levels = Vec::<u32>::with_capacity(nodes.len());
    for node in &*nodes {
        levels.push(node.after.iter().map(|&earlier| levels[earlier as usize] + 1).max().unwrap_or(0));
    }
    let mut order: Vec<_> =
        (0..nodes.len()).map(|index| (levels[index], nodes[index].scope, index)).collect();
    order.sort_unstable();
    let mut places = levels;
    (0..).zip(&order).for_each(|(place, &(.., index))| places[index] = place);
    for node in &mut *nodes {
        node.after.iter_mut().for_each(|earlier| *earlier = places[*earlier as usize]);
        node.after.sort_unstable();
    }
    let mut moves = places.clone();
    for index in 0..nodes.len() {
        while moves[index] as usize != index {
            let place = moves[index] as usize;
            nodes.swap(index, place);
            moves.swap(index, place);
        }
    }
    places
}
