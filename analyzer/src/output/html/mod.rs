//! The report as one page, for sending to others. It asks for nothing from anywhere, and reads without its scripts.
//!
//! - `sections`: a view's part of it, with `tables` and `pictures`.

mod pictures;
mod sections;
mod tables;

use itertools::Itertools;

use super::flamegraph;
use super::markup::escaped;
use crate::advice::compare::{Change, Comparison};
use crate::advice::findings::{self, Finding};
use crate::advice::health;
use crate::analysis::{Scope, openmp, overview};
use crate::base::{pool, text};
use crate::model::Source;
use crate::views::table::Subject;
use crate::views::{self, VIEWS, View};
use sections::{Section, paragraph};
use tables::{Anchor, Excerpt};

/// A page that would be larger gets half as many rows and boxes, until it fits.
const MOST_BYTES: usize = 2_900_000;
const MOST_ROWS: usize = 200;
const BOXES_FOR_A_ROW: usize = 25;
const LONGEST_TITLE: usize = 200;
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

fn page(title: &str, warnings: &[String], sections: &[Section]) -> String {
    let title = escaped(&text::clip(title, LONGEST_TITLE));
    let with_data = || sections.iter().filter(|section| !section.body.is_empty());
    let links =
        with_data().map(|Section { id, title, .. }| format!("<a href=\"#{id}\">{title}</a>")).join("");
    let section = |Section { id, title, body }: &Section| {
        format!("<section id=\"{id}\"><h2>{title}</h2>\n{body}</section>\n")
    };
    let warnings = warnings.iter().map(|warning| paragraph(&format!("Warning: {warning}"))).join("");
    format!(
        r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}"><link rel="icon" href="data:,">
<title>{title}</title><style>{}{}</style></head>
<body><header><h1>{title}</h1><nav aria-label="Sections">{links}</nav>{warnings}</header>
<main>{}</main><footer>Made by rankscope {}.</footer>
<script>{}</script><script>{}</script></body></html>
"#,
        include_str!("page.css"),
        flamegraph::STYLE,
        with_data().map(section).join(""),
        env!("CARGO_PKG_VERSION"),
        include_str!("tables.js"),
        flamegraph::SCRIPT,
    )
}

fn page_that_fits(with_rows: impl Fn(usize) -> String) -> String {
    let fewer = std::iter::successors(Some(MOST_ROWS), |&rows| (rows > 3).then_some(rows / 2));
    fewer.map(with_rows).find_or_last(|page| page.len() <= MOST_BYTES).expect("there is a first")
}

fn evidence_id(number: usize) -> String {
    format!("evidence-{number}")
}

fn function_id(number: usize) -> String {
    format!("function-{number}")
}

/// Those that findings have in a view.
fn anchors(findings: &[Finding], view: &View) -> Vec<Anchor> {
    let mut anchors = Vec::new();
    for (number, finding) in (1..).zip(findings) {
        if finding.view == view.id {
            anchors.push(Anchor { id: evidence_id(number), subject: views::findings::subject(finding) });
        }
        if let Some(place) = finding.place.filter(|_| view.id == views::functions::FUNCTIONS.id) {
            let subject = Subject { seat: None, place: Some(Source::of(place.function)) };
            anchors.push(Anchor { id: function_id(number), subject });
        }
    }
    anchors
}

