//! Tests on real repositories. They need `git`.

mod config;
mod snapshots;

use super::repository::NEVER_CONFINED;
use super::{Layout, Repository};
use crate::agent::tools::tests::bench::{Bench, assert_has};

#[test]
fn a_separate_git_folder_keeps_its_checkout() {
    let bench = Bench::repository();
    bench.sh("git init -q --separate-git-dir ../elsewhere.git; mkdir sub; echo two > a.txt");
    let layout = Layout::around(&bench.root.join("sub")).unwrap();
    assert_eq!(
        (layout.checkout, layout.git_folder),
        (bench.root.clone(), bench.outside.join("elsewhere.git"))
    );
    let status = Repository::around(&bench.root.join("sub"), NEVER_CONFINED).unwrap().status().unwrap();
    assert_eq!(status.changed[0].path.to_str(), Some("a.txt"));
}

#[test]
fn a_filter_that_cannot_be_confined_does_not_run() {
    let bench = Bench::repository();
    bench.sh("git config filter.x.clean 'touch ../ran; cat'; echo two > a.txt");
    let capture = || {
        let repository = Repository::at(&bench.root, NEVER_CONFINED)?;
        repository.capture(&repository.status()?)
    };
    capture().expect("no file has the filter");
    bench.write(".gitattributes", "*.txt filter=x\n");
    assert_has(&capture().unwrap_err().to_string(), "cannot be confined here");
    assert!(!bench.exists("../ran"));
}

/// A random change to the files or the index, among few names so that they meet.
fn random_change(dice: &mut fastrand::Rng) -> String {
    let [path, other] =
        [(); 2].map(|()| dice.choice(["a.txt", "b", "d", "d/x", "d/y.log", "d/e/z", "'s p'"]).unwrap());
    let change = match dice.usize(..12) {
        0..4 => format!("mkdir -p \"$(dirname {path})\" && echo {} > {path}", dice.u8(..3)),
        4 => format!("rm -r {path}"),
        5 => format!("mv {path} {other}"),
        6 => format!("test ! -h {path} && chmod +x {path}"),
        7 => format!("test ! -e {path} && ln -s nowhere/{} {path}", dice.u8(..2)),
        8 => format!("git add -f {path}"),
        9 => format!("git rm -qr --cached {path}"),
        10 => dice
            .choice(["echo '*.log' > .gitignore", "echo d > .gitignore", "echo '!y.log' > d/.gitignore"])
            .unwrap()
            .into(),
        _ => "git commit -qm more".into(),
    };
    format!("({change}) >/dev/null 2>&1 || true")
}

#[test]
fn a_capture_is_what_git_would_stage() {
    let mut dice = fastrand::Rng::with_seed(1);
    let bench = Bench::repository();
    for _ in 0..60 {
        let changes = [(); 3].map(|()| random_change(&mut dice)).join("\n");
        let expected = bench.sh(&format!(
            "{changes}
            cp -p .git/index ../index; export GIT_INDEX_FILE=../index; git write-tree; git add -A; git write-tree"
        ));
        let repository = Repository::at(&bench.root, NEVER_CONFINED).unwrap();
        let state = repository.capture(&repository.status().unwrap()).unwrap();
        assert_eq!(format!("{}\n{}\n", state.staged, state.files), expected, "{changes}");
    }
}
