//! Makes up a sequence of Kubernetes calls for the puppet, from a seed. Many of them are wrong in some way.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

const LENGTH: usize = 70;

const KINDS: [(&str, &str); 7] = [
    ("v1", "ConfigMap"),
    ("v1", "Secret"),
    ("v1", "Pod"),
    ("batch/v1", "Job"),
    ("apps/v1", "Deployment"),
    ("example.com/v1", "Widget"),
    ("example.com/v1", "Gadget"),
];

struct Sequence {
    rng: Rng,
    api_version: &'static str,
    kind: &'static str,
    namespace: String,
    calls: Vec<Value>,
    /// For each name, the calls that may have returned the object.
    replies: BTreeMap<&'static str, Vec<usize>>,
    /// The last list, to ask for its next page.
    list: Option<(usize, Value)>,
}

/// Each sequence has a namespace of its own, and keeps to one kind so that its calls meet.
pub fn sequence(seed: u64) -> Vec<Value> {
    let (api_version, kind) = KINDS[seed as usize % KINDS.len()];
    let namespace = format!("seed-{seed}");
    let calls =
        vec![json!({"kube": {"verb": "create", "kind": "Namespace", "body": {"metadata": {"name": namespace}}}})];
    let mut sequence = Sequence {
        rng: Rng::with_seed(seed),
        api_version,
        kind,
        namespace,
        calls,
        replies: BTreeMap::new(),
        list: None,
    };
    while sequence.calls.len() < LENGTH {
        let name = sequence.rng.choice(["a", "b", "c"]).unwrap();
        match sequence.rng.u8(..20) {
            _ if !sequence.replies.contains_key(name) => sequence.create(name),
            0..4 => sequence.create(name),
            4 => sequence.get(name),
            5..8 => sequence.list(),
            8..17 => sequence.patch(name),
            _ => sequence.delete(name),
        }
    }
    sequence.push("list", "", Value::Null, json!({}));
    sequence.calls
}

impl Sequence {
    fn get(&mut self, name: &'static str) {
        let options = json!({"metadataOnly": self.rng.bool()});
        self.note(name);
        self.push("get", name, Value::Null, options);
    }

    fn list(&mut self) {
        let options = match self.list.take().filter(|_| self.rng.bool()) {
            Some((index, mut options)) => {
                options["continue"] = format!("@{index}/ok/metadata/continue|").into();
                options
            }
            None => json!({
                "limit": self.pick(json!([1, 1, 2, 100])),
                "metadataOnly": self.rng.u8(..4) == 0,
                "continue": self.rarely(json!(""), json!(["nonsense"])),
                "labelSelector": self.rarely(json!(""), json!(["tier=web", "tier!=web", "!tier", "tier in (web,db)", "tier: web"])),
                "fieldSelector": self.rarely(json!(""), json!([
                    "metadata.name=a", "metadata.name!=a,metadata.name!=b", "metadata.name==b", r"metadata.name=a\,b",
                    "metadata.name=a=b", "metadata.name", "metadata.namespace!=x", "metadata.uid!=x", "type=Opaque",
                    "spec.nodeName=node", "status.phase!=Pending", "spec.hostNetwork=false", "status.successful=0",
                    "spec.color=red", "spec.replicas=1",
                ])),
            }),
        };
        self.list = Some((self.calls.len(), options.clone()));
        self.push("list", "", Value::Null, options);
    }

    fn create(&mut self, name: &'static str) {
        let mut object = self.valid_object();
        object["metadata"] = json!({"name": name});
        for _ in 0..self.rng.u8(..3) {
            let change = self.change();
            overlay(&mut object, change);
        }
        if self.rng.u8(..15) == 0 {
            object["metadata"] = json!({"generateName": format!("generated-{}", "x".repeat(self.rng.usize(..70)))});
            let created = format!("@{}/ok/metadata", self.calls.len());
            self.push("create", "", object, json!({}));
            let options = json!({"gracePeriodSeconds": 0});
            return self.push("delete", &format!("{created}/name|none"), format!("{created}/uid|none").into(), options);
        }
        self.note(name);
        self.push("create", "", object, json!({}));
    }

