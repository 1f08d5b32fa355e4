//! Configuration errors: the field, what is wrong with it, and the hint.

use std::fmt;

use serde_path_to_error::{Path, Segment};

pub type Result<T> = std::result::Result<T, ConfigError>;

#[derive(Clone, Debug, PartialEq)]
pub struct ConfigError {
    pub path: Vec<PathStep>,
    pub problem: String,
    pub hint: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PathStep {
    Field(String),
    Index(usize),
}

pub fn invalid<T>(problem: impl Into<String>, hint: impl Into<String>) -> Result<T> {
    Err(ConfigError { path: Vec::new(), problem: problem.into(), hint: hint.into() })
}

/// An error that quotes the value at fault, escaped so that it stays one line of a log.
pub fn bad<T>(value: &str, problem: &str, hint: &str) -> Result<T> {
    invalid(format!("{} {problem}", serde_json::to_string(value).unwrap_or_default()), hint)
}

/// An error learns its path on the way out.
pub trait At: Sized {
    fn at(self, field: &str) -> Self;
    fn at_index(self, index: usize) -> Self;
}

impl<T> At for Result<T> {
    fn at(self, field: &str) -> Self {
        self.map_err(|error| error.under(PathStep::Field(field.into())))
    }

    fn at_index(self, index: usize) -> Self {
        self.map_err(|error| error.under(PathStep::Index(index)))
    }
}

pub fn each<T, U>(items: &[T], mut compile: impl FnMut(&T) -> Result<U>) -> Result<Vec<U>> {
    items.iter().enumerate().map(|(index, item)| compile(item).at_index(index)).collect()
}

pub fn in_range(value: u64, least: u64, most: u64) -> Result<u64> {
    if (least..=most).contains(&value) {
        return Ok(value);
    }
    invalid(format!("{value} is out of range"), format!("use a number from {least} to {most}"))
}

pub fn at_most(count: usize, limit: usize) -> Result<()> {
    if count <= limit {
        return Ok(());
    }
    invalid(format!("there are {count} of these"), format!("keep to the limit of {limit}"))
}

impl ConfigError {
    #[cold]
    fn under(mut self, step: PathStep) -> Self {
        self.path.insert(0, step);
        self
    }

    /// Rewords serde's message as a problem and a hint.
    pub(super) fn from_json(error: &serde_json::Error, path: Option<&Path>) -> Self {
        let message = error.to_string();
        let bare = message.rsplit_once(" at line ").map_or(message.as_str(), |(bare, _)| bare);
        let (problem, hint) = match bare.rsplit_once(", expected ") {
            _ if !error.is_data() => (
                format!("this is not JSON: {message}"),
                "write JSON in UTF-8, with no comments or trailing commas".into(),
            ),
            Some((found, known)) if found.starts_with("unknown") => {
                (found.into(), format!("use {known}"))
            }
            Some((found, wanted)) => {
                let wanted = match wanted {
                    "u64" => "a whole number, not in quotes",
                    "a string" => "a string, in quotes",
                    "a sequence" => "a list",
                    "a boolean" => "true or false",
                    other => other,
                };
                (found.into(), format!("write {wanted}"))
            }
            None if bare.starts_with("missing") => (bare.into(), "add it".into()),
            None => (bare.into(), "give it once".into()),
        };
        let step = |segment: &Segment| match segment {
            Segment::Seq { index } => Some(PathStep::Index(*index)),
            Segment::Map { key } => Some(PathStep::Field(key.clone())),
            _ => None,
        };
        Self { path: path.into_iter().flatten().filter_map(step).collect(), problem, hint }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut line = String::new();
        for step in &self.path {
            match step {
                PathStep::Field(field) if line.is_empty() => line += field,
                PathStep::Field(field) => line += &format!(".{field}"),
                PathStep::Index(index) => line += &format!("[{index}]"),
            }
        }
        let colon = if line.is_empty() { "" } else { ": " };
        line += &format!("{colon}{}; {}", self.problem, self.hint);
        // Field names are users' text too.
        f.write_str(&line.replace(char::is_control, " "))
    }
}
