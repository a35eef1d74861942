//! The top-down tree as a flame graph, with its roots at the top.

use std::cell::RefCell;

use rankscope_analyzer::Scope;
use rankscope_analyzer::analysis::calls::Tree;
use rankscope_analyzer::base::text;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::text::Span;

use super::calls::next_match;
use super::{Action, top};
use crate::command::Command;
use crate::style;

#[derive(Default)]
pub struct Flame {
    chosen: Option<usize>,
    /// The node that fills the width.
    root: Option<usize>,
    /// Each node in view, as last drawn.
    boxes: RefCell<Vec<(Rect, usize)>>,
}

impl Flame {
    pub fn node(&self, tree: &Tree) -> Option<usize> {
        self.chosen.or(tree.roots.first().copied())
    }

    /// The node that fills the width and all below it, in reading order and with their depths.
    pub fn nodes(&self, tree: &Tree) -> impl Iterator<Item = (usize, usize)> {
        let mut from_root =
            tree.walk(|_| true).skip_while(|&(node, _)| self.root.is_some_and(|root| root != node));
        let first = from_root.next();
        let root_depth = first.filter(|_| self.root.is_some()).map(|(_, depth)| depth);
        first.into_iter().chain(from_root.take_while(move |&(_, depth)| Some(depth) > root_depth))
    }

    pub fn apply(&mut self, command: &Command, tree: &Tree, scope: &Scope) -> Option<Action> {
        let node = self.node(tree)?;
        let parent = tree.nodes[node].parent;
        let children = &tree.nodes[node].children;
        let siblings = parent.map_or(&tree.roots, |parent| &tree.nodes[parent].children);
        let place = siblings.iter().position(|&sibling| sibling == node)?;
        match *command {
            Command::Up => self.chosen = Some(parent?),
            Command::Down => self.chosen = Some(*children.first()?),
            Command::Left => self.chosen = Some(siblings[place.checked_sub(1)?]),
            Command::Right => self.chosen = Some(*siblings.get(place + 1)?),
            Command::Click(column, line) => {
                self.chosen =
                    Some(self.boxes.borrow().iter().find(|(area, _)| area.contains((column, line).into()))?.1)
            }
            Command::ZoomIn => self.root = Some(node),
            Command::ZoomOut => self.root = None,
            Command::Search(ref wanted) => match next_match(tree, scope, node, wanted) {
                None => return Some(Action::NotFound),
                found => self.chosen = found,
            },
            _ => {}
        }
        self.root = self.root.filter(|&root| {
            std::iter::successors(self.node(tree), |&node| tree.nodes[node].parent).any(|above| above == root)
        });
        None
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect, tree: &Tree, scope: &Scope) {
        let (Some(chosen), [caption, area], code) = (self.node(tree), top(area, 1), scope.code()) else {
            return;
        };
        let name = code.name(tree.nodes[chosen].function);
        let time = tree.nodes[chosen].total.sum;
        let figures =
            format!("{}, {}", text::percent(time as f64 / tree.sampled.max(1) as f64), scope.weight(time));
        frame.render_widget(
            Line::from(format!(
                " {figures}  {}",
                text::shorten(name, usize::from(area.width).saturating_sub(figures.len() + 4))
            )),
            caption,
        );
        let scale = f64::from(area.width)
            / self.root.map_or(tree.sampled, |root| tree.nodes[root].total.sum).max(1) as f64;
        let boxes = tree.boxes(self.root, (0.5 / scale) as u64);
        let first = boxes
            .iter()
            .find(|flame| flame.node == chosen)
            .map_or(0, |flame| (flame.depth + 2).saturating_sub(area.height.into()));
        let mut drawn = Vec::new();
        for flame in
            boxes.iter().filter(|flame| (first..first + usize::from(area.height)).contains(&flame.depth))
        {
            let node = &tree.nodes[flame.node];
            let [left, right] = [flame.start, flame.start + node.total.sum]
                .map(|edge| ((edge as f64 * scale).round() as u16).min(area.width));
            let place = Rect::new(area.x + left, area.y + (flame.depth - first) as u16, right - left, 1);
            let room = usize::from(right - left).saturating_sub(1);
            let ink = match code.module_name(node.function) {
                "MPI" => style::MPI,
                "" => style::NOTHING,
                _ => style::COMPUTE,
            };
            let label = if room > 2 { text::shorten(code.name(node.function), room) } else { String::new() };
            let look =
                if flame.node == chosen { Style::new().bold().underlined() } else { ink.style().reversed() };
            frame.render_widget(
                Span::styled(
                    format!("▏{label}{}", " ".repeat(room.saturating_sub(text::width(&label)))),
                    look,
                ),
                place,
            );
            drawn.push((place, flame.node));
        }
        self.boxes.replace(drawn);
    }
}
