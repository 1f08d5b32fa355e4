//! The manual as it is written: its configurations load, and its links lead somewhere.

#![cfg(not(target_family = "wasm"))]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use serde_json::{Value, json};
use testbed::{root, yaml};

/// Languages whose blocks hold no configuration that could be loaded.
const PROSE: [&str; 4] = ["sh", "console", "text", "promql"];
/// Each is a field that marks a piece of another program's configuration, which need only parse.
const FOREIGN: [&str; 7] = [
    "/kind",
    "/metadata",
    "/0/typed_config",
    "/0/config_discovery",
    "/config/envoyGateway",
    "/headers/earlyRequestHeaders",
    "/scrape_configs",
];

#[derive(Default)]
struct Page {
    path: PathBuf,
    blocks: Vec<Block>,
    links: Vec<String>,
    anchors: Vec<String>,
}

struct Block {
    line: usize,
    language: String,
    text: String,
}

impl Page {
    fn all() -> Vec<Self> {
        let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
        let pages = docs.chain([root().join("README.md")]);
        pages.filter(|path| path.extension() == Some("md".as_ref())).map(Self::read).collect()
    }

    fn read(path: PathBuf) -> Self {
        let source = fs::read_to_string(&path).unwrap();
        let (mut page, mut text) = (Self { path, ..Self::default() }, String::new());
        let mut language = String::new();
        for (event, span) in Parser::new_ext(&source, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string())
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    language = match kind {
                        CodeBlockKind::Fenced(name) => name.into_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                }
                Event::Text(piece) | Event::Code(piece) => text += &piece,
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::End(TagEnd::CodeBlock) => page.blocks.push(Block {
                    line: source[..span.start].matches('\n').count() + 1,
                    language: language.clone(),
                    text: text.clone(),
                }),
                _ => {}
            }
        }
        page
    }
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let is_dropped = |char: char| !char.is_alphanumeric() && !" -_".contains(char);
    heading.to_lowercase().replace(is_dropped, "").replace(' ', "-")
}

fn verify_block(language: &str, text: &str) -> Result<(), String> {
    let documents: Vec<Value> = match language {
        "yaml" => serde_saphyr::from_multiple(text).map_err(|error| error.to_string())?,
        "json" => vec![serde_json::from_str(text).map_err(|error| error.to_string())?],
        _ if PROSE.contains(&language) => return Ok(()),
        _ => return Err(format!("{language:?} is not a language that this test knows")),
    };
    let holds_the_plugin = ["EnvoyExtensionPolicy", "vm_config"].iter().any(|it| text.contains(it));
    if holds_the_plugin {
        return check(text);
    }
    documents.iter().try_for_each(verify_document)
}

/// A part of a configuration is laid over what it would be added to.
fn verify_document(document: &Value) -> Result<(), String> {
    let chart = yaml("envoy/chart/values.yaml");
    let (mut configuration, part) = if FOREIGN.iter().any(|it| document.pointer(it).is_some()) {
        return Ok(());
    } else if document.pointer("/accessControl/cluster").is_some() {
        (json!({}), document)
    } else if has_only_fields_of(document, &chart)
        && document
            .get("accessControl")
            .is_none_or(|it| has_only_fields_of(it, &chart["accessControl"]))
    {
        let mut defaults = chart["config"].clone();
        defaults["accessControl"]["cluster"] = json!("callout");
        (defaults, document.get("config").unwrap_or(&chart["config"]))
    } else {
        let targets = json!({"allow": [{"host": "*.svc.cluster.local"}]});
        (json!({"accessControl": {"cluster": "access-control"}, "targets": targets}), document)
    };
    json_patch::merge(&mut configuration, part);
    check(&configuration.to_string())
}

fn has_only_fields_of(mapping: &Value, other: &Value) -> bool {
    mapping.as_object().is_some_and(|fields| fields.keys().all(|name| other.get(name).is_some()))
}

/// A warning fails too.
fn check(text: &str) -> Result<(), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_cu-router"));
    let output = command.arg("check").arg(file.path()).output().unwrap();
    let report = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() && !report.contains("warning") { Ok(()) } else { Err(report) }
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.into() } else { page.parent().unwrap().join(file) };
    target.exists() && (anchor.is_empty() || Page::read(target).anchors.contains(&anchor.into()))
}

#[test]
fn every_configuration_in_the_manual_passes() {
    let (mut faults, mut configurations) = (String::new(), 0);
    for Page { path, blocks, .. } in Page::all() {
        for Block { line, language, text } in blocks {
            configurations += usize::from(language == "yaml");
            if let Err(fault) = verify_block(&language, &text) {
                faults += &format!("{}:{line}: {fault}\n", path.display());
            }
        }
    }
    assert!(faults.is_empty(), "{faults}");
    assert!(configurations >= 20, "only {configurations} were found");
}

#[test]
fn a_block_that_is_wrong_or_of_an_unknown_kind_is_not_skipped() {
    for (language, text) in [
        ("", "rules: [{name: a}]"),
        ("yml", "rules: [{name: a}]"),
        ("json", "{\"rules\": [{\"name\": \"a\"}],}"),
        ("yaml", "kind: ["),
        ("yaml", "rulez: [{name: a}]"),
        ("yaml", "rules: [{name: a}, {name: never-matches}]"),
        ("yaml", "accessControl: {cluster: has-no-targets}"),
        ("yaml", "accessControl: {allowStatuses: [302]}"),
        ("yaml", "config: {defaults: {allowFor: soon}}"),
        ("yaml", "kind: EnvoyExtensionPolicy\nspec: {wasm: [{name: cu-router, config: {}}]}"),
    ] {
        assert!(verify_block(language, text).is_err(), "{text}");
    }
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let pages = Page::all();
    let links = pages.iter().flat_map(|page| page.links.iter().map(|link| (&page.path, link)));
    let relative: Vec<_> = links.filter(|(_, link)| !link.contains("://")).collect();

    let broken: Vec<_> =
        relative.iter().filter(|(page, link)| !leads_somewhere(page, link)).collect();

    assert!(broken.is_empty(), "{broken:#?}");
    assert!(relative.len() >= 100, "only {} were found", relative.len());
    assert!(!leads_somewhere(&root().join("README.md"), "docs/security.md#no-such-heading"));
}
