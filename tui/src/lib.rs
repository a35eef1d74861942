//! The terminal browser. It draws the analyzer's results and computes nothing.
//!
//! Keys become a `command`, a command changes the `app`, and drawing only reads it, so all but
//! `terminal` is tested without one.
//!
//! - `screens`: a file for each screen.
//! - `table`, `cursor`: the scrolling table that most screens are made of.

mod app;
mod command;
mod cursor;
mod screens;
mod table;
mod terminal;
#[cfg(test)]
mod tests;

pub use terminal::browse;
