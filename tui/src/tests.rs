//! Draws the screens for a small profile whose figures are easy to check by eye.

use rankscope_analyzer::builder::{Builder, SECOND};
use rankscope_analyzer::output::report::{Style, report};
use rankscope_analyzer::output::{self, Grid};
use rankscope_analyzer::views::{Screen, Tab, Table, VIEWS};
use rankscope_analyzer::{Options, Profile, Scope};
use rankscope_format::events::TaskEvent;
use rankscope_format::records::{
    ConstructTally, EventState, FileTally, GroupCount, Reason, RegionTotals, Transfers,
};
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use crate::app::App;
use crate::command::Command;

/// Four ranks take ten steps of a second. Rank r spends 0.5 + r ÷ 10 s of each in `relax`, sends round a ring, and
/// waits for the others.
fn heat() -> Builder {
    let mut run = Builder::mpi(4);
    for _ in 0..10 {
        for rank in 0..4 {
            run.compute(rank, "main>step>relax", (5 + rank as u64) * SECOND / 10);
        }
        for rank in 0..4 {
            run.message(rank, (rank + 1) % 4, "main>step", 1 << 10);
        }
        run.latency = SECOND / 5;
        run.collective("main>step>MPI_Barrier", 0);
        run.latency = 0;
        for rank in 0..4 {
            run.checkpoint(rank, (rank as u64 + 5) << 27);
        }
    }
    run.traced()
}

fn profile() -> Profile {
    heat().finish()
}

/// The same, with something for every view.
fn full_profile() -> Profile {
    let mut run = heat();
    let site = run.stack("step._omp_fn.0:30");
    for rank in 0..4 {
        run.compute(rank, "main:5>output:44", SECOND);
        run.block(rank, "main:6>flush:50>usleep", Reason::Sleep, SECOND / 2);
        let counts = vec![GroupCount { enabled: 1, running: 1, values: vec![1000 + rank as u64] }];
        run.run(rank).events = vec![vec![EventState { name: "page-faults".into(), refused: None }]].into();
        run.run(rank).counts = counts.clone();
        run.run(rank).mpi.as_mut().unwrap().compute = counts.clone();
        run.run(rank).gpu = true;
        run.allocate(rank, "main:4>make_grid:20>malloc", 3 << 20);
        let totals = RegionTotals { calls: 3, time: SECOND, counts, ..RegionTotals::default() };
        run.rank(rank).regions.push(rankscope_analyzer::model::Region { path: "solve".into(), totals });
        let writes = Transfers { calls: [0, 7, 0, 0, 0], bytes: 7000, time: SECOND / 100 };
        run.rank(rank).files.push(FileTally {
            name: Some((b"/out".into(), false)),
            writes,
            ..FileTally::default()
        });
        let calls = 2;
        let wall = SECOND;
        let busy = SECOND;
        let region = ConstructTally {
            site: 0,
            function: None,
            is_task: false,
            member: 0,
            measured: true,
            calls,
            wall,
            team: 1,
            busy,
            at_locks: 0,
        };
        run.rank(rank).constructs.push((site, region));
    }
    let mut profile = run.finish();
    let make = TaskEvent::Make { site, key: 1, is_loop: false, holds_maker: false, is_final: false };
    profile.jobs[0].timeline.lanes[0].task_events =
        vec![(0, make), (0, TaskEvent::Enter(1)), (SECOND, TaskEvent::Finish)];
    profile
}

fn app_after<'a>(scopes: &'a [Scope<'a>], commands: &[Command]) -> App<'a> {
    let mut app = App::new(scopes);
    for command in commands.iter().cloned().map(Some).chain([None]) {
        if let Some(order) = app.order() {
            app.install(order.make());
        }
        if let Some(command) = command {
            app.apply(command);
        }
    }
    app
}

fn drawn(app: &App, width: u16, height: u16) -> TestBackend {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| app.draw(frame)).unwrap();
    terminal.backend().clone()
}

