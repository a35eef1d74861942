//! One rank's tasks as a graph. Its nodes are the pieces of work between the points where a task makes or waits for another.
//!
//! What a thread does outside tasks is in the graph from its first task to the barrier after that, and is called a strand.

use std::collections::VecDeque;

use itertools::Itertools;
use rankscope_format::events::{TaskEvent, TaskWait};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::StackId;
use crate::model::timeline::Lane;

#[derive(Clone, Copy)]
pub struct Node {
    pub time: u64,
    /// An index into the tasks.
    pub task: usize,
}

#[derive(Default)]
pub struct Task {
    /// A strand has none.
    pub site: Option<StackId>,
    pub has_run: bool,
    pub is_of_loop: bool,
    is_final: bool,
    /// The strand that it comes from.
    pub strand: usize,
    /// When a strand began, and when the last of its tasks ended.
    pub begin: u64,
    pub end: u64,
    pub first: usize,
    /// The node that it is in, and one of no time that follows its last.
    present: usize,
    pub last: usize,
    is_waiting: bool,
    children: Vec<usize>,
    /// Its last child, while that has no key.
    unnamed: Option<usize>,
    /// The nodes that end the groups which it is in, innermost last. The first may be its maker's.
    groups: Vec<usize>,
    own_groups: usize,
    accesses: FxHashMap<u64, Access>,
}

/// The children of one task that have last used an address.
#[derive(Default)]
struct Access {
    writer: Option<usize>,
    readers: Vec<usize>,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub edges: Vec<(usize, usize)>,
    pub tasks: Vec<Task>,
    pub threads: usize,
}

#[derive(Default)]
struct Thread {
    strand: Option<usize>,
    /// The tasks that it is in, innermost last, each with its key.
    stack: Vec<(u32, Option<usize>)>,
    /// The child that dependences are of. With none they are of a wait.
    last_made: Option<usize>,
    since: u64,
}

#[derive(Default)]
struct Builder {
    graph: Graph,
    /// By key, the tasks that no thread is in, and the latest loop.
    waiting: FxHashMap<u32, VecDeque<usize>>,
    loops: FxHashMap<u32, usize>,
    workers: FxHashSet<usize>,
}

impl Thread {
    fn task(&self) -> Option<usize> {
        self.stack.last().map_or(self.strand, |&(_, task)| task)
    }
}

impl Graph {
    pub fn add_node(&mut self, task: usize) -> usize {
        self.nodes.push(Node { time: 0, task });
        self.nodes.len() - 1
    }

    fn add_task(&mut self, site: Option<StackId>, strand: Option<usize>, now: u64) -> usize {
        let index = self.tasks.len();
        let [first, last] = [(); 2].map(|()| self.add_node(index));
        let strand = strand.unwrap_or(index);
        self.tasks.push(Task {
            site,
            strand,
            begin: now,
            end: now,
            first,
            present: first,
            last,
            ..Task::default()
        });
        index
    }

    /// What the task does from now on comes after these nodes.
    fn go_on(&mut self, task: usize, after: impl IntoIterator<Item = usize>) {
        let next = self.add_node(task);
        let before = std::mem::replace(&mut self.tasks[task].present, next);
        self.edges.extend(after.into_iter().chain([before]).map(|node| (node, next)));
    }

    fn make(&mut self, maker: usize, site: StackId, holds_maker: bool, now: u64) -> usize {
        let child = self.add_task(Some(site), Some(self.tasks[maker].strand), now);
        let Task { first, last, .. } = self.tasks[child];
        self.edges.push((self.tasks[maker].present, first));
        if let Some(&group) = self.tasks[maker].groups.last() {
            self.edges.push((last, group));
            self.tasks[child].groups.push(group);
        }
        self.tasks[maker].children.push(last);
        self.go_on(maker, holds_maker.then_some(last));
        child
    }

    /// With no child, the maker itself waits.
    fn depend(&mut self, maker: usize, child: Option<usize>, address: u64, writes: bool) {
        let access = self.tasks[maker].accesses.entry(address).or_default();
        let readers = access.readers.iter().filter(|_| writes);
        let earlier =
            access.writer.iter().chain(readers).copied().filter(|&task| Some(task) != child).collect_vec();
        if writes {
            // After a wait, all later children follow the maker, and need no other edge.
            *access = Access { writer: child, readers: Vec::new() };
        } else {
            access.readers.extend(child);
        }
        let node = child.map_or(self.tasks[maker].present, |child| self.tasks[child].first);
        self.edges.extend(earlier.into_iter().map(|task| (self.tasks[task].last, node)));
    }

    fn wait(&mut self, task: usize, wait: TaskWait) {
        let own = &mut self.tasks[task];
        own.is_waiting = true;
        let awaited = match wait {
            TaskWait::Children => std::mem::take(&mut own.children),
            TaskWait::Group if own.own_groups > 0 => {
                own.own_groups -= 1;
                Vec::from_iter(own.groups.pop())
            }
            TaskWait::InRuntime => return,
            _ => Vec::new(),
        };
        self.go_on(task, awaited);
    }

    /// Each task's end follows whatever it has got to, even if the trace stops there.
    fn close(&mut self) {
        for task in &mut self.tasks {
            self.edges.push((task.present, task.last));
            task.children = Vec::new();
            task.accesses = FxHashMap::default();
        }
    }
}

