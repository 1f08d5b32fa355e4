//! `cu-router fingerprint`.

use std::path::Path;

use crate::scan;
use crate::setup::Plugin;

/// A line for each plugin, with its name if there are several.
pub fn run(file: &Path) -> Result<String, String> {
    let setup = scan::scan(file).map_err(|error| error.render(file))?;
    let plugins = setup.distinct_plugins();
    let line = |(_, plugin): &(usize, &Plugin)| {
        let loaded = plugin.configuration.loaded.as_ref().map_err(|error| error.render(file))?;
        let name =
            if plugins.len() > 1 { plugin.name.escape_debug().to_string() } else { "".into() };
        Ok(format!("{} {name}", loaded.fingerprint()).trim_end().to_owned() + "\n")
    };
    plugins.iter().map(line).collect()
}
