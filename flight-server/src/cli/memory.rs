//! Divides the one memory limit among queries, the cache and writers.

use std::fs;
use std::path::Path;

use crate::{Fatal, procfs};

/// Where the machine's memory is unknown.
const FALLBACK_LIMIT: usize = 8 << 30;

/// In percent of the limit. What is left is for queries and for what nothing counts: code, messages, allocator slack.
const CACHE_SHARE: usize = 25;
const WRITE_SHARE: usize = 15;
const UNCOUNTED_SHARE: usize = 20;

/// Larger buffers make no better files.
const MAX_DEFAULT_WRITE_BYTES: usize = 4 << 30;

pub struct Shares {
    pub queries: usize,
    pub cache: usize,
    pub writes: usize,
}

pub fn divide(limit: Option<usize>, cache: Option<usize>, writes: Option<usize>) -> Result<Shares, Fatal> {
    let limit = limit.unwrap_or_else(default_limit);
    let percent = |share: usize| limit / 100 * share;
    let cache = cache.unwrap_or(percent(CACHE_SHARE));
    let writes = writes.unwrap_or(percent(WRITE_SHARE).min(MAX_DEFAULT_WRITE_BYTES));
    let queries = (limit - percent(UNCOUNTED_SHARE)).saturating_sub(cache.saturating_add(writes));
    if queries < percent(5) {
        let [limit, cache, writes] = [limit, cache, writes].map(|bytes| bytes >> 20);
        return Err(format!(
            "A cache of {cache} MiB and write buffers of {writes} MiB leave queries no room in a memory limit of \
             {limit} MiB. Raise --memory-limit, or lower --cache-size or --write-buffer-size"
        )
        .into());
    }
    Ok(Shares { queries, cache, writes })
}

/// Most of a container, which is the server's alone, or half of a machine, which seldom is.
fn default_limit() -> usize {
    let read = |path: &Path| fs::read_to_string(path).ok();
    let machine = procfs::machine_bytes();
    // The first version of cgroups spells "no limit" as a huge number.
    let container = container_bytes(read).filter(|container| machine.is_none_or(|machine| *container < machine));
    container.map(|bytes| bytes / 10 * 9).or(machine.map(|bytes| bytes / 2)).unwrap_or(FALLBACK_LIMIT)
}

/// The lowest limit of this process's control group and those above it, in either version of cgroups.
fn container_bytes(read: impl Fn(&Path) -> Option<String>) -> Option<usize> {
    let groups = read(Path::new("/proc/self/cgroup"))?;
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("/sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let files =
            Path::new(group.trim_start_matches('/')).ancestors().map(|group| Path::new(root).join(group).join(file));
        files.filter_map(|file| read(&file)?.trim().parse::<usize>().ok()).min()
    });
    limits.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(files: &[(&str, &str)]) -> Option<usize> {
        container_bytes(|path| files.iter().find(|(name, _)| Path::new(name) == path).map(|(_, text)| text.to_string()))
    }

    #[test]
    fn the_lowest_limit_above_the_process_counts() {
        let v2 = [
            ("/proc/self/cgroup", "0::/pods/one\n"),
            ("/sys/fs/cgroup/pods/one/memory.max", "max\n"),
            ("/sys/fs/cgroup/pods/memory.max", "2000\n"),
            ("/sys/fs/cgroup/memory.max", "3000\n"),
        ];
        assert_eq!(limit(&v2), Some(2000));
        assert_eq!(limit(&v2[..2]), None);
        let v1 = [
            ("/proc/self/cgroup", "5:cpu:/docker/a\n4:memory:/docker/a\n"),
            ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n"),
        ];
        assert_eq!(limit(&v1), Some(1000));
    }
}
