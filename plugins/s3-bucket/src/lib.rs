//! Empties and deletes an S3 bucket, or the keys under a prefix.

mod bucket;
mod config;
mod inventory;
mod refusal;
mod xml;

use std::time::Duration;

use epilogue_sdk::{ConfigError, Error, Needs, Outcome, Plugin, Result, Target, log, plugin};
use serde::{Deserialize, Serialize};

use bucket::{Bucket, Entry, Stop, UPLOADS, VERSIONS};
use config::Config;
use epilogue_sdk::inventory::{Inventory, Page};
use refusal::Refusal;

/// These keep an attempt well within its time limit, however much there is. A page has 1,000 versions.
const PAGES_PER_ATTEMPT: usize = 5;
const UPLOADS_PER_ATTEMPT: usize = 100;
/// A bucket that nobody writes to is empty after one.
const MOST_PASSES: u32 = 3;
/// When what was deleted is back, or still listed.
const INTERVAL: Duration = Duration::from_secs(5);

/// The checkpoint. It only counts, since anyone who may edit the object can forge it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Counts {
    versions: u64,
    uploads: u64,
}

/// The memo: how far the pass over the versions has come.
#[derive(Default, Serialize, Deserialize)]
struct Pass {
    after: Entry,
    /// The first version that the pass found.
    first: Option<Entry>,
    /// How many passes have come to the end.
    ended: u32,
}

struct S3Bucket;

impl Plugin for S3Bucket {
    type Config = Config;

    fn needs() -> Needs {
        Needs::default().http()
    }

    fn check(config: &Config) -> Result<(), ConfigError> {
        config.check_written()?;
        config.notice().into_iter().for_each(log::warn);
        Ok(())
    }

    fn cleanup(target: &Target, config: Config) -> Result<Outcome> {
        config.check_expanded()?;
        let counts = target.checkpoint().map(|saved| saved.value).unwrap_or_default();
        let prefix = config.prefix.as_deref().unwrap_or_default();
        let name = format!("{}/{prefix}", config.bucket).trim_end_matches('/').to_owned();
        match (Cleanup { target, bucket: Bucket::new(&config), prefix, name: &name, counts }).run() {
            Ok(outcome) => Ok(outcome),
            Err(Stop::NoSuchBucket) => Ok(Outcome::done_with(format!("there is no bucket {}", config.bucket))),
            Err(Stop::Failed(error)) => Err(error),
        }
    }
}

plugin!(S3Bucket);

impl Inventory for S3Bucket {
    type Config = inventory::Config;

    fn list(config: Self::Config, cursor: &str) -> Result<Page> {
        inventory::list(config, cursor)
    }
}

epilogue_sdk::inventory!(S3Bucket);

struct Cleanup<'a> {
    target: &'a Target,
    bucket: Bucket<'a>,
    prefix: &'a str,
    /// For people.
    name: &'a str,
    counts: Counts,
}

