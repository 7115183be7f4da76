//! CUDA C++ for the CPU: preprocess, rewrite, and compile after a prelude into a shared library.

mod library;

mod rewrite;

mod toolchain;
mod workspace;

use std::ffi::OsStr;

pub use self::library::Library;
use self::rewrite::{Plan, Threads};

pub use self::toolchain::Toolchain;
use super::code::Code;
use super::headers;
use super::text::{functions, line_directive};
use super::unit::{Refusal, TimeLimit, Unit};
use crate::error::Result;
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
);

const START: &str = "tutti_source_starts";
const END: &str = "tutti_source_ends";

/// Tells, after the kernel's name, what only the preprocessor knows.
const QUESTIONS: &str = "
tutti_answers
#ifdef __clang__
tutti_is_clang
#endif
#ifdef TUTTI_THREADS_ARE_INDEPENDENT
tutti_is_independent
#endif
tutti_answered
";

const LANGUAGE: [&str; 4] = [
    "-std=gnu++17",
    "-fno-exceptions",
    "-fno-rtti",
    if cfg!(target_arch = "x86_64") { "-march=native" } else { "-mcpu=native" },
];

/// Arithmetic is as nvcc's: IEEE, with fused multiply-adds and no `errno`. Kernels pun types freely.
const GENERATION: [&str; 14] = [
    "-O3",
    "-ffp-contract=fast",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-strict-aliasing",
    "-fsigned-char",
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
    kernel: &'a str,
    answers: &'a str,
}

pub fn compile(
    toolchain: &Toolchain,
    unit: &Unit,
    is_wide: bool,
    limit: &TimeLimit,
) -> Result<Result<Code, Refusal>> {
    let scratch = Scratch::new()?;
    let needed =
        |(name, _): &(&str, &str)| unit.includes.is_partial || unit.includes.names.contains_key(*name);
    for (name, text) in headers::for_cpu().filter(needed) {
        scratch.write(name, text)?;
    }
    let defines: Vec<_> = unit.defines.iter().map(|define| format!("-D{define}")).collect();
    let mut options: Vec<_> = LANGUAGE.iter().chain(&["-E"]).map(OsStr::new).collect();
    for folder in [scratch.path()].into_iter().chain(unit.include_paths.iter().map(AsRef::as_ref)) {
        options.extend([OsStr::new("-I"), folder.as_os_str()]);
    }
    options.extend(defines.iter().chain(&unit.cpu_options).map(OsStr::new));
    let input = format!(
        "{}{MACROS}{START}\n{}\n\n{END}\n{}{QUESTIONS}",
        line_directive("<macros>", 1),
        unit.located_source(),
        unit.kernel
    );
    let is_whole = |text: &[u8]| text.trim_ascii_end().ends_with(b"tutti_answered");
    let first = toolchain.run(&scratch, &options, &input, &[], limit, is_whole)?;
    let text = String::from_utf8_lossy(first.product.as_deref().unwrap_or_default());
    let mut refusal = Refusal { source: String::new(), log: first.log.clone() };
    let Some(preprocessed) = Preprocessed::parse(&text) else { return Ok(Err(refusal)) };

    let name = functions::base_name(preprocessed.kernel);
    let is_independent = preprocessed.answers.contains("tutti_is_independent");
    let frame_limit = format!("-Wframe-larger-than={FIBER_FRAME_BYTES}");
    let frame_error = format!("-Werror=frame-larger-than={FIBER_FRAME_BYTES}");
    for plan in rewrite::plans(preprocessed.source, name, is_independent, is_wide) {
        let is_clang = preprocessed.answers.contains("tutti_is_clang");
        let mut options = [&LANGUAGE[..], &GENERATION, if is_clang { &[] } else { &FOR_GCC }].concat();
        match plan.threads {
            // Lines have moved, and code has been repeated.
            Threads::Phases => options.push("-w"),
            Threads::Loop => {}
            Threads::Fibers => options.extend([
                frame_limit.as_str(),
                if is_clang { "-Werror=frame-larger-than" } else { &frame_error },
            ]),
        }
        let options: Vec<_> =
            options.into_iter().chain(without_macros(&unit.cpu_options)).map(OsStr::new).collect();
        let source = generate(&plan, unit, preprocessed.kernel, is_wide);
        let outcome = toolchain.run(&scratch, &options, &source, &LIBRARIES, limit, elf::is_whole)?;
        let log = first.log.clone() + &outcome.log;
        match outcome.product {
            Some(binary) => return Ok(Ok(Code { source, log, binary, ..Code::default() })),
            None => refusal = Refusal { source, log },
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
        let (kernel, answers) = rest.split_once("tutti_answers")?;
        let kernel = kernel.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'))?;
        Some(Self { source, kernel, answers })
    }
}

fn generate(plan: &Plan, unit: &Unit, kernel: &str, is_wide: bool) -> String {
    let settings = [
        ("GLIBC", u32::from(cfg!(target_env = "gnu"))),
        ("GRID_MASK", if is_wide { u32::MAX } else { NARROW_GRID }),
        ("GLOBAL_X", u32::from(plan.code.contains("tutti_global_x"))),
        ("STORES_COME_LAST", u32::from(plan.stores_come_last)),
        ("PHASES", u32::from(plan.threads == Threads::Phases)),
        ("FIBERS", u32::from(plan.threads == Threads::Fibers)),
    ];
    let threads = match plan.threads {
        Threads::Phases | Threads::Loop => include_str!("prelude/loops.hpp"),
        Threads::Fibers => include_str!("prelude/fibers.hpp"),
    };
    format!(
        "{}{}{PRELUDE}{threads}{}\n{}TUTTI_EXPORT({kernel})\n",
        settings.map(|(name, value)| format!("#define TUTTI_{name} {value}\n")).concat(),
        line_directive("<prelude>", 1),
        plan.code,
        line_directive(&format!("<the kernel of {}>", unit.name), 1),
    )
}
