//! Numbers and names as people read them, the same in the report and on screen.

use std::borrow::Cow;

use itertools::Itertools;
use nix::sys::signal::Signal;
use rankscope_format::records::Exit;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Spells out the characters that a terminal would act on, or that reorder the text around them.
pub fn plain(text: &str) -> Cow<'_, str> {
    escape(text, |_| false)
}

pub(crate) fn escape(text: &str, keep: impl Fn(char) -> bool) -> Cow<'_, str> {
    let acts = |c: char| {
        (c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')) && !keep(c)
    };
    if !text.contains(acts) {
        return text.into();
    }
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Words as they would be typed to a shell.
pub fn command(words: &[impl AsRef<str>]) -> String {
    words.iter().map(|word| shlex::try_quote(word.as_ref()).unwrap_or(word.as_ref().into())).join(" ")
}

/// The end of a message about an unknown name.
pub fn suggestion<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let likeness =
        |name: &&str| strsim::normalized_damerau_levenshtein(&unknown.to_lowercase(), &name.to_lowercase());
    let nearest = known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    nearest.map(|name| format!("; the nearest is \"{name}\"")).unwrap_or_default()
}

/// A share as people type it: `5%`, or `0.05`.
pub fn parse_share(text: &str) -> Result<f64, String> {
    let (number, whole) = text.trim().strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share =
        number.trim().parse::<f64>().ok().filter(|&number| number >= 0.0 && (whole > 1.0 || number < 1.0));
    share
        .map(|number| number / whole)
        .ok_or_else(|| "expected a percentage such as 5%, or a fraction below 1".into())
}

/// A number and one of these units, in any case.
fn parse_quantity(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let number = text.trim().trim_end_matches(|c: char| c.is_alphabetic());
    let (_, factor) =
        units.iter().find(|(unit, _)| unit.eq_ignore_ascii_case(&text.trim()[number.len()..]))?;
    Some(number.trim().parse::<f64>().ok()? * factor).filter(|value| (0.0..1e18).contains(value))
}

/// Nanoseconds, from `2us` or `1.5 ms`.
pub fn parse_time(text: &str) -> Result<f64, String> {
    let units = [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("μs", 1e3), ("ms", 1e6), ("s", 1e9)];
    parse_quantity(text, &units)
        .or((text.trim() == "0").then_some(0.0))
        .ok_or_else(|| "expected a time with its unit, such as 2us".into())
}

/// Nanoseconds since the start of a run, from `90`, `90s`, `1.5min` or `0:01:30`.
pub fn parse_moment(text: &str) -> Result<u64, String> {
    let units = [("", 1e9), ("sec", 1e9), ("m", 60e9), ("min", 60e9), ("h", 3600e9), ("d", 86400e9)];
    let as_on_a_clock = || {
        let parts: Vec<f64> = text.trim().split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
        let seconds = parts.iter().fold(0.0, |sum, part| 60.0 * sum + part);
        (parts.len() <= 3 && parts.iter().all(|part| (0.0..1e9).contains(part))).then_some(seconds * 1e9)
    };
    let moment = parse_time(text).ok().or_else(|| parse_quantity(text, &units)).or_else(as_on_a_clock);
    Ok(moment.ok_or("expected a time since the run began, such as 10s, 1.5min or 1:30:00")?.round() as u64)
}

/// Bytes, from `500MB` or `2GiB`.
pub fn parse_bytes(text: &str) -> Result<f64, String> {
    let units = [
        ("", 1.0),
        ("B", 1.0),
        ("k", 1e3),
        ("M", 1e6),
        ("G", 1e9),
        ("kB", 1e3),
        ("MB", 1e6),
        ("GB", 1e9),
        ("TB", 1e12),
        ("KiB", 1024.0),
        ("MiB", 1048576.0),
        ("GiB", 1073741824.0),
    ];
    parse_quantity(text, &units).ok_or_else(|| "expected a size, such as 500MB".into())
}

/// Hertz, from `1.2GHz` or `800 MHz`.
pub fn parse_frequency(text: &str) -> Result<f64, String> {
    let hertz = parse_quantity(text, &[("GHz", 1e9), ("MHz", 1e6)]).filter(|&hertz| hertz >= 1e6);
    hertz.ok_or_else(|| "expected a frequency with its unit, such as 1.2GHz".into())
}

