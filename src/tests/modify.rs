//! A rule's changes to the path and the headers.

use super::sim::*;

fn rewrite(prefix: &str, change: Value, path: &str) -> Result<String, Outcome> {
    let tags = json!({"t": {"query": "t"}});
    let matcher = json!({"path": {"prefix": prefix}});
    let mut sim =
        Sim::with_rule(json!({"match": matcher, "tags": tags, "modify": {"path": change}}));
    let outcome = sim.ask(get(path));
    assert_eq!(sim.proxy.checks[0].path, format!("/api/auth{path}"));
    if outcome == Forwarded { Ok(sim.upstream(":path").concat()) } else { Err(outcome) }
}

#[wasm_bindgen_test(unsupported = test)]
fn rewrite_prefix_follows_gateway_api() {
    let cases = [
        ("/foo", "/xyz", "/foo/bar?q=%2f", "/xyz/bar?q=%2f"),
        ("/foo/", "/xyz/", "/foo/bar", "/xyz/bar"),
        ("/foo", "/xyz", "/foo", "/xyz"),
        ("/foo", "/xyz", "/f%6Fo/", "/xyz/"),
        ("/foo", "", "/foo/bar", "/bar"),
        ("/foo", "/", "/foo?", "/?"),
        ("/", "/xyz", "/bar", "/xyz/bar"),
    ];
    for (prefix, with, path, expected) in cases {
        assert_eq!(rewrite(prefix, json!({"rewritePrefix": with}), path).unwrap(), expected);
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_regex_rewrite_takes_groups_in_each_notation_and_tags() {
    let regex = json!({"pattern": "^/(a)/(b)/(?<c>c)", "substitution": r"/${c}/$2x/\1/{t}"});
    assert_eq!(
        rewrite("/", json!({ "regex": regex }), "/a/b/c/d?t=$1").unwrap(),
        "/c/bx/a/%241/d?t=$1"
    );
}

#[wasm_bindgen_test(unsupported = test)]
fn a_tag_stays_one_segment_of_a_path() {
    let to = |path| rewrite("/a", json!({"rewritePrefix": "/u/{t}"}), path);
    assert_eq!(to("/a/x?t=%3Fb+c").unwrap(), "/u/%3Fb%20c/x?t=%3Fb+c");
    for path in ["/a/x?t=..", "/a/x?t=b/c", "/a/x"] {
        assert_eq!(to(path), Err(AMBIGUOUS), "{path}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn headers_are_removed_set_and_added_on_both_ways() {
    let changes = json!({
        "remove": ["X-Debug"],
        "set": [{"name": "x-zone", "value": "{{{zone}}}"}, {"name": "x-unit", "value": "{unit}"}],
        "add": [{"name": "via", "value": "filter"}],
    });
    let mut sim = Sim::with_rule(json!({
        "tags": {"zone": {"answer": "x-zone"}, "unit": {"query": "unit"}},
        "modify": {"requestHeaders": changes, "responseHeaders": changes},
    }));
    sim.service_says(allow().and("x-zone", "west"));
    for _miss_then_hit in 0..2 {
        sim.ask(get("/").with("x-debug", "1").with("x-unit", "forged").with("via", "client"));
        assert_eq!(sim.upstream("x-zone"), ["{west}"]);
        assert_eq!(sim.upstream("via"), ["client", "filter"]);
        assert!(sim.upstream("x-debug").is_empty() && sim.upstream("x-unit").is_empty());
        assert_eq!(values(&sim.last().response_headers, "x-zone"), ["{west}"]);
    }
}
