//! A flame graph as SVG, in a file of its own or in a page. It is whole without its script, which adds zoom and search.

use std::fmt::Write as _;
use std::io::{self, Write};

use super::markup::escaped;
use crate::analysis::calls::{self, Direction, Flame, Tree};
use crate::analysis::{Scope, overview};
use crate::base::text;
use crate::views;

pub(super) const SCRIPT: &str = include_str!("flame.js");
pub(super) const STYLE: &str = include_str!("flame.css");

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const ROW: usize = 17;
/// The room for a file's title, and for the script's controls.
const TITLE: usize = 48;
const CONTROLS: usize = 34;
const CHARACTER: f64 = 7.3;
/// Narrower boxes cannot be seen.
const NARROWEST: f64 = 0.2;
const LONGEST_NAME_IN_A_PAGE: usize = 200;

/// Blue for MPI, grey for what is not code, and else a warm hue for each library.
fn colour(name: &str, module: &str) -> String {
    let (hue, saturation) = match module {
        "MPI" => (210, 70),
        "" => (0, 0),
        _ => (5 + crc32fast::hash(module.as_bytes()) % 50, 85),
    };
    format!("hsl({hue},{saturation}%,{}%)", 64 + crc32fast::hash(name.as_bytes()) % 14)
}

struct Graph<'a> {
    scope: &'a Scope<'a>,
    tree: Tree<'a>,
    boxes: Vec<Flame>,
    rows: usize,
}

impl<'a> Graph<'a> {
    fn new(scope: &'a Scope<'a>, most_boxes: usize) -> Graph<'a> {
        let tree = calls::tree(scope, Direction::TopDown);
        let mut least = (NARROWEST / (WIDTH - 2.0 * MARGIN) * tree.sampled as f64).ceil() as u64;
        let mut boxes = tree.boxes(None, least);
        while boxes.len() > most_boxes {
            least = least.saturating_mul(2).max(2);
            boxes = tree.boxes(None, least);
        }
        Graph { scope, rows: boxes.iter().map(|flame| flame.depth + 1).max().unwrap_or(0), tree, boxes }
    }

    /// `attributes` are more of those. `controls` is the top of the script's.
    fn opening(&self, height: usize, controls: usize, attributes: &str) -> String {
        let is_whole = self.boxes.len() == self.tree.nodes.iter().filter(|node| node.total.sum > 0).count();
        format!(
            r#"<svg {attributes}class="flame" viewBox="0 0 {WIDTH} {height}" font-family="monospace" font-size="12" data-total="{}" data-whole="{is_whole}" data-controls="{controls}">"#,
            self.tree.sampled
        )
    }

    /// `top_of` gives the top of the row at a depth.
    fn boxes(&self, longest_name: usize, top_of: impl Fn(usize) -> usize) -> String {
        let code = self.scope.code();
        let scale = (WIDTH - 2.0 * MARGIN) / self.tree.sampled.max(1) as f64;
        let mut svg = String::new();
        for &Flame { node, depth, start } in &self.boxes {
            let node = &self.tree.nodes[node];
            let name = text::clip(code.name(node.function), longest_name);
            let module = code.module_name(node.function);
            let weight = node.total.sum;
            let x = MARGIN + start as f64 * scale;
            let y = top_of(depth);
            let width = weight as f64 * scale;
            let share = text::percent(weight as f64 / self.tree.sampled as f64);
            let tip = format!("{name}: {}, {share} {module}", self.scope.weight(weight));
            let _ = write!(
                svg,
                r#"<g data-box="{depth} {start} {weight}"><title>{}</title><rect x="{x:.1}" y="{y}" width="{width:.1}" height="{}" rx="2" fill="{}"/>"#,
                escaped(tip.trim_end()),
                ROW - 1,
                colour(&name, module)
            );
            if let room @ 4.. = ((width - 6.0) / CHARACTER) as usize {
                let label = escaped(&text::shorten(&name, room));
                let _ = write!(svg, r#"<text x="{:.1}" y="{}">{label}</text>"#, x + 3.0, y + 12);
            }
            svg += "</g>\n";
        }
        svg
    }
}

/// With its roots at the bottom.
pub fn flamegraph(scope: &Scope, out: &mut dyn Write) -> io::Result<()> {
    let graph = Graph::new(scope, usize::MAX);
    let height = TITLE + CONTROLS + ROW * (graph.rows + 1);
    writeln!(out, "{}", graph.opening(height, TITLE, r#"xmlns="http://www.w3.org/2000/svg" "#))?;
    writeln!(out, r#"<style>{STYLE}</style><rect width="100%" height="100%" fill="white"/>"#)?;
    let title = text::clip(&overview::command(scope.profile), 130);
    writeln!(
        out,
        r#"<text x="{MARGIN}" y="22" font-size="14" font-weight="bold">{}</text>"#,
        escaped(&title)
    )?;
    writeln!(out, r#"<text x="{MARGIN}" y="40">{}</text>"#, escaped(&views::functions::basis(scope)))?;
    write!(out, "{}", graph.boxes(usize::MAX, |depth| height - ROW * (depth + 2) + 8))?;
    writeln!(out, "<script><![CDATA[\n{SCRIPT}]]></script></svg>")
}

/// With its roots at the top, where a reader who scrolls meets them first. `None` if there are no samples.
pub(super) fn for_page(scope: &Scope, most_boxes: usize) -> Option<String> {
    let graph = Graph::new(scope, most_boxes);
    let boxes = graph.boxes(LONGEST_NAME_IN_A_PAGE, |depth| CONTROLS + ROW * depth);
    (graph.rows > 0).then(|| graph.opening(CONTROLS + ROW * graph.rows, 0, "") + &boxes + "</svg>")
}
