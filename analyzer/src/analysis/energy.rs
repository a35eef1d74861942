//! The energy of the hosts that the chosen ranks ran on. A meter counts for a whole host, so each counts once.

use itertools::Itertools;

use super::{Scope, series};
use crate::model::Rank;
use crate::model::series::{Metered, Stretch};

#[derive(Clone, Copy)]
pub struct Used {
    pub joules: f64,
    /// For how long the meter was read.
    pub time: u64,
}

impl Used {
    pub fn watts(self) -> f64 {
        self.joules / self.time as f64 * 1e9
    }
}

pub struct Host<'a> {
    /// The one in whose rows the host's energy stands.
    pub rank: &'a Rank,
    /// While any of its ranks lived, in the chosen stretch.
    pub life: Stretch,
    metered: &'a [Metered],
}

impl Host<'_> {
    /// `None` if the meter was not read then.
    pub fn used_in(&self, stretch: Stretch) -> Option<Used> {
        let later = &self.metered[self.metered.partition_point(|part| part.time.to <= stretch.from)..];
        let parts =
            later.iter().map_while(|part| (part.time.from < stretch.to).then(|| part.within(stretch)));
        let used = parts
            .flatten()
            .map(|part| Used { joules: part.microjoules as f64 / 1e6, time: part.time.length() });
        used.reduce(|sum, part| Used { joules: sum.joules + part.joules, time: sum.time + part.time })
    }
}

/// Those whose meters were read.
pub fn hosts<'a>(scope: &Scope<'a>) -> Vec<Host<'a>> {
    let mut hosts = indexmap::IndexMap::<&str, Host>::new();
    for rank in scope.each_rank() {
        let Some((name, metered)) =
            rank.host.as_ref().and_then(|host| scope.profile.energy.get_key_value(host))
        else {
            continue;
        };
        let times = series::intervals(scope, rank).map(|interval| interval.time);
        let Some(life) = times.reduce(Stretch::around) else { continue };
        let host = hosts.entry(name).or_insert(Host { rank, life, metered });
        if life.length() > 2 * host.rank.series.life().length() {
            host.rank = rank;
        }
        host.life = host.life.around(life);
    }
    hosts.into_values().collect()
}

pub struct Total {
    pub joules: f64,
    /// The sum of the hosts' mean powers.
    pub watts: f64,
    pub hosts: usize,
    /// Those whose meters could not be read are left out.
    pub unread_hosts: usize,
}

pub fn total(scope: &Scope) -> Option<Total> {
    let used = hosts(scope).iter().filter_map(|host| host.used_in(host.life)).collect_vec();
    (!used.is_empty()).then(|| Total {
        joules: used.iter().map(|used| used.joules).sum(),
        watts: used.iter().map(|used| used.watts()).sum(),
        hosts: used.len(),
        unread_hosts: scope.ranks.iter().filter_map(|rank| rank.host.as_ref()).unique().count() - used.len(),
    })
}
