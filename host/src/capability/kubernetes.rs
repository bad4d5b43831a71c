//! A plugin's Kubernetes call: checked against the grants and the guard, and sent.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::guard::{self, Address};
use super::journal::KubernetesCall;
use super::operation::{Action, Listing, Operation};
use super::{Granted, Import};
use crate::cluster::{ApiError, Depth, Kind, KindName};
use crate::object::api_group;
use crate::rule::grant::Access;
use crate::rule::names;
use crate::rule::usual_plural;
use crate::sandbox::{CallError, Collection, ErrorKind, KubeCall, KubeRequest};
use crate::text;

/// The API server's own limit. It also bounds what parsing may take of the host's memory.
const MAX_REQUEST_BYTES: usize = 3 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct GetOptions {
    #[serde(default)]
    metadata_only: bool,
    #[serde(default)]
    optional: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ListOptions {
    label_selector: String,
    field_selector: String,
    r#continue: String,
    limit: Option<u32>,
    metadata_only: bool,
    optional: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CreateOptions {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PatchOptions {
    subresource: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct DeleteOptions {
    propagation_policy: Option<String>,
    grace_period_seconds: Option<u32>,
    resource_version: Option<String>,
}

impl Import for KubeRequest {
    type Record = KubernetesCall;
    /// `None` lists a kind that does not exist.
    type Admitted = Option<Operation>;
    type Reply = String;

    fn record(&self) -> KubernetesCall {
        KubernetesCall::new(self)
    }

    async fn admit(self, granted: &Granted) -> Result<Option<Operation>, CallError> {
        check(granted, self).await
    }

    async fn send(operation: Option<Operation>, granted: &Granted) -> Result<String, CallError> {
        let Some(operation) = operation else { return Ok(json!({"items": [], "metadata": {}}).to_string()) };
        let listed =
            matches!(operation.action, Action::List(_)).then(|| (operation.kind.clone(), operation.namespace.clone()));
        let reply = granted.effects.kubernetes(operation, &granted.room).await?;
        let Some((kind, namespace)) = listed else { return Ok(reply) };
        granted.guard.filter_page(&kind, namespace.as_deref(), reply).map_err(|error| ApiError::from(error).into())
    }

    fn note_reply(record: &mut KubernetesCall, reply: &Result<String, CallError>) {
        record.reply = reply.clone().map(|json| json.parse().unwrap_or_default());
    }
}

async fn check(
    granted: &Granted,
    KubeRequest { collection, call, options }: KubeRequest,
) -> Result<Option<Operation>, CallError> {
    let Collection { api_version, kind, namespace } = collection;
    if !names::is_api_version(&api_version) || !names::is_name(&kind) {
        return Err(CallError::invalid(text::line(format!(
            "{api_version:?} and {kind:?} are not an API version and a kind"
        ))));
    }
    // Discovery would tell a plugin what is installed in API groups that it has no business with.
    let group = api_group(&api_version);
    if !granted.permits.reaches_group(group) {
        let (resource, namespace) = (usual_plural(&kind), namespace.as_deref());
        let access = Access { verb: call.verb(), group, resource: &resource, namespace, name: None };
        granted.permits.kubernetes(&access).map_err(|denial| CallError::denied(text::line(denial)))?;
    }
    let name = KindName { api_version, kind };
    let kind = match granted.effects.kind(&name).await {
        Err(error) if error.kind == ErrorKind::UnknownKind && is_optional(&call, &options)? => {
            granted.effects.confirm_absent(&name).await?;
            return if matches!(call, KubeCall::List) {
                Ok(None)
            } else {
                Err(CallError::api(404, format!("there is no {name}")))
            };
        }
        kind => kind?,
    };
    let namespace = namespace.filter(|_| kind.namespaced);
    match &namespace {
        Some(name) if !names::is_dns_label(name) => {
            return Err(CallError::invalid(text::line(format!("{name:?} is not a namespace"))));
        }
        None if kind.namespaced && !matches!(call, KubeCall::List) => {
            return Err(CallError::invalid(format!("{} is namespaced, and the call names no namespace", kind.name)));
        }
        _ => {}
    }
    let api = Api { granted, kind: &kind, namespace: namespace.as_deref() };
    let action = match call {
        KubeCall::Get { name } => api.get(name, &parse("options", &options)?).await,
        KubeCall::List => api.list(parse("options", &options)?),
        KubeCall::Create { object } => api.create(parse("object", &object)?, parse("options", &options)?),
        KubeCall::Patch { name, patch } => api.patch(name, parse("patch", &patch)?, parse("options", &options)?).await,
        KubeCall::Delete { name, uid } => api.delete(name, &uid, &parse("options", &options)?).await,
    };
    action.map(|action| Some(api.operation(action)))
}

fn is_optional(call: &KubeCall, options: &str) -> Result<bool, CallError> {
    Ok(match call {
        KubeCall::Get { .. } => parse::<GetOptions>("options", options)?.optional,
        KubeCall::List => parse::<ListOptions>("options", options)?.optional,
        _ => false,
    })
}

struct Api<'a> {
    granted: &'a Granted,
    kind: &'a Arc<Kind>,
    namespace: Option<&'a str>,
}

impl Api<'_> {
    async fn get(&self, name: String, options: &GetOptions) -> Result<Action, CallError> {
        self.admit("get", &name, None).await?;
        Ok(Action::Get { name, subresource: None, depth: depth(options.metadata_only) })
    }

    fn list(&self, options: ListOptions) -> Result<Action, CallError> {
        // As in RBAC, a grant with resourceNames covers a list that selects one of them.
        let name = options.field_selector.strip_prefix("metadata.name=");
        self.permit("list", &self.kind.plural, name)?;
        let limit = options.limit.unwrap_or(100);
        if !(1..=1000).contains(&limit) {
            return Err(CallError::invalid("a list's limit must be from 1 to 1000"));
        }
        Ok(Action::List(Listing {
            labels: options.label_selector,
            fields: options.field_selector,
            from: options.r#continue,
            limit,
            depth: depth(options.metadata_only),
        }))
    }

    fn create(
        &self,
        mut object: serde_json::Map<String, Value>,
        CreateOptions {}: CreateOptions,
    ) -> Result<Action, CallError> {
        object.entry("apiVersion").or_insert(self.kind.name.api_version.as_str().into());
        object.entry("kind").or_insert(self.kind.name.kind.as_str().into());
        let object = Value::Object(object);
        let name = object["metadata"]["name"].as_str().filter(|name| !name.is_empty());
        self.permit("create", &self.kind.plural, name)?;
        let name_or_prefix = name.or(object["metadata"]["generateName"].as_str()).unwrap_or_default();
        self.granted.guard.check_address(&self.address(name_or_prefix))?;
        self.granted.guard.check_change(&Value::Null, &object)?;
        Ok(Action::Create { object })
    }

    async fn patch(&self, name: String, mut patch: Value, options: PatchOptions) -> Result<Action, CallError> {
        if !patch.is_object() && !patch.is_array() {
            return Err(CallError::invalid("a patch is a JSON object or a JSON array"));
        }
        let subresource = options.subresource;
        self.admit("patch", &name, subresource.as_deref()).await?;
        if guard::may_touch_ours(&patch) {
            let read = Action::Get { name: name.clone(), subresource: subresource.clone(), depth: Depth::Full };
            let current =
                parse_reply(&self.granted.effects.kubernetes(self.operation(read), &self.granted.room).await?)?;
            patch = self.granted.guard.pin_patch(patch, &current)?;
        }
        Ok(Action::Patch { name, subresource, patch })
    }

    async fn delete(&self, name: String, uid: &str, options: &DeleteOptions) -> Result<Action, CallError> {
        if uid.is_empty() {
            return Err(CallError::invalid("a delete needs the object's UID"));
        }
        self.admit("delete", &name, None).await?;
        self.granted.guard.check_delete(&self.address(&name), uid)?;
        let options = json!({
            "preconditions": {"uid": uid, "resourceVersion": options.resource_version},
            // Some kinds, Jobs among them, orphan their dependents by default.
            "propagationPolicy": options.propagation_policy.as_deref().unwrap_or("Background"),
            "gracePeriodSeconds": options.grace_period_seconds,
        });
        Ok(Action::Delete { name, options })
    }

    /// Checks a call on one existing object.
    async fn admit(&self, verb: &str, name: &str, subresource: Option<&str>) -> Result<(), CallError> {
        // An empty name would turn a delete into one of the whole collection.
        if ["", ".", ".."].contains(&name) || name.contains(['/', '%']) || name.len() > 1024 {
            return Err(CallError::invalid(text::line(format!("{name:?} is not an object's name"))));
        }
        let suffix = match subresource {
            None => String::new(),
            Some(name @ ("status" | "scale")) => format!("/{name}"),
            Some(_) => return Err(CallError::invalid("the only subresources are status and scale")),
        };
        self.permit(verb, &format!("{}{suffix}", self.kind.plural), Some(name))?;
        let (Granted { guard, effects, room, .. }, address) = (self.granted, self.address(name));
        guard.check_address(&address)?;
        if !guard.depends_on_labels(&address) {
            return Ok(());
        }
        let read = Action::Get { name: name.to_owned(), subresource: None, depth: Depth::Metadata };
        guard.check_labels(&address, &parse_reply(&effects.kubernetes(self.operation(read), room).await?)?)
    }

    fn permit(&self, verb: &str, resource: &str, name: Option<&str>) -> Result<(), CallError> {
        let access = Access { verb, group: self.kind.group(), resource, namespace: self.namespace, name };
        self.granted.permits.kubernetes(&access).map_err(CallError::denied)
    }

    fn address<'a>(&'a self, name: &'a str) -> Address<'a> {
        Address { group: self.kind.group(), kind: &self.kind.name.kind, namespace: self.namespace, name }
    }

    fn operation(&self, action: Action) -> Operation {
        Operation { kind: self.kind.clone(), namespace: self.namespace.map(str::to_owned), action }
    }
}

fn depth(metadata_only: bool) -> Depth {
    if metadata_only { Depth::Metadata } else { Depth::Full }
}

fn parse<T: DeserializeOwned>(what: &str, json: &str) -> Result<T, CallError> {
    if json.len() > MAX_REQUEST_BYTES {
        return Err(CallError::invalid(format!("the {what} is over the limit of {} MiB", MAX_REQUEST_BYTES >> 20)));
    }
    serde_json::from_str(json).map_err(|error| CallError::invalid(text::line(format!("bad {what}: {error}"))))
}

fn parse_reply(json: &str) -> Result<Value, ApiError> {
    Ok(serde_json::from_str(json)?)
}

impl From<ApiError> for CallError {
    fn from(error: ApiError) -> Self {
        let (kind, status) = match &error {
            ApiError::Refused { code, .. } => (ErrorKind::Api, Some(code.as_u16())),
            ApiError::Gone(_) => (ErrorKind::Api, Some(404)),
            ApiError::MayBeAbsent | ApiError::NotServed(_) => (ErrorKind::UnknownKind, None),
            ApiError::Unreachable(_) => (ErrorKind::Unavailable, None),
            ApiError::TooLarge(_) => (ErrorKind::TooLarge, None),
        };
        Self { kind, status, message: error.to_string() }
    }
}
