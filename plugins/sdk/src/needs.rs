use serde::Serialize;

/// The access that a plugin asks its rules for.
#[derive(Debug, Default, Serialize)]
#[must_use]
pub struct Needs {
    http: bool,
    sql: bool,
    tcp: bool,
    kubernetes: Vec<ResourceNeed>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct ResourceNeed {
    api_group: &'static str,
    resource: &'static str,
    verbs: &'static [&'static str],
}

impl Needs {
    /// The plugin sends HTTP requests.
    pub fn http(mut self) -> Self {
        self.http = true;
        self
    }

    /// The plugin runs SQL statements.
    pub fn sql(mut self) -> Self {
        self.sql = true;
        self
    }

    /// The plugin opens TCP connections.
    pub fn tcp(mut self) -> Self {
        self.tcp = true;
        self
    }

    /// The plugin uses these verbs on a resource, named as in RBAC.
    pub fn kubernetes(
        mut self,
        api_group: &'static str,
        resource: &'static str,
        verbs: &'static [&'static str],
    ) -> Self {
        self.kubernetes.push(ResourceNeed { api_group, resource, verbs });
        self
    }
}
