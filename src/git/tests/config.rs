use crate::agent::tools::tests::bench::Bench;
use crate::git::config::ProgramSettings;

#[test]
fn only_known_programs_are_trusted_as_filters() {
    let bench = Bench::new();
    let inside = format!("{}/git-lfs clean", bench.root.display());
    for (command, is_doubtful) in [
        ("git-lfs filter-process", false),
        ("\"/usr/bin/git-crypt\" smudge", false),
        ("./git-lfs clean", true),
        (&inside, true),
        ("git-lfs clean -- %f | sh tidy.sh", true),
        ("python -m nbstripout", true),
    ] {
        let settings =
            ProgramSettings::parse(format!("filter.a.b.clean\n{command}\0").as_bytes(), &bench.root);
        assert_eq!(settings.doubtful_filters, Vec::from_iter(is_doubtful.then_some("a.b")), "{command}");
    }
}

#[test]
fn other_programs_are_switched_off_if_they_lie_in_the_checkout() {
    let bench = Bench::new();
    bench.write("tools/login", "");
    for (command, is_off) in
        [("!sh tools/login", true), ("./tools/login", true), ("ssh -i tools/login", false), ("cache", false)]
    {
        let settings =
            ProgramSettings::parse(format!("credential.helper\n{command}\0").as_bytes(), &bench.root);
        assert_eq!(!settings.scripts_in_checkout.is_empty(), is_off, "{command}");
    }
}
