//! Writes a trace of any length through the real writer.

use std::path::Path;

use rankscope_format::events::{Communicator, Event, Events, Operation};
use rankscope_format::records::{Defined, End, Frame, MpiStatus, Place, Process, Record, Status, World};

const RANKS: u32 = 64;
const ROUTINES: [&str; 4] = ["MPI_Irecv", "MPI_Isend", "MPI_Waitall", "MPI_Allreduce"];

/// Steps of a halo exchange round a ring: a burst of one of three lengths, two receives, two sends and a wait.
/// Every tenth has a reduction in place of the exchange.
fn steps(rank: u32, steps: std::ops::Range<u64>, random: &mut fastrand::Rng) -> Events {
    const STEP: u64 = 400_000;
    let mut events = Events::default();
    events.traced = true;
    events.push(Event::Thread(0), [0; 2]);
    if steps.start == 0 {
        events.communicators.push(Communicator { id: 1, rank, size: RANKS });
        events.push(Event::Open, [0; 2]);
    }
    let neighbours = [(rank + 1) % RANKS, (rank + RANKS - 1) % RANKS];
    for step in steps {
        let mut now = step * STEP + (40_000 << (step % 3)) + random.u64(..10_000);
        let mut call = |site: u32, operations: &[Operation]| {
            let end = if site >= 2 { (step + 1) * STEP } else { now + 100 + random.u64(..100) };
            for &operation in operations.iter() {
                events.push(Event::Operation(operation), [0; 2]);
            }
            events.push(Event::Call { site, failed_polls: 0 }, [std::mem::replace(&mut now, end + 20), end]);
        };
        if step % 10 == 9 {
            call(3, &[Operation::Collective { comm: 0, is_root: false, bytes: 8, request: 0 }]);
            continue;
        }
        for (request, source) in (1..).zip(neighbours) {
            call(0, &[Operation::Post { comm: 0, source: source as i32, tag: 0, request }]);
        }
        for (request, to) in (3..).zip(neighbours) {
            call(1, &[Operation::Send { comm: 0, to, tag: 0, bytes: 4096, request }]);
        }
        call(2, &[1, 2, 3, 4].map(Operation::Done));
    }
    events
}

/// A trace of about this many calls, through the real writer.
pub fn generate(calls: u64, hosts: u32, profile: &Path) {
    let count = calls * 10 / 46 / u64::from(RANKS);
    std::fs::create_dir(profile).unwrap();
    for rank in 0..RANKS {
        let host = format!("node{}", rank * hosts / RANKS);
        let mut random = fastrand::Rng::with_seed(rank.into());
        let mut bytes = Vec::new();
        let start = [
            Record::Process(Process { host: host.clone(), pid: rank + 1, ..Process::default() }),
            Record::World(World {
                job: None,
                rank: Some(rank),
                size: Some(RANKS),
                abi: Some("MPICH".into()),
                library: String::new(),
            }),
            Record::Frames(Defined {
                first: 0,
                items: ROUTINES.map(|name| Frame { caller: 0, place: Place::Routine(name.into()) }).into(),
            }),
        ];
        let mpi = MpiStatus {
            measured: count * 400_000,
            inside: count * 301_000,
            finalize: Some(1),
            ..MpiStatus::default()
        };
        let end = Record::Status(Box::new(Status {
            elapsed: mpi.measured,
            mpi: Some(mpi),
            end: Some(End::Exit(0)),
            ..Status::default()
        }));
        let events = (0..count)
            .step_by(5000)
            .map(|first| Record::Events(steps(rank, first..count.min(first + 5000), &mut random)));
        // With a chunk for each record, the first release reads it too.
        let mut writer = rankscope_format::chunk::Writer::new(rank.into());
        for record in start.into_iter().chain(events).chain([end]) {
            writer.append(&record, &mut bytes);
        }
        crate::generator::append(profile, &host, &bytes);
    }
}