#[test]
fn every_screen_reads_as_it_should_on_80_by_24() {
    use Command::*;
    let profile = profile();
    let scopes = [Scope::new(&profile, Options::default()).unwrap()];
    let walks: [(&str, &[Command]); 15] = [
        ("overview", &[]),
        ("evidence", &[Enter]),
        ("ranks", &[Show(1), Reverse]),
        ("one_rank", &[Show(1), Down, Enter]),
        ("tree", &[Show(2), HotPath]),
        ("flame", &[Show(2), View, View, View, Down]),
        ("waits", &[Show(3), Left, Left]),
        ("matrix", &[Show(4)]),
        ("counters", &[Show(5), Left]),
        ("phases", &[Show(6)]),
        ("timeline", &[Show(7), Right]),
        ("series", &[Show(7), View, View, PageDown, Mark, PageDown, PageDown]),
        ("more", &[Show(8)]),
        ("help", &[Help]),
        ("no_source", &[Show(2), Enter]),
    ];
    for (name, commands) in walks {
        insta::assert_snapshot!(name, drawn(&app_after(&scopes, commands), 80, 24));
    }
    let two = [scopes[0].with_ranks(&scopes[0].ranks[..2]), scopes[0].with_ranks(&scopes[0].ranks[2..])];
    insta::assert_snapshot!("differences", drawn(&app_after(&two, &[]), 80, 24));
}

fn words(text: &str) -> String {
    itertools::join(text.replace(['▾', '▸', '▲', '▼', '"'], " ").split_whitespace(), " ")
}

