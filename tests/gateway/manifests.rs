//! The chart as Helm renders it, beside what Texera already has on its Gateway.

use std::process::Command;

use serde_json::{Value, json};
use testbed::{root, tool};

pub const TEXERA: &str = include_str!("texera.yaml");

/// One set of `--set-json` values for each of the chart's options, and one with them all.
pub fn options() -> Vec<Vec<&'static str>> {
    let mut options = vec![
        vec![],
        vec!["tls.enabled=true"],
        vec!["tls.enabled=true", r#"tls.caConfigMap="unit-ca""#],
        vec!["downloads.enabled=true"],
        vec!["downloads.enabled=true", r#"downloads.xdsListeners=["tcp-80"]"#],
        vec![r#"route.hostnames=["texera.test"]"#],
        vec![r#"route.headers=[{"name":"x-try","value":"yes"}]"#],
        vec![
            r#"route.annotations={"gateway.envoyproxy.io/cu-router-policy":"strict"}"#,
            "config.routePolicies=true",
            r#"config.policies.strict={"allowFor":"0s"}"#,
        ],
        vec![r#"image.pullSecret="registry-login""#],
        vec![r#"accessControl.host="access.example.com""#],
        vec!["gateway.listeners=[]"],
    ];
    options.push(options.concat());
    options
}

/// `helm VERB` on the chart, as release `cu-router` in namespace `texera`.
pub fn helm(verb: &str, values: &[&str]) -> Command {
    let mut helm = Command::new("helm");
    helm.args([verb, "cu-router"]).arg(root().join("envoy/chart"));
    helm.args(["--namespace", "texera"]);
    helm.args(values.iter().flat_map(|value| ["--set-json", value]));
    helm
}

pub fn render(values: &[&str]) -> String {
    tool::run(&mut helm("template", values))
}

/// The objects of one namespace, oldest first.
#[derive(Clone)]
pub struct Manifests(pub Vec<Value>);

impl Manifests {
    /// Takes every hostname away, as in a Texera that was given none.
    pub fn without_hostnames(&mut self) {
        let gateway = self.edit("Gateway", "texera-gateway");
        gateway["spec"]["listeners"] = json!([{"name": "http", "port": 80}]);
        self.edit("HTTPRoute", "texera-dynamic-routes")["spec"]["hostnames"].take();
    }

    pub fn parse(yaml: &str) -> Self {
        Self(serde_saphyr::from_multiple(yaml).expect("YAML documents"))
    }

    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |object| object["kind"] == kind)
    }

    pub fn get(&self, kind: &'static str, name: &Value) -> &Value {
        let found = self.all(kind).find(|object| object["metadata"]["name"] == *name);
        found.unwrap_or_else(|| panic!("no {kind} is named {name}"))
    }

    pub fn edit(&mut self, kind: &str, name: &str) -> &mut Value {
        let found =
            self.0.iter_mut().find(|it| it["kind"] == kind && it["metadata"]["name"] == name);
        found.unwrap_or_else(|| panic!("no {kind} is named {name}"))
    }

    pub fn delete_all(&mut self, kind: &str) {
        self.0.retain(|object| object["kind"] != kind);
    }

    /// The oldest policy on that section of the target, or with null on the whole.
    pub fn policy_at(&self, kind: &'static str, target: &Value, section: &Value) -> Option<&Value> {
        self.all(kind).find(|policy| {
            items(&policy["spec"]["targetRefs"]).any(|it| {
                [&it["kind"], &it["name"], &it["sectionName"]]
                    == [&target["kind"], &target["metadata"]["name"], section]
            })
        })
    }

    pub fn policy(&self, kind: &'static str, target: &Value) -> Option<&Value> {
        self.policy_at(kind, target, &Value::Null)
    }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn qualified_name(object: &Value) -> String {
    ["namespace", "name"].map(|field| text(&object["metadata"][field])).join("/")
}
