//! The call tree.

use rankscope_analyzer::calls::{self, Direction, Tree};
use rankscope_analyzer::{Scope, report};
use ratatui::Frame;
use ratatui::layout::Rect;

use super::Screen;
use crate::command::Command;
use crate::cursor::Cursor;
use crate::table;

/// The hot path goes on while one callee has at least this much of its caller's time.
const HOT: f64 = 0.5;

pub struct Calls<'a> {
    scope: &'a Scope<'a>,
    tree: Tree<'a>,
    open: Vec<bool>,
    /// The nodes in view, with their depths.
    rows: Vec<(usize, usize)>,
    cursor: Cursor,
}

impl<'a> Calls<'a> {
    pub fn new(scope: &'a Scope<'a>) -> Calls<'a> {
        let tree = calls::tree(scope, Direction::TopDown);
        let mut calls = Calls {
            scope,
            open: vec![false; tree.nodes.len()],
            tree,
            rows: Vec::new(),
            cursor: Cursor::default(),
        };
        if let Some(&root) = calls.tree.roots.first() {
            calls.open[root] = true;
            calls.choose(root);
        }
        calls
    }

    fn choose(&mut self, node: usize) {
        self.rows = self.tree.walk(|node| self.open[node]).collect();
        self.cursor.row = self.rows.iter().position(|&(shown, _)| shown == node).unwrap_or(0);
    }

    fn open_hot_path(&mut self, mut node: usize) -> usize {
        let time = |node: usize| self.tree.nodes[node].total.sum as f64;
        loop {
            self.open[node] = true;
            match self.tree.nodes[node].children.first() {
                Some(&child) if time(child) >= HOT * time(node) => node = child,
                _ => return node,
            }
        }
    }
}

impl Screen for Calls<'_> {
    fn title(&self) -> &'static str {
        "Call tree"
    }

    fn keys(&self) -> &'static [(&'static str, &'static str)] {
        &[("↑↓", "move"), ("→", "expand"), ("←", "collapse"), ("*", "hot path")]
    }

    fn apply(&mut self, command: Command) {
        let Some(&(mut node, _)) = self.rows.get(self.cursor.row) else { return };
        let (parent, child) = (self.tree.nodes[node].parent, self.tree.nodes[node].children.first().copied());
        let is_open = self.open[node] && child.is_some();
        match command {
            Command::Right if is_open => node = child.unwrap_or(node),
            Command::Left if !is_open => node = parent.unwrap_or(node),
            Command::Right | Command::Left | Command::Enter => self.open[node] = !is_open,
            Command::HotPath => node = self.open_hot_path(node),
            _ => return self.cursor.apply(command, self.rows.len()),
        }
        self.choose(node);
    }

    fn draw(&self, frame: &mut Frame, area: Rect) {
        if self.rows.is_empty() {
            return frame
                .render_widget(" There are no samples. Run for longer, or with a higher --rate.", area);
        }
        let window = self.cursor.window(self.rows.len(), usize::from(area.height).saturating_sub(1));
        let chosen = self.cursor.row.checked_sub(window.start);
        let marker = |node: usize| match (self.tree.nodes[node].children.is_empty(), self.open[node]) {
            (true, _) => "  ",
            (_, true) => "▾ ",
            (_, false) => "▸ ",
        };
        let grid = report::calls::tree(self.scope, &self.tree, self.rows[window].iter().copied(), marker);
        table::draw(frame, area, grid, chosen, "function", &["mean", "min", "slowest", "max"]);
    }
}
