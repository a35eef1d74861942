use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use itertools::Itertools;
use rankscope_analyzer::Scope;
use rankscope_analyzer::analysis::calls::Paths;
use rankscope_analyzer::analysis::trace;
use rankscope_analyzer::base::text;
use rankscope_analyzer::load::{self, Events};
use rankscope_analyzer::output::{self, mpitrace};
use rankscope_analyzer::views::{self, MakeTable, VIEWS, View};

use super::analysis::{self, Analysis};
use super::output::{
    Existing, FileSet, TableFormat, Target, make_directory, named_file, with_progress, write_target,
};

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
    /// Give the table a row for each rank
    #[arg(long, conflicts_with = "totals")]
    per_rank: bool,
    /// Write the table as the report shows it, summed over the ranks
    #[arg(long)]
    totals: bool,
    /// Put the annotated source of the hottest functions in the page of --format html
    #[arg(long)]
    source: bool,
    /// The file or directory to write [default: standard output]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Also replace files whose names rankscope chooses, such as those of --all
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    analysis: Analysis,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// A table, with a header row
    Csv,
    /// A table, as an array of objects
    Json,
    /// The whole report, as one page that needs no network
    Html,
    /// Stacks, one to a line, for flame graph tools and speedscope
    Folded,
    /// A flame graph, as SVG
    Flamegraph,
    /// Stacks for pprof
    Pprof,
    /// The call graph, or after the table name tasks, the graph of those, for Graphviz
    Dot,
    /// A trace, for ui.perfetto.dev
    Perfetto,
    /// A trace, as the .prv, .pcf and .row files that -o names [default: trace.prv]
    Paraver,
    /// A trace for Vampir and Scalasca, as the .otf2 file that -o names, with its .def and its folder [default: trace.otf2]
    Otf2,
    /// libmpitrace's send_bytes.matrix, written here unless -o names a file or directory
    SendBytes,
    /// libmpitrace's mpi_profile.N files, written here unless -o names a directory
    MpiProfile,
}

fn names<'a>() -> impl Iterator<Item = &'a str> {
    VIEWS.iter().filter(|view| view.table.is_some()).map(|view| view.id)
}

impl Export {
    pub fn execute(self) -> Result<()> {
        let tabular = matches!(self.format, Format::Csv | Format::Json);
        let needs_table = tabular && !self.all;
        if let (Format::Dot, [path @ .., last]) = (self.format, &self.words[..])
            && last == Path::new("tasks")
            && (!path.is_empty() || !load::is_profile(last))
        {
            return self.task_graph(path);
        }
        let (path, named) =
            analysis::split_profile(&self.words, |word| needs_table && names().contains(&word), 1);
        let table = match &named[..] {
            [name] if needs_table => Some(self.named_table(name)?),
            _ if needs_table => bail!(
                "name one table after the profile, or use --all; the tables are {}",
                names().format(", ")
            ),
            [] if tabular || !self.all => None,
            _ => bail!("a table's name, --all and a format other than csv or json each exclude the others"),
        };
        if !tabular && (self.per_rank || self.totals) {
            bail!("--per-rank and --totals are for tables; choose ranks with --ranks");
        }
        if self.source && self.format != Format::Html {
            bail!("--source is for --format html; \"rankscope report source\" prints it as text");
        }
        let events = match self.format {
            Format::Csv | Format::Json => {
                analysis::events_for(&named.iter().filter_map(|name| views::named(name)).collect_vec())
            }
            Format::Html => Events::ForReport,
            Format::Perfetto | Format::Paraver | Format::Otf2 => Events::Whole,
            Format::Folded | Format::Flamegraph | Format::Pprof | Format::Dot => Events::None,
            Format::SendBytes | Format::MpiProfile => Events::None,
        };
        let profile = self.analysis.open(path, events)?;
        let scope = self.analysis.scope(&profile)?;
        analysis::warn_of_damage(&scope);
        let output = self.output.as_deref();
        match (self.format, table) {
            (Format::Csv | Format::Json, Some(table)) => {
                self.table_format().write(with_progress("analysing", || table(&scope))?, output)
            }
            (Format::Csv | Format::Json, None) => {
                self.write_all(&scope, output.context("--all needs -o DIR")?)
            }
            (Format::Folded, _) => self.stacks(&scope, None, output::folded),
            (Format::Flamegraph, _) => self.stacks(&scope, Some("flamegraph.svg"), output::flamegraph),
            (Format::Pprof, _) => self.stacks(&scope, Some("profile.pb.gz"), output::pprof),
            (Format::Dot, _) => self.stacks(&scope, None, output::dot),
            (Format::Perfetto, _) => {
                let timeline = trace::only_trace(&scope, "this format")?;
                let target = self.file_off_terminal("trace.perfetto")?;
                write_target(target, |out| output::perfetto(&scope, timeline, out))
            }
            (Format::Paraver, _) => self.paraver(&scope),
            (Format::Otf2, _) => self.otf2(&scope),
            (Format::Html, _) => {
                let target = self.file_off_terminal("report.html")?;
                let page = with_progress("analysing", || output::html::report(&scope, self.source));
                write_target(target, |out| out.write_all(page.as_bytes()))
            }
            (Format::SendBytes, _) => self.send_bytes(&scope),
            (Format::MpiProfile, _) => self.mpi_profiles(&scope),
        }
    }

