//! What Linux says of the machine and this process in `/proc`.

use std::fs;

pub fn machine_bytes() -> Option<usize> {
    bytes_in("/proc/meminfo", "MemTotal:")
}

pub fn resident_bytes() -> Option<usize> {
    bytes_in("/proc/self/status", "VmRSS:")
}

/// The size on a line such as `MemTotal:  16384 kB`.
fn bytes_in(path: &str, key: &str) -> Option<usize> {
    let text = fs::read_to_string(path).ok()?;
    let kibibytes = text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?;
    kibibytes.parse::<usize>().ok()?.checked_mul(1024)
}
