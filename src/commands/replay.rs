use std::path::PathBuf;

use anyhow::{Result, bail};
use itertools::Itertools;
use rankscope_analyzer::advice::mapping;
use rankscope_analyzer::analysis::tasks;
use rankscope_analyzer::analysis::trace::replay::contention::Wiring;
use rankscope_analyzer::analysis::trace::replay::frequencies::{self, Processor};
use rankscope_analyzer::analysis::trace::replay::{Fit, Machine, Prediction, Replayer, Transport};
use rankscope_analyzer::base::text;
use rankscope_analyzer::load::Events;
use rankscope_analyzer::network::Topology;
use rankscope_analyzer::output::Grid;
use rankscope_analyzer::{Scope, views};

use super::analysis::{self, Analysis};
use super::output::{self, TableFormat, with_progress};

/// To search for a better placement of more ranks would take longer than the replay.
const MOST_RANKS_PLACED: usize = 4096;
const MOST_ROWS: usize = 10;

/// Predict a traced run's time on another machine
///
/// What you leave out is as in the trace: its latency and bandwidth are estimated from its messages. With --topology,
/// --placement or --ranks-per-node, messages share the links on their routes.
#[derive(clap::Args)]
pub struct Replay {
    /// [default: the newest profile here]
    profile: Option<PathBuf>,
    /// A message's latency, such as 2us. A list gives a table
    #[arg(long, value_name = "TIME", value_parser = |text: &str| List::parse(text, text::parse_time))]
    latency: Option<List>,
    /// Such as 10GB/s, or in bits, 100Gb/s. A list gives a table
    #[arg(long, value_name = "RATE", value_parser = |text: &str| List::parse(text, text::parse_bandwidth))]
    bandwidth: Option<List>,
    /// A network with no latency and no limit to its bandwidth
    #[arg(long, conflicts_with_all = ["latency", "bandwidth", "thin"])]
    ideal: bool,
    /// Give the links between a fat tree's switches this many times less than the nodes below them could send
    #[arg(long, value_name = "FACTOR", value_parser = factor, requires = "topology")]
    thin: Option<f64>,
    /// Compute this many times as fast
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = factor)]
    cpu_speed: f64,
    /// Give every rank the mean rank's amount of computation
    #[arg(long)]
    balanced: bool,
    /// Send and receive each message in chunks, during the computation before and after it
    #[arg(long, conflicts_with_all = ["topology", "placement", "ranks_per_node"])]
    overlap: bool,
    /// Give each rank the lowest of these that does not lengthen the run, such as 1.2GHz,1.8GHz,2.4GHz
    #[arg(long, value_name = "LIST", value_parser = text::parse_frequency, value_delimiter = ',')]
    #[arg(conflicts_with_all = ["overlap", "balanced", "topology", "placement", "ranks_per_node"])]
    frequencies: Vec<f64>,
    /// The share of the computation that slows down with the frequency [default: 100%]
    #[arg(long, value_name = "SHARE", value_parser = part_of_whole, requires = "frequencies")]
    beta: Option<f64>,
    /// The share of the power that does not fall with the frequency [default: 20%]
    #[arg(long, value_name = "SHARE", value_parser = part_of_whole, requires = "frequencies")]
    static_share: Option<f64>,
    /// Run each rank's OpenMP tasks on this many cores. A list gives a table
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), value_delimiter = ',')]
    #[arg(conflicts_with_all = ["latency", "bandwidth", "ideal", "cpu_speed", "overlap", "balanced", "frequencies", "topology"])]
    cores: Vec<u32>,
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<TableFormat>,
    #[command(flatten)]
    analysis: Analysis,
}

#[derive(Clone)]
struct List(Vec<f64>);

impl List {
    /// `1,5GB/s` may be two values or one, so it is refused.
    fn parse(text: &str, parse: fn(&str) -> Result<f64, String>) -> Result<List, String> {
        let lacks_unit = |value: &str| value.trim().parse::<f64>().is_ok_and(|number| number != 0.0);
        if text.contains(',') && text.split(',').any(lacks_unit) {
            return Err("each value of a list needs its unit, and a fraction is written with a point".into());
        }
        text.split(',').map(parse).try_collect().map(List)
    }
}

