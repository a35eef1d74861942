//! Draws a grid, dropping columns until it fits.

use rankscope_analyzer::report::Grid;
use rankscope_analyzer::text;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

const GAP: usize = 2;
/// A column of names is not squeezed below this while others could be dropped.
const NAME_ROOM: usize = 36;

/// `elastic` is the heading of the column that may be shortened, and `spare` those that may be
/// dropped, first to go first.
pub fn draw(
    frame: &mut Frame,
    area: Rect,
    mut grid: Grid,
    chosen: Option<usize>,
    elastic: &str,
    spare: &[&str],
) {
    let room = usize::from(area.width);
    let mut spare = spare.iter();
    let widths = loop {
        let mut widths = grid.widths();
        let excess =
            (widths.iter().map(|width| width + GAP).sum::<usize>().saturating_sub(1)).saturating_sub(room);
        let elastic = grid.headings.iter().position(|heading| heading == elastic);
        let slack = elastic.map_or(0, |column| widths[column].saturating_sub(NAME_ROOM));
        match spare.next().filter(|_| excess > slack) {
            Some(heading) => grid = grid.without(&[heading]),
            None => {
                elastic.inspect(|&column| widths[column] = widths[column].saturating_sub(excess));
                break widths;
            }
        }
    };
    let line = |cells: &[String]| {
        let text = grid.line(cells, &widths);
        Line::from(format!("{}{}", &text[1..], " ".repeat((room + 1).saturating_sub(text::width(&text)))))
    };
    let rows = grid
        .rows
        .iter()
        .enumerate()
        .map(|(index, row)| if Some(index) == chosen { line(row).reversed() } else { line(row) });
    frame.render_widget(
        Paragraph::new(
            [line(&grid.headings).bold().underlined()].into_iter().chain(rows).collect::<Vec<_>>(),
        ),
        area,
    );
}
