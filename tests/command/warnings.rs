//! What `cu-router check` warns of.

use super::{SMALLEST, check};

fn warnings(rest: &str) -> String {
    let (code, output) = check(format!("{SMALLEST}{rest}"));
    assert_eq!(code, 0, "{output}");
    output
}

fn shadows(first: &str, second: &str) -> bool {
    let rules =
        format!("rules:\n- {{name: a, match: {{{first}}}}}\n- {{name: b, match: {{{second}}}}}");
    warnings(&rules).contains("-:5: warning: rules[1]: rule `b` can never match: rule `a`")
}

#[test]
fn a_rule_behind_a_wider_one_can_never_match_but_not_the_other_way_round() {
    let wide_then_narrow = [
        ("", "method: GET"),
        ("method: [GET, PUT]", "method: PUT"),
        ("path: {prefix: /a}", "path: {prefix: /a/b}"),
        ("path: {prefix: /a}", "path: {template: '/a/{x}/**'}"),
        ("path: {prefix: /a}", "path: {regex: '/a/b+'}"),
        ("path: {template: '/a/{x}'}", "path: {template: '/a/{y:number}'}"),
        ("path: {template: '/a/{x}/**'}", "path: {template: '/a/{x}'}"),
        ("path: {regex: '/a.*'}", "path: {exact: /ab}"),
        ("path: {contains: /b/}", "path: {prefix: /a/b/c}"),
        ("host: {prefix: cu-}", "host: {template: 'cu-{x}.test'}"),
        ("headers: [{name: a}]", "headers: [{name: A, exact: b}], query: [{name: c}]"),
    ];
    for (wide, narrow) in wide_then_narrow {
        assert!(shadows(wide, narrow), "{wide} before {narrow}");
        assert!(!shadows(narrow, wide), "{narrow} before {wide}");
    }
    assert!(!shadows("path: {prefix: /a}", "path: {regex: '/a.*'}"));
    assert!(!shadows("path: {prefix: /a/1}", "path: {template: '/a/{x:number}'}"));
}

#[test]
fn a_rule_that_contradicts_itself_can_never_match() {
    for matcher in ["path: {regex: 'api/.*'}", "query: [{name: a, exact: b}, {name: a, prefix: c}]"]
    {
        let output = warnings(&format!("rules: [{{name: a, match: {{{matcher}}}}}]"));
        assert!(output.contains("can never match"), "{output}");
    }
}

#[test]
fn an_address_that_the_verdict_may_not_cover_is_pointed_out() {
    let outbound = "outbounds: [{name: pod, selector: {cuid: '*'}, host: 'u-{cuid}.svc'}]";
    let cases = [
        ("tags: {cuid: {query: cuid}, w: {query: w}}, cacheBy: [w]", "-: ok\n"),
        ("match: {host: {template: 'cu-{cuid}.test'}}", "pass it in checkQuery"),
        ("tags: {cuid: {header: x-cuid}}", "pass it in checkQuery"),
        ("tags: {cuid: {query: cuid}}, destination: {version: canary}", "no outbound selects"),
        (
            "tags: {cuid: {header: x-cuid}}, checkQuery: {cuid: '{cuid}'}, cacheBy: [cuid]",
            "-: ok\n",
        ),
    ];
    for (rule, expected) in cases {
        let output = warnings(&format!("{outbound}\nrules: [{{name: a, {rule}}}]"));
        assert!(output.contains(expected), "{rule}: {output}");
    }
}

#[test]
fn so_is_a_selector_whose_tag_the_service_never_sees() {
    let outbound = "outbounds: [{name: one, selector: {cuid: '1'}, host: one.svc}]";
    let rule = "name: a, match: {host: {template: 'cu-{cuid}.test'}}";

    let silent = warnings(&format!("{outbound}\nrules: [{{{rule}}}]"));
    let shown =
        warnings(&format!("{outbound}\nrules: [{{{rule}, checkQuery: {{cuid: '{{cuid}}'}}}}]"));

    assert!(silent.contains("pass it in checkQuery"), "{silent}");
    assert_eq!(shown, "-: ok\n");
}

#[test]
fn an_outbound_that_the_allow_list_can_never_admit_is_pointed_out() {
    let is_refused = |entry: &str, outbound: &str| {
        let (_, output) = check(format!(
            "accessControl: {{cluster: a}}\ntargets: {{allow: [{{{entry}}}], schemeHeader: x-s}}
rules: [{{name: r, tags: {{i: {{query: i}}}}}}]
outbounds: [{{name: o, selector: {{i: '*'}}, {outbound}}}]"
        ));
        assert!(output.contains("-: ok"), "{output}");
        output.contains("-:4: warning: outbounds[0]: targets.allow admits no address")
    };
    let entry_then_admitted_and_refused = [
        ("host: '*.svc'", "host: 'u-{i}.svc'", "host: 'u-{i}.svc.test'"),
        ("host: '*.a.svc'", "host: 'u.{i}.svc'", "host: '{i}.svc'"),
        ("host: u-7.svc", "host: 'U-{i}.svc'", "host: 'v-{i}.svc'"),
        ("host: '*', ports: [80]", "host: '{i}.svc', port: 80", "host: '{i}.svc'"),
        ("host: a.svc, ports: [8081]", "host: a.svc, port: '80{i}'", "host: a.svc, port: '90{i}'"),
        ("host: '*'", "host: a.svc", "host: localhost"),
        ("cidr: 10.1.0.0/16", "host: '10.{i}.0.1'", "host: '10.2.0.{i}'"),
        ("host: '*', scheme: https", "host: '{i}.svc'", "host: '{i}.svc', scheme: http"),
    ];
    for (entry, admitted, refused) in entry_then_admitted_and_refused {
        assert!(!is_refused(entry, admitted), "{entry} and {admitted}");
        assert!(is_refused(entry, refused), "{entry} and {refused}");
    }
}

#[test]
fn regexes_that_a_short_request_could_make_slow_are_warned_of_once() {
    let rules = |count, middle: &str| {
        let rule =
            |n| format!("- {{name: r{n}, match: {{path: {{regex: '/api/{middle}/s{n}'}}}}}}\n");
        warnings(&format!("rules:\n{}", (0..count).map(rule).collect::<String>()))
    };
    let stalls = |output: String| output.matches("may stall a worker").count();

    assert_eq!(stalls(rules(100, "(?<cuid>[^/]+)")), 0);
    assert_eq!(stalls(rules(1000, "(?<cuid>[^/]+)")), 1);
    assert_eq!(stalls(rules(100, &"(a*)".repeat(100))), 1);
}
