//! CUDA C++ for the CPU: preprocess, rewrite, and compile after a prelude into a shared library.

mod library;
mod rewrite;
mod toolchain;
mod workspace;

use std::ffi::OsStr;

pub use self::library::{Kernel, Library};
use self::rewrite::{Plan, Rewritten, Settings, Threads};
pub use self::toolchain::Toolchain;
use super::code::Code;
use super::text::line_directive;
use super::unit::{Refusal, TimeLimit, Unit};
use super::{explain, headers};
use crate::error::{Result, ensure};
use crate::sys::elf;
use crate::sys::files::Scratch;
use crate::tuning::FIBER_FRAME_BYTES;

/// The widest grid for which `blockIdx.x * blockDim.x + threadIdx.x` surely fits an `int`. Knowing that it
/// does is what lets loops be vectorised. Wider grids get code of their own.
pub const NARROW_GRID: u32 = (1 << 21) - 1;

const MACROS: &str = include_str!("prelude/macros.hpp");
const PRELUDE: &str = concat!(
    include_str!("prelude/types.hpp"),
    include_str!("prelude/maths.hpp"),
    include_str!("prelude/intrinsics.hpp"),
    include_str!("prelude/blocks.hpp"),
    include_str!("prelude/phases.hpp"),
);
const AFTER_FIBERS: &str = concat!(include_str!("prelude/warps.hpp"), include_str!("prelude/entry.hpp"));

const START: &str = "tutti_source_starts";
const END: &str = "tutti_source_ends";

/// Tells, after the kernels' names, what only the preprocessor knows.
const QUESTIONS: &str = "
tutti_answers
#ifdef __clang__
tutti_is_clang
#endif
#ifdef TUTTI_THREADS_ARE_INDEPENDENT
tutti_is_independent
#endif
#ifdef TUTTI_ONLY_FIBERS
tutti_has_only_fibers
#endif
tutti_answered
";

const LANGUAGE: [&str; 5] = [
    "-std=gnu++17",
    "-fno-exceptions",
    "-fno-rtti",
    "-fsigned-char",
    if cfg!(target_arch = "x86_64") { "-march=native" } else { "-mcpu=native" },
];

/// Arithmetic is as nvcc's: IEEE, with fused multiply-adds and no `errno`. Integers wrap, and kernels pun types freely.
const GENERATION: [&str; 14] = [
    "-O3",
    "-fwrapv",
    "-ffp-contract=fast",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-strict-aliasing",
    "-fno-stack-protector",
    "-fvisibility=hidden",
    "-fPIC",
    "-pipe",
    "-shared",
    "-nostdlib",
    "-Wl,-z,defs",
    "-Wno-unknown-pragmas",
];

const FOR_GCC: [&str; 4] = [
    // Drops the file's other kernels.
    "-fwhole-program",
    // Keeps the tests in `row < n && column < n` apart, so that each can leave the loop.
    "--param=logical-op-non-short-circuit=0",
    "--param=vect-max-version-for-alias-checks=40",
    // Blocks are mostly whole vectors wide, and a second vector loop for the rest is slow to compile.
    "--param=vect-epilogues-nomask=0",
];

/// The C++ library is left out: reading it would double the linker's time.
const LIBRARIES: [&str; 3] = ["-lm", "-lc", "-lgcc"];

/// The source as the preprocessor leaves it.
struct Preprocessed<'a> {
    source: &'a str,
    kernels: Vec<&'a str>,
    answers: &'a str,
}

