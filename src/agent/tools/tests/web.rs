use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::json;

use super::bench::{Agent, Bench, Person, assert_has, assert_passes, own_process};
use crate::agent::tools::{Decision, Mode, SearchProvider, ToolSettings, WebSettings};

const ARTICLE: &str = "<html><head><style>p {}</style><script>var hidden;</script></head><body><h1>Otters</h1>\
    <p>Otters hold\n hands &amp; <b>float</b> — always.</p><p>Unrelated words.</p><a href='/more'>More</a></body></html>";

struct Site {
    host: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { host: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let (host, requests) = (site.host.clone(), site.requests.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let request = lines.collect::<Vec<_>>().join("\n");
                requests.lock().unwrap().push(request.clone());
                let (head, body) = respond(request.split(' ').nth(1).unwrap(), &host);
                let _ = write!(stream, "HTTP/1.1 {head}\r\nconnection: close\r\n\r\n{body}");
            }
        });
        site
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host)
    }

    fn agent(&self, bench: &Bench, search: Option<SearchProvider>) -> Agent {
        let web = WebSettings { search, allow_hosts: vec![self.host.clone()] };
        bench.agent_with(ToolSettings { web, ..bench.settings(Mode::ReadOnly) })
    }
}

fn respond(target: &str, host: &str) -> (String, String) {
    let ok = |kind: &str, body: String| (format!("200 OK\r\ncontent-type: {kind}"), body);
    let hit = |path| json!({"title": "Otters", "url": format!("http://{host}{path}"), "content": "c", "description": "d"});
    match target.split_once('?').unwrap_or((target, "")) {
        ("/article", _) => ok("text/html; charset=utf-8", ARTICLE.into()),
        ("/long", _) => ok("text/plain", "é".repeat(20_000) + "end"),
        ("/deep", depth) => ok("text/html", "<div>".repeat(depth.parse().unwrap()) + "bottom"),
        ("/wide", _) => ok("text/plain; charset=\"UTF-16LE\"", "h\0i\0".into()),
        ("/paper", _) => ok("application/pdf", "%PDF-1.4".into()),
        ("/song", _) => ok("audio/ogg", "Ogg".into()),
        ("/empty", _) => ok("text/html", "<script>draw()</script>".into()),
        ("/old", _) => ok("text/html", "<meta charset='latin1'>é".into()),
        ("/other/search", _) => ok("application/json", "{}".into()),
        ("/go", next) => (format!("302 Found\r\nlocation: {next}"), String::new()),
        ("/loop", _) => ("302 Found\r\nlocation: /loop".into(), String::new()),
        ("/search", _) => {
            ok("application/json", json!({"results": [hit("/article"), hit("/gone")]}).to_string())
        }
        ("/brave", _) => ok("application/json", json!({"web": {"results": [hit("/article")]}}).to_string()),
        ("/closed/search", _) => ("403 Forbidden".into(), String::new()),
        _ => ("404 Not Found".into(), String::new()),
    }
}

#[tokio::test]
async fn a_page_comes_as_readable_text() {
    let (bench, site) = (Bench::new(), Site::start());
    let agent = site.agent(&bench, None);
    let fetch = |path| agent.call("web_fetch", json!({"url": site.url(path)}));
    let page = fetch("/go?/article").await;
    assert!(
        page.starts_with(&site.url("/article")) && !page.contains("hidden") && !page.contains('<'),
        "{page}"
    );
    assert_has(&page, "Otters hold hands & float — always.");
    assert_has(&page, &format!("[1]: {}", site.url("/more")));
    assert_has(&fetch("/long").await, "fetch with offset 30000");
    assert!(
        agent.call("web_fetch", json!({"url": site.url("/long"), "offset": 30_000})).await.ends_with("éend")
    );
    assert!(fetch("/wide").await.ends_with("\nhi"));
    assert_has(&fetch("/deep?300").await, "bottom");
    for (path, cause) in [
        ("/gone", "404"),
        ("/song", "not text"),
        ("/paper", "[application/pdf, attached]"),
        ("/empty", "JavaScript"),
        ("/old", "Ã©"),
        ("/loop", "redirects"),
        ("/deep?600", "deep"),
    ] {
        assert_has(&fetch(path).await, cause);
    }
    assert!(agent.0.footprint().is_empty());
}

#[tokio::test]
async fn a_loopback_server_is_refused_unless_allowed_also_after_a_redirect() {
    let (bench, allowed, other) = (Bench::new(), Site::start(), Site::start());
    let agent = allowed.agent(&bench, None);
    let direct = other.url("/article");
    let spellings =
        ["localhost", "2130706433", "[::ffff:127.0.0.1]"].map(|host| direct.replace("127.0.0.1", host));
    for url in spellings.into_iter().chain([allowed.url(&format!("/go?{direct}")), direct]) {
        assert_has(&agent.call("web_fetch", json!({"url": url})).await, "private or loopback");
        assert_has(&agent.call("cite_check", json!({"citations": [{"url": url}]})).await, "NOT VERIFIED");
    }
    let file = format!("file://{}", bench.root.display());
    assert_has(&agent.call("web_fetch", json!({"url": file})).await, "only http");
    assert!(other.requests.lock().unwrap().is_empty());
}

