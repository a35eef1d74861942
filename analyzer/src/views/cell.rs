//! One value in a table. Its type decides how text, CSV and JSON write it.

use std::borrow::Cow;
use std::cmp::Ordering;

use crate::model::{Bytes, JobId, Nanoseconds};

#[derive(Debug, Clone, PartialEq, PartialOrd)]
pub enum Value<'a> {
    /// Not measured, or not applicable.
    Empty,
    /// A number that names something, such as a rank or a line.
    Id(u64),
    Count(u64),
    Time(Nanoseconds),
    /// A count of nanoseconds, as the kernel's clock events are.
    Clock(Nanoseconds),
    Bytes(Bytes),
    /// From 0 to 1.
    Share(f64),
    Real(f64),
    /// A number that people read to two places.
    Decimal(f64),
    BytesPerSecond(f64),
    /// In nanoseconds, and of either sign.
    TimeChange(f64),
    ShareChange(f64),
    Flag(bool),
    Text(Cow<'a, str>),
    /// One of a fixed set of words, joined by underscores, which people read with spaces.
    Term(&'a str),
}

impl Value<'_> {
    pub fn is_zero(&self) -> bool {
        matches!(
            self,
            Value::Count(0)
                | Value::Time(Nanoseconds(0))
                | Value::Bytes(Bytes(0))
                | Value::Share(0.0)
                | Value::BytesPerSecond(0.0)
        )
    }

    /// For values of one column. An empty one is the least.
    pub fn order(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).unwrap_or(Ordering::Equal)
    }
}

/// What people are told of a value beside it. Scripts have columns of their own for that.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Accuracy {
    Exact,
    Estimate,
    AtLeast,
    NotCounted,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Cell<'a> {
    pub value: Value<'a>,
    pub accuracy: Accuracy,
}

/// How a column is set, and cut where it does not fit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Number,
    /// Its end says the most.
    Name,
    /// Its start says the most.
    Line,
    /// It goes on in the next lines.
    Paragraph,
}

/// A type that a column can hold.
pub trait Typed<'a> {
    const KIND: Kind = Kind::Number;
    fn into_cell(self) -> Cell<'a>;
}

pub struct Share(pub f64);
pub struct Decimal(pub f64);
pub struct Term<'a>(pub &'a str);
pub struct Line(pub String);
pub struct Paragraph(pub String);
/// A value with its accuracy.
pub struct Marked<T>(pub T, pub Accuracy);

pub fn time(nanoseconds: impl Into<Option<u64>>) -> Option<Nanoseconds> {
    nanoseconds.into().map(Nanoseconds)
}

pub fn bytes(bytes: impl Into<Option<u64>>) -> Option<Bytes> {
    bytes.into().map(Bytes)
}

pub fn share(part: u64, whole: u64) -> Option<Share> {
    crate::analysis::spread::ratio(part, whole).map(Share)
}

pub fn estimate_if<T>(is_estimate: bool, value: T) -> Marked<T> {
    Marked(value, if is_estimate { Accuracy::Estimate } else { Accuracy::Exact })
}

pub fn at_least_if<T>(is_cut_short: bool, value: T) -> Marked<T> {
    Marked(value, if is_cut_short { Accuracy::AtLeast } else { Accuracy::Exact })
}

macro_rules! typed {
    ($($type:ty as $kind:ident: |$it:ident| $value:expr;)*) => {$(
        impl<'a> Typed<'a> for $type {
            const KIND: Kind = Kind::$kind;

            fn into_cell(self) -> Cell<'a> {
                let $it = self;
                Cell { value: $value, accuracy: Accuracy::Exact }
            }
        }
    )*};
}

typed! {
    Value<'a> as Number: |value| value;
    u32 as Number: |id| Value::Id(id.into());
    JobId as Number: |job| Value::Id(job.0.into());
    u64 as Number: |count| Value::Count(count);
    Nanoseconds as Number: |time| Value::Time(time);
    Bytes as Number: |bytes| Value::Bytes(bytes);
    Share as Number: |share| Value::Share(share.0);
    f64 as Number: |real| Value::Real(real);
    Decimal as Number: |decimal| Value::Decimal(decimal.0);
    bool as Name: |flag| Value::Flag(flag);
    &'a str as Name: |text| Value::Text(text.into());
    String as Name: |text| Value::Text(text.into());
    Cow<'a, str> as Name: |text| Value::Text(text);
    Term<'a> as Name: |term| Value::Term(term.0);
    Line as Line: |line| Value::Text(line.0.into());
    Paragraph as Paragraph: |paragraph| Value::Text(paragraph.0.into());
}

impl<'a> Typed<'a> for Cell<'a> {
    fn into_cell(self) -> Cell<'a> {
        self
    }
}

impl<'a, T: Typed<'a>> Typed<'a> for Option<T> {
    const KIND: Kind = T::KIND;

    fn into_cell(self) -> Cell<'a> {
        self.map_or_else(|| Value::Empty.into_cell(), T::into_cell)
    }
}

impl<'a, T: Typed<'a>> Typed<'a> for Marked<T> {
    const KIND: Kind = T::KIND;

    fn into_cell(self) -> Cell<'a> {
        Cell { accuracy: self.1, ..self.0.into_cell() }
    }
}
