//! The terminal browser. It draws the analyzer's results and computes nothing.
//!
//! Keys become a `command`, a command changes the `app`, and drawing only reads it, so all but
//! `terminal` is tested without one.
//!
//! - `screens`: a file for each screen. `frame`, `help`: what surrounds and covers them.
//! - `table`, `cursor`: the scrolling table that most screens are made of. `style`: colours and shades.

mod app;
mod command;
mod cursor;
mod frame;
mod help;
mod screens;
mod style;
mod table;
mod terminal;
#[cfg(test)]
mod tests;

pub use app::App;
pub use terminal::columns;
pub use terminal::{Source, browse};
