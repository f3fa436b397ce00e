//! Spares work in batches the cost of fresh pages.

use std::hint::black_box;
use std::sync::OnceLock;

/// Until it has seen a large block freed, glibc hands each batch's memory back to the kernel and faults it in again.
pub fn keep_freed_memory() {
    static DONE: OnceLock<()> = OnceLock::new();
    DONE.get_or_init(|| drop(black_box(Vec::<u8>::with_capacity(16 << 20))));
}
