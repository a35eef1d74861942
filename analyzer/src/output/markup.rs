//! Users' text in SVG and HTML.

use crate::base::text;

/// For the inside of an element. XML forbids the two characters that are replaced.
pub fn escaped(text: &str) -> String {
    html_escape::encode_text(&text::plain(text).replace(['\u{FFFE}', '\u{FFFF}'], "\u{FFFD}")).into_owned()
}
