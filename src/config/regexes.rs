//! Compiles regexes, and works out what they cost in time and memory.

use regex_lite::RegexBuilder;

use super::error::{Result, bad, invalid};
use crate::model::regex::Regex;

const MAX_REGEXES: usize = 4000;
/// The engine does not tell a regex's size, so it is compiled under each of these limits in turn.
const SIZES: [usize; 7] = [1 << 10, 2 << 10, 4 << 10, 8 << 10, 16 << 10, 32 << 10, 64 << 10];
const STATE_BYTES: usize = 4 * size_of::<usize>();
const MAX_MEMORY: usize = 256 << 20;

/// What all the regexes of a configuration add up to.
#[derive(Default)]
pub struct Regexes {
    count: usize,
    memory: usize,
}

impl Regexes {
    /// `pattern` is what to compile, and `written` what to quote in an error.
    pub fn compile(&mut self, written: &str, pattern: &str) -> Result<Regex> {
        let (compiled, size) = build(written, pattern)?;
        let (states, groups) = (size / STATE_BYTES, compiled.captures_len());
        // To match, the engine keeps two tables with the start and end of each group in each state.
        self.memory = self.memory.saturating_add(states * (48 + 16 * groups));
        self.count += 1;
        if self.count > MAX_REGEXES {
            return invalid("there are over 4,000 regexes", "use templates for some");
        }
        if self.memory > MAX_MEMORY {
            let hint = "write (?:...) for groups that are no tags, or use templates";
            return invalid("the regexes up to this one need over 256 MiB to match", hint);
        }
        Ok(Regex { compiled, weight: states.div_ceil(64) * groups.div_ceil(8) })
    }
}

/// The regex, and about how many bytes it has.
pub fn build(written: &str, pattern: &str) -> Result<(regex_lite::Regex, usize)> {
    let within = |size| RegexBuilder::new(pattern).size_limit(size).build().map(|it| (it, size));
    let [smallest, larger @ ..] = SIZES;
    let built =
        larger.into_iter().fold(within(smallest), |built, size| built.or_else(|_| within(size)));
    built.or_else(|error| {
        let hint = "write RE2 syntax with small repeat counts, and no look-around, backreference or Unicode class";
        bad(written, &format!("is not a usable regex: {error}"), hint)
    })
}

/// Text that every match starts with. Erring on the short side only costs time.
pub fn literal_head(regex: &str) -> &str {
    let regex = regex.strip_prefix('^').unwrap_or(regex);
    let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/-_".contains(byte);
    let length = regex.bytes().take_while(plain).count();
    let length = match regex.as_bytes().get(length) {
        _ if regex.contains('|') => 0,
        Some(b'?' | b'*' | b'{') => length.saturating_sub(1),
        _ => length,
    };
    regex.get(..length).unwrap_or_default()
}

/// The last of the longest runs of plain text that every match contains, after the first run.
/// Empty for syntax that it does not follow, which only costs time.
pub fn required_literal(regex: &str) -> String {
    let (mut runs, mut run, mut depth) = (Vec::new(), String::new(), 0_usize);
    let mut chars = regex.chars();
    while let Some(char) = chars.next() {
        let rest = chars.as_str();
        match char {
            '|' if depth == 0 => return String::new(),
            '(' if rest.starts_with('?')
                && !["?:", "?<", "?P<"].iter().any(|it| rest.starts_with(it)) =>
            {
                return String::new();
            }
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            '\\' if rest
                .starts_with(|it: char| it.is_ascii_punctuation() || "dDsSwW".contains(it)) =>
            {
                _ = chars.next()
            }
            '\\' => return String::new(),
            '[' => match rest.split_once(']') {
                Some((class, after))
                    if !matches!(class, "" | "^")
                        && !class.contains('[')
                        && !class.ends_with('\\') =>
                {
                    chars = after.chars()
                }
                _ => return String::new(),
            },
            // What these follow may not be there at all.
            '?' | '*' => _ = run.pop(),
            '{' => (_, chars) = (run.pop(), rest.split_once('}').unwrap_or_default().1.chars()),
            _ if depth == 0 && (char.is_ascii_alphanumeric() || "/-_".contains(char)) => {
                run.push(char);
                continue;
            }
            _ => {}
        }
        // A repeat can be repeated in turn, as in `a+?` or `a+*`.
        if char == '+' {
            run.pop();
        }
        runs.push(std::mem::take(&mut run));
    }
    runs.into_iter().chain([run]).skip(1).max_by_key(String::len).unwrap_or_default()
}
