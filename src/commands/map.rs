use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use rankscope_analyzer::advice::mapping;
use rankscope_analyzer::base::text;
use rankscope_analyzer::load::Events;
use rankscope_analyzer::network::{self, Node};
use rankscope_analyzer::output::{self, Grid, placement};
use rankscope_analyzer::views;

use super::analysis::{self, Analysis};
use super::output::{with_progress, write_to};

/// Find a placement of ranks in which the bytes travel less
///
/// The placement goes to standard output or to -o, and its gain to standard error.
#[derive(clap::Args)]
pub struct Map {
    /// [default: the newest profile here]
    profile: Option<PathBuf>,
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Csv)]
    format: Format,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The nodes' host names in order, such as node[01-16] [default: those of the run or the topology]
    #[arg(long, value_name = "LIST")]
    hosts: Option<String>,
    /// How many cores a rankfile binds each rank to [default: as many as it kept busy]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    cores_per_rank: Option<u32>,
    #[command(flatten)]
    analysis: Analysis,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// rank,node, for --placement
    Csv,
    /// For Open MPI
    Rankfile,
    /// A host on each line, for Slurm and MPICH
    Hostfile,
    /// Each rank's coordinates, and its number within its node
    Coordinates,
}

impl Map {
    pub fn execute(mut self) -> Result<()> {
        let given =
            self.hosts.as_deref().map(network::expand_hosts).transpose().map_err(anyhow::Error::msg)?;
        self.analysis.hosts = given.clone();
        let profile = self.analysis.open(self.profile.as_slice(), Events::None)?;
        let scope = self.analysis.scope(&profile)?;
        analysis::warn_of_damage(&scope);
        let mapping = with_progress("searching", || mapping::map(&scope))?;
        let network = &mapping.network;
        // Where the topology names its hosts, the nodes are those hosts already.
        let given = given.filter(|_| network.allocation.is_none());
        let needed = network.nodes.iter().flatten().map(|node| node.0 as usize + 1).max().unwrap_or(0);
        if let Some(given) = given.as_ref().filter(|given| given.len() < needed) {
            bail!("--hosts names {}, and the placement needs {needed}", text::count(given.len(), "host"));
        }
        if self.format == Format::Coordinates && network.topology.sizes().is_none() {
            bail!("the nodes of {} have no coordinates; choose another --format", network.topology);
        }
        let host = |node: Node| {
            given.as_ref().map_or(network.host(node), |given| Some(&given[node.0 as usize])).map(String::from)
        };
        let cores = self.cores_per_rank.unwrap_or_else(|| placement::cores_per_rank(&scope));
        write_to(self.output.as_deref(), |out| match self.format {
            Format::Csv => output::csv(views::mapping::placement(network), out),
            Format::Rankfile => placement::rankfile(network, host, cores, out),
            Format::Hostfile => placement::hostfile(network, host, out),
            Format::Coordinates => placement::coordinates(network, out),
        })?;
        let mut said = format!(
            "rankscope: {} on {}\n{}",
            text::count(network.nodes.len(), "rank"),
            network.topology,
            Grid::of(views::mapping::gain(&mapping), usize::MAX)
        );
        if mapping.after.average_hops == mapping.before.average_hops {
            said += "  No better placement was found, so this is the present one.\n";
        }
        if self.format == Format::Hostfile && given.is_none() && !placement::is_named(network) {
            said += "  The names node0, node1 and so on stand in for real ones, which --hosts gives.\n";
        }
        let _ = writeln!(std::io::stderr(), "{said}{}", self.usage(network.nodes.len()));
        Ok(())
    }

    fn usage(&self, ranks: usize) -> String {
        let quoted = |path: &PathBuf| text::plain(&text::command(&[path.to_string_lossy()])).into_owned();
        let file = self.output.as_ref().map_or("FILE".into(), quoted);
        match self.format {
            Format::Csv => {
                let profile = self.profile.as_ref().map(|path| quoted(path) + " ").unwrap_or_default();
                format!(
                    "Next: rankscope report {profile}matrix {}--placement {file}",
                    self.analysis.network_options()
                )
            }
            Format::Rankfile => format!("Next: mpirun -np {ranks} --rankfile {file} PROGRAM"),
            Format::Hostfile => format!(
                "Next: SLURM_HOSTFILE={file} srun -n {ranks} --distribution=arbitrary PROGRAM\n  or: mpiexec -f {file} -n {ranks} PROGRAM    (MPICH)"
            ),
            Format::Coordinates => format!(
                "Next: runjob --np {ranks} --mapping {file} : PROGRAM    (or your launcher's option for a map file)"
            ),
        }
    }
}
