//! A header map, as bytes: neither names nor values need be UTF-8.

use std::borrow::Cow;
use std::ops::Range;

/// Where one header's name and value lie in the map's buffer.
pub type Span = (Range<usize>, Range<usize>);

/// Headers in the order they came, names in lower case.
#[derive(Default)]
pub struct Headers {
    bytes: Vec<u8>,
    spans: Vec<Span>,
}

/// A name was repeated with different values.
pub struct Conflict;

impl Headers {
    #[cfg(target_os = "wasi")]
    pub fn new(bytes: Vec<u8>, spans: Vec<Span>) -> Self {
        Self { bytes, spans }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.spans.iter().map(|(name, value)| (self.slice(name), self.slice(value)))
    }

    pub fn values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.spans
            .iter()
            .filter(move |(span, _)| {
                span.len() == name.len() && self.slice(span) == name.as_bytes()
            })
            .map(|(_, value)| self.slice(value))
    }

    pub fn first(&self, name: &str) -> Option<&[u8]> {
        self.values(name).next()
    }

    /// The value that every reader would see, whichever repeat it picks. An empty one is absent.
    pub fn only(&self, name: &str) -> Result<Option<&[u8]>, Conflict> {
        let mut values = self.values(name);
        let first = values.next();
        if values.any(|other| Some(other) != first) {
            return Err(Conflict);
        }
        Ok(first.filter(|value| !value.is_empty()))
    }

    /// All the values, combined as HTTP combines a repeated field.
    pub fn joined(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        self.values(name).map(Cow::Borrowed).reduce(|mut all, next| {
            if all != next {
                all.to_mut().push(b',');
                all.to_mut().extend_from_slice(&next);
            }
            all
        })
    }

    /// The memory that the map holds.
    pub fn size(&self) -> usize {
        self.bytes.len() + self.spans.len() * size_of::<Span>()
    }

    fn slice(&self, span: &Range<usize>) -> &[u8] {
        self.bytes.get(span.clone()).unwrap_or_default()
    }

    fn append(&mut self, bytes: &[u8]) -> Range<usize> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        start..self.bytes.len()
    }
}

impl<N: AsRef<[u8]>, V: AsRef<[u8]>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut headers = Self::default();
        for (name, value) in pairs {
            let name = headers.append(&name.as_ref().to_ascii_lowercase());
            let value = headers.append(value.as_ref());
            headers.spans.push((name, value));
        }
        headers
    }
}

/// One change to a header map.
#[derive(Debug, PartialEq)]
pub enum Edit<'a> {
    Set(&'a str, Cow<'a, [u8]>),
    Add(&'a str, Cow<'a, [u8]>),
    Remove(&'a [u8]),
}

/// Whether a server that reads `_` as `-`, as CGI and WSGI ones do, takes the two for one header.
pub fn same_name(a: &[u8], b: &[u8]) -> bool {
    let fold = |byte: &u8| if *byte == b'_' { b'-' } else { *byte };
    a.len() == b.len() && a.iter().map(fold).eq(b.iter().map(fold))
}