/// Bytes a second, from `10GB/s`, or from bits as in `100Gb/s` or `100Gbit/s`.
pub fn parse_bandwidth(text: &str) -> Result<f64, String> {
    let amount = text.trim().trim_end_matches("/s").trim_end_matches("ps");
    let in_bits = amount
        .strip_suffix("bit")
        .or(amount.strip_suffix('b').filter(|rest| rest.ends_with(char::is_uppercase)));
    let bytes = in_bits.map_or_else(|| parse_bytes(amount), |bits| Ok(parse_bytes(bits)? / 8.0));
    bytes
        .ok()
        .filter(|&bytes| bytes >= 1.0 && !amount.ends_with("gb") && !amount.ends_with("mb"))
        .ok_or_else(|| "expected bytes or bits a second, such as 10GB/s or 100Gb/s".into())
}

/// `1,234,567`.
pub fn integer(number: u64) -> String {
    let digits = number.to_string();
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",")
}

/// `1 rank`, `2 ranks`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    let ending = match (number, noun.ends_with('s')) {
        (1, _) => "",
        (_, true) => "es",
        (_, false) => "s",
    };
    format!("{} {noun}{ending}", integer(number))
}

/// Three significant digits, and whole numbers from 100 on.
pub fn real(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        99.95.. if value > 0.0 && value < 1e18 => integer(value.round() as u64),
        99.95.. => format!("{value:.0}"),
        9.995.. => format!("{value:.1}"),
        0.9995.. => format!("{value:.2}"),
        0.001.. => format!("{value:.3}"),
        _ => format!("{value:.1e}"),
    }
}

pub fn time(nanoseconds: u64) -> String {
    mean_time(nanoseconds as f64)
}

pub fn mean_time(nanoseconds: f64) -> String {
    match nanoseconds.abs() {
        0.0 => "0 s".into(),
        ..999.5 => format!("{nanoseconds:.0} ns"),
        ..999.5e3 => format!("{} µs", real(nanoseconds / 1e3)),
        ..999.5e6 => format!("{} ms", real(nanoseconds / 1e6)),
        _ => format!("{} s", real(nanoseconds / 1e9)),
    }
}

/// As `time`, but in minutes, hours or days where those read better.
pub fn long_time(nanoseconds: u64) -> String {
    let minutes = nanoseconds as f64 / 60e9;
    match minutes {
        ..2.0 => time(nanoseconds),
        ..120.0 => format!("{minutes:.0} minutes"),
        ..2880.0 => format!("{:.0} hours", minutes / 60.0),
        _ => format!("{:.0} days", minutes / 1440.0),
    }
}

pub fn joules(joules: f64) -> String {
    match joules {
        ..999.5 => format!("{} J", real(joules)),
        ..999.5e3 => format!("{} kJ", real(joules / 1e3)),
        _ => format!("{} MJ", real(joules / 1e6)),
    }
}

pub fn bytes(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10) as usize;
    match power {
        0 => format!("{bytes} B"),
        _ => format!(
            "{} {}iB",
            real(bytes as f64 / (1u64 << (10 * power)) as f64),
            &"KMGTPE"[power - 1..power]
        ),
    }
}

pub fn percent(fraction: f64) -> String {
    format!("{:.1}%", 100.0 * fraction)
}

/// `status 3`, or `SIGSEGV`.
pub fn exit(exit: Exit) -> String {
    match exit {
        Exit::Code(code) => format!("status {code}"),
        Exit::Signal(signal) => {
            Signal::try_from(signal).map_or_else(|_| format!("signal {signal}"), |signal| signal.to_string())
        }
    }
}

/// A character whose height is this share of a line.
pub fn bar(share: f64) -> char {
    const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    BARS[(share.clamp(0.0, 1.0) * (BARS.len() - 1) as f64).round() as usize]
}

/// With a capital and a full stop.
pub fn as_sentence(clause: &str) -> String {
    let mut letters = clause.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

/// What stands for a number that was not measured.
pub fn or_dash<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| "-".into(), show)
}

pub fn width(text: &str) -> usize {
    text.width()
}

/// A class and its method are both kept, each cut at its end, where there are this many columns.
const ROOM_FOR_BOTH: usize = 12;