fn csv(table: Table) -> String {
    let mut bytes = Vec::new();
    output::csv(table, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// Each row that people see, as the cells in it that have something to show.
fn rows_as_text(table: Table) -> Vec<String> {
    Grid::of(table, usize::MAX).lines.iter().map(|cells| words(&cells.join(" "))).collect()
}

fn exported<'s>(app: &'s App) -> Option<(&'s str, Table<'s>)> {
    app.screens[app.memory.current].as_ref()?.table()
}

#[test]
fn each_view_has_the_same_cells_in_the_report_in_csv_and_on_its_screen() {
    let profile = full_profile();
    let scopes = [Scope::new(&profile, Options::default()).unwrap()];
    let mut on_screens = 0;
    for view in VIEWS.iter().filter(|view| view.table.is_some()) {
        let table = || view.table.unwrap()(&scopes[0]).unwrap();
        let rows = rows_as_text(table());
        assert!(
            !rows.is_empty() || ["whereabouts", "processes", "jobs", "communicators"].contains(&view.id),
            "{}",
            view.id
        );
        let text = words(
            &report(&scopes[0], &[view], Style::top(usize::MAX)).replace("Gain ", "").replace("s: ", "s "),
        );
        for row in rows.iter().filter(|_| !["health", "series", "folding"].contains(&view.id)) {
            assert!(text.contains(&row.replace("s: ", "s ")), "{}: {row} in {text}", view.id);
        }
        let (Screen::Page(tab, _), false) = (view.screen, rows.is_empty()) else { continue };
        let app =
            app_after(&scopes, &[Command::Show(tab as usize), Command::Reveal(view.id, Default::default())]);
        let screen = words(&drawn(&app, 250, 60).to_string());
        for row in &rows {
            assert!(screen.contains(row), "{}: {row} in {screen}", view.id);
        }
        let (name, in_view) = exported(&app).unwrap();
        let whole = csv(table());
        assert_eq!(name, view.id);
        assert!(csv(in_view).lines().all(|line| whole.lines().any(|own| own == line)), "{}", view.id);
        on_screens += 1;
    }
    assert!(on_screens >= 14, "{on_screens}");
}

#[test]
fn e_exports_what_is_in_view_on_every_screen() {
    use Command::*;
    let profile = full_profile();
    let scopes = [Scope::new(&profile, Options::default()).unwrap()];
    let show = |tab: Tab| Show(tab as usize);
    let tables: [(&str, &[Command]); 8] = [
        ("functions", &[Bottom]),
        ("ranks", &[show(Tab::Ranks), Reverse]),
        ("hosts", &[show(Tab::Ranks), View]),
        ("groups", &[show(Tab::Ranks), View, View]),
        ("tree", &[show(Tab::Calls), HotPath]),
        ("bottom-up", &[show(Tab::Calls), View]),
        ("source", &[show(Tab::Calls), Search("output".into()), Enter]),
        ("phases", &[show(Tab::Phases)]),
    ];
    for (id, commands) in tables {
        let app = app_after(&scopes, commands);
        let (name, table) = exported(&app).unwrap();
        assert_eq!(name, id);
        let screen = words(&drawn(&app, 250, 60).to_string());
        let mut rest = screen.as_str();
        for row in rows_as_text(table) {
            rest = rest.split_once(&row).unwrap_or_else(|| panic!("{id}: {row}, in order, in {screen}")).1;
        }
    }
    // Of the pictures, it is the figures behind the part in view.
    let rows = |commands: &[Command]| {
        let app = app_after(&scopes, commands);
        exported(&app).map(|(name, table)| format!("{name} {}", table.rows.count())).unwrap()
    };
    assert_eq!(rows(&[show(Tab::Matrix)]), "matrix 4");
    assert_eq!(rows(&[show(Tab::Calls), View, View, View, Search("relax".into()), ZoomIn]), "tree 1");
    // Each of the 4 ranks makes 3 calls in each of 10 steps.
    assert_eq!(rows(&[show(Tab::Timeline)]), "calls 120");
    assert!(rows(&[show(Tab::Timeline), ZoomIn, ZoomIn, ZoomIn]) != "calls 120");
    assert!(rows(&[]).starts_with("findings"));
}

#[test]
fn m_weighs_the_call_tree_by_the_next_measure() {
    use Command::*;
    let profile = full_profile();
    let scopes = [Scope::new(&profile, Options::default()).unwrap()];
    let screen =
        drawn(&app_after(&scopes, &[Show(2), NextMeasure, NextMeasure, NextMeasure]), 80, 24).to_string();
    assert!(
        screen.contains("By heap") && screen.contains("12.0 MiB") && screen.contains("make_grid"),
        "{screen}"
    );
}

#[test]
fn random_keys_clicks_and_sizes_never_panic() {
    use ratatui::crossterm::event::{Event, KeyCode};
    let full = profile();
    let empty = Profile::default();
    let named =
        [KeyCode::Enter, KeyCode::Enter, KeyCode::Esc, KeyCode::Tab, KeyCode::PageDown, KeyCode::PageUp];
    let keys: Vec<KeyCode> =
        "123456789hjklhjklgGvvr*++-/nca?0m ".chars().map(KeyCode::Char).chain(named).collect();
    for (seed, profiles) in (0..).zip([vec![&full], vec![&empty], vec![&full, &full], vec![&full, &empty]]) {
        let scopes: Vec<Scope> =
            profiles.into_iter().map(|profile| Scope::new(profile, Options::default()).unwrap()).collect();
        let mut app = App::new(&scopes);
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..if seed == 0 { 4000 } else { 400 } {
            match random.u8(..8) {
                0 => app.apply(Command::Click(random.u16(..100), random.u16(..30))),
                _ => app.handle(&Event::Key(keys[random.usize(..keys.len())].into())),
            }
            if let Some(order) = app.order().filter(|_| random.u8(..4) > 0) {
                app.install(order.make());
            }
            let largest = if random.bool() { 12 } else { 100 };
            drawn(&app, random.u16(..largest), random.u16(..largest / 3));
        }
    }
}

#[test]
fn the_title_of_the_last_page_is_shown_on_a_narrow_screen() {
    let profile = full_profile();
    let scopes = [Scope::new(&profile, Options::default()).unwrap()];
    let app = app_after(
        &scopes,
        &[Command::Show(Tab::More as usize), Command::Reveal("processes", Default::default())],
    );
    assert!(drawn(&app, 60, 24).to_string().contains("[Processes]"));
}
