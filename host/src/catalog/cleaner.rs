//! A plugin, with a config that it accepts, under a rule that gives it what it needs.

use std::sync::Arc;

use super::inventory;
use crate::document::{Origin, Problem, Templates, conform};
use crate::object::{Extent, Object};
use crate::rule::Class;
use crate::rule::grant::missing_connection;
use crate::rule::{ConfigTemplate, Freshness, Mode, Rule, Scope, Size, cel_warnings};
use crate::sandbox::{Config, Plugin};

const CONFIG: &str = "/spec/config";

#[derive(Clone)]
pub struct Cleaner {
    pub plugin: Arc<Plugin>,
    config: Arc<ConfigTemplate>,
    /// How much of an object the templates in the config and the grants may read.
    pub extent: Extent,
    pub inventory: Option<Config>,
    /// What the plugin accepts in the config, and warns of.
    pub notices: Vec<Problem>,
    /// A template stands in a typed field, so the plugin can vet the config only once it is expanded.
    is_unchecked: bool,
}

impl Cleaner {
    pub async fn new(rule: &Rule, plugin: Arc<Plugin>) -> Result<Self, Vec<Problem>> {
        let fail_on = |problems: Vec<Problem>| if problems.is_empty() { Ok(()) } else { Err(problems) };
        let placed = |problem: Problem| vec![problem.under(CONFIG)];
        fail_on(lack_of_memory(rule, &plugin).into_iter().collect())?;
        fail_on(rule.team.iter().filter_map(|team| team.needless_config()).collect())?;

        let mut config = rule.config.clone();
        let conformed =
            conform(&mut config, &plugin.description.config_schema, Templates::Pending, &rule.origin, CONFIG);
        fail_on(conformed.problems)?;
        let template = ConfigTemplate::bind(&config, &conformed.marks).map_err(placed)?;
        rule.check_names_no_resource(&template).map_err(placed)?;
        // Before the schema, since a plugin's own words are the better ones.
        let notices = match conformed.deferred {
            true => Vec::new(),
            false => plugin.exports.check(&config, rule.limits.memory).await.map_err(placed)?,
        };
        let extent = template.extent().max(rule.extent_of_grants);
        let notices = notices.into_iter().flat_map(placed).chain(cel_warnings(&rule.source, &template));
        let notices = notices.chain(needless_freshness(rule, extent)).collect();
        fail_on(plugin.config_schema.problems(&config, Templates::Pending).into_iter().flat_map(placed).collect())?;

        // A rule that only lets go runs no plugin, and may have given up its grants.
        if rule.mode != Mode::Release {
            fail_on(lack_of_access(rule, &plugin))?;
            fail_on(missing_connections(rule, &template))?;
        }
        let inventory = inventory::config(rule, &plugin)?;
        Ok(Self { config: Arc::new(template), extent, inventory, plugin, notices, is_unchecked: conformed.deferred })
    }

    /// What would keep every rule of the class from loading.
    pub async fn check_class(class: &Class, plugin: Arc<Plugin>) -> Vec<Problem> {
        if class.fixes_config() {
            return Self::new(&class.widest, plugin).await.err().unwrap_or_default();
        }
        lack_of_memory(&class.widest, &plugin).into_iter().chain(lack_of_access(&class.widest, &plugin)).collect()
    }

    /// The config for one object, with its templates expanded and the result vetted.
    pub async fn config_for(&self, object: &Object, resource_id: Option<&str>, rule: &Rule) -> Result<Config, Problem> {
        let mut config = self.config.expand(&Scope::new(object).for_resource(resource_id).paced(&rule.pace))?;
        if self.config.has_templates() {
            let fail_on = |problems: Vec<Problem>| problems.into_iter().next().map_or(Ok(()), Err);
            let schema = &self.plugin.description.config_schema;
            fail_on(conform(&mut config, schema, Templates::Expanded, &Origin::default(), "").problems)?;
            if self.is_unchecked {
                self.plugin.exports.check(&config, rule.limits.memory).await?;
            }
            fail_on(self.plugin.config_schema.problems(&config, Templates::Expanded))?;
        }
        Ok(Config {
            value: config,
            template: self.config.clone(),
            description: self.plugin.description.clone(),
            pace: rule.pace.clone(),
        })
    }
}

fn needless_freshness(rule: &Rule, extent: Extent) -> Option<Problem> {
    let watched = rule.matches.iter().map(|entry| rule.extent_to_watch(entry)).max().unwrap_or_default();
    let why = match rule.freshness {
        Freshness::Live => return None,
        Freshness::Watch if rule.resource.is_some() => "a rule with `resource` always reads the object",
        Freshness::Watch if extent > watched => {
            "a template reads more of the object than its watch delivers, so the host reads the object anyway"
        }
        Freshness::Watch => return None,
    };
    Some(Problem::new("/spec/freshness", format!("Watch saves no request here: {why}")))
}

fn lack_of_memory(rule: &Rule, plugin: &Plugin) -> Option<Problem> {
    let mebibytes = plugin.memory_at_start.0.div_ceil(1 << 20);
    (plugin.memory_at_start > rule.limits.memory).then(|| {
        let message = format!(
            "is {}, and plugin {} needs {} just to start; set it to {} or more",
            rule.limits.memory,
            rule.plugin,
            Size::mebibytes(mebibytes),
            Size::mebibytes((2 * mebibytes).next_power_of_two())
        );
        Problem::new("/spec/limits/memory", message)
    })
}

fn missing_connections(rule: &Rule, config: &ConfigTemplate) -> Vec<Problem> {
    let missing = config.connections.iter().filter(|(_, name)| rule.grants.connections().all(|known| known != name));
    let problem = |(pointer, name): &(String, String)| {
        Problem::new(format!("{CONFIG}{pointer}"), missing_connection(name, rule.grants.connections()))
    };
    missing.map(problem).collect()
}

fn lack_of_access(rule: &Rule, plugin: &Plugin) -> Vec<Problem> {
    let (needs, name) = (&plugin.description.needs, &rule.plugin);
    let http = (needs.http && !rule.grants.has_http()).then(|| {
        format!(
            "plugin {name} sends HTTP requests, and the rule allows none; add its address and methods under \
             allow.http: - {{url: \"https://api.example.com/\", methods: [DELETE]}}"
        )
    });
    let sql = (needs.sql && !rule.grants.has_sql())
        .then(|| format!("plugin {name} runs SQL, and {}", missing_connection("main", [])));
    let tcp = (needs.tcp && !rule.grants.has_tcp()).then(|| {
        format!("plugin {name} opens TCP connections, and the rule allows none; add under allow.tcp: - {{address: \"HOST:PORT\"}}")
    });
    let kubernetes = needs.kubernetes.iter().filter_map(|need| {
        let (group, resource) = (&need.api_group, &need.resource);
        let lacking = need.verbs.iter().filter(|verb| !rule.grants.has_kubernetes(verb, group, resource));
        let verbs = lacking.map(String::as_str).collect::<Vec<_>>().join(", ");
        (!verbs.is_empty()).then(|| {
            format!(
                "plugin {name} needs {verbs} on {resource}; add under allow.kubernetes: \
                 - {{apiGroups: [\"{group}\"], resources: [{resource}], verbs: [{verbs}]}}"
            )
        })
    });
    [http, sql, tcp]
        .into_iter()
        .flatten()
        .chain(kubernetes)
        .map(|message| Problem::new("/spec/allow", message))
        .collect()
}
