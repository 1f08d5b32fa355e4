//! A rule as users write it.

use serde::Deserialize;

use crate::config::shapes::{AnyValue, Map, not_null};

mappings! {
    #[derive(Default)]
    struct Rule {
        /// Unique. It appears in metrics and logs.
        name: String,
        /// Left out: every request.
        #[serde(default, deserialize_with = "not_null")]
        r#match: Option<Match> = "Match",
        /// Tags, beside those that templates and named regex groups capture.
        #[serde(default)]
        tags: Map<TagSource>,
        /// Query parameters set on the check alone. The values are templates.
        #[serde(default)]
        check_query: Map<String>,
        /// Key the cache on these tags in place of the path and query. This states that, within
        /// the rule's match, the service's answer depends on nothing else in them.
        cache_by: Option<Vec<String>>,
        /// Rules with the same name here and the same cacheBy share allows, whatever the method.
        cache_as: Option<String>,
        /// Send the request's body with the check.
        forward_body: Option<ForwardBody>,
        /// A name from `policies`.
        policy: Option<String>,
        /// Applied after the check.
        modify: Option<Modify>,
        /// `recorded`, the default; `route`, which leaves the routing to Envoy; or tags that select an outbound.
        destination: Option<AnyValue> = "Option<super::schema::Destination>",
        /// Take an allow with no identity and no target, for `route` or a fixed outbound.
        #[serde(default)]
        allow_anonymous: bool,
        /// Weighted destinations, in place of `destination`.
        split: Option<Vec<Branch>>,
        /// The same values of these tags always take the same branch of the split.
        #[serde(default)]
        sticky_by: Vec<String>,
    }

    /// Every part must hold.
    struct Match {
        method: Option<AnyValue> = "Option<super::schema::Methods>",
        /// Matched with no port, in any case.
        host: Option<Pattern>,
        path: Option<Pattern>,
        #[serde(default)]
        headers: Vec<NamedPattern>,
        #[serde(default)]
        query: Vec<NamedPattern>,
    }

    /// Exactly one of these.
    struct Pattern {
        exact: Option<String>,
        /// For a path, whole segments.
        prefix: Option<String>,
        contains: Option<String>,
        /// Must match the whole value. Named groups become tags.
        regex: Option<String>,
        /// {tag} takes a segment or label, {tag:number} digits alone. A path may end in /**.
        template: Option<String>,
    }

    /// A name and at most one way to match. The name alone matches if it is present.
    struct NamedPattern {
        name: String,
        exact: Option<String>,
        prefix: Option<String>,
        contains: Option<String>,
        /// Must match the whole value. Named groups become tags.
        regex: Option<String>,
    }

    /// Exactly one of these.
    struct TagSource {
        /// A query parameter.
        query: Option<String>,
        /// A header of the request.
        header: Option<String>,
        /// A header of the service's answer.
        answer: Option<String>,
    }

    struct ForwardBody {
        /// A larger body gets 413. Default: 32768.
        max_bytes: Option<u64>,
    }

    struct Modify {
        path: Option<PathChange>,
        request_headers: Option<HeaderChanges>,
        response_headers: Option<HeaderChanges>,
    }

    /// Exactly one of these.
    struct PathChange {
        /// Replaces the prefix that the rule matched. A template.
        rewrite_prefix: Option<String>,
        regex: Option<RegexRewrite>,
    }

    /// Replaces the first match in the path.
    struct RegexRewrite {
        pattern: String,
        /// A template, with $1, \1 or ${name} for a group.
        substitution: String,
    }

    /// Applied in the order remove, set, add.
    struct HeaderChanges {
        #[serde(default)]
        set: Vec<Header>,
        #[serde(default)]
        add: Vec<Header>,
        #[serde(default)]
        remove: Vec<String>,
    }

    struct Header {
        name: String,
        /// A template.
        value: String,
    }

    struct Branch {
        weight: u64,
        destination: AnyValue = "super::schema::Destination",
    }
}
