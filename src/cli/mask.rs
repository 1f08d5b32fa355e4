//! Keeps credentials out of an explanation, which people paste into tickets.

use percent_encoding::percent_decode_str;

use crate::http::request::Request;
use crate::model::Config;

pub const MASK: &str = "***";
/// Hiding every `1` because a token is `1` would leave nothing to read.
const SHORTEST: usize = 8;

pub struct Mask<'a> {
    params: &'a [String],
    secrets: Vec<String>,
}

impl<'a> Mask<'a> {
    pub fn new(config: &'a Config, request: &Request) -> Self {
        let mut mask =
            Self { params: &config.access_control.credential_params, secrets: Vec::new() };
        let carried = config.access_control.request_headers.iter().map(String::as_str);
        let headers = carried.chain(["authorization", "cookie"]);
        let mut values: Vec<_> = headers
            .flat_map(|name| request.headers.values(name))
            .map(|value| String::from_utf8_lossy(value).into_owned())
            .collect();
        for (name, value) in request.query().split('&').filter_map(|pair| pair.split_once('=')) {
            if mask.is_secret(name) {
                values.extend([value.into(), percent_decode_str(value).decode_utf8_lossy().into()]);
            }
        }
        let words = values.iter().flat_map(|value| value.split([' ', ';', ',', '=']));
        mask.secrets = words.filter(|word| word.len() >= SHORTEST).map(String::from).collect();
        mask
    }

    /// For text that a credential may have been copied into, as through a tag.
    pub fn text(&self, text: &[u8]) -> String {
        let text = String::from_utf8_lossy(text).into_owned();
        self.secrets.iter().fold(text, |text, secret| text.replace(secret, MASK))
    }

    pub fn path(&self, path_and_query: &[u8]) -> String {
        let text = self.text(path_and_query);
        let Some((path, query)) = text.split_once('?') else { return text };
        let pair = |pair: &str| match pair.split_once('=') {
            Some((name, _)) if self.is_secret(name) => format!("{name}={MASK}"),
            _ => pair.into(),
        };
        format!("{path}?{}", query.split('&').map(pair).collect::<Vec<_>>().join("&"))
    }

    /// Jupyter's `token` is no credential to the filter, but it is one to its owner.
    fn is_secret(&self, spelling: &str) -> bool {
        let name = percent_decode_str(spelling).decode_utf8_lossy();
        self.params.iter().any(|param| *param == name) || name.to_lowercase().contains("token")
    }
}
