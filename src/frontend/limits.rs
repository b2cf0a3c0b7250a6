//! How large and how deep a script may be, and the stack that walking it needs.

use super::{Diagnostic, Span, ast::Module};

pub const MAX_SOURCE_BYTES: usize = 1 << 20;
/// Open brackets, and levels of indentation, each by themselves.
pub(super) const MAX_OPEN: usize = 100;
/// Blocks and expressions inside each other. The links of `a + b + c` and `a.b().c()` are free.
pub(super) const MAX_NESTING: u32 = 200;
/// Levels of the tree, those links included.
pub(super) const MAX_DEPTH: u32 = 1200;
pub(super) const MAX_DIGITS: usize = 4300;
pub(super) const MAX_NAME_BYTES: usize = 1000;
pub(super) const MAX_DIAGNOSTICS: usize = 100;

/// Any thread's stack holds this many levels. Asking for its size costs more than a small script.
const SHALLOW: u32 = 40;
const STACK_PER_LEVEL: usize = 32 << 10;

pub(super) fn too_deep(span: Span, what: &str, limit: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error("too-large", span, format!("{what} more than {limit} levels deep"))
        .with_help("assign the inner parts to variables, or move them into functions")
}

/// Runs a recursive walk over `module` on a stack that is large enough.
pub fn with_stack_for<T>(module: &Module, walk: impl FnOnce() -> T) -> T {
    with_levels(module.depth, walk)
}

pub(super) fn with_levels<T>(levels: u32, walk: impl FnOnce() -> T) -> T {
    if levels <= SHALLOW { walk() } else { stacker::grow(levels as usize * STACK_PER_LEVEL, walk) }
}

/// Runs one level of a recursion whose depth is not known beforehand, on a new stack if the
/// thread's own runs low. A debug build's frames are too large to take any on trust.
#[inline(always)]
pub fn with_stack_room<T>(depth: usize, level: impl FnOnce() -> T) -> T {
    const UNCHECKED_LEVELS: usize = if cfg!(debug_assertions) { 2 } else { SHALLOW as usize };
    if depth < UNCHECKED_LEVELS { level() } else { stacker::maybe_grow(256 << 10, 4 << 20, level) }
}
