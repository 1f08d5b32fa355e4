//! Reads a file into documents, within the size limit.

use std::io::Read;
use std::path::Path;

use serde::de::IgnoredAny;

use crate::document::{self, Node};
use crate::finding::Finding;

/// Several times a large chart's output with its CRDs.
const MAX_MIB: u64 = 16;

/// The documents of a file, or of standard input for `-`.
pub fn read(file: &Path) -> Result<Vec<Node>, Finding> {
    let unreadable = |error| Finding::error(0, format!("cannot read it: {error}"));
    let source: Box<dyn Read> = match file.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(std::fs::File::open(file).map_err(unreadable)?),
    };
    let mut bytes = Vec::new();
    source.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > MAX_MIB << 20 {
        let hint = "give only the part with the filter, its routes and its clusters";
        return Err(Finding::error(0, format!("the file is over {MAX_MIB} MiB; {hint}")));
    }
    let Ok(text) = str::from_utf8(&bytes) else {
        return Err(Finding::error(0, "the file is not UTF-8; save it as UTF-8"));
    };
    let text = text.trim_start_matches('\u{feff}');
    // YAML would take some of what Envoy hands to the module as it is, and the module rejects.
    if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
        && let Err(error) = serde_json::from_str::<IgnoredAny>(text)
    {
        let hint = "write JSON with no comments or trailing commas, or name the file .yaml";
        return Err(Finding::error(
            error.line() as u64,
            format!("this is not JSON: {error}; {hint}"),
        ));
    }
    document::parse(text)
}