fn part_of_whole(text: &str) -> Result<f64, &'static str> {
    let share = text.trim().parse().ok().or_else(|| text::parse_share(text).ok());
    share.filter(|share| (0.0..=1.0).contains(share)).ok_or("expected 0% to 100%, or 0 to 1")
}

fn factor(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .trim_end_matches(['x', '×'])
        .parse()
        .ok()
        .filter(|factor| (1e-3..=1e6).contains(factor))
        .ok_or("expected a factor from 0.001 to 1000000")
}

fn describe_fit(fit: Fit) -> String {
    let [measured, unchanged] = [fit.measured, fit.unchanged].map(text::time);
    format!("Measured   {measured}; with nothing changed, the model gives {unchanged}\n")
}

fn describe_prediction(predicted: u64, fit: Fit) -> String {
    const MOST_AS_A_SHARE: f64 = 10.0;
    let relative = match predicted as f64 / fit.measured.max(1) as f64 {
        ratio @ ..MOST_AS_A_SHARE => format!("{} of", text::percent(ratio)),
        ratio => format!("{} times", text::real(ratio)),
    };
    format!("Predicted  {}, which is {relative} that\n", text::time(predicted))
}

impl Replay {
    pub fn execute(self) -> Result<()> {
        let events = if self.cores.is_empty() { Events::Whole } else { Events::ForReport };
        let profile = self.analysis.open(self.profile.as_slice(), events)?;
        let scope = self.analysis.scope(&profile)?;
        analysis::warn_of_damage(&scope);
        if !self.cores.is_empty() {
            return self.on_cores(&scope);
        }
        let replayer = with_progress("replaying", || Replayer::new(&scope))?;
        replayer.fit.doubt().into_iter().for_each(crate::say);
        let machines = self.machines(replayer.real);
        if !self.frequencies.is_empty() {
            let [machine] = machines[..] else { bail!("--frequencies takes one latency and one bandwidth") };
            return self.at_frequencies(&replayer, machine);
        }
        let transport = self.transport(&scope)?;
        let predict =
            |&machine: &Machine| with_progress("replaying", || replayer.predict(machine, transport));
        let predictions: Vec<Prediction> = machines.iter().map(predict).try_collect()?;
        let omissions = predictions.iter().flat_map(|prediction| replayer.omissions(prediction, transport));
        omissions.unique().for_each(crate::say);
        if let Some(format) = self.format {
            return format.write(views::replay::predictions(&predictions), None);
        }
        let [prediction] = &predictions[..] else {
            let table = Grid::of(views::replay::predictions(&predictions), usize::MAX);
            return output::print(&format!("{}\n{table}", describe_fit(replayer.fit)));
        };
        let mut words = self.describe_network(prediction.machine) + &describe_fit(replayer.fit);
        words += &describe_prediction(prediction.predicted, replayer.fit);
        match transport {
            Transport::Alone => {}
            Transport::Overlapped => {
                let gain = replayer
                    .predict(prediction.machine, Transport::Alone)?
                    .predicted
                    .saturating_sub(prediction.predicted);
                words += &format!("Overlap    gains at most {}\n", text::time(gain));
            }
            Transport::Shared(wiring) => {
                words += &self.describe_links(&scope, &replayer, prediction, wiring)?
            }
        }
        output::print(&words)
    }

    fn machines(&self, real: Machine) -> Vec<Machine> {
        let network = if self.ideal { Machine::IDEAL } else { real };
        let or_else = |given: &Option<List>, usual: f64| given.clone().map_or(vec![usual], |list| list.0);
        let networks = or_else(&self.latency, network.latency)
            .into_iter()
            .cartesian_product(or_else(&self.bandwidth, network.bandwidth));
        networks
            .map(|(latency, bandwidth)| Machine {
                latency,
                bandwidth,
                speed: self.cpu_speed,
                balanced: self.balanced,
            })
            .collect()
    }

