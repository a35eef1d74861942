use std::path::PathBuf;

use anyhow::Result;
use rankscope_analyzer::analysis::trace::replay::{self, Machine};
use rankscope_analyzer::base::text;
use rankscope_analyzer::load::Events;
use rankscope_analyzer::views;

use super::analysis::{self, Analysis};
use super::output::{self, TableFormat, with_progress};

/// Predict a traced run's time on another machine
///
/// What you leave out is as in the trace: its latency and bandwidth are estimated from its messages.
#[derive(clap::Args)]
pub struct Replay {
    /// [default: the newest profile here]
    profile: Option<PathBuf>,
    /// A message's latency, such as 2us
    #[arg(long, value_name = "TIME", value_parser = text::parse_time)]
    latency: Option<f64>,
    /// Such as 10GB/s, or in bits, 100Gb/s
    #[arg(long, value_name = "RATE", value_parser = text::parse_bandwidth)]
    bandwidth: Option<f64>,
    /// A network with no latency and no limit to its bandwidth
    #[arg(long, conflicts_with_all = ["latency", "bandwidth"])]
    ideal: bool,
    /// Compute this many times as fast
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = factor)]
    cpu_speed: f64,
    /// Give every rank the mean rank's amount of computation
    #[arg(long)]
    balanced: bool,
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<TableFormat>,
    #[command(flatten)]
    analysis: Analysis,
}

fn factor(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .trim_end_matches(['x', '×'])
        .parse()
        .ok()
        .filter(|factor| (1e-3..=1e6).contains(factor))
        .ok_or("expected a factor from 0.001 to 1000000")
}

impl Replay {
    pub fn execute(self) -> Result<()> {
        let profile = self.analysis.open(self.profile.as_slice(), Events::Whole)?;
        let scope = self.analysis.scope(&profile)?;
        analysis::warn_of_damage(&scope);
        let change = |real: Machine| {
            let network = if self.ideal { Machine::IDEAL } else { real };
            Machine {
                latency: self.latency.unwrap_or(network.latency),
                bandwidth: self.bandwidth.unwrap_or(network.bandwidth),
                speed: self.cpu_speed,
                balanced: self.balanced,
            }
        };
        let prediction = with_progress("replaying", || replay::replay(&scope, change))?;
        if let Some(doubt) = prediction.doubt() {
            crate::say(doubt);
        }
        if let Some(format) = self.format {
            return format.write(views::replay::prediction(prediction), None);
        }
        let machine = prediction.machine;
        let origin = |given: Option<f64>| {
            if given.is_some() || self.ideal { "" } else { " (estimated from the trace)" }
        };
        let bandwidth = if machine.bandwidth.is_finite() {
            format!("{} GB/s", text::real(machine.bandwidth / 1e9))
        } else {
            "unlimited".into()
        };
        output::print(&format!(
            "Latency    {}{}\nBandwidth  {bandwidth}{}\nMeasured   {}\nPredicted  {}, which is {} of that\n",
            text::mean_time(machine.latency),
            origin(self.latency),
            origin(self.bandwidth),
            text::time(prediction.measured),
            text::time(prediction.predicted),
            text::percent(prediction.predicted as f64 / prediction.measured.max(1) as f64),
        ))
    }
}
