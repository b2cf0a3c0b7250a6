//! Pictures and PDFs in a tool's result.

use std::sync::Arc;

use base64::Engine;
use serde::{Deserialize, Serialize};

use super::{ToolError, ToolOutput};

/// The Messages API takes 5 MB of base64 for a picture and 32 MB for a request, the least of the wires.
const LARGEST_PICTURE: u64 = 3_750_000;
const LARGEST_PDF: u64 = 15_000_000;
const LONGEST_SIDE: u32 = 8000;

/// A picture or a PDF, within the limits of every wire.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Media {
    pub media_type: MediaType,
    pub base64: Arc<str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum MediaType {
    #[serde(rename = "image/png")]
    Png,
    #[serde(rename = "image/jpeg")]
    Jpeg,
    #[serde(rename = "image/gif")]
    Gif,
    #[serde(rename = "image/webp")]
    Webp,
    #[serde(rename = "application/pdf")]
    Pdf,
}

impl MediaType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
            Self::Gif => "image/gif",
            Self::Webp => "image/webp",
            Self::Pdf => "application/pdf",
        }
    }

    pub fn is_picture(self) -> bool {
        self != Self::Pdf
    }

    /// Goes by the first bytes. A provider refuses the whole request if a file's name or a server's
    /// header gives the wrong type.
    pub(super) fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some(Self::Png),
            [0xff, 0xd8, 0xff, ..] => Some(Self::Jpeg),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', rest @ ..] if super::text::looks_binary(rest) => {
                Some(Self::Gif)
            }
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some(Self::Webp),
            [b'%', b'P', b'D', b'F', b'-', b'1' | b'2', b'.', ..] => Some(Self::Pdf),
            _ => None,
        }
    }

    pub(super) fn largest_size(self) -> u64 {
        if self.is_picture() { LARGEST_PICTURE } else { LARGEST_PDF }
    }

    pub(super) fn check_size(self, bytes: u64) -> Result<(), ToolError> {
        if bytes <= self.largest_size() {
            return Ok(());
        }
        let (kind, advice) = match self {
            Self::Pdf => ("PDF", "split it or extract its text"),
            _ => ("picture", "scale it down"),
        };
        let megabytes = self.largest_size() as f64 / 1e6;
        Err(ToolError(format!("the {kind} is larger than the {megabytes} MB that a model takes; {advice}")))
    }
}

impl Media {
    /// None if the bytes are neither a picture nor a PDF.
    pub fn from_bytes(bytes: &[u8]) -> Result<Option<Self>, ToolError> {
        MediaType::of(bytes).map(|media_type| Self::new(media_type, bytes)).transpose()
    }

    pub(super) fn new(media_type: MediaType, bytes: &[u8]) -> Result<Self, ToolError> {
        media_type.check_size(bytes.len() as u64)?;
        if media_type.is_picture() {
            let sides = picture_size(media_type, bytes).filter(|&(width, height)| width > 0 && height > 0);
            let (width, height) =
                sides.ok_or_else(|| ToolError::new("the picture is damaged or cut short"))?;
            if width.max(height) > LONGEST_SIDE {
                return Err(ToolError(format!(
                    "the picture has {width} by {height} pixels, and a model takes {LONGEST_SIDE} a side; scale it down"
                )));
            }
        }
        Ok(Self { media_type, base64: base64::engine::general_purpose::STANDARD.encode(bytes).into() })
    }

    /// With a line for those who read the transcript.
    pub(super) fn into_output(self) -> ToolOutput {
        ToolOutput { text: format!("[{}, attached]", self.media_type.as_str()), media: vec![self] }
    }
}

impl std::fmt::Debug for Media {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Media({}, {} characters)", self.media_type.as_str(), self.base64.len())
    }
}

/// The width and height in a picture's header.
fn picture_size(media_type: MediaType, bytes: &[u8]) -> Option<(u32, u32)> {
    let add_byte = |number: u32, byte: &u8| number << 8 | u32::from(*byte);
    let big_endian = |at: usize, length: usize| Some(bytes.get(at..at + length)?.iter().fold(0, add_byte));
    let little_endian =
        |at: usize, length: usize| Some(bytes.get(at..at + length)?.iter().rev().fold(0, add_byte));
    match media_type {
        MediaType::Png => Some((big_endian(16, 4)?, big_endian(20, 4)?)),
        MediaType::Gif => Some((little_endian(6, 2)?, little_endian(8, 2)?)),
        MediaType::Webp => match bytes.get(12..16)? {
            b"VP8 " => Some((little_endian(26, 2)? & 0x3fff, little_endian(28, 2)? & 0x3fff)),
            b"VP8L" => little_endian(21, 4).map(|bits| ((bits & 0x3fff) + 1, (bits >> 14 & 0x3fff) + 1)),
            _ => Some((little_endian(24, 3)? + 1, little_endian(27, 3)? + 1)),
        },
        MediaType::Jpeg => {
            let mut at = 2;
            loop {
                at += match *bytes.get(at..at + 2)? {
                    // A frame header. The other markers in this range are tables.
                    [0xff, marker @ 0xc0..=0xcf] if ![0xc4, 0xc8, 0xcc].contains(&marker) => {
                        return Some((big_endian(at + 7, 2)?, big_endian(at + 5, 2)?));
                    }
                    [0xff, 0xc4..=0xfe] => 2 + big_endian(at + 2, 2)? as usize,
                    // Padding, which decoders skip.
                    _ => 1,
                };
            }
        }
        MediaType::Pdf => None,
    }
}