    fn transport<'a>(&self, scope: &'a Scope) -> Result<Transport<'a>> {
        let network =
            scope.network(scope.only_job()?.0).filter(|_| self.analysis.describes_network() && !self.ideal);
        let Some(network) = network else {
            return Ok(if self.overlap { Transport::Overlapped } else { Transport::Alone });
        };
        if self.thin.is_some() && !matches!(&network.topology, Topology::FatTree(levels) if levels.len() > 1)
        {
            bail!("--thin is for a fat tree with several switches, such as --topology fat-tree:16x8");
        }
        Ok(Transport::Shared(Wiring { network, thinning: self.thin.unwrap_or(1.0) }))
    }

    fn describe_network(&self, machine: Machine) -> String {
        let origin = |given: &Option<List>| {
            if given.is_some() || self.ideal { "" } else { " (estimated from the trace)" }
        };
        format!(
            "Latency    {}{}\nBandwidth  {}{}\n",
            text::mean_time(machine.latency),
            origin(&self.latency),
            views::replay::bandwidth(machine.bandwidth),
            origin(&self.bandwidth)
        )
    }

    fn describe_links(
        &self,
        scope: &Scope,
        replayer: &Replayer,
        prediction: &Prediction,
        wiring: Wiring,
    ) -> Result<String> {
        let mut words = String::new();
        let placed = Some(scope)
            .filter(|scope| scope.ranks.len() <= MOST_RANKS_PLACED)
            .and_then(|scope| mapping::map(scope).ok());
        if let Some(placed) = placed {
            let transport = Transport::Shared(Wiring { network: &placed.network, ..wiring });
            let time =
                with_progress("replaying", || replayer.predict(prediction.machine, transport))?.predicted;
            words += &match prediction.predicted.saturating_sub(time) {
                0 => "Placement  that of \"rankscope map\" would gain nothing\n".into(),
                gain => format!("Placement  that of \"rankscope map\" would gain {}\n", text::time(gain)),
            };
        }
        if prediction.links.is_empty() {
            return Ok(
                words + &format!("Links      none in {} holds a message up\n", wiring.network.topology)
            );
        }
        let links = views::replay::congested_links(prediction, wiring.network);
        let links = views::Table::from_rows(links.layout, links.rows.take(MOST_ROWS));
        Ok(format!("{words}\n{}", Grid::of(links, MOST_ROWS)))
    }

    fn at_frequencies(&self, replayer: &Replayer, machine: Machine) -> Result<()> {
        const USUAL_STATIC_SHARE: f64 = 0.2;
        let processor = Processor {
            frequencies: self.frequencies.clone(),
            beta: self.beta.unwrap_or(1.0),
            static_share: self.static_share.unwrap_or(USUAL_STATIC_SHARE),
        };
        let plan = with_progress("replaying", || frequencies::plan(replayer, machine, &processor));
        if let Some(format) = self.format {
            return format.write(views::replay::frequencies(&plan), None);
        }
        output::print(&format!(
            "{}{}Time lost  {}\nEnergy     {} less in the processors, by a model of their power\n\n{}",
            describe_fit(plan.fit),
            describe_prediction(plan.predicted, plan.fit),
            text::time(plan.predicted.saturating_sub(plan.before)),
            text::percent(plan.energy_saved),
            Grid::of(views::replay::ranks_by_frequency(&plan), usize::MAX)
        ))
    }

    fn on_cores(&self, scope: &Scope) -> Result<()> {
        let predictions = with_progress("replaying", || tasks::on_cores(scope, &self.cores))?;
        let fit = predictions[0].fit;
        fit.doubt().into_iter().for_each(crate::say);
        tasks::caveat(scope).into_iter().for_each(crate::say);
        let table = views::replay::on_cores(predictions);
        match self.format {
            Some(format) => format.write(table, None),
            None => output::print(&format!("{}\n{}", describe_fit(fit), Grid::of(table, usize::MAX))),
        }
    }
}
