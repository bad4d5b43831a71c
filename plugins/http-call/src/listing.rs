//! Reads a list page by page, and picks its items.

use epilogue_sdk::{Error, Result, Value, cel};

use crate::captured::{Captured, MASK, masked};
use crate::config::{Listing, Step};
use crate::request::{Call, hash_of};
use crate::{link, verdict};

const MOST_PAGES: usize = 10_000;

pub struct Lister<'a> {
    /// With its templates expanded.
    listing: Listing,
    /// The listing's JSON pointer.
    at: String,
    captured: &'a Captured,
}

pub struct Page {
    pub items: Vec<Value>,
    next: Option<String>,
    /// The length of the whole list, if the reply gives it.
    total: Option<usize>,
}

impl<'a> Lister<'a> {
    pub fn new(step: &Step, step_at: &str, captured: &'a Captured) -> Result<Self> {
        let at = format!("{step_at}/forEach");
        let mut listing: Listing = cel::expand(&at, &captured.variables())?;
        if listing.headers.is_none() && !step.headers.is_empty() {
            let headers = cel::expand(&format!("{step_at}/headers"), &captured.variables());
            listing.headers =
                Some(headers.map_err(|error| Error::from(error).context("give forEach headers of its own"))?);
        }
        Ok(Self { listing, at, captured })
    }

    /// For a listing that is a whole config.
    pub fn of_inventory(listing: Listing, nothing: &'a Captured) -> Self {
        Self { listing, at: String::new(), captured: nothing }
    }

    /// The matching items of one page, and the next page's URL. `listed` counts all items so far.
    pub fn advance(&self, url: &str, page: Page, listed: &mut usize) -> Result<(Vec<Value>, Option<String>)> {
        *listed += page.items.len();
        let next = match page.total.filter(|total| *listed < *total) {
            Some(_) if page.next.is_some() => page.next,
            Some(_) if self.is_linked() && !page.items.is_empty() => Some(link::next_by_number(url)),
            None => page.next,
            Some(total) => {
                return Err(Error::stalled(format!(
                    "the list ends after {listed} items at {}, and X-Total-Count says {total}; check `next`",
                    self.call(url)
                )));
            }
        };
        Ok((self.pick(page.items)?, next))
    }

    /// Up to about `most` matching items. None means that a complete listing has none.
    pub fn matches(&self, most: usize) -> Result<Vec<Value>> {
        let (mut found, mut urls, mut seen) = (Vec::new(), Vec::new(), Vec::new());
        let mut is_new = |hash: u64| seen.binary_search(&hash).map_err(|place| seen.insert(place, hash)).is_err();
        let (mut next, mut listed) = (Some(self.listing.url.clone()), 0);
        while let Some(url) = next.take().filter(|_| found.len() < most) {
            let page = if is_new(hash_of(&url)) { Some(self.page(&url, urls.is_empty())?) } else { None };
            // A server that ignores the page's number gives the same items under ever new URLs.
            let Some(page) = page.filter(|page| page.items.is_empty() || is_new(hash_of(&page.items))) else {
                return Err(Error::stalled(format!(
                    "the pages of {} form a loop at page {}",
                    self.call(&url),
                    urls.len() + 1
                )));
            };
            if urls.len() == MOST_PAGES {
                return Err(Error::stalled(format!("{} has over {MOST_PAGES} pages", self.call(&url))));
            }
            let items;
            (items, next) = self.advance(&url, page, &mut listed)?;
            found.extend(items);
            urls.push(url);
        }
        // When someone else deletes an item meanwhile, later ones move up to pages that were already read.
        // On the way back they cannot slip past.
        for (index, url) in urls.iter().enumerate().rev().skip(1) {
            if found.is_empty() {
                found = self.pick(self.page(url, index == 0)?.items)?;
            }
        }
        found.truncate(most);
        Ok(found)
    }

    fn call<'b>(&'b self, url: &'b str) -> Call<'b> {
        Call { url, ..Call::of_listing(&self.listing) }
    }

    fn is_linked(&self) -> bool {
        self.listing.next.as_ref().is_none_or(|next| next.0.trim() == "link")
    }

    pub fn page(&self, url: &str, is_first: bool) -> Result<Page> {
        let call = self.call(url);
        let reply = call.send(None)?;
        if is_first && self.listing.empty_on.as_deref().is_some_and(|all| verdict::is_expected(all, &reply)) {
            return Ok(Page { items: Vec::new(), next: None, total: None });
        }
        if !is_first && reply.status == 404 {
            return Err(Error::retry(format!(
                "{call} answered 404 for a later page, as when the list has just shrunk"
            )));
        }
        if !reply.is_success() {
            return Err(Error::unexpected(&call, &reply));
        }
        let variables = self.captured.with_reply(&reply);
        let evaluate = |field| {
            cel::evaluate(&format!("{}/{field}", self.at), &variables)
                .map_err(|error| Error::from(error).context(&call))
        };
        let Value::Array(items) = evaluate("items")? else {
            return Err(Error::stalled(format!("`items` is not a list for the reply to {call}")));
        };
        let total = reply.header("x-total-count");
        let next = match if self.is_linked() { variables["link"].clone() } else { evaluate("next")? } {
            Value::Null => None,
            Value::String(reference) => {
                Some(reference).filter(|text| !text.is_empty()).map(|text| link::resolve(url, &text))
            }
            _ => return Err(Error::stalled(format!("`next` is neither a URL nor null for the reply to {call}"))),
        };
        Ok(Page { items, next, total: total.and_then(|total| total.parse().ok()) })
    }

    fn pick(&self, items: Vec<Value>) -> Result<Vec<Value>> {
        let Some(condition) = &self.listing.r#where else { return Ok(items) };
        let (at, mut picked) = (format!("{}/where", self.at), Vec::new());
        for item in items {
            if is_masked(&item, &condition.0) {
                return Err(masked("`where`"));
            }
            let verdict = cel::evaluate(&at, &self.captured.with_item(&item))?.as_bool();
            picked.extend(verdict.ok_or_else(|| Error::stalled("`where` is neither true nor false"))?.then_some(item));
        }
        Ok(picked)
    }
}

/// Whether a part of the item that the CEL names is masked, so that it would pass for another's.
fn is_masked(value: &Value, source: &str) -> bool {
    match value {
        Value::String(text) => text.contains(MASK),
        Value::Array(items) => items.iter().any(|item| is_masked(item, source)),
        Value::Object(fields) => fields.iter().any(|(name, field)| source.contains(name) && is_masked(field, source)),
        _ => false,
    }
}
