//! A flame graph as one SVG file, with no script.

use std::io::{self, Write};

use crate::analysis::calls::{self, Direction};
use crate::analysis::{Scope, overview};
use crate::base::text;
use crate::views;

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const ROW: usize = 17;
const HEADER: usize = 54;
const CHARACTER: f64 = 7.3;
/// Narrower boxes cannot be seen.
const NARROWEST: f64 = 0.2;

fn escaped(text: &str) -> String {
    html_escape::encode_text(&text::plain(text).replace(['\u{FFFE}', '\u{FFFF}'], "\u{FFFD}")).into_owned()
}

/// Blue for MPI, grey for what is not code, and else a warm hue for each library.
fn colour(name: &str, module: &str) -> String {
    let (hue, saturation) = match module {
        "MPI" => (210, 70),
        "" => (0, 0),
        _ => (5 + crc32fast::hash(module.as_bytes()) % 50, 85),
    };
    format!("hsl({hue},{saturation}%,{}%)", 64 + crc32fast::hash(name.as_bytes()) % 14)
}

pub fn flamegraph(scope: &Scope, out: &mut dyn Write) -> io::Result<()> {
    let code = scope.code();
    let tree = calls::tree(scope, Direction::TopDown);
    let scale = (WIDTH - 2.0 * MARGIN) / tree.sampled.max(1) as f64;
    let boxes = tree.boxes(None, (NARROWEST / scale).ceil() as u64);
    let height = HEADER + ROW * (boxes.iter().map(|flame| flame.depth + 1).max().unwrap_or(0) + 1);
    writeln!(
        out,
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="monospace" font-size="12">"#
    )?;
    writeln!(
        out,
        r#"<style>g:hover rect {{ stroke: black }}</style><rect width="100%" height="100%" fill="white"/>"#
    )?;
    let title = text::clip(&overview::command(scope.profile), 130);
    writeln!(
        out,
        r#"<text x="{MARGIN}" y="22" font-size="14" font-weight="bold">{}</text>"#,
        escaped(&title)
    )?;
    writeln!(out, r#"<text x="{MARGIN}" y="40">{}</text>"#, escaped(&views::functions::basis(scope)))?;
    for flame in boxes {
        let node = &tree.nodes[flame.node];
        let name = code.name(node.function);
        let module = code.module_name(node.function);
        let x = MARGIN + flame.start as f64 * scale;
        let y = height - ROW * (flame.depth + 2) + 8;
        let width = node.total.sum as f64 * scale;
        let share = text::percent(node.total.sum as f64 / tree.sampled as f64);
        let tip = format!("{name}: {}, {share} {module}", scope.weight(node.total.sum));
        write!(out, "<g><title>{}</title>", escaped(tip.trim_end()))?;
        write!(
            out,
            r#"<rect x="{x:.1}" y="{y}" width="{width:.1}" height="{}" rx="2" fill="{}"/>"#,
            ROW - 1,
            colour(name, module)
        )?;
        if let room @ 4.. = ((width - 6.0) / CHARACTER) as usize {
            write!(
                out,
                r#"<text x="{:.1}" y="{}">{}</text>"#,
                x + 3.0,
                y + 12,
                escaped(&text::shorten(name, room))
            )?;
        }
        writeln!(out, "</g>")?;
    }
    writeln!(out, "</svg>")
}
