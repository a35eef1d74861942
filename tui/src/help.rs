//! The list of keys.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

const KEYS: [(&str, &str); 20] = [
    ("1-9  Tab", "go to a screen"),
    ("v", "show it another way, or its next table"),
    ("↑ ↓  k j", "move; also PgUp, PgDn, g and G"),
    ("← →  h l", "sort, fold and unfold, pan, or change table"),
    ("Enter", "open: evidence, a rank, source, then assembly"),
    ("Esc", "go back"),
    ("/  n", "search, and search again"),
    ("*", "unfold the hot path of a call tree"),
    ("r", "reverse the order of ranks"),
    ("+ -", "zoom the matrix, the timeline or the flame graph"),
    ("c", "choose ranks, for every screen"),
    ("a", "choose all ranks again"),
    ("Space", "mark a stretch of the Timeline, for every screen"),
    ("m", "weigh stacks by another measure, such as the heap"),
    ("e", "write the table in view to a new CSV file here"),
    ("q", "quit"),
    ("", ""),
    ("Mouse", "click a tab or a row, click again to open, scroll"),
    ("", ""),
    ("", "Any key closes this list."),
];

pub fn draw(frame: &mut Frame, area: Rect) {
    let lines = KEYS.map(|(keys, action)| Line::from(vec![format!("  {keys:12}").bold(), action.into()]));
    frame.render_widget(Paragraph::new(lines.to_vec()), area);
}
