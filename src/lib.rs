//! Tutti, a task runtime for CPUs and GPUs.
