//! An error or a warning, at a line of a file.

use std::fmt::Display;
use std::path::Path;

#[derive(Debug)]
pub struct Finding {
    /// 0 for the file as a whole.
    pub line: u64,
    pub is_error: bool,
    pub message: String,
}

impl Finding {
    pub fn error(line: u64, message: impl Display) -> Self {
        Self { line, is_error: true, message: message.to_string() }
    }

    pub fn warning(line: u64, message: impl Display) -> Self {
        Self { line, is_error: false, message: message.to_string() }
    }

    /// As compilers print them, for editors and CI to link.
    pub fn render(&self, file: &Path) -> String {
        let line = if self.line == 0 { String::new() } else { format!(":{}", self.line) };
        let level = if self.is_error { "error" } else { "warning" };
        let message = self.message.replace(char::is_control, " ");
        format!("{}{line}: {level}: {message}\n", file.display())
    }
}
