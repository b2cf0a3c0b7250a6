use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::random_change;
use crate::agent::tools::tests::bench::Bench;
use crate::git::{FileChange, FileVersion, Scanner, Snapshot, path_from, paths_in};

fn take(scanner: &Scanner) -> Snapshot {
    scanner.snapshot(&CancellationToken::new()).unwrap()
}

fn changed(before: &Snapshot, after: &Snapshot) -> Vec<String> {
    before.changes_to(after).iter().map(|change| change.path.display().to_string()).collect()
}

/// Until then a scan does not rely on the files' times.
fn let_the_clock_move_on() {
    std::thread::sleep(Duration::from_millis(30));
}

#[test]
fn a_snapshot_has_the_files_that_git_lists_whatever_it_has_seen_before() {
    let (mut dice, bench) = (fastrand::Rng::with_seed(2), Bench::repository());
    let scanner = Scanner::new(&bench.root);
    let mut earlier = take(&scanner);
    for _ in 0..80 {
        let change = random_change(&mut dice);
        let listed = bench.sh(&format!("{change}; git ls-files -z -co --exclude-standard"));
        if dice.bool() {
            let_the_clock_move_on();
        }
        let version =
            |path: &Path| Some((path.to_owned(), FileVersion::of_file(&bench.root.join(path)).unwrap()?));
        let expected: BTreeMap<PathBuf, _> = paths_in(listed.as_bytes()).filter_map(version).collect();
        let (snapshot, fresh) = (take(&scanner), take(&Scanner::new(&bench.root)));
        assert_eq!(snapshot.iter().collect::<BTreeMap<_, _>>(), expected, "{change}");
        assert_eq!(changed(&snapshot, &fresh), [""; 0], "{change}");
        let mut replayed: BTreeMap<_, _> = earlier.iter().collect();
        for FileChange { path, before, after } in earlier.changes_to(&snapshot) {
            assert!(before != after && replayed.remove(&path) == before, "{change}");
            replayed.extend(after.map(|version| (path, version)));
        }
        assert_eq!(replayed, expected, "{change}");
        earlier = snapshot;
    }
}

#[test]
fn outside_git_only_content_counts() {
    let bench = Bench::new();
    bench.sh("echo '*.o' > .gitignore; echo a > a; echo b > b; mkfifo pipe");
    let_the_clock_move_on();
    let scanner = Scanner::new(&bench.root);
    let before = take(&scanner);
    bench.sh("touch a x.o; mkdir .kin d; touch .kin/journal; cp -p b ../b; echo c > b; touch -r ../b b");
    assert_eq!((changed(&before, &take(&scanner)), scanner.git_state()), (vec!["b".to_owned()], None));
}

#[test]
fn staging_and_committing_change_the_git_state_and_no_file() {
    let bench = Bench::repository();
    bench.sh(r"echo '* text=auto' > .gitattributes; printf 'a\r\n' > dos.txt");
    let_the_clock_move_on();
    let scanner = Scanner::new(&bench.root);
    let (before, mut states) = (take(&scanner), vec![scanner.git_state()]);
    for command in ["git add -A", "git commit -qm dos", "git tag one", "git checkout -qb other"] {
        bench.sh(command);
        assert_eq!(changed(&before, &take(&Scanner::new(&bench.root))), [""; 0], "{command}");
        assert!(!states.contains(&scanner.git_state()), "{command}");
        states.push(scanner.git_state());
    }
    bench.sh("git branch kin-wf/run/1; touch a.txt; git status");
    assert_eq!(scanner.git_state(), states[4]);
}

#[test]
fn a_subfolder_follows_the_rules_above_it_unless_they_ignore_all_of_it() {
    let bench = Bench::repository();
    bench
        .sh(r"printf '*.log\nscratch/\n' > .gitignore; echo '*.tmp' >> .git/info/exclude; mkdir sub scratch");
    for (folder, expected) in [("sub", &["a"][..]), ("scratch", &["a", "a.log", "a.tmp"])] {
        let scanner = Scanner::new(bench.root.join(folder));
        let before = take(&scanner);
        bench.sh(&format!("cd {folder}; touch a a.log a.tmp"));
        assert_eq!(changed(&before, &take(&scanner)), expected);
    }
}

#[test]
fn a_change_is_stored_whatever_its_name() {
    for name in [&b"caf\xc3\xa9"[..], b"caf\xe9"] {
        let change =
            FileChange { path: path_from(name).into(), before: None, after: "ab".repeat(16).parse().ok() };
        let read: FileChange = serde_json::from_str(&serde_json::to_string(&change).unwrap()).unwrap();
        assert_eq!((read.path.as_os_str().as_bytes(), &read), (name, &change));
    }
}
