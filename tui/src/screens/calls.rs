//! The call tree from either end, the flat profile and the flame graph.

use rankscope_analyzer::Scope;
use rankscope_analyzer::analysis::calls::{self, Direction, Share, Tree};
use rankscope_analyzer::model::{FunctionId, Source};
use rankscope_analyzer::output::Grid;
use rankscope_analyzer::views::{self, Table};
use ratatui::Frame;
use ratatui::layout::Rect;

use super::flame::Flame;
use super::listing::Listing;
use super::{Action, Keys, Screen, top};
use crate::command::Command;
use crate::cursor::{self, Cursor};
use crate::style;
use crate::table::{self, List};

const VIEWS: [&str; 4] = ["Top-down", "Bottom-up", "Flat", "Flame graph"];
const FLAT: usize = 2;
const FLAME: usize = 3;
/// The hot path goes on while one callee has at least this much of its caller's time.
const HOT: f64 = 0.5;

/// A tree, and how much of it is unfolded.
struct Outline<'a> {
    tree: Tree<'a>,
    open: Vec<bool>,
    /// The nodes in view, with their depths.
    rows: Vec<(usize, usize)>,
    cursor: Cursor,
}

impl<'a> Outline<'a> {
    fn new(scope: &Scope<'a>, direction: Direction) -> Outline<'a> {
        let tree = calls::tree(scope, direction);
        let mut outline = Outline {
            open: vec![false; tree.nodes.len()],
            tree,
            rows: Vec::new(),
            cursor: Cursor::default(),
        };
        if let Some(&root) = outline.tree.roots.first() {
            outline.open[root] = direction == Direction::TopDown;
            outline.choose(root);
        }
        outline
    }

    fn node(&self) -> Option<usize> {
        self.rows.get(self.cursor.row).map(|row| row.0)
    }

    /// Unfolds its callers too.
    fn choose(&mut self, node: usize) {
        for caller in
            std::iter::successors(self.tree.nodes[node].parent, |&node| self.tree.nodes[node].parent)
        {
            self.open[caller] = true;
        }
        self.rows = self.tree.walk(|node| self.open[node]).collect();
        self.cursor.row = self.rows.iter().position(|&(shown, _)| shown == node).unwrap_or(0);
    }

    fn hot_end(&self, node: usize) -> usize {
        let time = |node: usize| self.tree.nodes[node].total.sum as f64;
        let hot_child = |&node: &usize| {
            self.tree.nodes[node].children.first().copied().filter(|&child| time(child) >= HOT * time(node))
        };
        std::iter::successors(Some(node), hot_child).last().unwrap_or(node)
    }

    /// The end of the hot path from here. If that would unfold nothing, it is the end of the path from the hottest
    /// node in view that is still folded, below this one if there is such.
    fn next_to_unfold(&self, node: usize) -> usize {
        let nodes = &self.tree.nodes;
        let upwards = |node: usize| std::iter::successors(Some(node), |&node| nodes[node].parent);
        let is_folded = |node: usize| !self.open[node] && !nodes[node].children.is_empty();
        let end = self.hot_end(node);
        if upwards(end).any(is_folded) {
            return end;
        }
        let folded = self.rows.iter().map(|&(shown, _)| shown).filter(|&shown| is_folded(shown));
        let is_below = |shown: usize| upwards(shown).any(|above| above == node);
        let hottest = folded.rev().max_by_key(|&shown| (is_below(shown), nodes[shown].total.sum));
        hottest.map_or(end, |hottest| self.hot_end(hottest))
    }

    fn apply(&mut self, command: &Command, scope: &Scope) -> Option<Action> {
        let mut node = self.node()?;
        let parent = self.tree.nodes[node].parent;
        let child = self.tree.nodes[node].children.first().copied();
        let is_open = self.open[node] && child.is_some();
        match command {
            Command::Right if is_open => node = child?,
            Command::Left if !is_open => node = parent?,
            Command::Right | Command::Left => self.open[node] = !is_open,
            Command::HotPath => {
                node = self.next_to_unfold(node);
                self.open[node] = true;
            }
            Command::Search(wanted) => match next_match(&self.tree, scope, node, wanted) {
                Some(found) => node = found,
                None => return Some(Action::NotFound),
            },
            _ => {
                self.cursor.apply(command, self.rows.len());
                return None;
            }
        }
        self.choose(node);
        None
    }

    fn draw(&self, frame: &mut Frame, area: Rect, scope: &Scope<'a>) {
        let marker = |node: usize| match (self.tree.nodes[node].children.is_empty(), self.open[node]) {
            (true, _) => "  ",
            (_, true) => "▾ ",
            (_, false) => "▸ ",
        };
        table::draw_window(frame, area, &self.cursor, self.rows.len(), |window| {
            // Deep in the tree, the indent that every row in view has would only crowd out the names.
            let shared = self.rows[window.clone()].iter().map(|row| row.1).min().unwrap_or(0);
            let nodes = &self.rows[window];
            let table = views::trees::branches(
                scope,
                &self.tree,
                nodes.iter().map(|&(node, depth)| (node, depth - shared)),
            );
            let mut grid = Grid::new(&table.layout, &table.rows.collect::<Vec<_>>());
            for (line, &(node, _)) in grid.lines.iter_mut().zip(nodes) {
                let name = line.last_mut().expect("the function is the last column");
                name.insert_str(name.len() - name.trim_start().len(), marker(node));
            }
            grid
        });
    }
}

/// The next node in reading order, round the end, whose function's name holds the text.
pub(super) fn next_match(tree: &Tree, scope: &Scope, after: usize, wanted: &str) -> Option<usize> {
    let nodes = || tree.walk(|_| true).map(|(node, _)| node);
    nodes()
        .skip_while(|&node| node != after)
        .skip(1)
        .chain(nodes())
        .find(|&node| cursor::contains(scope.code().name(tree.nodes[node].function), wanted))
}

pub struct Calls<'a> {
    scope: Scope<'a>,
    outlines: [Outline<'a>; 2],
    flat: List<'a>,
    flame: Flame,
    lines: Vec<Share<'a, Source>>,
    view: usize,
    /// Source, and over that, assembly.
    listings: Vec<Listing<'a>>,
}

impl<'a> Calls<'a> {
    pub fn new(scope: Scope<'a>) -> Calls<'a> {
        Calls {
            outlines: [Direction::TopDown, Direction::BottomUp]
                .map(|direction| Outline::new(&scope, direction)),
            flat: List::new(views::functions::functions(&scope)),
            flame: Flame::default(),
            lines: calls::lines(&scope),
            view: 0,
            listings: Vec::new(),
            scope,
        }
    }

    /// The function that a command asks to see.
    fn opened(&self, command: &Command) -> Option<FunctionId> {
        match (self.outlines.get(self.view), self.view) {
            (Some(outline), _) => {
                Some(outline.tree.nodes[outline.node().filter(|_| outline.cursor.opens(command))?].function)
            }
            (_, FLAT) => {
                Some(self.flat.subject().filter(|_| self.flat.cursor.opens(command))?.place?.function)
            }
            _ => Some(
                self.outlines[0].tree.nodes
                    [self.flame.node(&self.outlines[0].tree).filter(|_| *command == Command::Enter)?]
                .function,
            ),
        }
    }
}

impl Screen for Calls<'_> {
    fn keys(&self) -> Keys {
        match (self.listings.len(), self.view) {
            (1, _) => &[("Enter", "assembly"), ("Esc", "back"), ("*", "hottest line"), ("/", "search")],
            (2.., _) => &[("Esc", "back"), ("*", "hottest line"), ("/", "search")],
            (_, FLAT) => &[("v", "view"), ("Enter", "source"), ("/", "search")],
            (_, FLAME) => &[("v", "view"), ("←↑↓→", "move"), ("+-", "zoom"), ("Enter", "source")],
            _ => &[("v", "view"), ("→", "unfold"), ("*", "hot path"), ("Enter", "source"), ("/", "search")],
        }
    }

