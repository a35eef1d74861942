//! The loaders, on small files that are written here.

use itertools::Itertools;
use rankscope_format::chunk;
use rankscope_format::records::{self, Defined, End, Frame, Record, Status, World};

use super::open_any;
use crate::base::Result;
use crate::model::{Origin, Profile, State};

/// Opens the first of the files.
fn open(files: &[(&str, &[u8])]) -> Result<Profile> {
    let directory = tempfile::tempdir().unwrap();
    for (name, contents) in files {
        std::fs::write(directory.path().join(name), contents).unwrap();
    }
    open_any(&[directory.path().join(files[0].0)], &Default::default())
}

/// The chunks of a rank of a job of 3, which takes a sample of 10 ms in each of two checkpoints.
fn chunks_of(job: &str, rank: u32, pid: u32) -> Vec<Vec<u8>> {
    let process = records::Process { host: "node".into(), pid, started: pid.into(), ..Default::default() };
    let world =
        World { job: Some(job.into()), rank: Some(rank), size: Some(3), abi: None, library: "MPI".into() };
    let frames = Defined {
        first: 0,
        items: vec![Frame { caller: 0, place: records::Place::Routine("MPI_Wait".into()) }],
    };
    let samples = Record::Samples(vec![records::Sample { thread: 0, stack: 0, count: 1, weight: 10_000 }]);
    let status = Status { elapsed: 30_000_000, end: Some(End::Exit(0)), ..Status::default() };
    let records = [
        Record::Process(process),
        Record::World(world),
        Record::Frames(frames),
        samples.clone(),
        samples,
        Record::Status(status.into()),
    ];
    let mut writer = chunk::Writer::new(pid.into());
    let encode = |record: &Record| {
        let mut bytes = Vec::new();
        writer.append(record, &mut bytes);
        bytes
    };
    records.iter().map(encode).collect()
}

#[test]
fn writers_are_joined_into_jobs_by_their_keys_and_absent_ranks_are_missing() {
    let chunks = [chunks_of("a", 2, 10), chunks_of("b", 0, 11), chunks_of("a", 0, 12)].concat().concat();
    let profile = open(&[("node.rks", &chunks)]).unwrap();
    let pids = profile.ranks().map(|rank| rank.run.as_ref().map(|run| run.pid)).collect_vec();
    assert_eq!(pids, [Some(12), None, Some(10), Some(11), None, None]);
    assert_eq!(profile.jobs[0].ranks[1].state, State::Missing);
    let samples = &profile.jobs[0].ranks[0].samples;
    assert_eq!(samples.iter().map(|sample| (sample.count, sample.weight)).collect_vec(), [(2, 20_000_000)]);
}

#[test]
fn a_lost_chunk_is_counted_and_the_rest_is_read() {
    let mut chunks = chunks_of("a", 0, 10);
    chunks.remove(3);
    let profile = open(&[("node.rks", &chunks.concat())]).unwrap();
    let rank = &profile.jobs[0].ranks[0];
    assert_eq!(
        (rank.lost_chunks, rank.samples.iter().next().unwrap().weight, rank.state),
        (1, 10_000_000, State::Finished)
    );
}

#[test]
fn a_matrix_adds_up_its_rows_and_says_whether_it_counts_messages() {
    let profile = open(&[("m.csv", b"Traffic\nBytes;Source;Destination\n5;0;2\n\n7;0;2\n")]).unwrap();
    assert_eq!(profile.origin, Origin::Matrix { counts_messages: false });
    assert_eq!(profile.ranks().map(|rank| rank.bytes_sent().unwrap()).collect_vec(), [12, 0, 0]);
    let refusal = open(&[("m.csv", b"source,destination,bytes\n0,1,many\n")]).err().unwrap();
    assert!(refusal.to_string().contains("line 2"), "{refusal}");
}

#[test]
fn a_paraver_trace_gives_useful_time_and_calls() {
    let trace = "#Paraver (01/01/2020 at 00:00):100_ns:1(2):1:2(1:1,1:1)
                 1:1:1:1:1:0:100:1
                 1:2:1:2:1:0:40:1
                 1:2:1:2:1:40:100:5
                 2:2:1:2:1:40:50000002:8
                 2:2:1:2:1:100:50000002:0";
    let names = "EVENT_TYPE\n9 50000002 MPI Collective Comm\nVALUES\n8 MPI_Barrier\n";
    let profile = open(&[("t.prv", trace.as_bytes()), ("t.pcf", names.as_bytes())]).unwrap();
    assert_eq!(profile.origin, Origin::Paraver);
    assert_eq!(profile.ranks().map(|rank| rank.mpi().unwrap().outside()).collect_vec(), [100, 40]);
    let call = profile.jobs[0].ranks[1].calls.iter().next().unwrap();
    assert_eq!((profile.code.text(call.routine), call.calls, call.time), ("MPI_Barrier", 1, 60));
}
