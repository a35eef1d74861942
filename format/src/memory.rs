//! How much memory a process may use, and how often the kernel has killed one for lack of it.

use serde::{Deserialize, Serialize};

use crate::machine::{Read, number, text};

/// A control group, or the host. Only a checksum of its path is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GroupId(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    /// The least of the host's memory and the limits of the process's control groups.
    pub bytes: u64,
    /// The group that sets it, which all its processes share. `None` for the host's memory.
    pub group: Option<GroupId>,
    /// The process's own group, and how many of its members the kernel has killed so far.
    pub kills: Option<(GroupId, u64)>,
}

/// Where a version of control groups keeps the figures of one.
struct Layout {
    root: &'static str,
    limit: &'static str,
    events: &'static str,
}

const VERSION_1: Layout =
    Layout { root: "/sys/fs/cgroup/memory", limit: "memory.limit_in_bytes", events: "memory.oom_control" };
const VERSION_2: Layout = Layout { root: "/sys/fs/cgroup", limit: "memory.max", events: "memory.events" };

/// The number after a line's first word, as in `oom_kill 2` and `MemTotal: 8000 kB`.
pub fn field(text: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_ascii_whitespace);
    lines.find_map(|mut words| words.next().filter(|&word| word == name).and(words.next()))?.parse().ok()
}

/// The directories of the process's own group and of those above it. A container sees only the last few.
fn groups(read: Read) -> Option<(Layout, Vec<String>)> {
    let all = text(read, "/proc/self/cgroup")?;
    let path_under = |controller: &str| {
        let mut lines = all.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        lines.find(|(controllers, _)| controllers.split(',').any(|one| one == controller)).map(|line| line.1)
    };
    let (layout, path) = match path_under("memory") {
        Some(path) => (VERSION_1, path),
        None => (VERSION_2, path_under("")?),
    };
    let paths =
        std::iter::successors(Some(path.trim_end_matches('/')), |path| Some(path.rsplit_once('/')?.0));
    let directories = paths.map(|path| format!("{}{path}", layout.root)).collect();
    Some((layout, directories))
}

fn id(path: &str) -> GroupId {
    GroupId(crate::checksum(path.as_bytes()))
}

/// That of the calling process. `None` where there is no `/proc`.
pub fn limit(read: Read) -> Option<Limit> {
    let kills_in = |path: &str| Some((id(path), field(&text(read, path)?, "oom_kill")?));
    let mut limit =
        Limit { bytes: field(&text(read, "/proc/meminfo")?, "MemTotal:")? << 10, group: None, kills: None };
    if let Some((layout, directories)) = groups(read) {
        for directory in directories {
            // Of equal limits, the outer is shared by more processes.
            if let Some(bytes) = number(read, &format!("{directory}/{}", layout.limit))
                && bytes <= limit.bytes
            {
                limit.bytes = bytes;
                limit.group = Some(id(&directory));
            }
            limit.kills = limit.kills.or_else(|| kills_in(&format!("{directory}/{}", layout.events)));
        }
    }
    limit.kills = limit.kills.or_else(|| kills_in("/proc/vmstat"));
    Some(limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_limit_of_any_group_above_counts_and_kills_are_those_of_the_own_group() {
        fn slurm(path: &str) -> Option<Vec<u8>> {
            let text = match path {
                "/proc/meminfo" => "MemTotal:       8000 kB\nMemFree: 1 kB\n",
                "/proc/self/cgroup" => "0::/job_7/step_0/task_1\n",
                "/sys/fs/cgroup/job_7/step_0/task_1/memory.max" => "max\n",
                "/sys/fs/cgroup/job_7/step_0/task_1/memory.events" => "oom 5\noom_kill 2\noom_group_kill 0\n",
                "/sys/fs/cgroup/job_7/step_0/memory.max" | "/sys/fs/cgroup/job_7/memory.max" => "4096\n",
                "/sys/fs/cgroup/job_7/memory.events" => "oom_kill 9\n",
                _ => return None,
            };
            Some(text.into())
        }
        let found = limit(slurm).unwrap();
        assert_eq!((found.bytes, found.group), (4096, Some(id("/sys/fs/cgroup/job_7"))));
        assert_eq!(found.kills.unwrap().1, 2);
    }

    #[test]
    fn a_first_version_group_with_no_limit_leaves_the_hosts_memory() {
        fn unlimited(path: &str) -> Option<Vec<u8>> {
            let text = match path {
                "/proc/meminfo" => "MemTotal:       8000 kB\n",
                "/proc/self/cgroup" => "5:cpu,cpuacct:/a\n4:memory:/\n0::/b\n",
                "/sys/fs/cgroup/memory/memory.limit_in_bytes" => "9223372036854771712\n",
                "/sys/fs/cgroup/memory/memory.oom_control" => "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n",
                _ => return None,
            };
            Some(text.into())
        }
        let found = limit(unlimited).unwrap();
        assert_eq!((found.bytes, found.group, found.kills.unwrap().1), (8_192_000, None, 3));
    }
}
