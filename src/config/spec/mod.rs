//! The configuration as users write it. The doc comments become the JSON Schema's descriptions.

use serde::Deserialize;

use super::shapes::{AnyValue, Map, not_null};

/// Gives each struct the format's conventions. A field's `= Type` stands in for it in the schema.
macro_rules! mappings {
    ($($(#[$meta:meta])* struct $name:ident {
        $($(#[$field_meta:meta])* $field:ident: $type:ty $(= $schema:literal)?,)*
    })*) => {$(
        #[derive(Deserialize, Hash)]
        #[cfg_attr(not(target_family = "wasm"), derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a mapping")]
        $(#[$meta])*
        pub struct $name {$(
            $(#[$field_meta])*
            $(#[cfg_attr(not(target_family = "wasm"), schemars(with = $schema))])?
            pub $field: $type,
        )*}
    )*};
}

mod rule;
#[cfg(not(target_family = "wasm"))]
mod schema;

pub use rule::*;

mappings! {
    /// The configuration of cu-router.
    struct Config {
        /// `enforce`, the default, or `shadow`, which only counts what the filter would do.
        mode: Option<String> = "Option<schema::Mode>",
        access_control: AccessControl,
        /// Needed unless every rule has `destination: route`.
        targets: Option<Targets>,
        /// Callers and units to refuse, whatever the service says.
        block: Option<Vec<Block>>,
        #[serde(default)]
        cache: Cache,
        /// The policy under all others.
        defaults: Option<Policy>,
        /// The policy over all others.
        overrides: Option<Policy>,
        /// Policies that a rule or a route may name.
        #[serde(default)]
        policies: Map<Policy>,
        /// Whether a route may name a policy in its metadata.
        #[serde(default)]
        route_policies: bool,
        /// The first match wins, and no match gives 404. Left out: one catch-all.
        #[serde(default, deserialize_with = "not_null")]
        rules: Option<Vec<Rule>> = "Vec<Rule>",
        /// Addresses built from tags.
        #[serde(default)]
        outbounds: Vec<Outbound>,
    }

    /// The service that says who may enter, and where the unit is.
    struct AccessControl {
        /// The service's Envoy cluster.
        cluster: String,
        /// Goes before the client's path in a check. Default: /api/auth.
        path_prefix: Option<String>,
        /// Forward-auth, in place of pathPrefix: every check is a GET on this path.
        path: Option<String>,
        /// The check's Host. Default: the client's.
        authority: Option<String>,
        /// The client's headers that a check carries. Default: authorization.
        request_headers: Option<Vec<String>>,
        /// The cookies that a check carries: a name, or a prefix and *. Default: none.
        cookies: Option<Vec<String>>,
        /// More of the client's headers that a check carries, which are no credentials.
        context_headers: Option<Vec<String>>,
        /// The statuses that allow, any from 200 to 299. Default: 200.
        allow_statuses: Option<Vec<u64>>,
        /// An allow's headers that go to the client, such as set-cookie.
        client_headers: Option<Vec<String>>,
        /// Keep verdicts whatever the answer's Cache-Control says.
        #[serde(default)]
        ignore_cache_control: bool,
        /// Query parameters that hold a credential. Default: access-token.
        credential_params: Option<Vec<String>>,
        /// The answer's header that holds the recorded URI. Default: host.
        target_header: Option<String>,
        /// The answer's headers that go to the unit. Default: Texera's four.
        identity_headers: Option<Vec<String>>,
    }

    /// Where units may be, and how Envoy is told.
    struct Targets {
        /// Every target must match one of these.
        allow: Vec<Allow>,
        /// For a recorded address with neither scheme nor port. Default: 8085.
        default_port: Option<u64>,
        /// Write the target to this header instead of :authority.
        header: Option<String>,
        /// Write http or https to this header, for the route to choose TLS.
        scheme_header: Option<String>,
    }

    /// One `host` or one `cidr`.
    struct Allow {
        /// A name, an address, *.suffix at any depth, or * for any.
        host: Option<String>,
        cidr: Option<String>,
        /// Left out: any.
        #[serde(default, deserialize_with = "not_null")]
        ports: Option<Vec<u64>> = "Vec<u16>",
        /// Reach these by TLS only, also where the address has no scheme.
        #[serde(default, deserialize_with = "not_null")]
        scheme: Option<String> = "schema::Https",
    }

    /// One `identity` or one `target`.
    struct Block {
        /// Identity headers, with the values that the service gives them. All must match.
        identity: Option<Map<AnyValue>> = "Option<Map<String>>",
        /// A host, or host:port.
        target: Option<String>,
    }

    #[serde(default)]
    struct Cache {
        /// How many verdicts all workers share.
        entries: u64,
    }

    /// Each field is a duration such as 500ms, 10s or 1m30s.
    struct Policy {
        /// For one check. Built in: 2s.
        timeout: Option<AnyValue> = "Option<String>",
        /// How long an allow is reused. Built in: 10s.
        allow_for: Option<AnyValue> = "Option<String>",
        /// How long a deny is reused. Built in: 2s.
        deny_for: Option<AnyValue> = "Option<String>",
        /// How long past allowFor an allow serves while the service fails. Built in: 0s.
        stale_for: Option<AnyValue> = "Option<String>",
        /// How often an open stream is authorized again; 0s for never. Built in: 30s.
        recheck_every: Option<AnyValue> = "Option<String>",
        /// How long an open stream outlives failing rechecks. Built in: 5m.
        recheck_grace: Option<AnyValue> = "Option<String>",
    }

    struct Outbound {
        name: String,
        /// The tags that it needs: a value, or * for any.
        #[serde(default)]
        selector: Map<String>,
        /// A template over the selector's tags.
        host: String,
        /// A number or a template. Default: targets.defaultPort.
        port: Option<AnyValue> = "Option<schema::Port>",
        /// Default: https if an entry of targets.allow asks for it, else http.
        scheme: Option<String> = "Option<schema::Scheme>",
    }
}

impl Default for Cache {
    fn default() -> Self {
        Self { entries: 16384 }
    }
}
