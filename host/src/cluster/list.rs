//! Lists, page by page.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use tokio::sync::{Semaphore, mpsc};

use super::{ApiError, Cluster, Depth, Kind, KindName, Request};
use crate::object::{Extent, Identity, Object};
use crate::rule::Bounds;

/// Pages are sized in bytes, so that memory does not follow the size of the objects.
const PAGE_BYTES: usize = 1 << 20;
const FIRST_PAGE_OBJECTS: usize = 32;
const MAX_PAGE_OBJECTS: usize = 1000;
pub(super) const MAX_REPLY_BYTES: usize = 64 << 20;

/// Which objects of a kind to list or watch, and how much of each.
#[derive(Debug, Clone)]
pub struct Query {
    /// Ignored for a cluster-scoped kind.
    pub namespace: Option<String>,
    pub depth: Depth,
    /// Leaves out all but the metadata, and of that `managedFields`, which take longest to parse.
    pub is_lean: bool,
    pub label_selector: String,
    pub field_selector: String,
}

impl Query {
    pub fn new(namespace: Option<&str>, depth: Depth) -> Self {
        Self {
            namespace: namespace.map(str::to_owned),
            depth,
            is_lean: false,
            label_selector: String::new(),
            field_selector: String::new(),
        }
    }

    pub fn to_extent(namespace: Option<&str>, extent: Extent) -> Self {
        let depth = if extent == Extent::Whole { Depth::Full } else { Depth::Metadata };
        Self { is_lean: extent == Extent::Outline, ..Self::new(namespace, depth) }
    }

    /// RBAC can allow this for the one name.
    pub(super) fn named(namespace: &str, name: &str) -> Self {
        Self::new(Some(namespace), Depth::Metadata).only(Some(name))
    }

    /// Narrows it to the objects of one name, if one is given.
    pub fn only(self, name: Option<&str>) -> Self {
        Self { field_selector: name.map(|name| format!("metadata.name={name}")).unwrap_or_default(), ..self }
    }

    pub(super) fn path(&self, kind: &Kind) -> String {
        kind.collection_path(self.namespace.as_deref().filter(|_| kind.namespaced))
    }

    pub(super) fn parse(&self, kind: &Kind, json: &RawValue) -> Result<Object, ApiError> {
        #[derive(Deserialize)]
        struct Outline<'a> {
            #[serde(borrow)]
            metadata: BTreeMap<String, &'a RawValue>,
        }
        if !self.is_lean {
            return kind.object(super::json::parse(json)?);
        }
        let mut metadata = Map::new();
        for (field, value) in serde_json::from_str::<Outline<'_>>(json.get())?.metadata {
            if field != "managedFields" {
                metadata.insert(field, serde_json::from_str(value.get())?);
            }
        }
        kind.object(Value::from_iter([("metadata", metadata)]))
    }

    pub(super) fn select(&self, request: Request) -> Request {
        request.query("labelSelector", &self.label_selector).query("fieldSelector", &self.field_selector)
    }
}

#[derive(Deserialize)]
pub(super) struct Page {
    pub metadata: kube::core::ListMeta,
    items: Option<Vec<Box<RawValue>>>,
}

impl Page {
    /// Parsed one at a time, since a parsed page is many times its size.
    pub fn objects(self, kind: &Kind, query: &Query) -> impl Iterator<Item = Result<Object, ApiError>> {
        self.items.into_iter().flatten().map(|item| query.parse(kind, &item))
    }
}

/// One consistent, live list.
pub(super) struct Pages<'a> {
    cluster: &'a Cluster,
    kind: &'a Kind,
    query: &'a Query,
    limit: usize,
    /// `None` after the last page.
    token: Option<String>,
}

impl<'a> Pages<'a> {
    pub fn new(cluster: &'a Cluster, kind: &'a Kind, query: &'a Query) -> Self {
        Self { cluster, kind, query, limit: FIRST_PAGE_OBJECTS, token: Some(String::new()) }
    }

