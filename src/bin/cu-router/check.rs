//! `cu-router check`.

use std::io::Write;
use std::path::Path;

use crate::finding::{Finding, Level};
use crate::{judge, scan};

pub fn run(file: &Path) -> Result<String, String> {
    let findings = scan::scan(file).map_or_else(|fatal| vec![fatal], |setup| judge::judge(&setup));
    let render = |all: &[Finding]| -> String { all.iter().map(|it| it.render(file)).collect() };
    if findings.iter().any(|finding| finding.level == Level::Error) {
        return Err(render(&findings));
    }
    // Scripts compare standard output with `FILE: ok`, so notes stay out of it.
    let (notes, warnings): (Vec<_>, Vec<_>) =
        findings.into_iter().partition(|finding| finding.level == Level::Note);
    let _ = std::io::stderr().write_all(render(&notes).as_bytes());
    let summary = if warnings.is_empty() { "ok" } else { "ok, with warnings" };
    Ok(format!("{}{}: {summary}\n", render(&warnings), file.display()))
}
