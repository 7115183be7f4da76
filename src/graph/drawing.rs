//! A plan in Graphviz's DOT. A node is a task, and a box is a part that joins some.

use std::fmt::Write;

use super::outline::ReplayKind;
use super::plan::Plan;
use crate::text::dot_label;

pub fn dot(plan: &Plan) -> String {
    let (recording, nodes) = (&plan.recording, &plan.outline.nodes);
    let mut text = format!(
        "digraph tutti {{\n  label=\"{}\";\n  node [shape=box];\n",
        dot_label(&recording.to_string())
    );
    let mut line = |line: std::fmt::Arguments| writeln!(text, "{line}").expect("a string takes any text");
    for (part, members) in plan.outline.parts.iter().enumerate() {
        let first = &nodes[members[0] as usize];
        let resources = &plan.outline.resources[part];
        let devices: Vec<_> = resources.devices.iter().map(ToString::to_string).collect();
        let title = match first.kind {
            ReplayKind::Captured => Some(format!("captured on {}", devices.join(" and "))),
            ReplayKind::Called => Some("called on the host".into()),
            ReplayKind::Spawned | ReplayKind::Nested => None,
        };
        if let Some(title) = &title {
            line(format_args!(
                "  subgraph cluster_{part} {{\n  label=\"part {part}: {}\";",
                dot_label(title)
            ));
        }
        for &member in members {
            let name = recording.tasks[member as usize].name.to_string_lossy();
            let name = dot_label(&if name.is_empty() { member.to_string().into() } else { name });
            let node = &nodes[member as usize];
            let why = node.why_copies_not_captured.to_string_lossy();
            match title {
                Some(_) if !why.is_empty() => {
                    line(format_args!(
                        "  n{member} [label=\"{name}\\nits copies are not captured: {why}\"];"
                    ));
                }
                Some(_) if node.captured_copies > 0 => {
                    line(format_args!(
                        "  n{member} [label=\"{name}\\ncaptured copies: {}\"];",
                        node.captured_copies
                    ));
                }
                Some(_) => line(format_args!("  n{member} [label=\"{name}\"];")),
                None => {
                    let why = first.why_not_captured.to_string_lossy();
                    line(format_args!("  n{member} [label=\"{name}\\n{why}\", style=dashed];"));
                }
            }
        }
        title.iter().for_each(|_| line(format_args!("  }}")));
    }
    for (later, node) in nodes.iter().enumerate() {
        node.after.iter().for_each(|earlier| line(format_args!("  n{earlier} -> n{later};")));
    }
    text + "}\n"
}
