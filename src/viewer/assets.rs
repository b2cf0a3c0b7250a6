//! The files of the page, built into the binary.

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

/// `main.js` imports the others.
pub const MODULES: &[(&str, &str)] = files![
    "address.js",
    "controls.js",
    "cost.js",
    "data.js",
    "diff.js",
    "dom.js",
    "format.js",
    "graph.js",
    "keys.js",
    "main.js",
    "packet.js",
    "plan.js",
    "question.js",
    "result.js",
    "resumes.js",
    "run.js",
    "runs.js",
    "script.js",
    "step.js",
    "text.js",
    "timeline.js",
    "transcript.js",
    "widgets.js",
];

pub const STYLE: &str = concat!(
    include_str!("page/base.css"),
    include_str!("page/frame.css"),
    include_str!("page/views.css"),
    include_str!("page/texts.css")
);

const PAGE: &str = include_str!("page/index.html");

/// The page with these elements in its head, as the parts before and after the place for documents.
pub fn page_around(head: &str) -> (String, &'static str) {
    let (before, after) = PAGE.split_once("<!-- documents -->").unwrap_or((PAGE, ""));
    (before.replacen("<!-- assets -->", head, 1), after)
}

/// A content security policy that allows scripts and styles from `source`, and no string as HTML.
pub fn policy(source: &str) -> String {
    format!(
        "default-src 'none'; script-src {source}; style-src {source}; img-src data:; base-uri 'none'; \
         form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    )
}
