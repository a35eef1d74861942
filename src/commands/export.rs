use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use itertools::Itertools;
use rankscope_analyzer::calls::Paths;
use rankscope_analyzer::export::{self, mpitrace};
use rankscope_analyzer::tables::{self, TABLES, Table};
use rankscope_analyzer::{Scope, trace};

use super::analysis::{self, Analysis};
use super::output::{TableFormat, make_directory, with_progress, write_to};

/// Write a table as CSV or JSON, or the profile in another tool's format
#[derive(clap::Args)]
#[command(
    override_usage = "rankscope export [OPTIONS] [PROFILE] TABLE\n       \
                      rankscope export [OPTIONS] [PROFILE] --all -o DIR\n       \
                      rankscope export [OPTIONS] [PROFILE] --format FORMAT",
    after_help = format!("Tables: {}", names().format(", ")),
)]
pub struct Export {
    /// The profile [default: the newest here], then the table
    #[arg(value_name = "PROFILE TABLE")]
    words: Vec<PathBuf>,
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Csv)]
    format: Format,
    /// Write every table, into the directory that -o names
    #[arg(long, requires = "output")]
    all: bool,
    /// The file or directory to write [default: standard output]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    #[command(flatten)]
    analysis: Analysis,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// A table, with a header row
    Csv,
    /// A table, as an array of objects
    Json,
    /// Stacks, one to a line, for flame graph tools and speedscope
    Folded,
    /// A flame graph, as SVG
    Flamegraph,
    /// Stacks for pprof
    Pprof,
    /// The call graph, for Graphviz
    Dot,
    /// A trace, for ui.perfetto.dev
    Perfetto,
    /// A trace, as the .prv, .pcf and .row files that -o names [default: trace.prv]
    Paraver,
    /// libmpitrace's send_bytes.matrix, written here unless -o names a file or directory
    SendBytes,
    /// libmpitrace's mpi_profile.N files, written here unless -o names a directory
    MpiProfile,
}

fn names<'a>() -> impl Iterator<Item = &'a str> {
    TABLES.iter().map(|&(name, _)| name)
}

impl Export {
    pub fn execute(self) -> Result<()> {
        let tabular = matches!(self.format, Format::Csv | Format::Json);
        let needs_table = tabular && !self.all;
        let (path, named) =
            analysis::split_profile(&self.words, |word| needs_table && names().contains(&word), 1);
        let table = match &named[..] {
            [name] if needs_table => Some(tables::named(name).with_context(|| {
                format!("there is no table \"{name}\"{}", rankscope_analyzer::text::suggestion(name, names()))
            })?),
            _ if needs_table => bail!(
                "name one table after the profile, or use --all; the tables are {}",
                names().format(", ")
            ),
            [] if tabular || !self.all => None,
            _ => bail!("a table's name, --all and a format other than csv or json each exclude the others"),
        };
        let profile = self.analysis.open(path)?;
        let scope = self.analysis.scope(&profile)?;
        analysis::warn_of_damage(&scope);
        let output = self.output.as_deref();
        match (self.format, table) {
            (Format::Csv | Format::Json, Some(table)) => {
                self.write_table(with_progress("analysing", || table(&scope))?, output)
            }
            (Format::Csv | Format::Json, None) => {
                self.write_all(&scope, output.context("--all needs -o DIR")?)
            }
            (Format::Folded, _) => stacks(&scope, output, export::folded),
            (Format::Flamegraph, _) => {
                stacks(&scope, file_path(output, "flamegraph.svg").as_deref(), export::flamegraph)
            }
            (Format::Pprof, _) => {
                stacks(&scope, file_path(output, "profile.pb.gz").as_deref(), export::pprof)
            }
            (Format::Dot, _) => stacks(&scope, output, export::dot),
            (Format::Perfetto, _) => {
                let timeline = trace::only_trace(&scope, "this format")?;
                write_to(file_path(output, "trace.perfetto").as_deref(), |out| {
                    export::perfetto(&scope, timeline, out)
                })
            }
            (Format::Paraver, _) => paraver(&scope, output),
            (Format::SendBytes, _) => send_bytes(&scope, output),
            (Format::MpiProfile, _) => mpi_profiles(&scope, output.unwrap_or(Path::new("."))),
        }
    }

    fn write_table(&self, table: Table, path: Option<&Path>) -> Result<()> {
        if self.format == Format::Json { TableFormat::Json } else { TableFormat::Csv }.write(table, path)
    }

    /// Those that the profile has data for.
    fn write_all(&self, scope: &Scope, directory: &Path) -> Result<()> {
        make_directory(directory)?;
        let extension = if self.format == Format::Json { "json" } else { "csv" };
        let mut tables = TABLES.iter().filter_map(|&(name, table)| Some((name, table(scope).ok()?)));
        tables.try_for_each(|(name, table)| {
            self.write_table(table, Some(&directory.join(name).with_extension(extension)))
        })
    }
}

/// What is not for people to read goes to standard output unless that is a terminal, and then to its usual file.
fn file_path(output: Option<&Path>, usual: &str) -> Option<PathBuf> {
    match output {
        Some(path) if path.is_dir() => Some(path.join(usual)),
        Some(path) => Some(path.to_owned()),
        None => std::io::stdout()
            .is_terminal()
            .then(|| usual.into())
            .inspect(|_| crate::say(format_args!("writing {usual}"))),
    }
}

fn stacks(
    scope: &Scope,
    path: Option<&Path>,
    write: fn(&Scope, &mut dyn Write) -> std::io::Result<()>,
) -> Result<()> {
    if Paths::of(scope).paths.is_empty() {
        bail!("there are no samples: the run was too short, or had --rate 0, or the filters leave none");
    }
    write_to(path, |out| write(scope, out))
}

fn paraver(scope: &Scope, output: Option<&Path>) -> Result<()> {
    let export = export::Paraver::new(scope)?;
    let path = file_path(output.or(Some(Path::new("."))), "trace.prv").unwrap_or_default();
    let stem = if path.extension() == Some("prv".as_ref()) { path.with_extension("") } else { path };
    write_to(Some(&stem.with_added_extension("prv")), |out| export.records(out))?;
    write_to(Some(&stem.with_added_extension("pcf")), |out| export.names(out))?;
    write_to(Some(&stem.with_added_extension("row")), |out| export.rows(out))
}

fn send_bytes(scope: &Scope, output: Option<&Path>) -> Result<()> {
    let ranks = mpitrace::matrix_ranks(scope)?;
    let path = file_path(output.or(Some(Path::new("."))), "send_bytes.matrix");
    write_to(path.as_deref(), |mut out: &mut dyn Write| mpitrace::send_bytes(ranks, &mut out))
}

fn mpi_profiles(scope: &Scope, directory: &Path) -> Result<()> {
    let ranks = mpitrace::profiled_ranks(scope)?;
    make_directory(directory)?;
    for rank in ranks {
        let path = directory.join(format!("mpi_profile.{}", rank.number));
        write_to(Some(&path), |mut out| mpitrace::mpi_profile(scope, rank, &mut out))?;
    }
    Ok(())
}
