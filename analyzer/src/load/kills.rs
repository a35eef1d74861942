//! Which processes the kernel has killed for lack of memory.
//!
//! It counts such kills for each control group, and the processes and commands of a run write that count down before
//! and after. If it has risen by two, the two largest of the group's processes that died without a word are those.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use rankscope_format::memory::Limit;
use rankscope_format::records::Exit;
use rustc_hash::FxHashMap;

use super::processes::Joined;
use crate::model::State;

/// `of_commands` has each command's host, and what that saw there. Its first limit serves a process that has none.
pub(super) fn apply(processes: &mut [Joined], of_commands: Vec<(Arc<str>, Limit)>) {
    let mut usual = FxHashMap::default();
    for (host, limit) in &of_commands {
        usual.entry(host.clone()).or_insert(*limit);
    }
    let of_processes = processes.iter().flat_map(|process| {
        process.limits.iter().filter_map(|&limit| Some((process.rank.host.clone()?, limit)))
    });
    let counts = of_commands.into_iter().chain(of_processes).filter_map(|(host, limit)| {
        let (group, count) = limit.kills?;
        Some(((host, group), count))
    });
    let counts = counts.into_grouping_map().minmax().into_iter();
    let mut kills: FxHashMap<_, u64> = counts
        .filter_map(|(key, range)| range.into_option().map(|(least, most)| (key, most - least)))
        .collect();

    let mut silent = Vec::new();
    for process in processes {
        let rank = &mut process.rank;
        rank.memory_limit = process.limits.first().or_else(|| usual.get(rank.host.as_ref()?)).copied();
        if rank.state == State::Killed && matches!(rank.exit, None | Some(Exit::Signal(libc::SIGKILL))) {
            silent.push(rank);
        }
    }
    silent.sort_by_key(|rank| Reverse(rank.usage().map(|usage| usage.max_rss_bytes)));
    for rank in silent {
        let group = rank.memory_limit.and_then(|limit| limit.kills).map(|(group, _)| group);
        if let Some(left @ 1..) = rank.host.clone().zip(group).and_then(|key| kills.get_mut(&key)) {
            *left -= 1;
            rank.ran_out_of_memory = true;
        }
    }
}