    fn task_graph(&self, path: &[PathBuf]) -> Result<()> {
        let profile = self.analysis.open(path, Events::ForReport)?;
        let scope = self.analysis.scope(&profile)?;
        analysis::warn_of_damage(&scope);
        let graph = output::task_graph(&scope)?;
        write_target(named_file(self.output.as_deref()), |out| out.write_all(graph.as_bytes()))
    }

    /// `None` if the view has no table in the form that is asked for.
    fn table_of(&self, view: &View) -> Option<MakeTable> {
        match (self.per_rank, self.totals) {
            (true, _) => view.per_rank,
            (_, true) => view.table,
            _ => view.exported(),
        }
    }

    fn named_table(&self, name: &str) -> Result<MakeTable> {
        let Some(view) = views::named(name).filter(|view| view.table.is_some()) else {
            bail!("there is no table \"{name}\"{}", text::suggestion(name, names()))
        };
        self.table_of(view).with_context(|| {
            let others = VIEWS.iter().filter(|view| view.per_rank.is_some()).map(|view| view.id);
            format!("\"{name}\" has no rows for each rank; those that have are {}", others.format(", "))
        })
    }

    fn table_format(&self) -> TableFormat {
        if self.format == Format::Json { TableFormat::Json } else { TableFormat::Csv }
    }

    /// A file whose name the user did not give.
    fn unnamed(&self, path: PathBuf) -> Target {
        Target { path, existing: Existing::unless_forced(self.force) }
    }

    /// The file that -o names, or else the usual one, in the directory that -o names or here.
    fn file(&self, usual: &str) -> Option<Target> {
        match self.output.as_deref() {
            None => Some(self.unnamed(usual.into())),
            Some(directory) if directory.is_dir() => Some(self.unnamed(directory.join(usual))),
            path => named_file(path),
        }
    }

    /// What is not for people to read goes to standard output unless that is a terminal, and then to
    /// its usual file.
    fn file_off_terminal(&self, usual: &str) -> Result<Option<Target>> {
        if self.output.is_some() {
            return Ok(self.file(usual));
        }
        if !std::io::stdout().is_terminal() {
            return Ok(None);
        }
        let target = self.unnamed(usual.into());
        target.check_name()?;
        crate::say(format_args!("writing {usual}"));
        Ok(Some(target))
    }

    /// Those that the profile has data for.
    fn write_all(&self, scope: &Scope, directory: &Path) -> Result<()> {
        let extension = if self.format == Format::Json { "json" } else { "csv" };
        let target = |name: &str| self.unnamed(directory.join(name).with_extension(extension));
        let tables = VIEWS.iter().filter_map(|view| Some((view.id, self.table_of(view)?))).collect_vec();
        for &(name, table) in &tables {
            // A file is only in the way of a table that has data.
            if let Err(refusal) = target(name).check_name()
                && table(scope).is_ok()
            {
                return Err(refusal);
            }
        }
        make_directory(directory)?;
        let mut files = FileSet::default();
        for (name, table) in tables {
            if let Ok(table) = table(scope) {
                files.write(&target(name), |out| self.table_format().encode(table, out))?;
            }
        }
        files.put_in_place()
    }

