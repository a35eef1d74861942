//! The work and the span of a rank's OpenMP tasks, and the time that they would take on other numbers of cores.
//!
//! - `graph`: what must come before what.

pub mod graph;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use itertools::Itertools;

use super::Scope;
use super::trace::replay::Fit;
use crate::base::Result;
use crate::base::error::refuse;
use crate::model::timeline::Lane;
use crate::model::{JobId, Rank};
use graph::Graph;

pub struct Tasks {
    pub graph: Graph,
    /// By node.
    successors: Vec<Vec<usize>>,
    pub count: u64,
    /// Both have what the threads did between making the tasks too.
    pub work: u64,
    pub span: u64,
    /// The time by the clock in which there were tasks.
    pub wall: u64,
    /// The nodes of the longest chain, in order.
    pub chain: Vec<usize>,
}

/// Strands that overlap in time make one stage. Each stage starts once the last is done, which is put into the graph.
/// Returns the time of all.
fn join_stages(graph: &mut Graph) -> u64 {
    let has_tasks =
        graph.tasks.iter().filter(|task| task.has_run).map(|task| task.strand).sorted_unstable().dedup();
    let mut ends = vec![None; graph.tasks.len()];
    let mut stage: Option<(u64, usize)> = None;
    let mut start = None;
    let mut wall = 0;
    for strand in has_tasks.collect_vec() {
        let (begin, end) = (graph.tasks[strand].begin, graph.tasks[strand].end);
        let (reached, last_node) = match stage {
            Some((reached, node)) if begin < reached => (reached, node),
            _ => {
                start = stage.map(|(_, node)| node);
                (begin, graph.add_node(strand))
            }
        };
        wall += end.saturating_sub(reached);
        stage = Some((reached.max(end), last_node));
        ends[strand] = Some(last_node);
        graph.edges.extend(start.map(|start| (start, graph.tasks[strand].first)));
    }
    for task in &graph.tasks {
        graph.edges.extend(ends[task.strand].map(|end| (task.last, end)));
    }
    // A group with no task in it is only a thread's own work.
    for node in graph.nodes.iter_mut().filter(|node| ends[graph.tasks[node.task].strand].is_none()) {
        node.time = 0;
    }
    wall
}

impl Tasks {
    fn of(lanes: &[&Lane]) -> Option<Tasks> {
        let mut graph = graph::of_lanes(lanes);
        let count =
            Some(graph.tasks.iter().filter(|task| task.has_run).count() as u64).filter(|&count| count > 0)?;
        let wall = join_stages(&mut graph);
        let mut successors = vec![Vec::new(); graph.nodes.len()];
        for &(from, to) in &graph.edges {
            successors[from].push(to);
        }
        let work = graph.nodes.iter().map(|node| node.time).sum();
        let mut tasks = Tasks { graph, successors, count, work, span: 0, wall, chain: Vec::new() };
        let schedule = tasks.schedule(usize::MAX);
        tasks.span = schedule.end;
        tasks.chain = std::iter::successors(schedule.last, |&node| schedule.released_by[node]).collect();
        tasks.chain.reverse();
        Some(tasks)
    }

    /// List scheduling: no core idles while a node is ready, and the oldest task goes first.
    fn schedule(&self, cores: usize) -> Schedule {
        let nodes = &self.graph.nodes;
        let mut missing = vec![0u32; nodes.len()];
        for &(_, to) in &self.graph.edges {
            missing[to] += 1;
        }
        let as_ready = |node: usize| Reverse((nodes[node].time > 0, nodes[node].task, node));
        let mut ready: BinaryHeap<_> = missing.iter().positions(|&count| count == 0).map(as_ready).collect();
        let mut running = BinaryHeap::new();
        let mut schedule = Schedule { end: 0, last: None, released_by: vec![None; nodes.len()] };
        loop {
            while running.len() < cores
                && let Some(Reverse((_, _, node))) = ready.pop()
            {
                running.push(Reverse((schedule.end + nodes[node].time, node)));
            }
            let Some(Reverse((now, node))) = running.pop() else { return schedule };
            schedule.end = now;
            schedule.last = Some(node);
            for &next in &self.successors[node] {
                missing[next] -= 1;
                if missing[next] == 0 {
                    schedule.released_by[next] = Some(node);
                    ready.push(as_ready(next));
                }
            }
        }
    }

    pub fn parallelism(&self) -> Option<f64> {
        super::spread::ratio(self.work, self.span)
    }
}

