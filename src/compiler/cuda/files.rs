//! The source and the headers that NVRTC is given in memory.

use crate::compiler::headers;
use crate::compiler::text::includes::Includes;
use crate::compiler::text::{host_code, line_directive};
use crate::compiler::unit::Unit;

/// The source, and the names and texts of headers: the stand-ins that the user does not provide, and the user's own
/// if they had to be changed. NVRTC rejects host code, and a file that has a byte-order mark.
pub fn in_memory(unit: &Unit) -> (String, Vec<(String, String)>) {
    let Includes { names, has_byte_order_mark, .. } = &unit.includes;
    let is_missing = |name: &str| {
        names.get(name).is_none_or(|found| found.is_empty())
            && !unit.include_paths.iter().any(|path| path.join(name).exists())
    };
    let mut headers: Vec<_> = headers::for_cuda()
        .filter(|(name, _)| is_missing(name))
        .map(|(name, text)| (name.into(), text))
        .collect();
    headers.extend(unit.host_stand_ins().map(|(name, text)| (name.into(), text.into())));

    let own =
        unit.includes.own_files(&unit.include_paths).filter(|_| *has_byte_order_mark || unit.has_host_code);
    let (paths, mut texts): (Vec<_>, Vec<_>) = own.map(|(path, text)| (path, text.as_str())).unzip();
    texts.push(&unit.source);
    let pruned = unit.has_host_code.then(|| host_code::leave_out(&texts, &unit.kernels, &unit.defines));
    let texts = pruned.as_ref().map_or(texts, |pruned| pruned.iter().map(String::as_str).collect());
    // A file may go by several names, and be wanted only once. A name that may mean several files is left to NVRTC.
    let alias = |index: usize| format!("tutti_header_{index}");
    for (index, (path, text)) in paths.iter().zip(&texts).enumerate() {
        headers.push((alias(index), line_directive(&path.to_string_lossy(), 1) + text + "\n"));
    }
    for (name, found) in names.iter().filter(|(name, found)| {
        found.len() == 1 && !(unit.has_host_code && headers::is_always_replaced(name))
    }) {
        let index = paths.iter().position(|path| found.contains(*path));
        headers.extend(index.map(|index| (name.clone(), format!("#include \"{}\"\n", alias(index)))));
    }
    (unit.located(texts[paths.len()]) + "\n", headers)
}
