//! A short name for a configuration, which is the same however its file is laid out.

use std::hash::{Hash, Hasher};

use siphasher::sip::SipHasher13;

use super::spec;

/// Hashes lengths at one width, so that the module and the command agree.
struct Portable(SipHasher13);

impl Hasher for Portable {
    fn write(&mut self, bytes: &[u8]) {
        self.0.write(bytes);
    }

    fn write_usize(&mut self, number: usize) {
        self.write_u64(number as u64);
    }

    fn finish(&self) -> u64 {
        self.0.finish()
    }
}

pub fn of(spec: &spec::Config) -> String {
    let mut hasher = Portable(SipHasher13::new());
    spec.hash(&mut hasher);
    format!("{:012x}", hasher.finish() >> 16)
}
