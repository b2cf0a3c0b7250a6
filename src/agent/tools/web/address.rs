//! Which addresses a model may have fetched.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::Url;

/// The IPv4 blocks that are not the public internet, as an address and a prefix length.
const SPECIAL_V4: [([u8; 4], u32); 14] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

pub(super) fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let is_within = |&(block, length): &([u8; 4], u32)| {
        (address.to_bits() ^ u32::from_be_bytes(block)) >> (32 - length) == 0
    };
    !SPECIAL_V4.iter().any(is_within)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded =
        |high: u16, low: u16| is_public_v4(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address inside them.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
        // Protocol assignments, Teredo among them, and documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

/// As `allow-hosts` is asked about it.
pub(super) fn host_and_port(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_public_internet_is_public() {
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 127.255.0.9 169.254.0.7 172.16.0.1 172.31.255.255 \
            192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 fc00::1 fd12::1 \
            fe80::1 ff02::1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1";
        let public = "1.2.3.4 100.128.0.1 172.15.255.255 172.32.0.1 223.255.255.255 ::ffff:1.2.3.4 2606:4700::1 \
            64:ff9b::1.2.3.4 2002:102:304::";
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn an_allowed_host_is_matched_whole() {
        let allowed = ["Wiki.test".to_owned(), "127.0.0.1:8080".to_owned(), "::1".to_owned()];
        let settings = crate::agent::tools::WebSettings { allow_hosts: allowed.into(), search: None };
        let check = |url| settings.allows_host(&host_and_port(&Url::parse(url).unwrap()));
        assert!(check("https://wiki.test/a") && check("http://127.0.0.1:8080/") && check("http://[::1]:9/"));
        assert!(
            !check("http://127.0.0.1:8081/")
                && !check("http://a.wiki.test/")
                && !check("http://wiki.test@other.test/")
        );
    }
}
