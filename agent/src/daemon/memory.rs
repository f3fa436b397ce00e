//! Gives back what starting and loading leave resident.

/// Frees the heap's unused pages, and unmaps the program's code, most of which runs only once.
/// The code stays in the page cache, and what runs again is mapped again.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "the standard library has neither call")]
pub(super) fn release() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let here = (release as fn()) as usize;
    if let Some(code) = maps.lines().filter_map(code_from_a_file).find(|code| code.contains(&here)) {
        // SAFETY: the pages cannot be written, so they come back from their file as they are.
        unsafe { libc::madvise(code.start as *mut _, code.len(), libc::MADV_DONTNEED) };
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn release() {}

/// The addresses in a line of `/proc/self/maps`, if they hold read-only code that is mapped from a file.
#[cfg(target_os = "linux")]
fn code_from_a_file(line: &str) -> Option<std::ops::Range<usize>> {
    let (addresses, _) = line.split_once(" r-xp ").filter(|(_, rest)| rest.contains(" /"))?;
    let (start, end) = addresses.split_once('-')?;
    Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}
