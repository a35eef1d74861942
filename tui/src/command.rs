//! What each key asks for.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Quit,
    Show(usize),
    NextScreen,
    PreviousScreen,
    Up,
    Down,
    PageUp,
    PageDown,
    Top,
    Bottom,
    Left,
    Right,
    Enter,
    Reverse,
    HotPath,
}

pub fn from_key(key: KeyEvent) -> Option<Command> {
    use KeyCode::*;
    if key.kind == KeyEventKind::Release {
        return None;
    }
    Some(match key.code {
        Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => Command::Quit,
        Char('q') => Command::Quit,
        Char(digit @ '1'..='9') => Command::Show(digit as usize - '1' as usize),
        Tab => Command::NextScreen,
        BackTab => Command::PreviousScreen,
        Up | Char('k') => Command::Up,
        Down | Char('j') => Command::Down,
        PageUp => Command::PageUp,
        PageDown => Command::PageDown,
        Home | Char('g') => Command::Top,
        End | Char('G') => Command::Bottom,
        Left | Char('h') => Command::Left,
        Right | Char('l') | Char('s') => Command::Right,
        Enter | Char(' ') => Command::Enter,
        Char('r') => Command::Reverse,
        Char('*') => Command::HotPath,
        _ => return None,
    })
}