/// `placed` are the ids of the anchors that have rows.
fn findings_body(scope: &Scope, findings: &[Finding], sections: &[Section], placed: &[String]) -> String {
    let item = |(number, finding): (usize, &Finding)| {
        let mut links = String::new();
        if let Some(section) =
            sections.iter().find(|section| section.id == finding.view && !section.body.is_empty())
        {
            let row = Some(evidence_id(number)).filter(|id| placed.contains(id));
            links += &format!(
                "<a href=\"#{}\">Evidence: {}</a>",
                row.as_deref().unwrap_or(section.id),
                section.title
            );
        }
        if let Some(place) = finding.place.filter(|_| placed.contains(&function_id(number))) {
            let name = text::clip(openmp::as_written(scope.code().name(place.function)), LONGEST_TITLE);
            links += &format!("<a href=\"#{}\">Function: {}</a>", function_id(number), escaped(&name));
        }
        let gain =
            if finding.gain > 0 { format!(" Gain ~{}:", text::time(finding.gain)) } else { String::new() };
        let [what, advice] = [&finding.what, finding.advice]
            .map(|words| escaped(&text::clip(words, sections::LONGEST_PARAGRAPH)));
        format!("<li><p><b>{number}.{gain}</b> {what}.</p><p>{advice}.</p><p>{links}</p></li>\n")
    };
    format!("<ol class=\"findings\">{}</ol>\n", (1..).zip(findings).map(item).join(""))
}

fn flame_graph(scope: &Scope, most_boxes: usize) -> Section {
    let framed =
        |svg| paragraph(&views::functions::basis(scope)) + &format!("<div class=\"wide\">{svg}</div>\n");
    Section {
        id: "flame",
        title: "Flame graph",
        body: flamegraph::for_page(scope, most_boxes).map(framed).unwrap_or_default(),
    }
}

/// The page is sent to others, so it has source code only where that is asked for.
pub fn report(scope: &Scope, with_source: bool) -> String {
    let findings = findings::findings(scope);
    let is_wanted = |view: &&View| match view.id {
        id if id == views::listings::SOURCE.id => with_source,
        id if id == views::listings::ASSEMBLY.id => false,
        id => view.is_main || findings.iter().any(|finding| finding.view == id),
    };
    let views = VIEWS.iter().copied().filter(is_wanted).collect_vec();
    let warnings = health::unsound(scope).into_iter().take(MOST_ROWS).collect_vec();
    page_that_fits(|most| {
        let draw = |view: &&View| {
            let mut anchors = anchors(&findings, view);
            let mut placed = anchors.iter().map(|anchor| anchor.id.clone()).collect_vec();
            let body = sections::body(scope, view, most, &mut anchors);
            placed.retain(|id| anchors.iter().all(|left| left.id != *id));
            (Section { id: view.id, title: view.title, body }, placed)
        };
        let (mut sections, placed): (Vec<Section>, Vec<Vec<String>>) =
            pool::map_apart(&views, draw).into_iter().unzip();
        let place_of =
            |wanted: &View| views.iter().position(|view| view.id == wanted.id).expect("it is a main view");
        if !findings.is_empty() {
            sections[place_of(&views::findings::FINDINGS)].body =
                findings_body(scope, &findings, &sections, &placed.concat());
        }
        sections.insert(place_of(&views::functions::FUNCTIONS), flame_graph(scope, BOXES_FOR_A_ROW * most));
        page(&overview::command(scope.profile), &warnings, &sections)
    })
}

/// What changed of one kind of thing, which `subject` names.
pub struct Changes {
    pub subject: &'static str,
    pub title: &'static str,
    pub rows: Vec<Change>,
}

pub fn comparison(comparison: &Comparison, with_scaling: bool, changes: &[Changes]) -> String {
    let title = comparison.points.iter().map(|point| &point.name).join(" → ");
    let warnings =
        comparison.scopes.iter().flat_map(|scope| health::unsound(scope)).take(MOST_ROWS).collect_vec();
    page_that_fits(|most| {
        let html = |table| Excerpt::of(table, most).html(&mut Vec::new());
        let scaling = with_scaling.then(|| Section {
            id: "runs",
            title: "Runs",
            body: html(views::compare::scaling(comparison)),
        });
        let section = |changes: &Changes| Section {
            id: changes.subject,
            title: changes.title,
            body: paragraph(&views::compare::basis(comparison))
                + &html(views::compare::changes(changes.subject, changes.rows.clone())),
        };
        let sections = scaling.into_iter().chain(changes.iter().map(section));
        page(&title, &warnings, &sections.collect_vec())
    })
}
