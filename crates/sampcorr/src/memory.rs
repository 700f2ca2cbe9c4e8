//! Large buffers, backed by huge pages where the system allows.

/// Returns an empty vector with the given `capacity`.
pub fn allocate_vec(capacity: usize) -> Vec<f64> {
    advise_huge_pages(Vec::with_capacity(capacity))
}

/// Returns a vector of `len` zeros.
pub fn zeros(len: usize) -> Vec<f64> {
    advise_huge_pages(vec![0.0; len])
}

/// Faulting in ordinary pages takes longer than most jobs take to fill them.
fn advise_huge_pages(values: Vec<f64>) -> Vec<f64> {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE_SIZE: usize = 2 << 20;
        let start = values.as_ptr().cast::<u8>();
        let offset = start.align_offset(HUGE_PAGE_SIZE);
        let size = (values.capacity() * size_of::<f64>()).saturating_sub(offset);
        let size = size / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE;
        if size > 0 {
            // SAFETY: the range lies inside the vector, and this advice never changes its contents.
            unsafe {
                libc::madvise(start.add(offset).cast_mut().cast(), size, libc::MADV_HUGEPAGE)
            };
        }
    }
    values
}