impl Builder {
    /// A thread that is in no task begins a strand.
    fn maker(&mut self, thread: &mut Thread, now: u64) -> Option<usize> {
        if thread.stack.is_empty() && thread.strand.is_none() {
            thread.strand = Some(self.graph.add_task(None, None, now));
        }
        thread.task()
    }

    fn enter(&mut self, thread: &mut Thread, key: u32, now: u64) {
        let outer = thread.stack.len().checked_sub(2).map_or(0, |below| thread.stack[below].0);
        // An untied task may be put aside, and be taken up by any thread.
        if key == 0
            || key == outer
                && self.waiting.get(&key).is_none_or(VecDeque::is_empty)
                && !self.loops.contains_key(&key)
        {
            if let Some((key, Some(task))) = thread.stack.pop() {
                self.waiting.entry(key).or_default().push_front(task);
            }
            return;
        }
        let turn_of_loop = |graph: &mut Graph, &whole: &usize| {
            let turn = graph.add_task(graph.tasks[whole].site, Some(graph.tasks[whole].strand), now);
            graph.edges.extend([
                (graph.tasks[whole].first, graph.tasks[turn].first),
                (graph.tasks[turn].last, graph.tasks[whole].last),
            ]);
            graph.tasks[turn].is_of_loop = true;
            graph.tasks[turn].is_final = graph.tasks[whole].is_final;
            turn
        };
        let queue = self.waiting.get_mut(&key);
        let task = queue
            .and_then(VecDeque::pop_front)
            .or_else(|| Some(turn_of_loop(&mut self.graph, self.loops.get(&key)?)));
        if self.waiting.get(&key).is_some_and(VecDeque::is_empty) {
            self.waiting.remove(&key);
        }
        if let Some(task) = task {
            self.graph.tasks[task].has_run = true;
        }
        thread.stack.push((key, task));
    }

    fn account(&mut self, thread: &mut Thread, now: u64) {
        let since = std::mem::replace(&mut thread.since, now);
        let Some(task) = thread.task().filter(|&task| !self.graph.tasks[task].is_waiting) else { return };
        let Task { present, strand, .. } = self.graph.tasks[task];
        self.graph.nodes[present].time += now.saturating_sub(since);
        self.graph.tasks[strand].end = self.graph.tasks[strand].end.max(now);
    }

    fn take(
        &mut self,
        number: usize,
        thread: &mut Thread,
        now: u64,
        event: TaskEvent<StackId>,
    ) -> Option<()> {
        self.account(thread, now);
        match event {
            TaskEvent::Make { site, key, is_loop, holds_maker, is_final } => {
                thread.last_made = None;
                let maker = self.maker(thread, now)?;
                let is_included = self.graph.tasks[maker].is_final;
                let child = self.graph.make(maker, site, holds_maker || is_included, now);
                self.graph.tasks[child].is_final = is_final || is_included;
                thread.last_made = Some(child);
                if is_loop {
                    self.loops.insert(key, child);
                } else if key == 0 {
                    self.graph.tasks[maker].unnamed = Some(child);
                } else {
                    self.waiting.entry(key).or_default().push_back(child);
                }
            }
            TaskEvent::Depend { address, writes } => {
                self.graph.depend(thread.task()?, thread.last_made, address, writes)
            }
            TaskEvent::Enter(key) => {
                self.workers.insert(number);
                self.enter(thread, key, now);
            }
            TaskEvent::Name(key) => {
                let child = self.graph.tasks[thread.task()?].unnamed.take()?;
                self.waiting.entry(key).or_default().push_back(child);
            }
            TaskEvent::Finish => drop(thread.stack.pop()),
            TaskEvent::BeginGroup => {
                let task = self.maker(thread, now)?;
                let end = self.graph.add_node(task);
                self.graph.tasks[task].groups.push(end);
                self.graph.tasks[task].own_groups += 1;
            }
            TaskEvent::Wait(TaskWait::Barrier) if thread.stack.is_empty() => thread.strand = None,
            TaskEvent::Wait(wait) => {
                thread.last_made = None;
                self.graph.wait(thread.task()?, wait);
            }
            TaskEvent::Resume => self.graph.tasks[thread.task()?].is_waiting = false,
        }
        Some(())
    }
}

/// `lanes` are those of one rank. An event of a task whose making is not in the trace counts for nothing.
pub fn of_lanes(lanes: &[&Lane]) -> Graph {
    let by_lane = lanes
        .iter()
        .enumerate()
        .map(|(number, lane)| lane.task_events.iter().map(move |&(at, event)| (at, number, event)));
    let events = by_lane.kmerge_by(|one, other| one.0 < other.0);
    let mut threads = lanes.iter().map(|_| Thread::default()).collect_vec();
    let mut builder = Builder::default();
    let mut resumptions = lanes.iter().flat_map(|lane| &lane.resumed).peekable();
    for (at, number, event) in events {
        // What the threads did while tracing was off is not known.
        while resumptions.next_if(|&&resumed| resumed <= at).is_some() {
            threads.fill_with(Thread::default);
            builder.waiting.clear();
        }
        builder.take(number, &mut threads[number], at, event);
    }
    builder.graph.close();
    Graph { threads: builder.workers.len(), ..builder.graph }
}
