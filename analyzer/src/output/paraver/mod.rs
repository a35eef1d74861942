//! A Paraver trace of the measured part of one job.
//!
//! - `records`: its states, events and messages, in the order of their times.

mod records;

use std::io::{self, Write};

use indexmap::IndexSet;
use itertools::Itertools;

use crate::analysis::{Scope, trace};
use crate::base::error::refuse;
use crate::base::{Result, text};
use crate::load::paraver::codes::*;
use crate::model::timeline::{Kind, Timeline};
use crate::model::{Job, Source, StackId};

/// Paraver's ready-made views know routines by these values. Others get values after them.
const ROUTINES: [&str; 32] = [
    "Send",
    "Recv",
    "Isend",
    "Irecv",
    "Wait",
    "Waitall",
    "Bcast",
    "Barrier",
    "Reduce",
    "Allreduce",
    "Alltoall",
    "Alltoallv",
    "Gather",
    "Gatherv",
    "Scatter",
    "Scatterv",
    "Allgather",
    "Allgatherv",
    "Comm_rank",
    "Comm_size",
    "Comm_create",
    "Comm_dup",
    "Comm_split",
    "Comm_group",
    "Comm_free",
    "Comm_remote_group",
    "Comm_remote_size",
    "Comm_test_inter",
    "Comm_compare",
    "Scan",
    "Init",
    "Finalize",
];
const OTHER_ROUTINES: usize = 1000;
const STATES: [(u64, &str); 6] = [
    (RUNNING, "Running"),
    (2, "Not created"),
    (13, "Group Communication"),
    (NOT_TRACED, "Tracing Disabled"),
    (15, "Others"),
    (16, "Send Receive"),
];

pub struct Paraver<'a> {
    scope: &'a Scope<'a>,
    job: &'a Job,
    timeline: &'a Timeline,
    start: u64,
    end: u64,
    /// The trace lacks nothing of the measured part.
    is_whole: bool,
    hosts: IndexSet<&'a str>,
    /// For each lane, `cpu:application:task:thread`.
    objects: Vec<String>,
    sites: IndexSet<StackId>,
    routines: IndexSet<&'a str>,
    callers: IndexSet<Source>,
    regions: IndexSet<&'a str>,
    last_level: Option<String>,
}

