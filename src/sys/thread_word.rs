//! A word for each thread, found with the fewest instructions that a library which may be loaded late can use.
//!
//! That is through a TLS descriptor. Rust does so on other processors, but on x86-64 it calls `__tls_get_addr`, which
//! takes three times as long and makes the caller save its registers.

/// Defines a function that gives the address of the calling thread's word, which is 0 at first.
#[cfg(all(target_arch = "x86_64", not(target_feature = "avx512f")))]
macro_rules! thread_word {
    ($function:ident, $symbol:literal) => {
        std::arch::global_asm!(
            concat!(".pushsection .tbss.", $symbol, ", \"awT\", @nobits"),
            ".balign 8",
            concat!(".globl ", $symbol),
            concat!(".hidden ", $symbol),
            concat!(".type ", $symbol, ", @tls_object"),
            concat!($symbol, ": .zero 8"),
            ".popsection",
        );

        #[inline(always)]
        fn $function() -> *mut usize {
            let address;
            // SAFETY: this is the ABI's sequence, which keeps every other register. Before glibc 2.40, a thread's
            // first call in a library that was loaded late may not keep the vector registers.
            unsafe {
                std::arch::asm!(
                    concat!("leaq ", $symbol, "@tlsdesc(%rip), %rax"),
                    concat!("call *", $symbol, "@tlscall(%rax)"),
                    "addq %fs:0, %rax",
                    out("rax") address,
                    out("xmm0") _, out("xmm1") _, out("xmm2") _, out("xmm3") _,
                    out("xmm4") _, out("xmm5") _, out("xmm6") _, out("xmm7") _,
                    out("xmm8") _, out("xmm9") _, out("xmm10") _, out("xmm11") _,
                    out("xmm12") _, out("xmm13") _, out("xmm14") _, out("xmm15") _,
                    options(att_syntax, pure, nomem),
                );
            }
            address
        }
    };
}

#[cfg(not(all(target_arch = "x86_64", not(target_feature = "avx512f"))))]
macro_rules! thread_word {
    ($function:ident, $symbol:literal) => {
        #[inline(always)]
        fn $function() -> *mut usize {
            thread_local!(static WORD: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });
            WORD.with(std::cell::Cell::as_ptr)
        }
    };
}

pub(crate) use thread_word;
