//! An error, a warning or a note, at a line of a file.

use std::fmt::Display;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Error,
    Warning,
    /// Says what could not be checked, because the file holds only a part.
    Note,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    /// 0 for the file as a whole.
    pub line: u64,
    pub level: Level,
    pub message: String,
}

/// A line, and a name for what stands there.
#[derive(Clone)]
pub struct Place {
    pub line: u64,
    pub label: String,
}

impl Finding {
    pub fn error(line: u64, message: impl Display) -> Self {
        Self { line, level: Level::Error, message: message.to_string() }
    }

    pub fn warning(line: u64, message: impl Display) -> Self {
        Self { line, level: Level::Warning, message: message.to_string() }
    }

    /// As compilers print them, for editors and CI to link.
    pub fn render(&self, file: &Path) -> String {
        let line = if self.line == 0 { String::new() } else { format!(":{}", self.line) };
        let level = match self.level {
            Level::Error => "error",
            Level::Warning => "warning",
            Level::Note => "note",
        };
        let message = self.message.replace(char::is_control, " ");
        format!("{}{line}: {level}: {message}\n", file.display())
    }
}

impl Place {
    pub fn error(&self, message: impl Display) -> Finding {
        self.finding(Level::Error, message)
    }

    pub fn warning(&self, message: impl Display) -> Finding {
        self.finding(Level::Warning, message)
    }

    pub fn note(&self, message: impl Display) -> Finding {
        self.finding(Level::Note, message)
    }

    fn finding(&self, level: Level, message: impl Display) -> Finding {
        Finding { line: self.line, level, message: format!("{}: {message}", self.label) }
    }
}
