//! What a remote's address says of its forge.

use reqwest::Url;

use crate::pattern::regex;

/// A repository on some host.
#[derive(Debug, PartialEq)]
pub struct Remote {
    /// The address of the forge's web pages.
    pub site: Url,
    /// Such as `owner/name`.
    pub path: String,
}

impl Remote {
    /// `site` is the setting `forge.url`. `None` if the address names no repository on a host.
    pub fn parse(address: &str, site: Option<&str>) -> Option<Self> {
        let as_url = regex!(r"^([^/:]+):([^/].*)$").replace(address.trim(), "ssh://$1/$2");
        let url = Url::parse(&as_url).ok()?;
        let site = match (site, url.scheme()) {
            (Some(given), _) => Url::parse(given),
            (None, "http" | "https") => Url::parse(&url.origin().ascii_serialization()),
            (None, _) => Url::parse(&format!("https://{}", url.host_str()?)),
        };
        let site = site.ok()?;
        // A forge that is served under a folder has that in its remotes' addresses too.
        let path = url
            .path()
            .strip_prefix(&format!("{}/", site.path().trim_end_matches('/')))
            .unwrap_or(url.path());
        let path = path.trim_matches('/').trim_end_matches(".git").to_owned();
        path.contains('/').then_some(Self { site, path })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(address: &str, site: Option<&str>) -> Option<String> {
        Remote::parse(address, site).map(|remote| format!("{} {}", remote.site, remote.path))
    }

    #[test]
    fn every_form_of_address_gives_the_site_and_the_repository() {
        for address in [
            "git@forge.example:team/app.git",
            "ssh://git@forge.example:2222/team/app",
            "https://me:secret@forge.example/team/app.git/",
        ] {
            assert_eq!(
                parsed(address, None).unwrap(),
                "https://forge.example/ team/app",
                "{address}"
            );
        }
        assert_eq!(
            parsed("http://127.0.0.1:3000/a/b/c.git", None).unwrap(),
            "http://127.0.0.1:3000/ a/b/c"
        );
        assert_eq!(
            parsed(
                "https://x.example/git/team/app",
                Some("https://x.example/git")
            )
            .unwrap(),
            "https://x.example/git team/app"
        );
        assert_eq!(parsed("/srv/app.git", None), None);
        assert_eq!(parsed("https://forge.example/app", None), None);
    }
}