impl<'a> Paraver<'a> {
    pub fn new(scope: &'a Scope<'a>) -> Result<Paraver<'a>> {
        let timeline = trace::only_trace(scope, "this format")?;
        let job = scope.only_job()?.1;
        let code = scope.code();
        if scope.ranks.len() < job.ranks.len() {
            refuse!("a Paraver trace holds a whole job, so --ranks does not apply");
        }
        let threads = timeline.lanes.chunk_by(|a, b| a.rank == b.rank).flat_map(|lanes| {
            let mut others = 2..;
            lanes.iter().map(move |lane| {
                format!("0:1:{}:{}", lane.rank + 1, if lane.is_main { 1 } else { others.next().unwrap_or(0) })
            })
        });
        let mut is_seen = vec![false; timeline.kinds.len()];
        let sites = timeline.lanes.iter().flat_map(|lane| &lane.calls).map(|call| call.site());
        let sites: IndexSet<StackId> =
            sites.filter(|site| !std::mem::replace(&mut is_seen[site.index()], true)).collect();
        let (start, end) = timeline.span();
        Ok(Paraver {
            last_level: crate::model::last_level_event(&scope.profile.formulas),
            start,
            end,
            is_whole: trace::omission(job).is_none(),
            hosts: job.ranks.iter().map(|rank| rank.host.as_deref().unwrap_or("unknown")).collect(),
            objects: threads.collect(),
            routines: sites.iter().map(|&site| code.innermost(site)).collect(),
            callers: sites.iter().filter_map(|&site| code.caller(site)).collect(),
            regions: timeline.lanes.iter().flat_map(|lane| &lane.regions).map(|span| &*span.region).collect(),
            scope,
            job,
            timeline,
            sites,
        })
    }

    fn time(&self, time: u64) -> u64 {
        time.min(self.end).saturating_sub(self.start)
    }

    /// A site's state, and the type and value of its event.
    fn coding(&self, site: StackId) -> (u64, Option<(u64, usize)>) {
        let name = self.scope.code().innermost(site);
        let known =
            ROUTINES.iter().position(|known| name.strip_prefix("MPI_") == Some(known)).map(|index| index + 1);
        let value = known
            .or((name == "MPI_Sendrecv").then_some(41))
            .unwrap_or(OTHER_ROUTINES + self.routines.get_index_of(name).unwrap_or(0));
        let (state, family) = match self.timeline.kinds[site.index()] {
            Kind::Gap => return (NOT_TRACED, None),
            _ if !name.starts_with("MPI_") => return (15, None),
            Kind::Transfer(_) => (16, 0),
            Kind::Local | Kind::Other => (15, 2),
            _ => (13, 1),
        };
        (state, Some((MPI_CALLS.start() + family, value)))
    }

    /// Its type and name. Only the event that the CPU's file names is called a miss of the last cache.
    fn counter(&self, column: usize) -> (u64, &'a str) {
        let event = self.timeline.events[column].as_str();
        let is_last_level = self.last_level.as_deref() == Some(event);
        let known = KNOWN_COUNTERS.iter().find(|known| match known.1 {
            LAST_LEVEL_COUNTER => is_last_level,
            name => name == event,
        });
        known.map_or((COUNTERS.start() + 2000 + column as u64, event), |known| (known.0, known.2))
    }

    fn threads(&self, rank: u32) -> usize {
        let lanes = &self.timeline.lanes;
        1 + lanes[lanes.partition_point(|lane| lane.rank < rank)..]
            .iter()
            .take_while(|lane| lane.rank == rank)
            .filter(|lane| !lane.is_main)
            .count()
    }

    fn node(&self, rank: &crate::model::Rank) -> usize {
        self.hosts.get_index_of(rank.host.as_deref().unwrap_or("unknown")).unwrap_or(0)
    }

    /// The `.prv` file.
    pub fn records(&self, out: &mut dyn Write) -> io::Result<()> {
        let timeline = self.timeline;
        let ranks = &self.job.ranks;
        let end = self.time(u64::MAX);
        let communicators =
            timeline.collectives.iter().unique_by(|collective| collective.communicator).collect_vec();
        let cpus =
            ranks.iter().map(|rank| (self.node(rank), self.threads(rank.number))).into_grouping_map().sum();
        let tasks = ranks.iter().map(|rank| format!("{}:{}", self.threads(rank.number), self.node(rank) + 1));
        let nodes = (0..self.hosts.len()).map(|node| cpus[&node]).join(",");
        writeln!(
            out,
            "#Paraver (01/01/1970 at 00:00):{end}_ns:{}({nodes}):1:{}({}),{}",
            self.hosts.len(),
            ranks.len(),
            tasks.format(","),
            communicators.len()
        )?;
        for collective in communicators {
            let members = timeline
                .parts_of(collective)
                .iter()
                .map(|part| timeline.lanes[timeline.lane_of(part.call)].rank + 1);
            writeln!(
                out,
                "c:1:{}:{}:{}",
                collective.communicator + 1,
                collective.parts.len(),
                members.format(":")
            )?;
        }
        records::write(self, out)
    }

    /// The `.pcf` file.
    pub fn names(&self, out: &mut dyn Write) -> io::Result<()> {
        let code = self.scope.code();
        writeln!(
            out,
            "DEFAULT_OPTIONS\n\nLEVEL THREAD\nUNITS NANOSEC\n\nDEFAULT_SEMANTIC\n\nTHREAD_FUNC State As Is\n\nSTATES"
        )?;
        STATES.iter().try_for_each(|(state, name)| writeln!(out, "{state} {name}"))?;
        let mut event = |kind: u64, name: &str, values: Vec<(usize, String)>| {
            writeln!(
                out,
                "\nEVENT_TYPE\n0 {kind} {name}{}",
                if values.is_empty() { "" } else { "\nVALUES\n0 End" }
            )?;
            values.iter().try_for_each(|(value, name)| writeln!(out, "{value} {}", text::plain(name)))
        };
        for (kind, family) in MPI_CALLS.zip(["MPI Point-to-point", "MPI Collective Comm", "MPI Other"]) {
            let routines = self.sites.iter().filter_map(|&site| {
                Some((self.coding(site).1.filter(|event| event.0 == kind)?.1, code.innermost(site).into()))
            });
            event(kind, family, routines.sorted().dedup().collect())?;
        }
        let collectives = [
            (BYTES_SENT, "Send Size"),
            (BYTES_RECEIVED, "Recv Size"),
            (IS_ROOT, "Root"),
            (COMMUNICATOR, "Communicator"),
        ];
        collectives
            .iter()
            .try_for_each(|(kind, name)| event(*kind, &format!("{name} in MPI Global OP"), Vec::new()))?;
        for (kind, name) in (0..self.timeline.events.len()).map(|column| self.counter(column)) {
            event(kind, &text::plain(name), Vec::new())?;
        }
        let line = |caller: &Source| {
            format!(
                "{} ({})",
                caller.line.unwrap_or(0),
                caller.file.map_or("unknown", |file| code.text(file))
            )
        };
        event(
            CALLER + 1,
            "Caller at level 1",
            (1..).zip(self.callers.iter().map(|caller| code.name(caller.function).into())).collect(),
        )?;
        event(CALLER_LINE + 1, "Caller line at level 1", (1..).zip(self.callers.iter().map(line)).collect())?;
        event(
            USER_FUNCTION,
            "User function",
            (1..).zip(self.regions.iter().map(|&region| region.into())).collect(),
        )
    }

    /// The `.row` file.
    pub fn rows(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(
            out,
            "LEVEL NODE SIZE {}\n{}",
            self.hosts.len(),
            self.hosts.iter().map(|host| text::plain(host)).format("\n")
        )?;
        let threads = self
            .job
            .ranks
            .iter()
            .flat_map(|rank| {
                (1..=self.threads(rank.number)).map(|thread| format!("THREAD 1.{}.{thread}", rank.number + 1))
            })
            .collect_vec();
        writeln!(out, "\nLEVEL THREAD SIZE {}\n{}", threads.len(), threads.join("\n"))
    }
}
