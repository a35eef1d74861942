use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each says what happened and, where there is something to do, what.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: std::io::Error },
    #[error("{} {problem}", path.display())]
    Input { path: PathBuf, problem: String },
    #[error("{0}")]
    Request(String),
    #[error(transparent)]
    Write(#[from] std::io::Error),
}

impl Error {
    pub(crate) fn reading(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
        move |cause| Error::Read { path: path.to_owned(), cause }
    }

    pub(crate) fn line(path: &Path, line: usize, problem: impl std::fmt::Display) -> Error {
        Error::input(path, format!("line {line}: {problem}"))
    }

    /// `problem` continues a sentence that starts with the path.
    pub(crate) fn input(path: &Path, problem: impl Into<String>) -> Error {
        Error::Input { path: path.to_owned(), problem: problem.into() }
    }
}

/// Returns an [`Error::Request`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::base::Error::Request(format!($($message)*)))
    };
}
pub(crate) use refuse;