    /// `usual` is the file of a format that is not for people to read.
    fn stacks(
        &self,
        scope: &Scope,
        usual: Option<&str>,
        write: fn(&Scope, &mut dyn Write) -> std::io::Result<()>,
    ) -> Result<()> {
        if Paths::of(scope).paths.is_empty() {
            bail!("there are no samples: the run was too short, or had --rate 0, or the filters leave none");
        }
        let target = match usual {
            Some(usual) => self.file_off_terminal(usual)?,
            None => named_file(self.output.as_deref()),
        };
        write_target(target, |out| write(scope, out))
    }

    /// The first of a trace's several files. `what` is the kind of trace.
    fn head_of_trace(&self, extension: &str, what: &str) -> Result<Target> {
        match self.file(&format!("trace.{extension}")) {
            Some(file) if file.path.extension() == Some(extension.as_ref()) => Ok(file),
            Some(stem) if !stem.is_stream() => Ok(self.unnamed(stem.path.with_added_extension(extension))),
            _ => bail!("{what}; name one with -o, such as trace.{extension}"),
        }
    }

    /// Another of its files. That belongs to a trace that is being replaced, and otherwise to something else.
    fn companion(&self, head: &Target, path: PathBuf) -> Target {
        let replaces_trace = head.existing == Existing::Replace && head.path.exists();
        Target { path, existing: Existing::unless_forced(self.force || replaces_trace) }
    }

    fn paraver(&self, scope: &Scope) -> Result<()> {
        let export = output::Paraver::new(scope)?;
        let records = self.head_of_trace("prv", "a Paraver trace is three files")?;
        let [names, rows] =
            ["pcf", "row"].map(|other| self.companion(&records, records.path.with_extension(other)));
        for target in [&records, &names, &rows] {
            target.check_name()?;
        }
        let mut files = FileSet::default();
        files.write(&records, |out| export.records(out))?;
        files.write(&names, |out| export.names(out))?;
        files.write(&rows, |out| export.rows(out))?;
        files.put_in_place()
    }

    fn otf2(&self, scope: &Scope) -> Result<()> {
        let mut export = output::Otf2::new(scope)?;
        let anchor = self.head_of_trace("otf2", "an OTF2 trace is many files")?;
        let definitions = self.companion(&anchor, anchor.path.with_extension("def"));
        let folder = anchor.path.with_extension("");
        let of_location = |location| {
            ["evt", "def"].map(|kind| self.companion(&anchor, folder.join(format!("{location}.{kind}"))))
        };
        let locations = (0..export.locations()).map(of_location).collect_vec();
        for target in [&anchor, &definitions].into_iter().chain(locations.iter().flatten()) {
            target.check_name()?;
        }
        make_directory(&folder)?;
        let mut files = FileSet::default();
        export.each_location(|location, events| {
            files.write(&locations[location][0], |out| out.write_all(events))?;
            files.write(&locations[location][1], |out| out.write_all(&output::Otf2::local_definitions()))
        })?;
        let [shared, head] = export.definitions_and_anchor();
        files.write(&definitions, |out| out.write_all(&shared))?;
        files.write(&anchor, |out| out.write_all(&head))?;
        files.put_in_place()
    }

    fn send_bytes(&self, scope: &Scope) -> Result<()> {
        let ranks = mpitrace::matrix_ranks(scope)?;
        write_target(self.file("send_bytes.matrix"), |mut out| mpitrace::send_bytes(ranks, &mut out))
    }

    fn mpi_profiles(&self, scope: &Scope) -> Result<()> {
        let ranks = mpitrace::profiled_ranks(scope)?;
        let directory = self.output.as_deref().unwrap_or(Path::new("."));
        let target = |number| self.unnamed(directory.join(format!("mpi_profile.{number}")));
        for rank in &ranks {
            target(rank.number).check_name()?;
        }
        make_directory(directory)?;
        let mut files = FileSet::default();
        for rank in ranks {
            files.write(&target(rank.number), |mut out| mpitrace::mpi_profile(scope, rank, &mut out))?;
        }
        files.put_in_place()
    }
}
