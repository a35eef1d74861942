//! Writes profiles of any size through the real writer, with each rank modelled on a measured one.

use std::path::Path;

use itertools::Itertools;
use rankscope_format::chunk::{self, Piece};
use rankscope_format::directory;
use rankscope_format::events::records_bursts;
use rankscope_format::records::Record;

const RANKS_PER_HOST: u32 = 128;

/// Writer by writer.
pub fn records(profile: &Path) -> Vec<Vec<Record>> {
    let files = profile
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some());
    let bytes = files.sorted().flat_map(|file| std::fs::read(file).unwrap()).collect_vec();
    let chunks = chunk::pieces(&bytes)
        .filter_map(|piece| if let Piece::Sound(chunk) = piece { Some(chunk) } else { None });
    let mut writers: indexmap::IndexMap<u64, Vec<Record>> = indexmap::IndexMap::new();
    for chunk in chunks {
        writers.entry(chunk.writer).or_default().extend(chunk.records().unwrap());
    }
    writers.into_values().collect()
}

pub fn encode(id: u64, records: Vec<Record>, bytes: &mut Vec<u8>) {
    let mut writer = chunk::Writer::new(id);
    let mut bundle = Vec::new();
    let mut records = records.into_iter().peekable();
    while let Some(record) = records.next() {
        if let Record::Events(_) = record {
            writer.append(&record, bytes);
            continue;
        }
        let is_last =
            matches!(record, Record::Status(_)) || matches!(records.peek(), None | Some(Record::Events(_)));
        bundle.push(record);
        if is_last {
            writer.append_all(&std::mem::take(&mut bundle), bytes);
        }
    }
}

/// Each rank sends all that its model sent to each of six neighbours.
pub fn generate(model: &Path, size: u32, profile: &Path) {
    generate_with(encode, model, size, profile);
}

pub fn generate_with(encode: fn(u64, Vec<Record>, &mut Vec<u8>), model: &Path, size: u32, profile: &Path) {
    let (models, others): (Vec<_>, Vec<_>) = records(model)
        .into_iter()
        .partition(|records| records.iter().any(|record| matches!(record, Record::World(_))));
    std::fs::create_dir(profile).unwrap();
    let mut bytes = Vec::new();
    for (id, records) in (1 << 32..).zip(others) {
        encode(id, records, &mut bytes);
    }
    for (host, ranks) in &(0..size).chunk_by(|rank| rank / RANKS_PER_HOST) {
        let host = format!("node{host:04}");
        for rank in ranks {
            let adapt = |mut record: Record| {
                match &mut record {
                    Record::Process(process) => {
                        process.host = host.clone();
                        process.pid = 1000 + rank;
                        process.cpus = (rank % RANKS_PER_HOST).to_string();
                    }
                    Record::World(world) => (world.rank, world.size) = (Some(rank), Some(size)),
                    Record::Messages(messages) => {
                        let neighbours = [1, 32, 1024]
                            .into_iter()
                            .flat_map(|step| [step % size, size - step % size])
                            .map(|step| (rank + step) % size);
                        *messages = neighbours
                            .cartesian_product(&*messages)
                            .map(|(destination, &sent)| rankscope_format::records::Messages {
                                destination,
                                ..sent
                            })
                            .collect();
                    }
                    _ => {}
                }
                record
            };
            encode(
                rank.into(),
                models[rank as usize % models.len()]
                    .iter()
                    .filter(|record| records_bursts(rank, size) || !matches!(record, Record::Events(_)))
                    .cloned()
                    .map(adapt)
                    .collect(),
                &mut bytes,
            );
        }
        append(profile, &host, &std::mem::take(&mut bytes));
    }
}

/// Adds chunks to a host's file.
pub fn append(profile: &Path, host: &str, chunks: &[u8]) {
    let file = std::fs::File::options().append(true).create(true).open(directory::host_file(profile, host));
    std::io::Write::write_all(&mut file.unwrap(), chunks).unwrap();
}

/// Copies a profile with each writer's records changed. `change` is given the writer's rank, if it has one.
pub fn rewrite(from: &Path, to: &Path, mut change: impl FnMut(Option<u32>, &mut Record)) {
    let mut bytes = Vec::new();
    for (id, mut records) in (0..).zip(records(from)) {
        let rank = records
            .iter()
            .find_map(|record| if let Record::World(world) = record { world.rank } else { None });
        for record in records.iter_mut() {
            change(rank, record);
        }
        encode(id, records, &mut bytes);
    }
    std::fs::create_dir_all(to).unwrap();
    std::fs::write(to.join("all.rks"), bytes).unwrap();
}
