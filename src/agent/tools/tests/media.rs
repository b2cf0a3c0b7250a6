use proptest::prelude::*;
use serde_json::json;

use super::bench::{Bench, assert_has};
use crate::agent::tools::{Media, MediaType, Mode, Toolset};

fn png(width: u32, height: u32) -> Vec<u8> {
    [b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR", &width.to_be_bytes()[..], &height.to_be_bytes()].concat()
}

#[tokio::test]
async fn a_picture_or_a_pdf_is_known_by_its_content() {
    let bench = Bench::new();
    let agent = bench.agent(Mode::Ask);
    let tools = Toolset::new(&crate::agent::Profile::new("all", ""), &[], &agent.0).await.unwrap();
    let jpeg = b"\xff\xd8\xff\xe0\0\x04ab\xff\xc4\0\x02\xff\xc0\0\x11\x08\0\x02\0\x03";
    let webp = b"RIFF\0\0\0\0WEBPVP8L\0\0\0\0\x2f\0\0\0\0";
    for (bytes, media_type) in [
        (&png(2, 3)[..], Some(MediaType::Png)),
        (jpeg, Some(MediaType::Jpeg)),
        (b"GIF89a\x01\0\x01\0", Some(MediaType::Gif)),
        (webp, Some(MediaType::Webp)),
        (b"%PDF-1.4\n", Some(MediaType::Pdf)),
        (b"GIF89a is a format", None),
    ] {
        bench.write("shot.png", bytes);
        let output =
            tools.find("read_file").unwrap().run(json!({"path": "shot.png"}), &agent.0).await.unwrap();
        assert_eq!(output.media.first().map(|media| media.media_type), media_type);
    }
}

#[tokio::test]
async fn what_no_provider_would_take_is_a_tool_error() {
    let bench = Bench::new();
    let heavy = [png(1, 1), vec![0; 20 << 20]].concat();
    for (bytes, cause) in
        [(&png(9000, 3)[..], "9000 by 3"), (&heavy, "3.75 MB"), (&png(1, 1)[..18], "damaged")]
    {
        bench.write("a", bytes);
        assert_has(&bench.agent(Mode::Ask).read("a").await, cause);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_header_followed_by_anything_is_accepted_as_its_type_or_refused(rest in prop::collection::vec(prop_oneof![Just(0xff), Just(0), any::<u8>()], 0..40)) {
        for (start, media_type) in [(&b"\xff\xd8\xff"[..], MediaType::Jpeg), (b"RIFF\0\0\0\0WEBP", MediaType::Webp)] {
            if let Ok(media) = Media::from_bytes(&[start, &rest].concat()) {
                prop_assert_eq!(media.map(|media| media.media_type), Some(media_type));
            }
        }
    }
}