    pub async fn next(&mut self) -> Result<Option<Page>, ApiError> {
        while let Some(token) = &self.token {
            let request = (self.query.select(Request::list(self.query.path(self.kind), self.query.depth)))
                .query("limit", &self.limit.to_string())
                .query("continue", token)
                .reply_limit(MAX_REPLY_BYTES);
            let bytes = match self.cluster.send_at_once(request).await {
                Err(ApiError::TooLarge(_)) if self.limit > 1 => {
                    self.limit = self.limit.div_ceil(8);
                    continue;
                }
                reply => reply?,
            };
            let page: Page = serde_json::from_slice(&bytes)?;
            self.token = page.metadata.continue_.clone().filter(|token| !token.is_empty());
            self.limit =
                (page.items.as_ref().map_or(0, Vec::len) * PAGE_BYTES / bytes.len()).clamp(1, MAX_PAGE_OBJECTS);
            return Ok(Some(page));
        }
        Ok(None)
    }
}

pub enum Listed {
    Object(Object),
    /// With the list's resource version.
    End(Result<String, ApiError>),
}

impl Cluster {
    /// Lists as fast as the receiver takes the objects. Fetching a page takes one of the `turns`.
    pub async fn list_into(&self, kind: &Kind, query: &Query, turns: &Semaphore, to: mpsc::Sender<Listed>) {
        let list = async {
            let (mut pages, mut version) = (Pages::new(self, kind, query), None);
            loop {
                let turn = turns.acquire().await;
                let Some(page) = pages.next().await? else { return Ok(version.unwrap_or_default()) };
                drop(turn);
                version = version.or(page.metadata.resource_version.clone());
                for object in page.objects(kind, query) {
                    _ = to.send(Listed::Object(object?)).await;
                }
            }
        };
        _ = to.send(Listed::End(list.await)).await;
    }

    /// Shows each object to `visit`, until that breaks with a value.
    pub async fn list<T>(
        &self,
        kind: &Kind,
        query: &Query,
        mut visit: impl FnMut(Object) -> ControlFlow<T>,
    ) -> Result<Option<T>, ApiError> {
        let mut pages = Pages::new(self, kind, query);
        while let Some(page) = pages.next().await? {
            for object in page.objects(kind, query) {
                if let ControlFlow::Break(found) = visit(object?) {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }
}

/// Asks again and again whether some object exists. It lists only once the last one found no longer does.
#[derive(Default)]
pub struct ExistenceCheck {
    last: Option<(Arc<Kind>, Identity)>,
    name: Option<String>,
}

impl ExistenceCheck {
    /// With a name, it looks only at the objects that have it.
    pub fn named(name: Option<&str>) -> Self {
        Self { last: None, name: name.map(str::to_owned) }
    }

    /// `is_wanted` sees every object within the bounds, and perhaps more.
    pub async fn sees_any(
        &mut self,
        cluster: &Cluster,
        bounds: &Bounds,
        depth: Depth,
        is_wanted: impl Fn(&Object) -> bool,
    ) -> Result<bool, ApiError> {
        if let Some((kind, last)) = self.last.take()
            && cluster.read(&kind, &last).await?.is_some_and(|object| is_wanted(&object))
        {
            self.last = Some((kind, last));
            return Ok(true);
        }
        let Some(kind) = cluster.kind_in_any_version(&KindName::of(bounds)).await? else { return Ok(false) };
        let visit = |object| if is_wanted(&object) { ControlFlow::Break(object) } else { ControlFlow::Continue(()) };
        for namespace in bounds.namespaces_to_list() {
            if let Some(found) =
                cluster.list(&kind, &Query::new(namespace, depth).only(self.name.as_deref()), &visit).await?
            {
                self.last = Some((kind, found.identity()));
                return Ok(true);
            }
        }
        Ok(false)
    }
}