/// Fits a name in `room` columns. It drops template arguments and parameters first, then namespaces from the left, since a name's end
/// says the most. A method keeps its class, without which `compute` or `solve` says little.
pub fn shorten(name: &str, room: usize) -> String {
    let mut name = plain(name).into_owned();
    if name.width() > room {
        name = without_template_arguments(&name);
    }
    if name.width() > room {
        name = without_parameters(&name);
    }
    let mut rest = name.as_str();
    let is_too_wide = |rest: &str| rest.width() + usize::from(rest.len() < name.len()) > room;
    while is_too_wide(rest)
        && let Some((_, inner)) = rest.split_once("::").filter(|(_, inner)| inner.contains("::"))
    {
        rest = inner;
    }
    if let Some((class, method)) =
        rest.split_once("::").filter(|_| is_too_wide(rest) && room >= ROOM_FOR_BOTH)
    {
        let both = room - "::".len();
        let class = clip(class, both.saturating_sub(method.width()).max(both / 2));
        return format!("{class}::{}", clip(method, both - class.width()));
    }
    while is_too_wide(rest) && !rest.is_empty() {
        rest = &rest[rest.chars().next().map_or(0, char::len_utf8)..];
    }
    if rest.len() < name.len() && room > 0 { format!("…{rest}") } else { rest.into() }
}

/// Overloads have their parameters in their names.
fn without_parameters(name: &str) -> String {
    let opening = name.char_indices().find(|&(at, letter)| {
        letter == '('
            && name[..at].ends_with(|before: char| before.is_alphanumeric() || "_>".contains(before))
            && !name[..at].ends_with("operator")
    });
    match opening.zip(name.rfind(')')) {
        Some(((open, _), close)) if open < close => format!("{}(…){}", &name[..open], &name[close + 1..]),
        _ => name.into(),
    }
}

fn without_template_arguments(name: &str) -> String {
    let mut depth = 0usize;
    let mut result = String::new();
    for c in name.chars() {
        match (c, depth) {
            ('<', 0)
                if result.is_empty() || result.ends_with("operator") || result.ends_with("operator<") =>
            {
                result.push(c)
            }
            ('<', 0) => {
                result.push_str("<…>");
                depth = 1;
            }
            ('<', _) => depth += 1,
            ('>', 1..) => depth -= 1,
            (_, 0) => result.push(c),
            _ => {}
        }
    }
    result
}

/// Fits text in `room` columns by cutting its end.
pub fn clip(text: &str, room: usize) -> String {
    let text = plain(text);
    if text.width() <= room {
        return text.into_owned();
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= room
    };
    text.chars().take_while(fits).chain((room > 0).then_some('…')).collect()
}

/// Breaks text at spaces into lines of at most `room` columns, where its words allow. A number keeps its unit.
pub fn wrap(text: &str, room: usize) -> Vec<String> {
    const UNITS: [&str; 9] = ["s", "ms", "µs", "ns", "B", "KiB", "MiB", "GiB", "TiB"];
    let text = plain(text);
    let join = |line: String, word: String| {
        if line.width() + 1 + word.width() <= room { Ok(line + " " + &word) } else { Err((line, word)) }
    };
    let keep_unit = |number: String, word: String| {
        let is_unit = UNITS.contains(&word.trim_end_matches([',', '.', ';', ':', ')']));
        if is_unit && number.ends_with(|last: char| last.is_ascii_digit()) {
            Ok(number + " " + &word)
        } else {
            Err((number, word))
        }
    };
    text.split(' ').map(str::to_owned).coalesce(keep_unit).coalesce(join).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits_across_unit_boundaries() {
        assert_eq!(
            [0, 999, 1000, 999_600, 1_234_000_000, 7_200_000_000_000].map(time),
            ["0 s", "999 ns", "1.00 µs", "1.00 ms", "1.23 s", "7,200 s"]
        );
        assert_eq!(
            [0, 1023, 1024, 30_074_996, u64::MAX].map(bytes),
            ["0 B", "1023 B", "1.00 KiB", "28.7 MiB", "16.0 EiB"]
        );
    }

    #[test]
    fn long_names_lose_templates_then_namespaces() {
        let name = "std::vector<std::pair<int, int>, alloc>::push_back";
        assert_eq!(shorten(name, 80), name);
        assert_eq!(shorten(name, 30), "std::vector<…>::push_back");
        assert_eq!(shorten(name, 22), "…vector<…>::push_back");
        assert_eq!(shorten(name, 16), "vector…::push_b…");
        assert_eq!(shorten("LAMMPS_NS::PairLJCut::compute", 18), "PairLJCut::compute");
        assert_eq!(shorten("Foam::Smoother::smooth(Foam::word const&, int)", 20), "…Smoother::smooth(…)");
        assert_eq!(shorten(name, 5), "…back");
        assert_eq!(shorten(name, 0), "");
    }

    #[test]
    fn escape_codes_are_spelt_out() {
        assert_eq!(plain("a\x1b[2J\nb"), "a\\u{1b}[2J\\nb");
    }
}