    fn patch(&mut self, name: &'static str) {
        let subresource = self.pick(json!([null, null, null, null, null, "status", "status", "scale"]));
        let uid = self.uid(name);
        let mut patch = match self.rng.u8(..4) {
            _ if subresource == "scale" => json!({"spec": {"replicas": self.pick(json!([0, 2, 3, -1]))}}),
            0 => json!([self.operation(&uid), self.operation(&uid)]),
            1 if subresource == "status" => json!({"status": self.status()}),
            1 => json!({"metadata": {"finalizers": self.pick(json!([null, [], ["example.com/a"]]))}}),
            _ => self.change(),
        };
        match self.rng.u8(..6) {
            0 if patch.is_object() => overlay(&mut patch, json!({"metadata": {"uid": uid}})),
            1 if patch.is_object() => overlay(&mut patch, json!({"metadata": {"resourceVersion": self.version(name)}})),
            _ => {}
        }
        self.note(name);
        self.push("patch", name, patch, json!({"subresource": subresource}));
    }

    fn delete(&mut self, name: &'static str) {
        if self.rng.u8(..4) > 0 {
            self.get(name);
        }
        let version = (self.rng.u8(..3) == 0).then(|| self.version(name));
        let options = json!({
            "propagationPolicy": self.rarely(Value::Null, json!(["Foreground", "Foreground", "Orphan", "Background", "Later"])),
            "gracePeriodSeconds": self.rarely(Value::Null, json!([0, 600, 900])),
            "resourceVersion": version,
        });
        let uid = self.uid(name);
        self.push("delete", name, uid, options);
        self.get(name);
    }

