//! The files in `tests/fixtures` are what released versions stored. They never change.

use serde_json::json;

use super::*;
use crate::rule::{Mode, for_test};

const V1: &str = include_str!("../../../tests/fixtures/ledger-v1.json");

fn edited(changes: &Value) -> Value {
    let mut json = V1.parse().unwrap();
    json_patch::merge(&mut json, changes);
    json
}

#[test]
fn version_1_opens_whole_and_keeps_what_it_does_not_know() {
    for json in [edited(&json!({})), edited(&json!({"fromALaterRelease": [1]}))] {
        let ledger = Ledger::parse(&json.to_string()).unwrap();
        assert_eq!(ledger.to_data().unwrap()[KEY].parse::<Value>().unwrap(), json);
        let rules = ledger.recorded_rules(&Instance::default()).unwrap();
        let read: Vec<_> = rules.iter().map(|rule| (rule.finalizer.as_str(), rule.mode, rule.standing)).collect();
        assert_eq!(
            read,
            [
                ("epilogue.dev/dns", Mode::Paused, Standing::Lapsed),
                ("example.com/old", Mode::Active, Standing::Orphaned)
            ]
        );
        assert_eq!(
            rules[0].controls,
            Controls { halted: true, braked: true, nudges: 1_767_603_600_002, ..Controls::default() }
        );
    }
}

#[test]
fn what_cannot_be_trusted_is_refused() {
    let claim = |finalizer, api_version| json!({"claims": [{"rule": "r", "finalizer": finalizer, "apiVersion": api_version, "kind": "Pod"}]});
    for (changes, expected) in [
        (json!({"version": 2}), "upgrade Epilogue"),
        (json!({"version": null}), "no format version"),
        (json!({"claims": 7}), "is damaged"),
        (claim("kubernetes.io/pvc-protection", "v1"), "belongs to Kubernetes"),
        (claim("x.io/a", "../v1"), "is not an API version"),
    ] {
        assert!(Ledger::parse(&edited(&changes).to_string()).unwrap_err().contains(expected), "{changes}");
    }
}

#[test]
fn a_halt_binds_only_the_hosts_that_were_running() {
    let mut ledger = Ledger::default();
    let first = ledger.halt(Some("a"), Timestamp::now());
    let halted = |ledger: &Ledger, baseline| ["a", "b"].map(|rule| ledger.controls(rule, baseline).halted);
    assert_eq!([halted(&ledger, 0), halted(&ledger, first)], [[true, false], [false, false]]);
    // From a machine whose clock is behind.
    let second = ledger.halt(None, Timestamp::UNIX_EPOCH);
    assert_eq!([halted(&ledger, first), halted(&ledger, second)], [[true, true], [false, false]]);
}

#[test]
fn neither_config_nor_grants_are_recorded() {
    let rule = for_test(
        "{plugin: p, match: [{apiVersion: v1, kind: Pod}], config: {token: hunter2}, \
         allow: {http: [{url: 'https://h.example', methods: [GET], headers: {A: hunter2}}]}}",
    );
    assert!(!serde_json::to_string(&RuleRecord::new(&rule, None, None)).unwrap().contains("hunter2"));
}

#[test]
fn a_ledger_that_outgrows_version_1_is_stored_as_version_2_and_opens_whole() {
    let namespaces: Vec<_> = (0..200).map(|index| format!("{index:063}")).collect();
    let site = Site { namespaces: namespaces.clone(), ..Site::default() };
    let mut ledger = Ledger { host: Some(HostRecord { namespaces, ..HostRecord::default() }), ..Ledger::default() };
    for (index, name) in (0..91).map(|index| (index, format!("rule-{index}"))) {
        let rule =
            Rule::from_spec(&name, &json!({"plugin": "p", "match": [{"apiVersion": "v1", "kind": "Pod"}]}), &site)
                .unwrap();
        ledger.claims.extend(rule.claims());
        ledger
            .rules
            .insert(name, RuleRecord { admits: rule.admission_terms(|_| true), ..RuleRecord::new(&rule, None, None) });
        if index == 0 {
            assert_eq!(ledger.to_data().unwrap()[KEY].parse::<Value>().unwrap()["version"], 1);
        }
    }
    let data = ledger.to_data().unwrap();
    assert!(size(&data) < 100_000 && data["adding.rule-0"].contains(",^@$;"), "{}", size(&data));
    assert_eq!(Ledger::parse(&data[KEY]).unwrap(), ledger);
}
