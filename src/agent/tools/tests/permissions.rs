use std::time::Duration;

use futures::FutureExt;

use super::bench::{Bench, Person, assert_has};
use crate::agent::tools::{Decision, Gate, Mode, Question};

#[tokio::test]
async fn ask_shows_the_agent_and_the_diff_or_command() {
    let (bench, person) = (Bench::repository(), Person::who(|| Decision::Allow));
    let agent = bench.agent_asking(Mode::Ask, &person);
    agent.read("a.txt").await;
    agent.write("a.txt", "two\n").await;
    assert_eq!(agent.shell("cat a.txt").await, "two\n");
    let asked = person.asked.lock().unwrap();
    assert_eq!(asked[0].title(), "tester wants to write a.txt");
    assert_eq!(asked[0].detail(), "--- a.txt\n+++ a.txt\n@@ -1 +1 @@\n-one\n+two\n");
    assert_eq!((asked.len(), asked[1].detail()), (2, "cat a.txt"));
}

#[tokio::test]
async fn a_refusal_changes_nothing_and_tells_the_agent() {
    let bench = Bench::new();
    let refusing = bench.agent_asking(Mode::Ask, &Person::who(|| Decision::Refuse));
    for (agent, cause) in [(refusing, "did not give permission"), (bench.agent(Mode::Ask), "nobody to ask")] {
        assert_has(&agent.write("folder/a", "x").await, cause);
        assert_has(&agent.shell("touch b").await, cause);
        assert_eq!((agent.0.footprint().wrote, agent.0.footprint().refused), (false, Some(Mode::Ask)));
    }
    let person = Person::who(|| Decision::Allow);
    assert_has(&bench.agent_asking(Mode::ReadOnly, &person).write("a", "x").await, "read-only");
    assert!(person.asked.lock().unwrap().is_empty());
    assert_eq!(bench.sh("ls -A"), "");
}

#[tokio::test]
async fn what_the_user_saved_during_the_question_is_not_overwritten() {
    let bench = Bench::repository();
    let file = bench.root.join("a.txt");
    let person =
        Person::who(move || std::fs::write(&file, "mine").map_or(Decision::Refuse, |()| Decision::Allow));
    assert_has(&bench.agent_asking(Mode::Ask, &person).write("a.txt", "two").await, "changed while");
    assert_eq!(bench.read("a.txt"), "mine");
}

#[tokio::test]
async fn one_question_is_open_at_a_time_and_the_clock_stands_still() {
    let gate = Gate::default();
    let mut limit = Box::pin(gate.clock().sleep(Duration::from_millis(200)));
    let mut first = Box::pin(gate.wait_for_person(std::future::pending::<()>()));
    assert!((&mut first).now_or_never().is_none());
    let mut second = Box::pin(gate.wait_for_person(async {}));
    assert!((&mut second).now_or_never().is_none());
    assert!(tokio::time::timeout(Duration::from_millis(300), &mut limit).await.is_err());
    drop(first);
    second.await;
    limit.await;
}

#[tokio::test]
async fn a_permission_for_the_rest_of_the_run_covers_its_program_or_edits_and_no_more() {
    let (bench, person) = (Bench::new(), Person::who(|| Decision::AllowForRun));
    let agent = bench.agent_asking(Mode::Ask, &person);
    let asked = || std::mem::take(&mut *person.asked.lock().unwrap());
    for (command, offer) in [
        ("echo a | cat", Some(Some("`cat`, `echo` commands"))),
        ("echo b && cat /dev/null", None),
        ("echo a; true", Some(Some("`echo`, `true` commands"))),
        ("echo $(true)", Some(None)),
        ("echo $(true)", Some(None)),
        ("echo a > b", Some(None)),
        ("/bin/sh -c true", Some(None)),
    ] {
        agent.shell(command).await;
        let offered = asked().first().map(|request| request.standing_permission());
        assert_eq!(offered.as_ref().map(Option::as_deref), offer, "{command}");
    }
    futures::future::join_all(["c", "d", "e"].map(|path| agent.write(path, "x"))).await;
    assert_eq!((asked().len(), bench.sh("cat c d e").as_str()), (1, "xxx"));

    bench.agent_with(agent.0.settings().for_run()).write("f", "x").await;
    assert_eq!(asked()[0].standing_permission().as_deref(), Some("edits"));
}

#[test]
fn a_choice_is_named_by_its_text_or_its_number() {
    let question = Question::new("Which?", ["Yes", "no", "1"].map(String::from).into());
    for (reply, choice) in [(" yes\n", "Yes"), ("2", "no"), ("1", "1")] {
        assert_eq!(question.accept(reply).unwrap(), choice);
    }
    for reply in ["0", "4", "maybe", ""] {
        assert_eq!(question.accept(reply).unwrap_err().to_string(), "answer with one of: Yes, no, 1");
    }
}
