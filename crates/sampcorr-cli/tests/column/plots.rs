//! The SVG plot and the HTML report, as source and as parsed by a browser.

use std::process::Command;

use crate::common::{TestDirectory, skip_unless_ci};
use crate::{copy_example, copy_survey};

/// Returns the DOM that headless Chromium builds from `file`, if Chromium is installed.
fn dump_dom(directory: &TestDirectory, file: &str) -> Option<String> {
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--dump-dom",
    ]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&directory.path(file).metadata().unwrap()) == 0 {
        // Chromium will not start as root with its sandbox on.
        chromium.arg("--no-sandbox");
    }
    chromium.arg(format!("--user-data-dir={}", directory.path("profile").display()));
    let Ok(output) = chromium.arg(directory.path(file)).output() else {
        skip_unless_ci("chromium is not installed");
        return None;
    };
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Some(String::from_utf8(output.stdout).unwrap())
}

/// Returns the numeric `attribute` of each `<rect>` of `class` in `svg`.
fn parse_rect_attributes(svg: &str, class: &str, attribute: &str) -> Vec<f64> {
    let parse_value = |line: &str| {
        line.split(&format!(" {attribute}=\"")).nth(1)?.split('"').next()?.parse().ok()
    };
    svg.lines()
        .filter(|line| line.starts_with(&format!("<rect class=\"{class}\"")))
        .filter_map(parse_value)
        .collect()
}

#[test]
fn distant_sentinel_does_not_compress_the_axis() {
    let directory = copy_survey();
    directory.run("repair survey.csv -c height --shape unimodal -o out.csv --plot plot.svg");
    let svg = directory.read_text("plot.svg");
    let bars = parse_rect_attributes(&svg, "after", "x");
    assert!(bars.len() > 45 && bars[bars.len() - 1] - bars[0] > 600.0, "{bars:?}");
    let find_max_height =
        |class| parse_rect_attributes(&svg, class, "height").into_iter().fold(0.0, f64::max);
    assert!(find_max_height("before") > 130.0 && (40.0..100.0).contains(&find_max_height("after")));
    for label in
        [">sentinel<", ">999<", ">heaping on 5<", ">fitted distribution<", "class=\"fit\"", "mean "]
    {
        assert!(svg.contains(label), "{label}");
    }
}

#[test]
fn html_report_has_every_column_and_is_self_contained() {
    let directory = copy_example();
    let path = directory.path("survey.csv");
    directory.run(&format!("repair {} -o out.csv --seed 7 --report report.html", path.display()));
    let source = directory.read_text("report.html");
    assert!(!source.contains("src=") && !source.contains("<link") && !source.contains("<script"));
    assert!(!source.contains(path.parent().unwrap().to_str().unwrap()));
    let Some(page) = dump_dom(&directory, "report.html") else { return };
    let overview = page.split("<tbody>").nth(1).unwrap().split("</table>").next().unwrap();
    assert_eq!((overview.matches("<tr").count(), overview.matches("<svg").count()), (12, 9));
    assert_eq!(page.matches("<section").count(), overview.matches("<a href").count());
    for text in [
        "<span class=\"tag confirmed\">code 999</span>",
        "<span class=\"tag suspected\">heaping on 5</span>",
        "<code>--fix height=confirmed,heaping</code> imputes them",
        "skipped: it looks like",
        "seed 7: <code>sampcorr repair survey.csv -o out.csv --seed 7 --report report.html</code>",
    ] {
        assert!(page.contains(text), "{text}");
    }
}

#[test]
fn markup_and_control_characters_in_data_are_escaped() {
    const MARKUP: &str = "</text></svg><img id=x><script>document.title=7*6</script>&";
    let directory = TestDirectory::new();
    let rows = format!("<i>,1\n<i>,2\n<i>,2\n<i>,3\n<i>,999\n<i>,{MARKUP}\x1b[2J\n").repeat(20);
    directory.write("odd.csv", format!("g,{MARKUP}\x1b]0;x\x07\n{rows}"));
    let run = directory
        .run("check odd.csv -c 2 --by g --sentinel 999 --plot plot.svg --report report.html");
    assert!(
        run.stdout_text().contains(MARKUP)
            && run.stdout_text().chars().all(|c| c == '\n' || !c.is_control())
    );
    for file in ["report.html", "plot.svg"] {
        assert!(!directory.read_text(file).contains('\x1b'));
        let Some(page) = dump_dom(&directory, file) else { return };
        assert!(page.contains("&lt;script&gt;document.title=7*6&lt;/script&gt;&amp;"), "{file}");
        let outside_attributes: String = page.split('"').step_by(2).collect();
        assert!(
            ["<script", "<img", "<i>", "parsererror"]
                .iter()
                .all(|tag| !outside_attributes.contains(tag)),
            "{file}"
        );
    }
}