#[tokio::test]
async fn search_uses_searxng_or_says_how_to_set_a_provider() {
    let (bench, site) = (Bench::new(), Site::start());
    let query = json!({"query": "otter hands&x=1"});
    assert_has(&site.agent(&bench, None).call("web_search", query.clone()).await, "[web.search]");
    let closed = site.agent(&bench, Some(SearchProvider::Searxng { url: site.url("/closed") }));
    assert_has(&closed.call("web_search", query.clone()).await, "search.formats");
    let other = site.agent(&bench, Some(SearchProvider::Searxng { url: site.url("/other") }));
    assert_has(&other.call("web_search", query.clone()).await, "no list of results");

    let agent = site.agent(&bench, Some(SearchProvider::Searxng { url: site.url("/") }));
    assert_has(
        &agent.call("web_search", query.clone()).await,
        &format!("1. Otters\n{}\nc\n", site.url("/article")),
    );
    assert_has(&site.requests.lock().unwrap()[2], "GET /search?q=otter+hands%26x%3D1&format=json ");
    let context = agent.call("web_context", query).await;
    assert!(
        context.contains("hold hands") && !context.contains("Unrelated") && context.contains("404"),
        "{context}"
    );
}

#[tokio::test]
async fn brave_gets_its_key_in_a_header() {
    if let Some(mut command) = own_process(&[]) {
        return assert_passes(command.env("BRAVE_API_KEY", "dummy-key"));
    }
    let (bench, site) = (Bench::new(), Site::start());
    let agent =
        site.agent(&bench, Some(SearchProvider::Brave { key_variable: None, url: Some(site.url("/brave")) }));
    assert_has(&agent.call("web_search", json!({"query": "otters"})).await, "/article\nd\n");
    assert_has(&site.requests.lock().unwrap()[0], "x-subscription-token: dummy-key");
}

#[tokio::test]
async fn citations_are_checked_for_life_and_for_their_quote() {
    let (bench, site) = (Bench::new(), Site::start());
    let citations = json!([
        {"url": site.url("/article"), "quote": "hold hands & float - always"},
        {"url": site.url("/article"), "quote": "otters fly"},
        {"url": site.url("/paper")},
        {"url": site.url("/gone")},
    ]);
    let report = site.agent(&bench, None).call("cite_check", json!({"citations": citations})).await;
    assert_eq!(
        report.replace(&site.url(""), ""),
        "/article: live, quote found\n/article: live, QUOTE NOT FOUND\n/paper: live\n\
         /gone: DEAD: the server answered with status 404"
    );
}

/// The site is not allowed, so a fetch that passes the rule on made-up addresses is refused as private.
async fn is_held_back(agent: &Agent, url: String) -> bool {
    let answer = agent.call("web_fetch", json!({"url": url})).await;
    assert!(answer.contains("you have read from") || answer.contains("private or loopback"), "{answer}");
    answer.contains("you have read from")
}

#[tokio::test]
async fn after_a_read_a_made_up_address_needs_permission() {
    let (bench, allowed, site) = (Bench::new(), Site::start(), Site::start());
    bench.write("notes", format!("dummy, see [this]({}).", site.url("/in-file")));
    let agent = allowed.agent(&bench, None);
    agent.0.note_addresses(&format!("Read {}/in-prompt, please", site.host));
    assert!(!is_held_back(&agent, site.url("/made-up")).await);
    agent.read("notes").await;
    for path in ["/in-file", "/in-prompt", "/in-file#part"] {
        assert!(!is_held_back(&agent, site.url(path)).await, "{path}");
    }
    assert_has(&agent.call("web_fetch", json!({"url": allowed.url("/article?dummy")})).await, "Otters");

    // The model's own words stay its own when a tool repeats them.
    let leak = site.url("/in-file?dummy");
    agent.call("todos", json!({"todos": [{"content": leak}]})).await;
    agent.read(&leak).await;
    agent.shell(&format!("echo '{leak}'")).await;
    assert_has(&agent.call("cite_check", json!({"citations": [{"url": leak}]})).await, "you have read from");
    agent.call("web_fetch", json!({"url": allowed.url(&format!("/long?{leak}"))})).await;
    let child = Agent(agent.0.for_subagent("child", agent.0.cancel().clone()));
    assert!(is_held_back(&agent, leak.clone()).await && is_held_back(&child, leak.clone()).await);
    let footprint = serde_json::to_string(&agent.0.footprint()).unwrap();
    assert!(footprint.contains("allow-hosts") && !footprint.contains("unasked"));

    let person = Person::who(|| Decision::Allow);
    for agent in [bench.agent_asking(Mode::Ask, &person), bench.agent(Mode::Auto)] {
        agent.read("notes").await;
        assert!(!is_held_back(&agent, leak.clone()).await);
    }
    assert_eq!(person.asked.lock().unwrap()[0].detail(), leak);
    assert!(site.requests.lock().unwrap().is_empty());
}