pub fn compile(
    toolchain: &Toolchain,
    unit: &Unit,
    is_wide: bool,
    limit: &TimeLimit,
) -> Result<Result<Code, Refusal>> {
    let scratch = Scratch::new()?;
    let is_included = |name: &str| unit.includes.is_partial || unit.includes.names.contains_key(name);
    for (name, text) in headers::for_cpu().filter(|(name, _)| headers::is_needed(name, is_included)) {
        scratch.write(name, text)?;
    }
    // The system's headers come before these, since they include each other.
    let for_host = scratch.path().join("host");
    for (name, text) in unit.host_stand_ins() {
        scratch.write(
            &format!("{}{name}", if headers::is_always_replaced(name) { "" } else { "host/" }),
            text,
        )?;
    }
    let defines: Vec<_> = unit.defines.iter().map(|define| format!("-D{define}")).collect();
    let mut options: Vec<_> = LANGUAGE.iter().chain(&["-E"]).map(OsStr::new).collect();
    for folder in [scratch.path()].into_iter().chain(unit.include_paths.iter().map(AsRef::as_ref)) {
        options.extend([OsStr::new("-I"), folder.as_os_str()]);
    }
    options.extend([OsStr::new("-idirafter"), for_host.as_os_str()]);
    options.extend(defines.iter().chain(&unit.cpu_options).map(OsStr::new));
    let input = format!(
        "{}{MACROS}{START}\n{}\n\n{END}\n{}{QUESTIONS}",
        line_directive("<macros>", 1),
        unit.located(&unit.source),
        unit.kernels.join("\n")
    );
    let is_whole = |text: &[u8]| text.trim_ascii_end().ends_with(b"tutti_answered");
    let first = toolchain.run(&scratch, &options, &input, &[], limit, is_whole)?;
    let text = String::from_utf8_lossy(first.product.as_deref().unwrap_or_default());
    let mut refusal = Refusal { source: String::new(), log: first.log.clone(), cause: None };
    let Some(preprocessed) = Preprocessed::parse(&text) else { return Ok(Err(refusal)) };

    let Preprocessed { source, kernels, answers } = preprocessed;
    ensure!(kernels.len() == unit.kernels.len(), CompileFailed, "a macro hides the name of the kernel");
    let settings = Settings {
        has_host_code: unit.has_host_code,
        threads_are_independent: answers.contains("tutti_is_independent"),
        only_fibers: answers.contains("tutti_has_only_fibers"),
    };
    let rewritten = rewrite::rewrite(source, &kernels, settings);
    let is_clang = answers.contains("tutti_is_clang");
    let frame_limit = format!("-Wframe-larger-than={FIBER_FRAME_BYTES}");
    let frame_error = format!("-Werror=frame-larger-than={FIBER_FRAME_BYTES}");
    for plan in &rewritten.plans {
        let mut options = [&LANGUAGE[..], &GENERATION, if is_clang { &[] } else { &FOR_GCC }].concat();
        if plan.has_fibers() {
            options.extend([
                frame_limit.as_str(),
                if is_clang { "-Werror=frame-larger-than" } else { &frame_error },
            ]);
            // No register outlasts a switch, so what is hoisted out of a loop only lengthens each fiber's stack.
            options.extend((!is_clang).then_some("-fira-loop-pressure"));
        }
        if plan.has_phases() {
            // Variables are initialised in braces.
            options.push("-Wno-narrowing");
        }
        let options: Vec<_> =
            options.into_iter().chain(without_macros(&unit.cpu_options)).map(OsStr::new).collect();
        // A second library would have variables of its own.
        let source = generate(plan, &rewritten, unit, &kernels, is_wide || unit.has_variables);
        let outcome = toolchain.run(&scratch, &options, &source, &LIBRARIES, limit, elf::is_whole)?;
        // Where lines have moved, and code has been repeated, a warning would only mislead.
        let is_shown =
            |line: &&str| !plan.has_phases() || line.contains(": optimized:") || outcome.product.is_none();
        let log = first.log.clone() + &outcome.log.split_inclusive('\n').filter(is_shown).collect::<String>();
        match outcome.product {
            Some(binary) => return Ok(Ok(Code { source, log, binary, ..Code::default() })),
            None => refusal = Refusal { cause: explain::unsupported(&plan.code, &log), source, log },
        }
    }
    Ok(Err(refusal))
}

/// The user's macros have been expanded by now, and must not touch the prelude.
fn without_macros(options: &[String]) -> Vec<&str> {
    let (mut kept, mut options) = (Vec::new(), options.iter());
    while let Some(option) = options.next() {
        match ["-D", "-U", "-include", "-imacros"].iter().find_map(|flag| option.strip_prefix(flag)) {
            Some("") => drop(options.next()),
            Some(_) => {}
            None => kept.push(option.as_str()),
        }
    }
    kept
}

impl<'a> Preprocessed<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (source, rest) = text.split_once(START)?.1.rsplit_once(END)?;
        let (kernels, answers) = rest.split_once("tutti_answers")?;
        let kernels =
            kernels.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        Some(Self { source, kernels: kernels.collect(), answers })
    }
}

fn generate(plan: &Plan, rewritten: &Rewritten, unit: &Unit, kernels: &[&str], is_wide: bool) -> String {
    let settings = [
        ("GLIBC", i64::from(cfg!(target_env = "gnu"))),
        ("NARROW_GRID", NARROW_GRID.into()),
        ("BOUND", plan.bound.map_or(-1, |bound| bound as i64)),
        ("WIDE", is_wide.into()),
        ("GLOBAL_X", plan.code.contains("tutti_global_x").into()),
        ("STORES_COME_LAST", plan.stores_come_last.into()),
        ("POLLS", rewritten.polls.into()),
        ("PHASES", plan.has_phases().into()),
        ("FIBERS", plan.has_fibers().into()),
    ];
    let fibers = if plan.has_fibers() {
        include_str!("prelude/fibers.hpp")
    } else {
        include_str!("prelude/no_fibers.hpp")
    };
    let entry =
        |(kernel, threads): (_, &Threads)| format!("tutti::Entry<&{kernel}, tutti::{threads:?}>::exported, ");
    let variable = |(name, is_constant): &(String, bool)| {
        format!("{{\"{name}\", &{name}, tutti::writable_bytes<decltype({name})>, {is_constant}}}, ")
    };
    format!(
        "{}{}{PRELUDE}{fibers}{AFTER_FIBERS}{}\n{}\
         static const tutti::Kernel tutti_kernels[] = {{{}}};\n\
         static const tutti::Variable tutti_variables[] = {{{}{{}}}};\n\
         extern \"C\" TUTTI_VISIBLE const tutti::Exports tutti_exports = \
         {{tutti_kernels, tutti_variables, TUTTI_POLLS, TUTTI_WIDE}};\n",
        settings.map(|(name, value)| format!("#define TUTTI_{name} {value}\n")).concat(),
        line_directive("<prelude>", 1),
        plan.code,
        line_directive(&format!("<the kernel of {}>", unit.name), 1),
        kernels.iter().zip(&plan.threads).map(entry).collect::<String>(),
        rewritten.variables.iter().map(variable).collect::<String>(),
    )
}
