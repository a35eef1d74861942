//! What every command that reads a profile has in common.

use std::mem::ManuallyDrop;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, anyhow, bail};
use rankscope_analyzer::advice::health;
use rankscope_analyzer::analysis::Filter;
use rankscope_analyzer::base::text;
use rankscope_analyzer::model::JobId;
use rankscope_analyzer::model::series::Stretch;
use rankscope_analyzer::network::{self, Topology};
use rankscope_analyzer::views::View;
use rankscope_analyzer::{NumberSet, Options, Profile, Scope, load};

#[derive(clap::Args)]
#[command(next_help_heading = "Analysis options")]
pub struct Analysis {
    /// Only this job, where a run holds several
    #[arg(long, value_name = "N")]
    job: Option<u32>,
    /// Only these ranks, such as 0-3,8
    #[arg(long, value_name = "LIST")]
    ranks: Option<NumberSet>,
    /// Only from this long after the run began, such as 10s or 1.5min
    #[arg(long, value_name = "TIME", value_parser = text::parse_moment)]
    from: Option<u64>,

    /// Only until this long after the run began
    #[arg(long, value_name = "TIME", value_parser = text::parse_moment)]
    to: Option<u64>,

    /// Only samples from these threads; 0 is the main thread
    #[arg(long, value_name = "LIST")]
    threads: Option<NumberSet>,
    /// What to weigh stacks by: cpu, blocked, bytes-sent, heap, heap-end, allocated, or the event of --sample-on [default: what the run sampled]
    #[arg(long, value_name = "NAME")]
    measure: Option<String>,
    /// Show the functions inside MPI routines and OpenMP runtimes
    #[arg(long)]
    mpi_internals: bool,
    /// Only samples that landed in this library
    #[arg(long, value_name = "NAME")]
    library: Vec<String>,
    /// Only samples in or below this function; * matches anything
    #[arg(long, value_name = "FUNCTION")]
    focus: Vec<String>,
    /// Give this function's time to its callers
    #[arg(long, value_name = "FUNCTION")]
    hide: Vec<String>,
    /// Show the functions with less than this share, such as 2%, as one
    #[arg(long, value_name = "SHARE", value_parser = text::parse_share)]
    min_share: Option<f64>,
    /// Show the iterations of this level of the loops table [default: the one most like a time step]
    #[arg(long = "loop", value_name = "LEVEL")]
    loop_level: Option<usize>,
    /// Where the source tree is now
    #[arg(long, value_name = "DIR")]
    source_path: Vec<PathBuf>,
    /// The program that wrote a gmon.out
    #[arg(long, value_name = "FILE")]
    pub executable: Option<PathBuf>,
    /// The network to count hops in: torus:4x4x2, mesh:4x4x2, fat-tree:16x8, dragonfly:4x8x9 or
    /// slurm:topology.conf [default: all hosts on one switch]
    #[arg(long, value_name = "T")]
    topology: Option<String>,
    /// Place this many consecutive ranks on each node, instead of as they ran
    #[arg(long, value_name = "N")]
    ranks_per_node: Option<NonZeroU32>,
    /// Place ranks as this CSV file says, in its columns rank and node
    #[arg(long, value_name = "FILE")]
    placement: Option<PathBuf>,
    /// Only `map` takes these.
    #[arg(skip)]
    pub hosts: Option<Vec<String>>,
}

impl Analysis {
    pub fn scope<'a>(&self, profile: &'a Profile) -> Result<Scope<'a>> {
        let options = Options {
            job: self.job.map(JobId),
            measure: self.measure.clone(),
            ranks: self.ranks.clone(),
            network: network::Options {
                topology: self
                    .topology
                    .as_deref()
                    .map(Topology::from_str)
                    .transpose()
                    .map_err(|problem| anyhow!("--topology: {problem}"))?,
                placement: self.placement.clone(),
                ranks_per_node: self.ranks_per_node,
                hosts: self.hosts.clone(),
            },
            filter: Filter {
                threads: self.threads.clone(),
                mpi_internals: self.mpi_internals,
                libraries: self.library.clone(),
                focus: self.focus.clone(),
                hide: self.hide.clone(),
                min_share: self.min_share.unwrap_or(0.0),
            },
            loop_level: self.loop_level,
            source_paths: self.source_path.clone(),
        };
        Ok(Scope::new(profile, options)?)
    }

    pub fn describes_network(&self) -> bool {
        self.topology.is_some() || self.placement.is_some() || self.ranks_per_node.is_some()
    }

    /// Those options that describe the network, to type again. Each ends in a space.
    pub fn network_options(&self) -> String {
        let options = [
            ("--job", self.job.map(|job| job.to_string())),
            ("--topology", self.topology.clone()),
            ("--ranks-per-node", self.ranks_per_node.map(|ranks| ranks.to_string())),
        ];
        options
            .into_iter()
            .filter_map(|(name, value)| Some(format!("{name} {} ", text::plain(&text::command(&[value?])))))
            .collect()
    }

    fn stretch(&self) -> Result<Option<Stretch>> {
        let stretch = Stretch { from: self.from.unwrap_or(0), to: self.to.unwrap_or(u64::MAX) };
        if stretch.length() == 0 {
            bail!("--to must be later than --from");
        }
        Ok((stretch != Stretch::ALL).then_some(stretch))
    }

    /// With no path, the newest profile here. It is left for the exit to free, which is quicker by seconds.
    pub fn open(&self, paths: &[PathBuf], events: load::Events) -> Result<ManuallyDrop<Profile>> {
        let paths = if paths.is_empty() { &[load::newest()?] } else { paths };
        super::output::protect(paths.iter().chain(&self.executable));
        let request = load::Request { executable: self.executable.clone(), stretch: self.stretch()?, events };
        Ok(ManuallyDrop::new(super::output::with_progress("reading", || load::open_any(paths, &request))?))
    }
}

/// Splits `[PROFILE]… NAME…`. A first word that is a known name is no path, unless it is a profile
/// and enough names follow it. Later words are paths if they are files.
pub fn split_profile(
    words: &[PathBuf],
    is_name: impl Fn(&str) -> bool,
    names_needed: usize,
) -> (&[PathBuf], Vec<String>) {
    let is_path = |&(at, word): &(usize, &PathBuf)| match word.to_str().is_some_and(&is_name) {
        true => at == 0 && words.len() > names_needed && load::is_profile(word),
        false => at == 0 || word.is_file(),
    };
    let (paths, names) = words.split_at(words.iter().enumerate().take_while(is_path).count());
    (paths, names.iter().map(|word| word.to_string_lossy().into_owned()).collect())
}

/// With no view named, all are shown.
pub fn events_for(views: &[&View]) -> load::Events {
    let are_of_totals = !views.is_empty() && views.iter().all(|view| view.is_of_totals);
    if are_of_totals { load::Events::None } else { load::Events::ForReport }
}

/// Figures from damaged data must never pass for sound, whichever table is asked for.
pub fn warn_of_damage(scope: &Scope) {
    health::unsound(scope).into_iter().for_each(crate::say);
}
