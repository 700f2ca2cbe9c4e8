//! Shell completions and the manual page.

mod common;

use common::TestDirectory;

/// Returns the long options that the text `help` lists.
fn parse_long_options(help: &str) -> Vec<String> {
    let entries = help.lines().filter_map(|line| line.strip_prefix("  "));
    let words = entries.flat_map(|line| line.split_whitespace().take(2));
    words.filter(|word| word.starts_with("--")).map(String::from).collect()
}

#[test]
fn completions_and_manual_cover_every_command_and_option() {
    let directory = TestDirectory::new();
    let page = directory.run("man").stdout_text().replace("\\-", "-");
    let shells = ["bash", "zsh", "fish", "powershell", "elvish"];
    let scripts = shells.map(|shell| directory.run(&format!("completions {shell}")).stdout_text());
    for command in
        ["check", "repair", "fit", "apply", "sample", "stream", "plan", "uniform", "entropy"]
    {
        let section = page.split(&format!("SAMPCORR {}", command.to_uppercase())).nth(1).unwrap();
        let section = section.split("\n.SH").next().unwrap();
        assert!(section.contains("Examples:"), "{command}");
        let help = directory.run(&format!("{command} -h")).stdout_text();
        let options = parse_long_options(&help);
        assert!(options.len() > 2, "{command}");
        for option in options {
            assert!(section.contains(&option), "{command} {option}");
            assert!(
                scripts.iter().all(|script| script.contains(&option[2..])),
                "{command} {option}"
            );
        }
    }
}

#[cfg(unix)]
#[test]
fn bash_completes_an_option() {
    let script = TestDirectory::new().run("completions bash").stdout_text()
        + "\nCOMP_WORDS=(sampcorr apply --act); COMP_CWORD=2; _sampcorr sampcorr --act apply; echo $COMPREPLY";
    let directory = TestDirectory::new();
    directory.write("script", script);
    let output = std::process::Command::new("bash").arg(directory.path("script")).output().unwrap();
    assert_eq!(output.stdout, b"--action\n");
}
