//! Where at a cloud a provider is: its region, its project and the root of its addresses.

use std::path::PathBuf;

use reqwest::Url;
use serde_json::Value;

use super::catalog::Catalog;
use super::sign_in::aws;
use super::table;
use crate::base::files;
use crate::base::secrets::{self, Variables};
use crate::config::{Cloud, ModelFacts, ProviderConfig};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Platform {
    pub cloud: Cloud,
    /// Azure needs none.
    pub region: String,
    /// Only Vertex needs one.
    pub project: String,
}

/// A key of the provider's table, and what is wrong with it.
pub type BadKey = (&'static str, String);

impl Platform {
    /// What the config leaves out comes from where the cloud's own tools look.
    pub fn of(cloud: Cloud, config: &ProviderConfig, variables: Variables) -> Result<Self, BadKey> {
        let setting = |key, written: &Option<String>, names: [&str; 2], last: &dyn Fn() -> _| {
            let written = written.as_ref().map(|it| secrets::expand(it, variables)).transpose();
            let written = written.map_err(|why| (key, format!(": {why}")))?;
            let value: Option<String> =
                written.or_else(|| names.into_iter().find_map(variables)).or_else(last);
            let missing = || (key, format!("is missing; set it, or export {}", names[0]));
            Ok::<_, BadKey>(value.ok_or_else(missing)?.trim().to_owned())
        };
        let (region, project) = match cloud {
            Cloud::Azure => Default::default(),
            Cloud::Bedrock | Cloud::BedrockMantle => {
                let names = ["AWS_REGION", "AWS_DEFAULT_REGION"];
                let of_profile = || aws::region(config.profile.as_deref());
                (setting("region", &config.region, names, &of_profile)?, String::new())
            }
            Cloud::Vertex => {
                let regions = ["CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"];
                let projects = ["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"];
                (
                    setting("region", &config.region, regions, &|| Some("global".into()))?,
                    setting("project", &config.project, projects, &|| own_project(variables))?,
                )
            }
        };
        // It becomes a part of a host name, which decides who gets the credentials.
        if !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(("region", format!("is {region:?}; write it like \"us-east-1\"")));
        }
        Ok(Self { cloud, region, project })
    }

    /// The cloud's public address. At Azure, each resource has its own.
    pub fn address(&self) -> Option<String> {
        let host = match (self.cloud, self.region.as_str()) {
            (Cloud::Azure, _) => return None,
            (Cloud::Bedrock, region) if region.starts_with("eusc-") => {
                format!("bedrock-runtime.{region}.amazonaws.eu")
            }
            (Cloud::Bedrock, region) => format!("bedrock-runtime.{region}.amazonaws.com"),
            (Cloud::BedrockMantle, region) => format!("bedrock-mantle.{region}.api.aws"),
            (Cloud::Vertex, "global") => "aiplatform.googleapis.com".into(),
            (Cloud::Vertex, area @ ("us" | "eu")) => {
                format!("aiplatform.{area}.rep.googleapis.com")
            }
            (Cloud::Vertex, region) => format!("{region}-aiplatform.googleapis.com"),
        };
        Some(format!("https://{host}"))
    }

    /// `url` without the part that a route adds. People paste an SDK's base URL, or the whole
    /// address that a cloud's console shows.
    pub fn root(&self, mut url: Url) -> Url {
        let path = format!("{}/", url.path().trim_end_matches('/'));
        let starts: &[&str] = match self.cloud {
            Cloud::Azure => &["/api/projects/", "/openai/", "/anthropic/", "/models/"],
            Cloud::Bedrock | Cloud::BedrockMantle => &["/openai/", "/anthropic/"],
            Cloud::Vertex => &["/v1/", "/v1beta1/"],
        };
        let end = starts.iter().find_map(|start| path.rfind(start)).unwrap_or(path.len());
        url.set_path(&path[..end]);
        url.set_query(None);
        url
    }

    /// Whether it may have `vendor`'s models, given that it has the model `id`.
    pub fn may_have(&self, vendor: &str, id: &str) -> bool {
        match self.cloud {
            Cloud::Azure => vendor == "anthropic" && id.contains("claude"),
            Cloud::Bedrock | Cloud::BedrockMantle => vendor == "anthropic",
            Cloud::Vertex => true,
        }
    }

    /// What has to be true for it to serve the model `id`.
    pub fn must_have(&self, id: &str) -> String {
        match self.cloud {
            Cloud::Azure => format!("the resource has a deployment named {id:?}"),
            _ => format!("your account has this model in the `region` {}", self.region),
        }
    }

    /// The models that brood knows it to have. A cloud lists its own only to administrators.
    pub fn catalog(&self) -> Catalog {
        let makers: &[&str] = match self.cloud {
            Cloud::Azure | Cloud::BedrockMantle => &[],
            Cloud::Bedrock => &["bedrock"],
            Cloud::Vertex => &["anthropic", "gemini"],
        };
        let is_served = |id: &&str| {
            let is_dated = id.rsplit('-').next().is_some_and(|last| last.len() == 8);
            match self.cloud {
                Cloud::Vertex => id.starts_with("gemini") || id.starts_with("claude") && !is_dated,
                _ => id.contains("anthropic.") || id.contains("openai."),
            }
        };
        let ids = makers.iter().flat_map(|maker| table::ids(maker)).filter(is_served);
        ids.map(|id| (id.to_owned(), ModelFacts::default())).collect()
    }
}

/// The project that Google's default credentials name.
fn own_project(variables: Variables) -> Option<String> {
    let under = |name, rest| Some(PathBuf::from(variables(name)?).join(rest));
    let gcloud = variables("CLOUDSDK_CONFIG").map(PathBuf::from);
    let gcloud = gcloud.or(under("XDG_CONFIG_HOME", "gcloud")).or(under("HOME", ".config/gcloud"));
    let file = variables("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
    let file = file.or(gcloud.map(|it| it.join("application_default_credentials.json")))?;
    let credentials: Value = serde_json::from_str(&files::read(&file).ok()?).ok()?;
    Some(credentials["project_id"].as_str().or(credentials["quota_project_id"].as_str())?.into())
}
