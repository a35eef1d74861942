//! The definitions that the events refer to, and the anchor file.

use indexmap::IndexSet;

use super::records::Field::{self, Byte, Id, Number, Text};
use super::records::{Records, push_fields};
use super::{Otf2, Region, events};
use crate::base::text;
use crate::load::otf2::codes::{self, UNDEFINED, global, group, marker, paradigm, value};
use crate::model::timeline::Kind;

/// The largest holds a group of a million ranks and more.
pub const CHUNK_SIZE: u64 = codes::LARGEST_CHUNK;
const LONGEST_NAME: usize = 10_000;
const ANCHOR_FORMAT: u8 = 3;
const VERSION: [u8; 3] = [3, 0, 0];
const IS_PROCESS: u8 = 1;

mod role {
    pub const FUNCTION: u8 = 1;
    pub const CODE: u8 = 4;
    pub const BARRIER: u8 = 15;
    pub const ONE_TO_ALL: u8 = 23;
    pub const ALL_TO_ONE: u8 = 24;
    pub const ALL_TO_ALL: u8 = 25;
    pub const OTHER_COLLECTIVE: u8 = 26;
    pub const POINT_TO_POINT: u8 = 28;
}

fn role_of(routine: &str) -> u8 {
    match Kind::of_routine(routine) {
        Kind::Barrier => role::BARRIER,
        Kind::FromRoot => role::ONE_TO_ALL,
        Kind::ToRoot => role::ALL_TO_ONE,
        Kind::Everyone => role::ALL_TO_ALL,
        Kind::Partial => role::OTHER_COLLECTIVE,
        Kind::Transfer(_) => role::POINT_TO_POINT,
        Kind::Local | Kind::Other | Kind::Gap => role::FUNCTION,
    }
}

struct Definitions<'a> {
    trace: &'a Otf2<'a>,
    records: Records,
    strings: IndexSet<String>,
}

