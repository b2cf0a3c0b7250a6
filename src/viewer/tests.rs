//! What needs no browser. The page itself is tested by `scripts/test-viewer`.

use axum::http::{HeaderMap, Method};
use serde_json::json;

use super::access::{Access, Admission, Refusal};
use super::assets::MODULES;
use super::keys::Keys;
use super::text::Text;

fn check(
    access: &Access,
    method: Method,
    path: &str,
    headers: &[(&'static str, &str)],
) -> Result<Admission, Refusal> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        map.append(*name, value.parse().unwrap());
    }
    access.check(&method, &path.parse().unwrap(), &map)
}

#[test]
fn the_credential_works_once_and_every_request_is_checked() {
    let (access, host) = (Access::new(4000).unwrap(), ("host", "127.0.0.1:4000"));
    let first = access.address().replace("http://127.0.0.1:4000", "");
    assert_eq!(check(&access, Method::GET, &first, &[("host", "a.example:4000")]), Err(Refusal::WrongHost));
    assert_eq!(check(&access, Method::HEAD, &first, &[host]), Err(Refusal::NoCredential));
    assert_eq!(check(&access, Method::GET, "/?token=", &[host]), Err(Refusal::NoCredential));
    let Ok(Admission::First { cookie, location }) = check(&access, Method::GET, &first, &[host]) else {
        panic!()
    };
    assert_eq!(check(&access, Method::GET, &first, &[host]), Err(Refusal::CredentialUsed));

    let (cookie, origin) =
        (("cookie", cookie.split(';').next().unwrap()), ("origin", "http://127.0.0.1:4000"));
    for (method, path, headers, expected) in [
        (Method::GET, &*location, &[host, cookie][..], Ok(Admission::Known)),
        (Method::POST, &location, &[host, cookie, origin], Ok(Admission::Known)),
        (Method::GET, &location, &[host], Err(Refusal::NoCredential)),
        (Method::GET, "/other/", &[host, cookie], Err(Refusal::NoCredential)),
        (Method::GET, &location, &[cookie], Err(Refusal::WrongHost)),
        (Method::GET, &location, &[host, ("host", "a.example"), cookie], Err(Refusal::WrongHost)),
        (Method::POST, &location, &[host, origin], Err(Refusal::NoCredential)),
        (Method::POST, &location, &[host, cookie], Err(Refusal::WrongOrigin)),
        (Method::POST, &location, &[host, cookie, ("origin", "null")], Err(Refusal::WrongOrigin)),
        (
            Method::POST,
            &location,
            &[host, cookie, ("origin", "http://127.0.0.1:4001")],
            Err(Refusal::WrongOrigin),
        ),
    ] {
        assert_eq!(check(&access, method, path, headers), expected, "{headers:?}");
    }
}

#[test]
fn markdown_keeps_markup_as_text_and_links_only_to_the_web() {
    let text = "<b>a</b> [b](javascript:alert(1)) ![c](https://a.example/c.png)";
    assert_eq!(
        json!(Text::prose(text, &Keys::shown()))["markdown"],
        json!([
            {"tag": "p"}, "<b>", "a", "</b>", " ", {"tag": "span"}, "b", null, " ",
            {"tag": "a", "href": "https://a.example/c.png"}, "Image: ", "c", null, null,
        ])
    );
}

#[test]
fn keys_are_blanked_whole_in_part_and_by_their_shape() {
    let known = "own_*key*_0123456789abcdef";
    let keys = Keys::blanked(&[known.into(), "none".into()]).unwrap();
    let shaped = format!("ghp_{}", "a".repeat(36));
    let pem = "-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----";
    for key in [known, &known[..20], &shaped, pem] {
        assert_eq!(keys.blank(&format!("é {key} none")), "é [key removed] none");
    }
    assert_eq!(keys.blank("https://me:secret@a.example"), "https:[key removed]a.example");
    assert_eq!(keys.blank("a task-list-with-a-very-long-name"), "a task-list-with-a-very-long-name");
    // Markdown would cut this key into pieces that match nothing.
    assert!(!json!(Text::prose(known, &keys)).to_string().contains("0123456789"));
}

#[test]
fn every_module_of_the_page_is_built_in() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/viewer/page")).unwrap();
    let mut names: Vec<_> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| name.ends_with(".js"));
    names.sort();
    assert_eq!(names, MODULES.iter().map(|(name, _)| *name).collect::<Vec<_>>());
}
