//! Google's pprof format: a gzipped `perftools.profiles.Profile` message.

use std::io::{self, Write};

use indexmap::IndexSet;
use itertools::Itertools;
use prost::Message;

use crate::analysis::Scope;
use crate::analysis::calls::Paths;
use crate::model::{HeapFigure, Measure};

/// Strings are indices into `strings`, and ids count from 1.
#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = 1)]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = 2)]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = 3)]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = 4)]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = 5)]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = 6)]
    strings: Vec<String>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = 1)]
    name: u64,
    #[prost(uint64, tag = 2)]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = 1)]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = 2)]
    values: Vec<u64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(uint64, tag = 5)]
    file: u64,
    /// This keeps pprof from looking for the binary.
    #[prost(bool, tag = 7)]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(uint64, tag = 2)]
    mapping: u64,
    #[prost(message, repeated, tag = 4)]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = 1)]
    function: u64,
    #[prost(uint64, tag = 2)]
    line: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(uint64, tag = 2)]
    name: u64,
    #[prost(uint64, tag = 4)]
    file: u64,
}

fn id<T: std::hash::Hash + Eq>(set: &mut IndexSet<T>, item: T) -> u64 {
    set.insert_full(item).0 as u64 + 1
}

pub fn pprof(scope: &Scope, out: &mut dyn Write) -> io::Result<()> {
    let code = scope.code();
    let paths = Paths::of(scope);
    let mut strings = IndexSet::from([""]);
    let mut string = |text| id(&mut strings, text) - 1;
    let mut places = IndexSet::new();
    let mut functions = IndexSet::new();
    let mut modules = IndexSet::new();
    let samples = paths.paths.iter().zip(&paths.weights).map(|(path, &weight)| Sample {
        locations: path.iter().rev().map(|&frame| id(&mut places, frame)).collect(),
        values: vec![weight],
    });
    let samples = samples.collect_vec();
    let locations = (1..).zip(&places).map(|(number, frame)| Location {
        id: number,
        mapping: id(&mut modules, code.module_name(frame.function)),
        lines: vec![Line {
            function: id(&mut functions, (frame.function, frame.file)),
            line: frame.line.unwrap_or(0).into(),
        }],
    });
    let locations = locations.collect_vec();
    let (name, unit) = match &scope.measure {
        Measure::CpuTime => ("cpu", "nanoseconds"),
        Measure::BlockedTime => ("blocked", "nanoseconds"),
        Measure::Event(event) => (event.as_str(), "count"),
        Measure::BytesSent => ("sent", "bytes"),
        Measure::Heap(HeapFigure::Peak) => ("peak_space", "bytes"),
        Measure::Heap(HeapFigure::End) => ("inuse_space", "bytes"),
        Measure::Heap(HeapFigure::Allocated) => ("alloc_space", "bytes"),
    };
    let profile = Profile {
        sample_types: vec![ValueType { name: string(name), unit: string(unit) }],
        samples,
        locations,
        mappings: (1..)
            .zip(modules)
            .map(|(id, name)| Mapping { id, file: string(name), has_functions: true })
            .collect(),
        functions: (1..)
            .zip(functions)
            .map(|(id, (function, file))| Function {
                id,
                name: string(code.name(function)),
                file: string(file.map_or("", |file| code.text(file))),
            })
            .collect(),
        strings: strings.into_iter().map(str::to_owned).collect(),
    };
    let mut packed = flate2::write::GzEncoder::new(out, flate2::Compression::default());
    packed.write_all(&profile.encode_to_vec())?;
    packed.try_finish()
}
