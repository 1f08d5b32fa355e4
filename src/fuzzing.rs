//! What must hold for any input. Each function says whether the input was accepted.

use std::net::IpAddr;

use crate::cache::KeyMaker;
use crate::cache::entry;
use crate::check::Question;
use crate::config::Config;
use crate::credentials::Credentials;
use crate::guard::guard;
use crate::headers::{Edit, Headers, same_name};
use crate::request::{Request, path};
use crate::target::Target;
use crate::text::cut;
use crate::verdict::{Allow, Answer, Packed, Verdict};
use crate::{forward, way};

const CONFIGURATION: &str = r#"{
    "accessControl": {"cluster": "acs"},
    "targets": {"allow": [{"host": "*"}], "schemeHeader": "x-scheme"},
    "rules": [
        {"name": "template", "match": {"path": {"template": "/units/{cuid}/**"}},
         "tags": {"cuid": {"query": "cuid"}}, "cacheBy": ["cuid"],
         "modify": {"requestHeaders": {"set": [{"name": "x-unit", "value": "{cuid}"}]}}},
        {"name": "regex", "match": {"path": {"regex": "/old/(?<cuid>[^/]+)/.*"}},
         "tags": {"zone": {"query": "zone"}},
         "modify": {"path": {"regex": {"pattern": "^/old/[^/]+/(.*)", "substitution": "/{zone}$1"}}}},
        {"name": "host", "match": {"host": {"template": "cu-{cuid}.example.com"}},
         "tags": {"zone": {"answer": "x-zone"}}, "checkQuery": {"cuid": "{cuid}"}}
    ],
    "outbounds": [{"name": "pod", "selector": {"cuid": "*"}, "host": "unit-{cuid}.pool"}]
}"#;

thread_local! {
    #[allow(clippy::unwrap_used, reason = "no part of the module")]
    static CONFIG: Config = Config::load(CONFIGURATION.as_bytes()).unwrap();
}

/// A header on each line, its name up to the first space. `defaults` come last, so they lose.
fn headers(input: &[u8], defaults: &[u8]) -> Headers {
    let lines = [input, defaults].into_iter().flat_map(|text| text.split(|byte| *byte == b'\n'));
    let parts = lines.map(|line| line.splitn(2, |byte| *byte == b' '));
    parts.filter_map(|mut parts| Some((parts.next()?, parts.next()?))).collect()
}

/// Whatever is forwarded has no forged identity, a clean path, and the pod that its tag names.
pub fn request(input: &[u8]) -> bool {
    let headers = headers(input, b":method GET\n:authority gateway");
    let forwarded = CONFIG.with(|config| {
        let request = &Request::read(&headers).ok()?;
        assert_eq!(path::normalize(&request.path).as_ref(), Ok(&request.path));
        let mut plan = way::plan(config, &KeyMaker::new(&[0; 16], b""), request, || None).ok()?;
        let rule = config.rules.get(plan.rule)?;
        let allow = Allow {
            identity: vec![serde_bytes::Bytes::new(b"1"); 4],
            recorded: None,
            tags: Vec::new(),
        };
        let guarded = way::route(config, rule, &mut plan.tags, &allow, 0).ok()?;
        assert!(matches!(
            *guarded.target().authority().split('.').collect::<Vec<_>>(),
            [_, "pool:8085"]
        ));

        let question = Question { config, rule, request, tags: &plan.tags };
        let check = question.check(input);
        assert!(check.path.starts_with("/api/auth/"));
        let secret = input.split(|byte| !byte.is_ascii_alphanumeric()).any(|word| word.len() >= 16);
        assert!(
            Credentials::of(&question, &check).echoed_in(input) || !secret || input.contains(&b'%')
        );
        let edits = forward::edits(config, rule, &headers, &plan.tags, &allow, &guarded).ok()?;
        for (name, _) in headers.iter().filter(|(name, _)| same_name(name, b"x-user-id")) {
            assert!(edits.contains(&Edit::Remove(name)));
        }
        for edit in &edits {
            match edit {
                Edit::Set(":path", new) => {
                    assert!(path::normalize(cut(&String::from_utf8_lossy(new), b'?').0).is_ok());
                }
                Edit::Set(_, value) => assert!(!value.iter().any(u8::is_ascii_control)),
                _ => {}
            }
        }
        Some(())
    });
    forwarded.is_some()
}

/// Only a 200 allows, and a verdict comes out of its packing whole.
pub fn answer(input: &[u8]) -> bool {
    let answer = Answer { headers: headers(input, b""), body: input.to_vec() };
    let Ok(judged) = CONFIG.with(|config| answer.judge(config)) else { return false };
    let status = String::from_utf8_lossy(answer.headers.first(":status").unwrap_or_default());
    match judged.packed.unpack() {
        Some(Verdict::Allow(allow)) => {
            assert_eq!(status.trim().parse(), Ok(200));
            assert_eq!(judged.allows, !allow.is_blank());
            assert!(matches!(allow.identity.len(), 0 | 4));
        }
        verdict => {
            assert!(!judged.allows);
            assert!(
                matches!(verdict, Some(Verdict::Deny(deny)) if (300..500).contains(&deny.status))
            );
        }
    }
    true
}

/// A target's own spelling reads back as itself, and `*` never passes one on the proxy's host.
pub fn target(input: &[u8]) -> bool {
    let Ok(target) = Target::parse(input, 8085) else { return false };
    let target = target.or_scheme(|_| false);
    let spelled = format!("{}://{}", target.scheme(), target.authority());
    assert_eq!(Target::parse(spelled.as_bytes(), 1).as_ref(), Ok(&target));
    let host = target.host().trim_matches(['[', ']']);
    assert_eq!(host.parse::<IpAddr>().ok(), target.ip());
    let local =
        target.ip().map_or(host == "localhost", |ip| ip.is_loopback() || ip.is_unspecified());
    assert!(!local || CONFIG.with(|config| guard(&config.targets, target.clone()).is_err()));
    true
}

/// Whatever lies in shared data can be read and used, and is written back the same.
pub fn cache_entry(input: &[u8]) -> bool {
    let entries: Vec<_> = entry::decode(input).collect();
    assert!(entry::decode(&entry::encode(&entries)).eq(entries.iter().copied()));
    CONFIG.with(|config| {
        let policy = crate::policy::Layers([None; 4]).settle();
        for entry in &entries {
            assert!(entry.max_age != Some(0) || entry.age(&policy, 1000) == entry::Age::Expired);
            if let Some(Verdict::Allow(Allow { recorded: Some(Ok(target)), .. })) =
                Packed(entry.verdict.to_vec()).unpack()
            {
                let covered = config.targets.entry_for(&target).is_some();
                assert_eq!(guard(&config.targets, target).is_ok(), covered);
            }
        }
    });
    !entries.is_empty()
}
