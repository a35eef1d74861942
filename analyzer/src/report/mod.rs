//! Results as text for people: the one-screen summary, and the report in sections.

pub mod calls;
pub mod compare;
pub mod counters;
mod grid;
pub mod listings;
pub mod mpi;
pub mod ranks;
pub mod regions;
pub mod resources;
pub mod structure;
mod summary;
pub mod trace;
pub mod traffic;

use std::fmt::{self, Write};

use rayon::prelude::*;

pub use grid::Grid;
pub use summary::summary;

use crate::profile::Weight;
use crate::spread::Spread;
use crate::{Scope, text};

/// Prose is wrapped to this.
const WIDTH: usize = 80;

/// Writes at most this many rows of each table, and nothing if there is no data.
type Writer = fn(&Scope, usize, &mut String) -> fmt::Result;

pub struct Section {
    pub name: &'static str,
    title: &'static str,
    write: Writer,
    /// It is printed when no section is named.
    by_default: bool,
    /// What to say if it is named and has no data.
    absent: &'static str,
}

const NO_SAMPLES: &str = "There are no samples: the run was too short, or had --rate 0, or the filters leave none.\n  Time in MPI's own libraries is under --library MPI, unless you add --mpi-internals.";
pub const NO_TRACE: &str = "This needs a trace; make one with \"rankscope run --trace -- COMMAND\".";
pub const NO_OPENMP: &str = "No OpenMP regions were seen. A runtime that is linked statically is not.";
pub const NO_FILES: &str = "No files were read or written.";
const NO_MPI: &str = "No MPI calls were measured.";

const fn section(name: &'static str, title: &'static str, write: Writer, absent: &'static str) -> Section {
    Section { name, title, write, by_default: true, absent }
}

impl Section {
    const fn on_request(self) -> Section {
        Section { by_default: false, ..self }
    }
}

pub const SECTIONS: &[Section] = &[
    section(
        "whereabouts",
        "Where the ranks are",
        summary::whereabouts_section,
        "No rank is stuck in an MPI call.",
    ),
    section("findings", "Findings", structure::findings_section, "Nothing was timed."),
    section("overview", "Overview", summary::overview_section, ""),
    section(
        "efficiency",
        "Efficiency",
        trace::efficiency_section,
        "It needs MPI calls, or parallel regions that open one at a time.",
    ),
    section("ensemble", "Ensemble", resources::ensemble_section, "The run is one program or one MPI job."),
    section("processes", "Processes", resources::processes_section, "No process was measured.").on_request(),
    section("ranks", "Ranks", ranks::section, "No process was measured."),
    section("groups", "Groups of ranks", structure::groups_section, "There are too few ranks to group."),
    section(
        "phases",
        "Phases",
        structure::phases_section,
        "No computation between MPI calls, and no sample, was recorded with its time.",
    ),
    section("functions", "Functions", calls::functions_section, NO_SAMPLES),
    section("tree", "Call tree", calls::tree_section, NO_SAMPLES),
    section("bottom-up", "Callers of the hottest functions", calls::bottom_up_section, NO_SAMPLES)
        .on_request(),
    section("graph", "Call graph", calls::graph_section, NO_SAMPLES).on_request(),
    section("libraries", "Libraries", calls::libraries_section, NO_SAMPLES),
    section("lines", "Lines", calls::lines_section, "No sample has a line; compile with -g."),
    section("source", "Source", listings::source_section, NO_SAMPLES).on_request(),
    section("assembly", "Assembly", listings::assembly_section, NO_SAMPLES).on_request(),
    section("counters", "Counters", counters::section, "Nothing was counted."),
    section("usage", "Resource usage", counters::usage_section, "No process was measured.").on_request(),
    section(
        "regions",
        "Regions",
        regions::section,
        "The program marked no regions; see \"rankscope flags --help\".",
    ),
    section("mpi", "MPI routines", mpi::routines_section, NO_MPI),
    section("mpi-sizes", "MPI message sizes", mpi::sizes_section, NO_MPI),
    section("mpi-sites", "MPI call sites", mpi::sites_section, NO_MPI),
    section(
        "matrix",
        "Point-to-point traffic",
        traffic::section,
        "No point-to-point messages were measured.",
    ),
    section("waits", "Waits", trace::waits_section, NO_TRACE),
    section("critical-path", "Critical path", trace::critical_path_section, NO_TRACE),
    section("openmp", "OpenMP", resources::openmp_section, NO_OPENMP),
    section("io", "Files", resources::files_section, NO_FILES),
    section("health", "Health", summary::health_section, "Everything asked for was measured."),
];

/// The named sections, or with none named, the main ones that have data. Tables are cut at `rows`.
pub fn report(scope: &Scope, names: &[&str], rows: usize) -> String {
    if names.is_empty() {
        let main = SECTIONS.iter().filter(|section| section.by_default).map(|section| section.name);
        return sections_with_data(scope, &main.collect::<Vec<_>>(), rows);
    }
    join(scope, names, rows, |section| Some(format!("  {}\n", section.absent)))
}

pub fn sections_with_data(scope: &Scope, names: &[&str], rows: usize) -> String {
    join(scope, names, rows, |_| None)
}

fn join(scope: &Scope, names: &[&str], rows: usize, absent: fn(&Section) -> Option<String>) -> String {
    let parts = names.par_iter().filter_map(|name| {
        let section = SECTIONS.iter().find(|section| section.name == *name)?;
        let mut body = String::new();
        (section.write)(scope, rows, &mut body).expect("writing to a string cannot fail");
        let body = if body.is_empty() { absent(section)? } else { body };
        Some(format!("{}\n{}\n{body}", section.title, "=".repeat(section.title.len())))
    });
    parts.collect::<Vec<_>>().join("\n")
}

fn write_if_any(grid: Grid, out: &mut String) -> fmt::Result {
    if grid.rows.is_empty() { Ok(()) } else { write!(out, "{grid}") }
}

/// Wraps a paragraph after a first-line label, and indents the rest to match.
fn paragraph(out: &mut String, label: &str, body: &str) -> fmt::Result {
    let indent = text::width(label);
    for (index, line) in text::wrap(body, WIDTH - indent).iter().enumerate() {
        writeln!(out, "{:indent$}{line}", if index == 0 { label } else { "" })?;
    }
    Ok(())
}

const SPREAD_HEADINGS: [&str; 4] = ["min", "mean", "max", "slowest"];

/// The cells under `SPREAD_HEADINGS`.
fn spread_cells(scope: &Scope, spread: &Spread) -> Vec<String> {
    spread_cells_in(&Weight::Time, scope, spread)
}

fn spread_cells_in(unit: &Weight, scope: &Scope, spread: &Spread) -> Vec<String> {
    let slowest = text::or_dash(spread.highest, |rank| scope.label(rank));
    vec![unit.show(spread.min as f64), unit.show(spread.mean()), unit.show(spread.max as f64), slowest]
}

/// One rank has no spread to show.
fn with_spread_if_useful(scope: &Scope, grid: Grid) -> Grid {
    if scope.ranks.len() > 1 { grid } else { grid.without(&SPREAD_HEADINGS) }
}

fn share(part: u64, whole: u64) -> String {
    text::or_dash(crate::spread::ratio(part, whole), text::percent)
}
