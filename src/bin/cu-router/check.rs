//! `cu-router check`.

use std::path::Path;

use crate::finding::Finding;
use crate::{document, gateway, plugins};

pub fn run(file: &Path) -> Result<String, String> {
    let findings = findings(file).unwrap_or_else(|fatal| vec![fatal]);
    let report: String = findings.iter().map(|finding| finding.render(file)).collect();
    if findings.iter().any(|finding| finding.is_error) {
        return Err(report);
    }
    let warnings = if findings.is_empty() { "" } else { ", with warnings" };
    Ok(format!("{report}{}: ok{warnings}\n", file.display()))
}

fn findings(file: &Path) -> Result<Vec<Finding>, Finding> {
    let documents = document::read(file)?;
    let mut findings = gateway::check(&documents);
    let plugins = plugins::find(&documents).map_err(|none| findings.push(none)).unwrap_or_default();
    for plugin in plugins {
        match plugin.load() {
            Ok(loaded) => {
                let warn = |warning| Finding::warning(plugin.line_of(&warning), warning);
                findings.extend(loaded.warnings().into_iter().map(warn));
            }
            Err(error) => findings.push(error),
        }
    }
    findings.sort_by_key(|finding| finding.line);
    Ok(findings)
}