    fn apply(&mut self, command: &Command) -> Option<Action> {
        let sampled = self.outlines[0].tree.sampled;
        let depth = self.listings.len();
        match (command, self.listings.last_mut()) {
            (Command::Back | Command::Left, Some(_)) => _ = self.listings.pop(),
            (Command::Enter, Some(source)) if depth == 1 => {
                let function = source.function;
                self.listings.push(Listing::new(
                    &self.scope,
                    function,
                    calls::assembly(&self.scope, function),
                    sampled,
                ));
            }
            (_, Some(listing)) => return listing.apply(command),
            (Command::Reveal(..), None) => {
                self.view = FLAT;
                self.flat.apply(command);
            }
            (Command::Back, None) => return Some(Action::Leave),
            (Command::View, None) => self.view = (self.view + 1) % VIEWS.len(),
            (&Command::Click(column, 2), None) => {
                self.view = style::choice_at(VIEWS, column).unwrap_or(self.view)
            }
            _ => match (self.opened(command), self.view) {
                (Some(function), _) => self.listings.push(Listing::new(
                    &self.scope,
                    function,
                    calls::source(&self.scope, &self.lines, function),
                    sampled,
                )),
                (None, FLAT) => return (!self.flat.apply(command)).then_some(Action::NotFound),
                (None, FLAME) => return self.flame.apply(command, &self.outlines[0].tree, &self.scope),
                (None, view) => return self.outlines[view].apply(command, &self.scope),
            },
        }
        None
    }

    fn draw(&self, frame: &mut Frame, area: Rect) {
        if let Some(listing) = self.listings.last() {
            return listing.draw(frame, area);
        }
        if self.flat.len() == 0 {
            return table::say(
                frame,
                area,
                "There are no samples. They come from \"rankscope run\"; for a very short program, raise --rate.",
            );
        }
        let [choices, rest] = top(area, 2);
        frame.render_widget(style::choices(VIEWS, self.view), choices);
        match self.view {
            FLAT => self.flat.draw(frame, rest, true),
            FLAME => self.flame.draw(frame, rest, &self.outlines[0].tree, &self.scope),
            view => self.outlines[view].draw(frame, rest, &self.scope),
        }
    }

    fn table(&self) -> Option<(&str, Table<'_>)> {
        if let Some(listing) = self.listings.last() {
            return Some((if self.listings.len() == 1 { "source" } else { "assembly" }, listing.table()?));
        }
        let outline = match self.view {
            FLAT => return Some(("functions", self.flat.table()?)),
            FLAME => {
                let tree = &self.outlines[0].tree;
                return Some(("tree", views::trees::branches(&self.scope, tree, self.flame.nodes(tree))));
            }
            view => &self.outlines[view],
        };
        let table = views::trees::branches(&self.scope, &outline.tree, outline.rows.iter().copied());
        Some((if self.view == 0 { "tree" } else { "bottom-up" }, table))
    }
}
