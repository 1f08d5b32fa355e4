//! What would silently break or open a gateway, in Envoy Gateway manifests.

mod callout;
mod exposure;
mod objects;
mod rule;
mod wiring;

use serde_json::Value;

use crate::document::Node;
use crate::finding::Finding;
use crate::plugins::is_ours;
use objects::{Object, Objects, items};
use rule::Rule;

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn error(&mut self, object: Object, field: &str, message: String) {
        self.add(Finding::error(object.line(field), format!("{object}: {field}: {message}")));
    }

    fn warn(&mut self, object: Object, field: &str, message: String) {
        self.add(Finding::warning(object.line(field), format!("{object}: {field}: {message}")));
    }

    /// One mistake can show on several rules or listeners.
    fn add(&mut self, finding: Finding) {
        if self.0.iter().all(|known| known.message != finding.message || known.line != finding.line)
        {
            self.0.push(finding);
        }
    }
}

/// A cu-router entry in an EnvoyExtensionPolicy.
#[derive(Clone, Copy)]
struct Plugin<'a> {
    policy: Object<'a>,
    index: usize,
    value: &'a Value,
}

impl<'a> Plugin<'a> {
    fn all_in(policy: Object<'a>) -> impl Iterator<Item = Self> {
        let nodes = policy.node.at("spec.wasm").map_or(&[][..], Node::items);
        let entries = items(&policy.spec()["wasm"]).zip(nodes).enumerate();
        entries.filter_map(move |(index, (value, node))| {
            is_ours(node).then_some(Self { policy, index, value })
        })
    }

    fn config(self) -> &'a Value {
        &self.value["config"]
    }

    fn field(self, below: &str) -> String {
        format!("spec.wasm[{}].{below}", self.index)
    }

    fn covers(self, rule: Rule) -> bool {
        rule.policies("EnvoyExtensionPolicy", "wasm")
            .concat()
            .iter()
            .any(|policy| policy.is(self.policy))
    }
}

pub fn check(documents: &[Node]) -> Vec<Finding> {
    let objects = Objects::new(documents);
    let rules: Vec<Rule> = Rule::all(&objects).collect();
    let mut found = Findings::default();
    for plugin in objects.all("EnvoyExtensionPolicy").flat_map(Plugin::all_in) {
        if plugin.value["failOpen"] == true {
            let message =
                "requests would pass unchecked whenever the module fails; set it to false";
            found.error(plugin.policy, &plugin.field("failOpen"), message.into());
        }
        wiring::check_body_patch(plugin, &objects, &mut found);
        let covered: Vec<Rule> =
            rules.iter().copied().filter(|rule| plugin.covers(*rule)).collect();
        if covered.is_empty() {
            let message = "it covers no HTTPRoute in this file; fix the target, or add the routes to have them checked";
            found.warn(plugin.policy, "spec", message.into());
        }
        wiring::check_target(plugin, &covered, &mut found);
        if !rules.is_empty() {
            callout::check(plugin, &objects, &covered, &mut found);
        }
    }
    for rule in rules.into_iter().filter(|rule| rule.is_forward_proxy()) {
        exposure::check(rule, &mut found);
    }
    found.0
}
