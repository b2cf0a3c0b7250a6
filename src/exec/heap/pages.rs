//! Keeps the memory that a large vector really occupies close to its length.

/// Below this size, doubling and spare capacity cost too little to matter.
const LARGE: usize = 4 << 20;
/// This much spare capacity stays occupied, since it is about to be used again.
const KEPT_SPARE: usize = 2 << 20;

/// What a block of this size takes from the allocator, which has four sizes for each power of two.
#[inline(always)]
pub fn block_size(bytes: usize) -> usize {
    let step = |bytes: usize| (bytes.next_power_of_two() / 8).max(16) - 1;
    if bytes >= LARGE { bytes } else { (bytes + step(bytes)) & !step(bytes) }
}

/// Has the binary's allocator give freed blocks back to the system now, and not a second later.
pub fn release_freed() {
    #[cfg(feature = "cli")]
    mimalloc::collect(true);
}

/// The capacity to ask for, in items beyond `length`. A large vector takes all the addresses that it
/// can ever need at once: they cost nothing until they are written, whereas a move would hold two
/// copies for a while.
pub fn room_to_reserve<T>(length: usize, more: usize, limit: usize) -> usize {
    if length.saturating_add(more).saturating_mul(size_of::<T>()) < LARGE {
        return more.max(length);
    }
    let most = limit.min(1 << 32) + super::budget::SLACK;
    (most / size_of::<T>()).saturating_sub(length).max(more.max(length / 8))
}

/// Makes room for at least `more` items.
#[cold]
pub fn reserve<T>(vector: &mut Vec<T>, more: usize, limit: usize) {
    if vector.try_reserve_exact(room_to_reserve::<T>(vector.len(), more, limit)).is_err() {
        vector.reserve(more);
    }
}

/// Gives the system back the pages that the vector filled when it had `former_length` items.
#[allow(unsafe_code, reason = "the allocator can only shrink a block by copying it")]
pub fn release_spare<T>(vector: &mut Vec<T>, former_length: usize) {
    // A multiple of every page size.
    const ALIGNMENT: usize = 64 << 10;
    let used = former_length.min(vector.capacity()).saturating_sub(vector.len());
    let spare = &mut vector.spare_capacity_mut()[..used];
    let (pointer, bytes) = (spare.as_mut_ptr().cast::<u8>(), size_of_val(spare));
    let skipped = (pointer.addr() + KEPT_SPARE).next_multiple_of(ALIGNMENT) - pointer.addr();
    let length = bytes.saturating_sub(skipped) / ALIGNMENT * ALIGNMENT;
    if length > 0 {
        // SAFETY: the range is whole pages inside the vector's spare capacity, which holds no values.
        unsafe { libc::madvise(pointer.add(skipped).cast(), length, libc::MADV_DONTNEED) };
    }
}