struct Schedule {
    end: u64,
    last: Option<usize>,
    /// By node, the last of those that it had to wait for.
    released_by: Vec<Option<usize>>,
}

/// By rank.
struct OfJob(Vec<Option<Arc<Tasks>>>);

fn of_job(scope: &Scope, number: JobId) -> Arc<OfJob> {
    scope.cached_for_job(number, || {
        let job = scope.profile.job(number);
        let lanes = job.timeline.lanes.iter().filter(|lane| lane.is_main || !lane.task_events.is_empty());
        let by_rank = lanes.into_group_map_by(|lane| lane.rank);
        OfJob(job.ranks.iter().map(|rank| Tasks::of(by_rank.get(&rank.number)?).map(Arc::new)).collect())
    })
}

/// Of the chosen ranks that have any.
pub fn tasks<'a>(scope: &Scope<'a>) -> Result<Vec<(&'a Rank, Arc<Tasks>)>> {
    if scope.jobs().any(|(job, _)| scope.lanes(job).any(|lane| lane.has_too_many_tasks)) {
        refuse!(
            "the trace has more tasks than can be held; choose a stretch with --from and --to, or trace fewer ranks"
        );
    }
    let traced = scope.each_rank().filter(|rank| scope.profile.job(rank.job).timeline.traced);
    Ok(traced
        .filter_map(|rank| Some((rank, of_job(scope, rank.job).0[rank.number as usize].clone()?)))
        .collect())
}

/// What makes the span less sure than it looks, if anything does.
pub fn caveat(scope: &Scope) -> Option<&'static str> {
    let has_loop = |Tasks { graph, chain, .. }: &Tasks| {
        chain.iter().any(|&node| graph.tasks[graph.nodes[node].task].is_of_loop)
    };
    tasks(scope).ok()?.iter().any(|(_, tasks)| has_loop(tasks)).then_some(
        "the longest chain has a taskloop; unless that has a grainsize or num_tasks, more threads would cut it finer and end sooner",
    )
}

pub const NONE_TRACED: &str = "no OpenMP tasks were traced; they need \"rankscope run --trace\"";

pub struct OnCores {
    pub cores: u32,
    pub fit: Fit,
    pub predicted: u64,
    pub in_tasks: u64,
}

/// Only the time with tasks changes. A job takes as long as its busiest rank computes, and then as long again in MPI as
/// the busiest did.
pub fn on_cores(scope: &Scope, cores: &[u32]) -> Result<Vec<OnCores>> {
    let (number, _) = scope.only_job()?;
    if tasks(scope)?.is_empty() {
        refuse!("{NONE_TRACED}");
    }
    let all = of_job(scope, number);
    let measured = |rank: &Rank| {
        rank.mpi().map(|mpi| mpi.measured).or(rank.run.as_ref().map(|run| run.elapsed)).unwrap_or(0)
    };
    let computed = |rank: &Rank| rank.mpi().map_or(measured(rank), |mpi| mpi.outside());
    let longest = |time: &dyn Fn(&Rank) -> u64| scope.each_rank().map(time).max().unwrap_or(0);
    let in_mpi = longest(&measured) - longest(&computed);
    // The run time, and the part of that with tasks.
    let on = |cores: Option<u32>| {
        let of_rank = |rank: &Rank| {
            let Some(tasks) = &all.0[rank.number as usize] else { return (in_mpi + computed(rank), 0) };
            let time = tasks.schedule(cores.map_or(tasks.graph.threads, |cores| cores as usize)).end;
            ((in_mpi + computed(rank) + time).saturating_sub(tasks.wall).max(time), time)
        };
        scope.each_rank().map(of_rank).max().unwrap_or_default()
    };
    let fit = Fit { measured: longest(&measured), unchanged: on(None).0 };
    let predict = |&cores: &u32| {
        let (predicted, in_tasks) = on(Some(cores));
        OnCores { cores, fit, predicted, in_tasks }
    };
    Ok(cores.iter().map(predict).collect())
}

#[cfg(test)]
mod tests {
    use rankscope_format::events::TaskEvent::{self, *};
    use rankscope_format::events::TaskWait::*;

    use super::*;
    use crate::model::StackId;

    fn make(key: u32) -> TaskEvent<StackId> {
        Make { site: StackId::at(0), key, is_loop: false, holds_maker: false, is_final: false }
    }

    /// One thread, whose events each come so long after the last. Returns the work, the span and the time on two cores.
    fn figures(events: &[(u64, TaskEvent<StackId>)]) -> [u64; 3] {
        let timed = events.iter().scan(0, |now, &(after, event)| {
            *now += after;
            Some((*now, event))
        });
        let tasks = Tasks::of(&[&Lane { task_events: timed.collect(), ..Lane::default() }]).unwrap();
        [tasks.work, tasks.span, tasks.schedule(2).end]
    }

