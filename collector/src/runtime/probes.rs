//! The list of probes.

use crate::probes::probe::Probe;
use crate::probes::{
    account, blocking, calls, counters, deaths, energy, files, heap, memory, openmp, regions, samples,
    timeline, usage,
};

/// Each comes after those that it uses. A thread begins in this order, and ends and is drained in the reverse.
pub static PROBES: &[&dyn Probe] = &[
    &usage::UsageProbe,
    &account::AccountProbe,
    &memory::MemoryProbe,
    &deaths::DeathsProbe,
    &files::FilesProbe,
    &counters::CountersProbe,
    &energy::EnergyProbe,
    &timeline::TimelineProbe,
    &calls::CallsProbe,
    &regions::RegionsProbe,
    &openmp::OpenMpProbe,
    &samples::SamplesProbe,
    &blocking::BlockingProbe,
    &heap::HeapProbe,
];
