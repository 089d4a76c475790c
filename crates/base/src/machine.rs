//! How much memory the process may use, by what Linux shows in `/proc` and `/sys`.

use std::fs;
use std::path::Path;

const UNKNOWN_MEMORY_BYTES: usize = 8 << 30;

type ReadFile<'a> = &'a dyn Fn(&Path) -> Option<String>;

/// The least of the machine's memory, its container's, and [`address_space_bytes`].
pub fn memory_bytes() -> usize {
    least_limit(&read_file).unwrap_or(UNKNOWN_MEMORY_BYTES)
}

/// The limit on memory that is merely mapped, where that is charged too: under strict overcommit, or a resource limit.
pub fn address_space_bytes() -> Option<usize> {
    address_space_limit(&read_file)
}

fn read_file(path: &Path) -> Option<String> {
    fs::read_to_string(path).ok()
}

fn least_limit(read: ReadFile) -> Option<usize> {
    let physical = number_after(read, "/proc/meminfo", "MemTotal:").map(|kilobytes| kilobytes << 10);
    [physical, control_group_limit(read), address_space_limit(read)].into_iter().flatten().min()
}

fn address_space_limit(read: ReadFile) -> Option<usize> {
    let is_strict = number_after(read, "/proc/sys/vm/overcommit_memory", "") == Some(2);
    let commit_limit = number_after(read, "/proc/meminfo", "CommitLimit:").map(|kilobytes| kilobytes << 10);
    let [data, all] =
        ["Max data size", "Max address space"].map(|label| number_after(read, "/proc/self/limits", label));
    [data, all, if is_strict { commit_limit } else { None }].into_iter().flatten().min()
}

/// A group is held to the limits of its ancestors too.
fn control_group_limit(read: ReadFile) -> Option<usize> {
    let mut limits: Vec<usize> = Vec::new();
    for line in read(Path::new("/proc/self/cgroup"))?.lines() {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, files) = match controllers {
            "" => ("/sys/fs/cgroup", &["memory.max", "memory.high"][..]),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("/sys/fs/cgroup/memory", &["memory.limit_in_bytes"][..])
            }
            _ => continue,
        };
        for folder in Path::new(group).ancestors().map(|group| Path::new(root).join(group)) {
            limits.extend(files.iter().filter_map(|file| read(&folder.join(file))?.trim().parse::<usize>().ok()));
        }
    }
    limits.into_iter().min()
}

fn number_after(read: ReadFile, file: &str, label: &str) -> Option<usize> {
    read(Path::new(file))?.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_counts() {
        let usual = [
            ("/proc/meminfo", "MemTotal:    4096 kB\nCommitLimit: 2048 kB\n"),
            ("/proc/self/cgroup", "4:cpu,memory:/slice/unit\n0::/outer/inner\n"),
            ("/proc/self/limits", "Max data size   unlimited   unlimited   bytes\n"),
            ("/proc/sys/vm/overcommit_memory", "0\n"),
        ];
        for (file, contents, expected) in [
            ("/sys/fs/cgroup/outer/memory.max", "max\n", 4 << 20),
            ("/sys/fs/cgroup/outer/memory.max", "9999999\n", 4 << 20),
            ("/sys/fs/cgroup/outer/memory.max", "1000\n", 1000),
            ("/sys/fs/cgroup/outer/inner/memory.high", "2000\n", 2000),
            ("/sys/fs/cgroup/memory/slice/memory.limit_in_bytes", "3000\n", 3000),
            ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n", 4000),
            ("/proc/self/limits", "Max data size   5000   unlimited   bytes\n", 5000),
            ("/proc/sys/vm/overcommit_memory", "2\n", 2 << 20),
        ] {
            let read = |path: &Path| {
                let mut files = [(file, contents)].into_iter().chain(usual);
                files.find(|(name, _)| path == Path::new(name)).map(|(_, text)| text.to_owned())
            };
            assert_eq!(least_limit(&read), Some(expected), "{file}");
        }
    }
}