    fn run(key: u32, time: u64) -> [(u64, TaskEvent<StackId>); 2] {
        [(0, Enter(key)), (time, Finish)]
    }

    #[test]
    fn readers_run_together_between_two_writers() {
        let uses = [true, false, false, false, true];
        let made =
            (1..).zip(uses).flat_map(|(key, writes)| [(0, make(key)), (0, Depend { address: 8, writes })]);
        let events =
            made.chain([(0, Wait(Barrier))]).chain((1..=5).flat_map(|key| run(key, 10))).collect_vec();
        assert_eq!(figures(&events), [50, 30, 40]);
    }

    #[test]
    fn a_taskwait_waits_for_children_and_a_group_for_all_below() {
        let with = |begin: &[(u64, TaskEvent<StackId>)], wait| {
            let child = [(0, make(1)), (0, Wait(wait)), (0, Enter(1)), (0, make(2)), (10, Finish)];
            figures(&[begin, &child, &run(2, 100), &[(0, Resume), (50, Wait(Barrier))]].concat())[1]
        };
        assert_eq!([with(&[], Children), with(&[(0, BeginGroup)], Group)], [100, 150]);
    }

    #[test]
    fn what_a_barrier_parts_runs_in_turn_and_the_time_between_is_left_out() {
        let stage = |gap| {
            [&[(gap, make(1)), (0, make(2)), (0, Wait(Barrier))][..], &run(1, 10), &run(2, 30)].concat()
        };
        assert_eq!(figures(&[stage(0), stage(1000)].concat()), [80, 60, 60]);
    }

    #[test]
    fn the_turns_of_a_loop_run_together_and_hold_their_maker() {
        let whole = Make { site: StackId::at(0), key: 1, is_loop: true, holds_maker: true, is_final: false };
        let turns = [run(1, 10), run(1, 10), run(1, 10)].concat();
        let events =
            [&[(0, whole), (0, Wait(InRuntime))][..], &turns, &[(0, Resume), (5, Wait(Barrier))]].concat();
        assert_eq!(figures(&events), [35, 15, 25]);
    }

    #[test]
    fn the_time_in_which_tracing_was_off_is_no_work() {
        let stage = |start: u64| [(start, make(1)), (start, Enter(1)), (start + 10, Finish)];
        let lane =
            Lane { task_events: [stage(0), stage(1000)].concat(), resumed: vec![1000], ..Lane::default() };
        let tasks = Tasks::of(&[&lane]).unwrap();
        assert_eq!([tasks.work, tasks.span], [20, 20]);
    }

    #[test]
    fn a_wait_that_writes_leaves_no_readers_for_the_next() {
        let [reads, writes] = [false, true].map(|writes| Depend { address: 8, writes });
        let turn = [make(1), reads, Wait(Dependences), writes, Enter(1), Finish, Resume];
        let task_events = (0..7000).zip(turn.into_iter().cycle()).collect();
        let graph = graph::of_lanes(&[&Lane { task_events, ..Lane::default() }]);
        assert!(graph.edges.len() < 10_000, "{}", graph.edges.len());
    }

    #[test]
    fn a_rank_with_no_tasks_gets_no_quicker_on_more_cores() {
        let mut run = crate::builder::Builder::mpi(2);
        run.compute(0, "main", 300);
        run.compute(1, "main", 400);
        run.collective("main>MPI_Barrier", 0);
        let mut profile = run.traced().finish();
        let runs =
            (1..=4).flat_map(|key| [(100 * u64::from(key - 1), Enter(key)), (100 * u64::from(key), Finish)]);
        profile.jobs[0].timeline.lanes[1].task_events =
            (1..=4).map(|key| (0, make(key))).chain(runs).collect();
        let scope = Scope::new(&profile, Default::default()).unwrap();
        let predicted = on_cores(&scope, &[1, 4]).unwrap().iter().map(|one| one.predicted).collect_vec();
        assert_eq!(predicted, [400, 300]);
    }

    #[test]
    fn an_untied_task_that_is_put_aside_goes_on_later() {
        let events =
            [(0, make(1)), (0, Wait(Barrier)), (0, Enter(1)), (10, Enter(0)), (99, Enter(1)), (10, Finish)];
        assert_eq!(figures(&events), [20, 20, 20]);
    }
}
