//! A view's table in a page, with the rows that links point to.

use std::fmt::Write;

use itertools::Itertools;

use crate::base::text;
use crate::output::grid::{self, Grid};
use crate::output::markup::escaped;
use crate::views::Table;
use crate::views::cell::{Kind, Value};
use crate::views::table::{Form, Layout, Length, Row, Subject};

/// A longer cell goes on in the next lines, and one of over `LONGEST_CELL` is cut.
const LONG_CELL: usize = 70;
const LONGEST_CELL: usize = 1000;
/// As in `page.css`.
const ROWS_ON_PAPER: usize = 30;

/// What a link points to: the row that is most like a subject.
pub struct Anchor {
    pub id: String,
    pub subject: Subject,
}

impl Anchor {
    /// The first of the rows that are most like its subject, if any is at all.
    fn find<'r, 'a: 'r>(&self, rows: impl Iterator<Item = &'r Row<'a>>) -> Option<usize> {
        let likeness = rows.map(|row| row.subject.likeness(&self.subject)).enumerate();
        let best = likeness.min_by_key(|&(_, likeness)| std::cmp::Reverse(likeness));
        best.filter(|&(_, likeness)| likeness > 0).map(|(index, _)| index)
    }
}

pub struct Excerpt<'a> {
    layout: Layout,
    rows: Vec<Row<'a>>,
    omitted: usize,
}

fn class(kind: Kind, cell: &str) -> &'static str {
    match kind {
        Kind::Number => r#" class="n""#,
        _ if cell.len() > LONG_CELL => r#" class="long""#,
        _ => "",
    }
}

fn framed(headings: &[String], kinds: &[Kind], is_sortable: bool, body: &str) -> String {
    let heading =
        |(heading, &kind): (&String, &Kind)| format!("<th{}>{}</th>", class(kind, ""), escaped(heading));
    format!(
        "<div class=\"scroll\"><table{}><thead><tr>{}</tr></thead><tbody>\n{body}</tbody></table></div>\n",
        if is_sortable { r#" class="sortable""# } else { "" },
        headings.iter().zip(kinds).map(heading).join("")
    )
}

impl<'a> Excerpt<'a> {
    pub fn of(mut table: Table<'a>, most: usize) -> Excerpt<'a> {
        let (mut rows, omitted) = grid::first_rows(&mut table, most);
        let beyond = rows.drain(most.min(rows.len())..).count();
        Excerpt { layout: table.layout, rows, omitted: omitted + beyond }
    }

    pub fn lacks_rows(&self) -> bool {
        self.omitted > 0
    }

    /// Adds those rows of the whole table that suit an anchor better than any that it has.
    pub fn add_rows_for(&mut self, anchors: &[Anchor], whole: Table<'a>) {
        let best_of =
            |anchor: &Anchor| self.rows.iter().map(|row| row.subject.likeness(&anchor.subject)).max();
        let mut best = anchors.iter().map(|anchor| (best_of(anchor).unwrap_or(0), None)).collect_vec();
        for (index, row) in whole.rows.filter(|row| !row.is_detail).enumerate() {
            for (anchor, (greatest, chosen)) in anchors.iter().zip(&mut best) {
                let likeness = row.subject.likeness(&anchor.subject);
                if likeness > *greatest {
                    *greatest = likeness;
                    *chosen = Some((index, row.clone()));
                }
            }
        }
        for (_, row) in best.into_iter().filter_map(|(_, chosen)| chosen).unique_by(|(index, _)| *index) {
            self.rows.push(row);
            self.omitted = self.omitted.saturating_sub(1);
        }
    }

    /// For each row, how many distinct values of the column are less than its own.
    fn places_in(&self, column: usize) -> Vec<usize> {
        let value = |row: usize| -> &Value { &self.rows[row].cells[column].value };
        let rising = (0..self.rows.len()).sorted_by(|&one, &other| value(one).order(value(other)));
        let mut places = vec![0; self.rows.len()];
        for (before, row) in rising.tuple_windows() {
            places[row] = places[before] + usize::from(value(before) != value(row));
        }
        places
    }

    /// A tree or a listing means nothing in another order.
    fn is_sortable(&self, layout: &Layout) -> bool {
        let has_order = layout.shown.iter().any(|shown| {
            matches!(shown.form, Form::Indented { .. }) || layout.columns[shown.column].name == "code"
        });
        self.rows.len() > 1 && !has_order && !matches!(layout.length, Length::Groups(_))
    }

    fn transposed(grid: &Grid) -> String {
        let cell =
            |(cell, &kind): (&String, &Kind)| format!("<td{}>{}</td>", class(kind, cell), escaped(cell));
        let line =
            |cells: &Vec<String>| format!("<tr>{}</tr>\n", cells.iter().zip(&grid.kinds).map(cell).join(""));
        framed(&grid.headings, &grid.kinds, false, &grid.lines.iter().map(line).join(""))
    }

    fn notes(&self, has_estimates: bool) -> String {
        let mut notes = Vec::new();
        if self.omitted > 0 {
            notes.push(format!(
                "It has {} more, which a sort does not take in.",
                text::integer(self.omitted as u64)
            ));
        }
        notes.extend(has_estimates.then(|| "~ marks an estimate.".into()));
        let mut html = String::new();
        if !notes.is_empty() {
            let _ = writeln!(html, r#"<p class="note">{}</p>"#, notes.join(" "));
        }
        if self.rows.len() > ROWS_ON_PAPER {
            let _ = writeln!(
                html,
                r#"<p class="note printed">Only the first {ROWS_ON_PAPER} rows are printed.</p>"#
            );
        }
        html
    }

    /// Takes out those anchors that it has a row for.
    pub fn html(&self, anchors: &mut Vec<Anchor>) -> String {
        let layout = grid::without_empty_columns(self.layout.clone(), &self.rows);
        let grid = Grid::new(&layout, &self.rows);
        match self.rows.len() {
            0 => return String::new(),
            _ if layout.is_transposed => return Excerpt::transposed(&grid),
            _ => {}
        }
        let mut targets = vec![String::new(); self.rows.len()];
        anchors.retain(|anchor| {
            let row = anchor.find(self.rows.iter());
            row.map(|row| targets[row] += &format!(r#"<span id="{}"></span>"#, anchor.id)).is_none()
        });
        let places = layout.shown.iter().map(|shown| self.places_in(shown.column)).collect_vec();
        let mut body = String::new();
        for (index, row) in self.rows.iter().enumerate() {
            body += "<tr>";
            for (shown, &kind, places) in itertools::izip!(&layout.shown, &grid.kinds, &places) {
                let cell = text::clip(&grid::show_in(row, shown), LONGEST_CELL);
                let target = std::mem::take(&mut targets[index]);
                let _ = write!(
                    body,
                    r#"<td{} data-o="{}">{target}{}</td>"#,
                    class(kind, &cell),
                    places[index],
                    escaped(&cell)
                );
            }
            body += "</tr>\n";
        }
        framed(&grid.headings, &grid.kinds, self.is_sortable(&layout), &body)
            + &self.notes(grid.has_estimates())
    }
}