impl Cleanup<'_> {
    fn run(mut self) -> Result<Outcome, Stop> {
        // Uploads first, since one that is completed meanwhile becomes a version.
        if let Some(wait) = self.abort_uploads()? {
            return Ok(wait);
        }
        if let Some(wait) = self.delete_versions()? {
            return Ok(wait);
        }
        if self.prefix.is_empty() && !self.bucket.delete()? {
            return Ok(self.wait(INTERVAL, "its listing is empty, but the server says that it is not"));
        }
        Ok(Outcome::done_with(format!("deleted {}, with {}", self.name, self.progress())))
    }

    /// `None` once a whole listing has none.
    fn abort_uploads(&mut self) -> Result<Option<Outcome>, Stop> {
        let uploads = self.some_uploads(UPLOADS_PER_ATTEMPT)?;
        if uploads.is_empty() {
            return Ok(None);
        }
        for upload in &uploads {
            self.bucket.abort_upload(upload)?;
        }
        let left = self.some_uploads(1)?;
        if let Some(upload) = left.iter().find(|upload| uploads.contains(upload)) {
            return Ok(Some(self.wait(INTERVAL, &format!("the upload of {:?} is still listed", upload.key))));
        }
        self.counts.uploads = self.counts.uploads.saturating_add(uploads.len() as u64);
        self.target.save_checkpoint(&self.counts)?;
        Ok((!left.is_empty()).then(|| self.wait(Duration::ZERO, &self.progress())))
    }

    fn some_uploads(&self, most: usize) -> Result<Vec<Entry>, Stop> {
        let (mut uploads, mut next) = (Vec::new(), Some(Entry::default()));
        while let Some(after) = next.filter(|_| uploads.len() < most) {
            // MinIO takes a prefix here for one whole key, and without one it lists other buckets' uploads too.
            let page = self.bucket.list(&UPLOADS, "", &after)?;
            for upload in page.entries.into_iter().filter(|upload| upload.key.starts_with(self.prefix)) {
                if uploads.len() < most && self.is_in_the_bucket(&upload)? {
                    uploads.push(upload);
                }
            }
            next = page.next;
        }
        Ok(uploads)
    }

    fn is_in_the_bucket(&self, upload: &Entry) -> Result<bool, Stop> {
        let page = self.bucket.list(&UPLOADS, &upload.key, &Entry::default())?;
        Ok(page.next.is_some() || page.entries.iter().any(|entry| entry.key == upload.key))
    }

    /// `None` once a listing from the start has none.
    fn delete_versions(&mut self) -> Result<Option<Outcome>, Stop> {
        let mut pass: Pass = self.target.memo().unwrap_or_default();
        let mut is_all_empty = pass.after == Entry::default();
        for _ in 0..PAGES_PER_ATTEMPT {
            let page = self.bucket.list(&VERSIONS, self.prefix, &pass.after)?;
            let first = page.entries.first().filter(|_| is_all_empty).cloned();
            let has_survived = first.is_some() && first == pass.first;
            pass.first = first.or(pass.first);
            is_all_empty &= page.entries.is_empty();
            let refused = self.bucket.delete_versions(&page.entries)?;
            pass.ended = pass.ended.saturating_add((page.next.is_none() && refused.is_empty()).into());
            // Past a refusal too, so that later attempts delete what they can.
            pass.after = page.next.clone().unwrap_or_default();
            self.target.save_memo(&pass)?;
            self.fail_on(&refused)?;
            if let Some(survivor) = pass.first.as_ref().filter(|_| has_survived) {
                let why =
                    format!("{:?} is listed again after its deletion, so something may be writing it", survivor.key);
                return Ok(Some(self.wait(INTERVAL, &why)));
            }
            self.counts.versions = self.counts.versions.saturating_add(page.entries.len() as u64);
            self.target.save_checkpoint(&self.counts)?;
            if page.next.is_none() && std::mem::replace(&mut is_all_empty, true) {
                return Ok(None);
            }
        }
        if pass.ended >= MOST_PASSES {
            return Ok(Some(self.wait(INTERVAL, "new keys keep appearing, so something may be writing to it")));
        }
        Ok(Some(self.wait(Duration::ZERO, &self.progress())))
    }

    fn fail_on(&self, refused: &[(String, Refusal)]) -> Result<()> {
        let Some((key, refusal)) = refused.iter().min_by_key(|(_, refusal)| refusal.may_pass()) else { return Ok(()) };
        let others = if refused.len() > 1 { format!(" and {} more", refused.len() - 1) } else { String::new() };
        let key: String = key.chars().take(200).collect();
        let reason = format!("emptying {}: cannot delete {key:?}{others}: {refusal}", self.name);
        Err(if refusal.may_pass() { Error::retry(reason) } else { Error::stalled(reason) })
    }

    fn wait(&self, delay: Duration, why: &str) -> Outcome {
        Outcome::wait(delay, format!("emptying {}: {why}", self.name))
    }

    fn progress(&self) -> String {
        format!("{} versions deleted and {} uploads aborted", self.counts.versions, self.counts.uploads)
    }
}