    fn valid_object(&mut self) -> Value {
        let containers = json!([{"name": "main", "image": "example"}]);
        match self.kind {
            "ConfigMap" => json!({"data": {"a": "b"}}),
            "Secret" => json!({"stringData": {"a": "b"}}),
            "Pod" => json!({"spec": {"containers": containers, "nodeName": self.pick(json!(["node", "node", null]))}}),
            "Job" => json!({"spec": {"template": {"spec": {"containers": containers, "restartPolicy": "Never"}}}}),
            "Deployment" => json!({"spec": {
                "selector": {"matchLabels": {"app": "a"}},
                "template": {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": containers}},
            }}),
            _ => json!({"spec": {"replicas": 1, "color": "red"}}),
        }
    }

    fn status(&mut self) -> Value {
        match self.kind {
            "Pod" => json!({"phase": self.pick(json!(["Running", "Succeeded"]))}),
            "Job" => json!({"active": self.rng.u8(1..3)}),
            _ => json!({"replicas": self.rng.u8(1..3)}),
        }
    }

    /// Fields for a new object, or a merge patch.
    fn change(&mut self) -> Value {
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "n", "uid": "its-uid"});
        match self.rng.u8(..12) {
            0..4 => json!({"metadata": self.pick(json!([
                {"labels": {"tier": "web"}}, {"labels": {"tier": "db"}}, {"labels": {}}, {"labels": null},
                {"annotations": {"Example.com/note": "a b"}}, {"annotations": {}}, {"ownerReferences": [owner]},
                {"finalizers": ["example.com/a"]}, {"finalizers": ["example.com/a", "example.com/b"]},
            ]))}),
            4 | 5 => json!({"metadata": self.pick(json!([
                {"labels": {"tier": "a b"}}, {"labels": {"tier": 1}}, {"labels": {"a/b/c": "d"}}, {"lables": {"a": "b"}},
                {"annotations": {"a b": "c"}}, {"annotations": {"a": true}}, {"finalizers": ["plain"]},
                {"finalizers": "example.com/a"}, {"ownerReferences": [{"name": "n"}]}, {"name": "Not_Legal"}, {"name": ""},
                {"namespace": "other"}, {"resourceVersion": "1"}, {"uid": "another"},
                {"deletionTimestamp": "2030-01-01T00:00:00Z"}, {"creationTimestamp": "2020-01-01T00:00:00Z"},
            ]))}),
            6 => json!({"status": self.status()}),
            7 => self.rarely(json!({}), json!([{"kind": "Other"}, {"apiVersion": "other/v1"}, {"unknown": 1}])),
            _ => self.change_of_kind(),
        }
    }

    fn change_of_kind(&mut self) -> Value {
        let container = self.pick(json!([
            {"name": "main"}, {"name": "Main", "image": "example"},
            {"name": "main", "image": "example", "env": [{"name": "A", "value": 1}]},
            {"name": "main", "image": "example", "volumeMounts": [{"name": "none", "mountPath": "/a"}]},
            {"name": "main", "image": "example", "args": ["a"]}, {"name": "main", "image": "other"},
        ]));
        let pod = self.pick(json!([{"containers": [container]}, {"containers": [container]}, {"containers": []}, {"restartPolicy": "OnFailure"}, {"hostname": "h"}]));
        self.pick(match self.kind {
            "ConfigMap" | "Secret" => json!([
                {"data": {"a": "Yw=="}}, {"data": {"b": "not base64"}}, {"data": {"a": null}}, {"data": {"a b": "Yw=="}},
                {"data": {"a": 1}}, {"stringData": {"c": "d"}}, {"immutable": true}, {"type": "example.com/other"},
            ]),
            "Pod" => json!([{"spec": pod}, {"spec": pod}, {"spec": {"nodeName": "other"}}, {"spec": {"terminationGracePeriodSeconds": 700}}]),
            "Job" => json!([
                {"spec": {"template": {"spec": pod}}}, {"spec": {"template": {"spec": pod}}}, {"spec": {"backoffLimit": -1}},
                {"spec": {"ttlSecondsAfterFinished": 60}}, {"spec": {"ttlSecondsAfterFinished": "60"}}, {"spec": {"ttl": 60}},
            ]),
            "Deployment" => json!([
                {"spec": {"template": {"spec": pod}}}, {"spec": {"replicas": 0}}, {"spec": {"replicas": null}},
                {"spec": {"replicas": -1}}, {"spec": {"replica": 0}}, {"spec": {"selector": {"matchLabels": {"app": "b"}}}},
            ]),
            _ => json!([{"spec": {"color": "blue"}}, {"spec": {"color": null}}, {"spec": {"replicas": 0}}, {"spec": {"list": []}}]),
        })
    }

    fn operation(&mut self, uid: &Value) -> Value {
        self.pick(json!([
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "test", "path": "/metadata/labels/tier", "value": "web"},
            {"op": "test", "path": "/metadata/finalizers", "value": null},
            {"op": "test", "path": "/metadata/labels/tier", "value": null},
            {"op": "add", "path": "/metadata/labels", "value": {"tier": "web"}},
            {"op": "add", "path": "/metadata/labels/tier", "value": "db"},
            {"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/c"},
            {"op": "replace", "path": "/metadata/labels/other", "value": "a"},
            {"op": "remove", "path": "/metadata/labels/tier"},
            {"op": "remove", "path": "/metadata/finalizers/0"},
            {"op": "copy", "from": "/metadata/name", "path": "/metadata/labels/name"},
        ]))
    }

    /// Has the puppet take the UID from a reply about this object: mostly the last one, and sometimes a stale one.
    fn uid(&mut self, name: &str) -> Value {
        let replies = &self.replies[name];
        let index = if self.rng.u8(..4) > 0 { replies.last() } else { self.rng.choice(replies) };
        format!("@{}/ok/metadata/uid|none", index.unwrap()).into()
    }

    /// Reads the resourceVersion, and sometimes makes it stale. Whether a patch that changes nothing does that is left
    /// open, since an API server's answer depends on `managedFields`.
    fn version(&mut self, name: &'static str) -> Value {
        let index = self.calls.len();
        self.get(name);
        if self.rng.u8(..3) == 0 {
            self.push("patch", name, json!({"metadata": {"annotations": {"call": index.to_string()}}}), json!({}));
        }
        format!("@{index}/ok/metadata/resourceVersion|1").into()
    }

    fn note(&mut self, name: &'static str) {
        self.replies.entry(name).or_default().push(self.calls.len());
    }

    fn push(&mut self, verb: &str, name: &str, body: Value, options: Value) {
        let Self { api_version, kind, namespace, .. } = self;
        let mut call = json!({"verb": verb, "apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "options": options});
        if !body.is_null() {
            call["body"] = body;
        }
        self.calls.push(json!({"kube": call}));
    }

    fn pick(&mut self, choices: Value) -> Value {
        self.rng.choice(choices.as_array().unwrap()).unwrap().clone()
    }

    fn rarely(&mut self, usual: Value, choices: Value) -> Value {
        if self.rng.u8(..3) == 0 { self.pick(choices) } else { usual }
    }
}

/// A merge that keeps nulls.
pub fn overlay(base: &mut Value, changes: Value) {
    match changes {
        Value::Object(fields) if base.is_object() => {
            fields.into_iter().for_each(|(name, field)| overlay(&mut base[name], field))
        }
        other => *base = other,
    }
}
