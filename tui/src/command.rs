//! What each key and click asks for.

use rankscope_analyzer::views::table::Subject;
use ratatui::crossterm::event::{Event, KeyCode, KeyEventKind, KeyModifiers, MouseButton, MouseEventKind};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Command {
    Quit,
    Help,
    Show(usize),
    NextScreen,
    PreviousScreen,
    Export,
    AskRanks,
    AllRanks,
    AskSearch,
    Search(String),
    SearchAgain,
    Up,
    Down,
    PageUp,
    PageDown,
    Top,
    Bottom,
    Left,
    Right,
    Enter,
    Back,
    /// The screen's next way to show its data.
    View,
    Reverse,
    HotPath,
    /// One end of a stretch of time.
    Mark,
    NextMeasure,
    ZoomIn,
    ZoomOut,
    /// The view with this id, at the row that is about this.
    Reveal(&'static str, Subject),
    /// Column and row, on the terminal.
    Click(u16, u16),
}

pub fn from_event(event: &Event) -> Option<Command> {
    use KeyCode::*;
    let key = match event {
        Event::Key(key) if key.kind != KeyEventKind::Release => key,
        Event::Mouse(mouse) => {
            return match mouse.kind {
                MouseEventKind::Down(MouseButton::Left) => Some(Command::Click(mouse.column, mouse.row)),
                MouseEventKind::ScrollUp => Some(Command::Up),
                MouseEventKind::ScrollDown => Some(Command::Down),
                _ => None,
            };
        }
        _ => return None,
    };
    Some(match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
        (Char('c'), true) | (Char('q'), false) => Command::Quit,
        (PageUp, _) | (Char('b' | 'u'), true) => Command::PageUp,
        (PageDown, _) | (Char('f' | 'd'), true) => Command::PageDown,
        (Char(_), true) => return None,
        (Char('?') | F(1), _) => Command::Help,
        (Char(digit @ '1'..='9'), _) => Command::Show(digit as usize - '1' as usize),
        (Tab, _) => Command::NextScreen,
        (BackTab, _) => Command::PreviousScreen,
        (Char('e'), _) => Command::Export,
        (Char('c'), _) => Command::AskRanks,
        (Char('a'), _) => Command::AllRanks,
        (Char('/'), _) => Command::AskSearch,
        (Char('n'), _) => Command::SearchAgain,
        (Up | Char('k'), _) => Command::Up,
        (Down | Char('j'), _) => Command::Down,
        (Home | Char('g'), _) => Command::Top,
        (End | Char('G'), _) => Command::Bottom,
        (Left | Char('h'), _) => Command::Left,
        (Right | Char('l'), _) => Command::Right,
        (Enter, _) => Command::Enter,
        (Esc | Backspace, _) => Command::Back,
        (Char('v'), _) => Command::View,
        (Char(' '), _) => Command::Mark,
        (Char('m'), _) => Command::NextMeasure,
        (Char('r'), _) => Command::Reverse,
        (Char('*'), _) => Command::HotPath,
        (Char('+' | '='), _) => Command::ZoomIn,
        (Char('-'), _) => Command::ZoomOut,
        _ => return None,
    })
}