impl Definitions<'_> {
    /// Defines it, unless it has been.
    fn string(&mut self, text: &str) -> Field<'static> {
        let (id, is_new) = self.strings.insert_full(text.into());
        if is_new {
            self.records.define(global::STRING, [Id(id as u32), Text(&text::clip(text, LONGEST_NAME))]);
        }
        Id(id as u32)
    }

    fn add_machine(&mut self) {
        let trace = self.trace;
        let machine = self.string("machine");
        self.records.define(global::SYSTEM_NODE, [Id(0), machine, machine, Id(UNDEFINED)]);
        let mut hosts = IndexSet::new();
        for rank in &trace.job.ranks {
            let host = rank.host.as_deref().unwrap_or("");
            let (index, is_new) = hosts.insert_full(host);
            let node = Id(index as u32 + 1);
            if is_new {
                let fields = [node, self.string(host), self.string("node"), Id(0)];
                self.records.define(global::SYSTEM_NODE, fields);
            }
            let name = self.string(&format!("MPI Rank {}", rank.number));
            self.records
                .define(global::PROCESS, [Id(rank.number), name, Byte(IS_PROCESS), node, Id(UNDEFINED)]);
        }
        for (id, location) in (0..).zip(&trace.locations) {
            let thread =
                location.lane.filter(|lane| !lane.is_main).map(|lane| format!("Thread {}", lane.thread));
            let name = self.string(thread.as_deref().unwrap_or("Master thread"));
            let fields =
                [Number(id), name, Byte(codes::CPU_THREAD), Number(location.events), Id(location.rank)];
            self.records.define(global::LOCATION, fields);
        }
    }

    fn add_code(&mut self) {
        let trace = self.trace;
        let code = trace.scope.code();
        let nothing = self.string("");
        for (id, &region) in (0..).zip(&trace.regions) {
            let (name, role, paradigm) = match region {
                Region::Routine(name) => (name, role_of(name), paradigm::MPI),
                Region::Caller(function) => (code.name(function), role::FUNCTION, paradigm::SAMPLING),
                Region::Marked(path) => (crate::model::Region::last_name(path), role::CODE, paradigm::USER),
            };
            let name = self.string(name);
            // Old versions' kind of region, then a file and two lines, none of which are known.
            let unknown = [Byte(0), Id(UNDEFINED), Id(0), Id(0)];
            let fields = [Id(id), name, nothing].into_iter().chain(unknown).chain([
                name,
                Byte(role),
                Byte(paradigm),
                Id(0),
            ]);
            self.records.define(global::REGION, fields);
        }
        let [name, description] =
            ["CALLING_CONTEXT", "Where the routine was called"].map(|text| self.string(text));
        self.records.define(
            global::ATTRIBUTE,
            [Id(events::CALLERS), name, Byte(value::CALLING_CONTEXT), description],
        );
        let mut lines = IndexSet::new();
        for (id, context) in (0..).zip(&trace.contexts) {
            let mut line = UNDEFINED;
            if let Some(position @ (file, number)) = code.file(context.source).zip(context.source.line) {
                let (index, is_new) = lines.insert_full(position);
                line = index as u32;
                if is_new {
                    let file = self.string(file);
                    self.records.define(global::SOURCE_LINE, [Id(line), file, Id(number)]);
                }
            }
            let fields = [Id(id), Id(context.region), Id(line), Id(context.caller.unwrap_or(UNDEFINED))];
            self.records.define(global::CALLING_CONTEXT, fields);
        }
    }

    /// `kinds` are the group's kind as old versions and as new ones number it.
    fn add_group(&mut self, id: u32, kinds: [u8; 2], members: impl ExactSizeIterator<Item = u32>) {
        let head = [Id(id), self.string(""), Byte(kinds[0]), Id(members.len() as u32)];
        let members = members.map(|member| Number(member.into()));
        self.records.define(
            global::GROUP,
            head.into_iter().chain(members).chain([Byte(kinds[1]), Byte(paradigm::MPI), Id(0)]),
        );
    }

    fn add_communicators(&mut self) {
        const WORLD: u32 = 1;
        const RANKS: [u8; 2] = [group::OLD_RANKS, group::RANKS];
        let traffic = &self.trace.traffic;
        // The main threads' locations come first, in the order of their ranks.
        let ranks = 0..self.trace.job.ranks.len() as u32;
        self.add_group(0, [group::OLD_LOCATIONS, group::LOCATIONS], ranks.clone());
        self.add_group(WORLD, RANKS, ranks);
        let mut groups = vec![WORLD; traffic.worlds as usize];
        for (id, ranks) in (WORLD + 1..).zip(traffic.communicators.values()) {
            self.add_group(id, RANKS, ranks.iter().copied());
            groups.push(id);
        }
        for (id, group) in (0..).zip(groups) {
            let name = self.string(&if id == 0 { "MPI_COMM_WORLD".into() } else { format!("Comm {id}") });
            self.records.define(global::COMMUNICATOR, [Id(id), name, Id(group), Id(UNDEFINED), Id(0)]);
        }
    }

    fn add_counters(&mut self) {
        const OTHER_SOURCE: u8 = 0;
        const DECIMAL: u8 = 1;
        const AT_SOME_EVENTS: u8 = 1;
        const OF_A_CPU: u8 = 2;
        let Otf2 { counters, timeline, .. } = self.trace;
        for (id, &column) in (0..).zip(counters) {
            let name = &timeline.events[column];
            let [name, description, unit] = [name, "Counted outside MPI", "#"].map(|text| self.string(text));
            let form = [OTHER_SOURCE, codes::ACCUMULATED, value::UINT64, DECIMAL].map(Byte);
            self.records.define(
                global::METRIC_MEMBER,
                [Id(id), name, description].into_iter().chain(form).chain([Number(0), unit]),
            );
        }
        if !counters.is_empty() {
            let head = [Id(events::COUNTERS), Byte(counters.len() as u8)];
            let members = (0..counters.len() as u32).map(Id);
            self.records.define(
                global::METRIC_CLASS,
                head.into_iter().chain(members).chain([Byte(AT_SOME_EVENTS), Byte(OF_A_CPU)]),
            );
        }
    }
}

pub fn definitions(trace: &Otf2) -> Records {
    let mut all = Definitions { trace, records: Records::new(CHUNK_SIZE), strings: IndexSet::new() };
    let end = trace.timeline.lanes.iter().map(|lane| lane.end).max().unwrap_or(0);
    all.records.define(global::CLOCK, [1_000_000_000, 0, end, u64::MAX].map(Number));
    all.add_machine();
    all.add_code();
    if trace.job.mpi.is_some() {
        all.add_communicators();
    }
    all.add_counters();
    all.records
}

pub fn anchor(locations: u64, definitions: u64, trace_id: u64) -> Vec<u8> {
    let mut bytes = vec![marker::CHUNK, codes::LITTLE_ENDIAN];
    bytes.extend(codes::MAGIC);
    bytes.extend([ANCHOR_FORMAT, codes::TRACE_FORMAT].into_iter().chain(VERSION));
    bytes.extend([events::CHUNK_SIZE, CHUNK_SIZE].map(u64::to_le_bytes).as_flattened());
    bytes.extend([codes::PLAIN_FILES, codes::UNCOMPRESSED]);
    bytes.extend([locations, definitions].map(u64::to_le_bytes).as_flattened());
    // The machine, the creator and a description.
    push_fields(&mut bytes, [Text(""), Text(concat!("rankscope ", env!("CARGO_PKG_VERSION"))), Text("")]);
    // It has no properties, snapshots or thumbnails.
    bytes.extend([0; 4].into_iter().chain(trace_id.to_le_bytes()).chain([0; 8]));
    bytes.extend([marker::END_OF_FILE, marker::END_OF_BUFFER, marker::END_OF_CHUNK]);
    bytes
}
