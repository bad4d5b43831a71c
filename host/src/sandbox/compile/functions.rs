//! The compiled functions of a plugin's earlier build, for Cranelift's incremental compilation.
//!
//! An edit to a Python or JavaScript plugin changes its data, and next to none of its interpreter's code.
//! Cranelift asks for each function by a hash of all that its code depends on, so another
//! plugin's functions cost time and never give wrong code.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wasmparser::{Parser, Payload};
use wasmtime::CacheStore;

use super::progress::Reporter;

type Key = [u8; 32];

/// What can be told of a file without compiling it.
pub struct Shape {
    /// Names the cache's entry. It comes from the exports of the module that has the most functions, so it outlasts
    /// edits, and projects that bring the same interpreter share it.
    pub key: String,
    pub functions: usize,
}

impl Shape {
    /// Reads up to any damage, which is for the compiler to report.
    pub fn of(wasm: &[u8]) -> Self {
        let (mut exports, mut largest, mut functions) = (Vec::new(), (0, Vec::new()), 0_usize);
        for payload in Parser::new(0).parse_all(wasm).map_while(Result::ok) {
            match payload {
                Payload::ExportSection(section) => {
                    exports = section.into_iter().map_while(Result::ok).map(|export| export.name).collect();
                }
                Payload::CodeSectionStart { count, .. } => {
                    functions = functions.saturating_add(count as usize);
                    largest = largest.max((count, std::mem::take(&mut exports)));
                }
                _ => {}
            }
        }
        Self { key: format!("functions-{}", hex::encode(Sha256::digest(largest.1.join("\n")))), functions }
    }
}

#[derive(Debug)]
pub struct Functions {
    /// As [`Self::pack`] wrote it.
    earlier: Vec<u8>,
    index: HashMap<Key, Range<usize>>,
    reused: Mutex<HashSet<Key>>,
    compiled: Mutex<HashMap<Key, Vec<u8>>>,
    progress: Reporter,
}

impl Functions {
    pub fn new(earlier: Vec<u8>, progress: Reporter) -> Self {
        let mut end = 0;
        let next = || {
            let (key, rest) = earlier.get(end..)?.split_first_chunk()?;
            let (length, rest) = rest.split_first_chunk()?;
            let start = earlier.len() - rest.len();
            end = start.checked_add(usize::from_le_bytes(*length))?;
            Some((*key, start..end))
        };
        let index = std::iter::from_fn(next).collect();
        Self { earlier, index, reused: Mutex::default(), compiled: Mutex::default(), progress }
    }

    /// With several threads, a few hashes in a hundred differ between two runs on the same file. Saving gains nothing then.
    pub fn is_worth_saving(&self) -> bool {
        self.compiled.lock().len() * 10 > self.reused.lock().len()
    }

    /// This build's functions, each as its key, its length and its code. The others are dropped.
    pub fn pack(&self) -> Vec<u8> {
        let (reused, compiled) = (self.reused.lock(), self.compiled.lock());
        let reused = reused.iter().filter_map(|key| Some((key, self.find(key)?)));
        let mut packed = Vec::new();
        for (key, code) in reused.chain(compiled.iter().map(|(key, code)| (key, code.as_slice()))) {
            [key, &code.len().to_le_bytes()[..], code].iter().for_each(|part| packed.extend_from_slice(part));
        }
        packed
    }

    fn find(&self, key: &Key) -> Option<&[u8]> {
        self.earlier.get(self.index.get(key)?.clone())
    }
}

impl CacheStore for Functions {
    fn get(&self, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        self.progress.count_function();
        let key = Key::try_from(key).ok()?;
        let code = self.find(&key)?;
        self.reused.lock().insert(key);
        Some(code.into())
    }

    fn insert(&self, key: &[u8], code: Vec<u8>) -> bool {
        Key::try_from(key).map(|key| self.compiled.lock().insert(key, code)).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(packed: &[u8]) -> Functions {
        Functions::new(packed.to_vec(), Reporter::start(usize::MAX))
    }

    #[test]
    fn only_the_functions_of_the_last_build_are_kept() {
        let [stays, goes, comes] = [[1; 32], [2; 32], [3; 32]];
        let first = read(&[]);
        assert!(first.insert(&stays, b"stays".to_vec()) && first.insert(&goes, b"goes".to_vec()));
        let second = read(&first.pack());
        assert!(second.get(&stays).is_some() && second.get(&comes).is_none() && !second.is_worth_saving());
        assert!(second.insert(&comes, b"comes".to_vec()) && second.is_worth_saving());
        let third = read(&second.pack());
        assert_eq!([stays, goes, comes].map(|key| third.find(&key)), [Some(&b"stays"[..]), None, Some(b"comes")]);
    }

    #[test]
    fn a_function_that_is_cut_short_is_not_used() {
        let functions = read(&[]);
        functions.insert(&[1; 32], b"code".to_vec());
        let packed = functions.pack();
        assert!((0..packed.len()).all(|length| read(&packed[..length]).find(&[1; 32]).is_none()));
    }
}
