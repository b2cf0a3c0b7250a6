//! The parameters of `main`: their types, and the values that they take.

use serde_json::json;

use super::expect_marked;
use crate::frontend::{
    Given, Source, WorkflowParameter, bind_parameters, check_parameters, declared_parameters,
};

fn declared(parameters: &str) -> Vec<WorkflowParameter> {
    let text = format!("LIMIT = 2 * 8\nDEPTH = LIMIT\nasync def main({parameters}):\n    return ''\n");
    declared_parameters(&Source::new("flow.py", &text))
}

#[test]
fn a_type_comes_from_the_annotation_or_else_the_default() {
    let written = "a, b: int, c: 'float | None' = 1, d: Optional[list[str]] = None, e=-1.5, *rest, f=DEPTH, g=(), h={}, \
        i=False, j=None, **more";
    let expected = "a: str, b: int, c: float = 1, d: list = None, e: float = -1.5, f: int = DEPTH, g: list = (), \
        h: dict = {}, i: bool = False, j: str = None";
    assert_eq!(Vec::from_iter(declared(written).iter().map(ToString::to_string)).join(", "), expected);
}

#[test]
fn a_value_is_converted_or_refused() {
    let text = |text: &str| Given::Text(text.into());
    let cases = [
        ("x", text(" 007 \"\n"), Some(r#"" 007 \"\n""#)),
        ("x", text(""), Some(r#""""#)),
        ("x", Given::Json(json!(5)), None),
        ("x=1", text(" -12\n"), Some("-12")),
        ("x=1", Given::Json(json!("12")), Some("12")),
        ("x=1", text("1.5"), None),
        ("x=1", text(""), None),
        ("x=1", Given::Json(json!(true)), None),
        ("x=1", Given::Json(json!(null)), None),
        ("x: int = None", Given::Json(json!(null)), Some("null")),
        ("x=0.5", Given::Json(json!(2)), Some("2.0")),
        ("x=0.5", text("nan"), None),
        ("x=False", text("True"), Some("true")),
        ("x=True", Given::Json(json!(false)), Some("false")),
        ("x=True", text("maybe"), None),
        (
            "x=[]",
            text("[1.0, 123456789012345678901234567890]"),
            Some("[1.0, 123456789012345678901234567890]"),
        ),
        ("x=[]", text("a,b"), None),
        ("x=[]", text(r#"[1], "y": [2]"#), None),
        ("x={}", Given::Json(json!({"a": [1]})), Some(r#"{"a":[1]}"#)),
        ("x={}", text("[]"), None),
    ];
    for (parameter, given, expected) in cases {
        let (declared, case) = (declared(parameter), format!("{parameter}, {given:?}"));
        let bound = bind_parameters(&declared, [("x".to_owned(), given)]).ok();
        assert_eq!(bound, expected.map(|value| format!("{{\"x\":{value}}}")), "{case}");
        assert_eq!(bound.as_ref().and_then(|json| check_parameters(&declared, json).ok()), bound, "{case}");
    }
}

#[test]
fn a_refusal_says_what_to_give() {
    let refusal = |given: &[(&str, &str)]| {
        let given = given.iter().map(|(name, value)| (name.to_string(), Given::Text(value.to_string())));
        bind_parameters(&declared("path, depth=2"), given).unwrap_err().to_string()
    };
    assert_eq!(refusal(&[]), "the workflow needs --param path=VALUE");
    assert_eq!(refusal(&[("dept", "1")]), "the workflow has no parameter `dept`; did you mean `depth`?");
    assert_eq!(refusal(&[("depth", "deep")]), "the parameter `depth` must be a whole number, not `deep`");
    assert_eq!(refusal(&[("path", "a"), ("path", "b")]), "the parameter `path` is given twice");
}

#[test]
fn the_lints_know_a_parameters_type_and_not_its_value() {
    expect_marked(
        r#"
        async def main(path, depth=2, files=[], strict=False, limit: int = None):
            log(path + depth)  #! error bad-call
            log(files.strip())  #! error unknown-method
            if strict:
                log(depth.upper())  #! warning unknown-method
            return await parallel([agent(path) for _ in range(100 if limit is None else limit)])
        ---
        async def main(args):  #! error missing-main
            return args
        "#,
    );
}
