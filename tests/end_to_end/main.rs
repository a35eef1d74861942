//! Runs the real command on real programs and real MPIs. The programs are in `tests/programs`.

mod applications;
mod cluster;
mod counters;
mod counting;
mod damage;
mod emulated;
mod endings;
mod exports;
mod generator;
mod graphs;
mod harm;
mod harness;
mod languages;
mod launching;
mod matrices;
mod mpis;
mod placement;
mod pmu;
mod regions;
mod routine_table;
mod serial;
mod stacks;
mod view;
