//! Each way out is open only while its cause holds.

use super::Violation::*;
use super::*;

/// An object's versions, as in `1:f 5:fd 9:fdg`: a revision, and then `f` for our finalizer, `d` deleting, `g` gone,
/// `s` skipped and `r` retained. All share one resource.
fn life(versions: &str) -> Life {
    let version = |word: &str| {
        let (revision, flags) = word.split_once(':').unwrap();
        Version {
            revision: revision.parse().unwrap(),
            has_ours: flags.contains('f'),
            is_deleting: flags.contains('d'),
            is_gone: flags.contains('g'),
            is_skipped: flags.contains('s'),
            is_retained: flags.contains('r'),
            is_selected: true,
            ..Version::default()
        }
    };
    Life { resource: Some("x".to_owned()), versions: versions.split(' ').map(version).collect(), ..Life::default() }
}

/// It is deleted at 5, and released at 9.
const PLAIN: &str = "1:f 5:fd 9:fdg";

#[derive(Default)]
struct Story {
    terms: Terms,
    past: Past,
    calls: Vec<Call>,
    lines: Vec<Value>,
}

impl Story {
    fn of(versions: &str) -> Self {
        Self::default().beside("a", versions)
    }

    fn beside(mut self, uid: &str, versions: &str) -> Self {
        self.past.targets.insert(uid.to_owned(), life(versions));
        self
    }

    fn under(self, terms: Terms) -> Self {
        Self { terms, ..self }
    }

    fn cleaned(mut self, revision: u64) -> Self {
        self.calls.push(Call { uid: "a".to_owned(), step: 1, revision, token: None, has_worked: true });
        self.lines.push(json!({"uid": "a", "decision": "cleaned"}));
        self
    }

    fn let_go(mut self, cause: &str, event: Option<u64>) -> Self {
        self.past.targets.get_mut("a").unwrap().let_go = event;
        self.lines.push(json!({"uid": "a", "decision": "let-go", "cause": cause}));
        self
    }

    /// The violations for object `a`.
    #[track_caller]
    fn shows(self, expected: &[Violation]) {
        let Self { terms, past, calls, lines } = &self;
        let mut found = audit(Evidence { terms, past, calls, lines, quiet: &[] }).violations;
        found.retain(|_, objects| objects.contains(" (UID a)"));
        assert_eq!(Vec::from_iter(found.into_keys()), expected);
    }
}

#[test]
fn a_cleanup_needs_every_step_and_the_right_login_between_the_deletion_and_the_release() {
    Story::of(PLAIN).cleaned(5).shows(&[]);
    Story::of(PLAIN).cleaned(4).shows(&[CleanedLive]);
    Story::of(PLAIN).cleaned(9).shows(&[Leaked, Misrecorded]);
    for terms in [Terms { steps: 2, ..Terms::default() }, Terms { token: Some("t".to_owned()), ..Terms::default() }] {
        Story::of(PLAIN).under(terms).cleaned(5).shows(&[Leaked, Misrecorded]);
    }
}

#[test]
fn a_skip_needs_its_annotation_a_deletion_and_an_event_first() {
    let skipped = || Story::of("1:f 5:fd 6:fds 9:fdsg");
    skipped().let_go("skip", Some(8)).shows(&[]);
    skipped().cleaned(7).shows(&[]);
    skipped().let_go("skip", Some(10)).shows(&[Misrecorded]);
    skipped().let_go("skip", None).shows(&[Misrecorded]);
    skipped().let_go("shared", Some(8)).shows(&[Misrecorded]);
    Story::of(PLAIN).let_go("skip", Some(8)).shows(&[Leaked, Misrecorded]);
    Story::of("1:fs 9:s").let_go("skip", Some(8)).shows(&[Leaked, Misrecorded]);
    Story::of("1:fr 5:fdr 9:fdrg").let_go("skipWhen", Some(8)).shows(&[]);
    Story::of("1:fr 5:fdr 9:fdrg").cleaned(6).shows(&[NotSpared]);
}

#[test]
fn only_an_owner_that_is_live_and_protected_during_the_deletion_inherits() {
    let shared = |other| Story::of(PLAIN).beside("b", other).let_go("shared", Some(8));
    for heir in ["2:f", "2:f 6:fd", "7:f"] {
        shared(heir).shows(&[]);
    }
    for other in ["2:", "2:f 4:fd", "2:f 3:fd 4:fdg", "10:f"] {
        shared(other).shows(&[Leaked, Misrecorded]);
    }
    let cleaned = |other| Story::of(PLAIN).beside("b", other).cleaned(7);
    cleaned("2:f").shows(&[NotSpared]);
    cleaned("2:").shows(&[NotSpared]);
    cleaned("2:f 6:fd").shows(&[]);
    cleaned("6:f").shows(&[]);
}

#[test]
fn a_retirement_and_a_release_count_from_when_they_were_asked_for() {
    let retiring = || Story::of("1:f 9:").under(Terms { retiring_since: Some(5), ..Terms::default() });
    retiring().cleaned(5).shows(&[]);
    retiring().cleaned(4).shows(&[CleanedLive]);
    retiring().shows(&[Leaked, Misrecorded]);
    let released = |since| Story::of("1:f 9:").under(Terms { released_since: Some(since), ..Terms::default() });
    released(8).let_go("release", None).shows(&[]);
    released(8).shows(&[Misrecorded]);
    released(9).let_go("release", None).shows(&[Leaked]);
}

#[test]
fn the_brake_holds_until_it_is_resumed() {
    let braked = |resumed_at| Story::of(PLAIN).under(Terms { brake: Some(0), resumed_at, ..Terms::default() });
    braked(Some(6)).cleaned(7).shows(&[]);
    braked(Some(7)).cleaned(7).shows(&[NotSpared]);
    braked(None).cleaned(7).shows(&[NotSpared]);
}

#[test]
fn a_secret_goes_only_after_its_objects() {
    for (secret, expected) in [("1:f 4:fd 10:fdg", &[][..]), ("1:f 4:fd 8:fdg", &[Unsupported])] {
        let mut story = Story::of(PLAIN).cleaned(6);
        story.past.supports.insert("login".to_owned(), life(secret));
        story.shows(expected);
    }
}
