//! Runs the real command on real programs and real MPIs. The programs are in `tests/programs`.

mod applications;
mod counting;
mod harness;
mod languages;
mod launching;
mod mpis;
mod routine_table;
mod serial;
mod view;
