//! Someone's validating webhook, whose server is dead.

use serde_json::json;

use crate::{Kind, Scene, until};

const WEBHOOKS: Kind = Kind {
    api_version: "admissionregistration.k8s.io/v1",
    kind: "ValidatingWebhookConfiguration",
    plural: "validatingwebhookconfigurations",
    namespaced: false,
};

pub const DEAD_WEBHOOK: &str = "dead.example.com";

impl Scene {
    /// Returns once every update of a ConfigMap in the namespace fails.
    pub async fn install_dead_webhook(&self, namespace: &str) {
        let [closed] = crate::free_ports();
        let webhook = json!({
            "name": DEAD_WEBHOOK,
            "clientConfig": {"url": format!("https://127.0.0.1:{closed}/")},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        });
        self.create_other(WEBHOOKS, namespace, json!({"webhooks": [webhook]})).await;
        let maps = crate::CONFIG_MAP.path(namespace);
        _ = self.api.send("POST", &maps, Some(&json!({"metadata": {"name": "webhook-probe"}}))).await;
        let (probe, change) = (format!("{maps}/webhook-probe?dryRun=All"), json!({"data": {"a": "b"}}));
        until("the webhook is in force", async || self.api.call("PATCH", &probe, Some(&change)).await.err()).await;
    }

    pub async fn remove_dead_webhook(&self, namespace: &str) {
        self.api.call("DELETE", &self.path_of(WEBHOOKS, namespace), None).await.unwrap();
    }
}
