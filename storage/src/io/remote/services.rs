//! From Hadoop's settings for each object store to opendal's.

use opendal::Operator;
use opendal::services::{Azblob, Gcs, Oss, S3};

use super::Settings;
use crate::{Error, Result};

/// The values of these keys are cut out of messages.
const SECRET_KEYS: [&str; 6] =
    ["secret_access_key", "session_token", "access_key_secret", "security_token", "account_key", "sas_token"];

type Config = Vec<(&'static str, Option<String>)>;

pub(super) struct Service {
    build: fn(Vec<(String, String)>) -> opendal::Result<Operator>,
    config: Config,
    /// Azure may still be copying when it answers.
    pub copies_at_once: bool,
    /// The batches of GCS and Azure are only bundles of requests, which not every server or account takes.
    pub deletes_in_batches: bool,
}

impl Service {
    pub fn of(root: &str, settings: &Settings) -> Result<Self> {
        let (scheme, authority) = root.split_once("://").unwrap_or_default();
        let service = |build, config| Self {
            build,
            config,
            copies_at_once: true,
            deletes_in_batches: matches!(scheme, "s3" | "s3a" | "s3n" | "oss"),
        };
        Ok(match scheme {
            "s3" | "s3a" | "s3n" => service(Operator::from_iter::<S3>, s3(authority, settings)?),
            "oss" => service(Operator::from_iter::<Oss>, oss(authority, settings)?),
            "gs" => service(Operator::from_iter::<Gcs>, gcs(authority, settings)),
            "abfs" | "abfss" | "wasb" | "wasbs" => {
                Self { copies_at_once: false, ..service(Operator::from_iter::<Azblob>, azure(authority, settings)?) }
            }
            _ => {
                return Err(Error::unsupported(format!(
                    "{scheme}:// storage is not supported; use a local path, hdfs://, s3://, oss://, gs:// or abfss://"
                )));
            }
        })
    }

    pub fn operator(&self) -> opendal::Result<Operator> {
        (self.build)(self.config.iter().filter_map(|(key, value)| Some(((*key).to_owned(), value.clone()?))).collect())
    }

    pub fn secrets(&self) -> Vec<String> {
        self.config.iter().filter(|(key, _)| SECRET_KEYS.contains(key)).filter_map(|(_, value)| value.clone()).collect()
    }
}

fn s3(bucket: &str, settings: &Settings) -> Result<Config> {
    let get = |key: &str| {
        let of_bucket = settings.get(&format!("fs.s3a.bucket.{bucket}.{key}"));
        of_bucket.or_else(|| settings.get(&format!("fs.s3a.{key}"))).map(str::to_owned)
    };
    let flag = |key: &str| boolean(&format!("s3.{key}"), get(key).as_deref());
    let variable = |names: [&str; 2]| names.iter().find_map(|name| std::env::var(name).ok().filter(|v| !v.is_empty()));
    let endpoint = get("endpoint").or_else(|| variable(["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]));
    let endpoint =
        endpoint.map(|endpoint| url("s3.endpoint", &endpoint, flag("connection.ssl.enabled")?)).transpose()?;
    let region = get("endpoint.region")
        .or_else(|| get("region"))
        .or_else(|| region_of(endpoint.as_ref()?.host_str()?))
        .or_else(|| variable(["AWS_REGION", "AWS_DEFAULT_REGION"]));
    // No certificate covers a bucket with a dot as a host name.
    let by_path =
        flag("path.style.access")? == Some(true) || bucket.contains('.') || endpoint.as_ref().is_some_and(is_address);
    let (access_key, secret_key) = (get("access.key"), get("secret.key"));
    check_pair(["s3.access-key", "s3.secret-key"], &access_key, &secret_key)?;
    let encryption = match get("encryption.algorithm").or_else(|| get("server-side-encryption-algorithm")).as_deref() {
        None => None,
        Some("AES256" | "SSE-S3") => Some("AES256"),
        Some("SSE-KMS") => Some("aws:kms"),
        Some("DSSE-KMS") => Some("aws:kms:dsse"),
        Some(_) => {
            return Err(Error::unsupported("S3 encryption other than AES256, SSE-KMS and DSSE-KMS is not supported"));
        }
    };
    let kms_key = get("encryption.key").or_else(|| get("server-side-encryption.key"));
    let anonymous =
        get("aws.credentials.provider").is_some_and(|list| list.ends_with("AnonymousAWSCredentialsProvider"));
    Ok(vec![
        ("bucket", Some(bucket.to_owned())),
        ("endpoint", endpoint.as_ref().map(text)),
        ("region", region.or_else(|| Some("us-east-1".to_owned()))),
        ("enable_virtual_host_style", on(!by_path)),
        ("skip_signature", on(anonymous && access_key.is_none())),
        ("access_key_id", access_key),
        ("secret_access_key", secret_key),
        ("session_token", get("session.token")),
        ("role_arn", get("assumed.role.arn")),
        ("external_id", get("assumed.role.external.id")),
        ("server_side_encryption", encryption.map(str::to_owned)),
        ("server_side_encryption_aws_kms_key_id", kms_key.filter(|_| encryption.is_some_and(|kind| kind != "AES256"))),
        ("enable_request_payer", on(flag("requester.pays.enabled")? == Some(true))),
    ])
}

/// The region in a host such as `s3.eu-west-1.amazonaws.com`.
fn region_of(host: &str) -> Option<String> {
    let label = host.split_once(".amazonaws.com")?.0.trim_end_matches(".vpce").rsplit('.').next()?;
    (label != "s3").then(|| label.trim_start_matches("s3-").to_owned())
}

fn oss(bucket: &str, settings: &Settings) -> Result<Config> {
    let get = |key: &str| settings.get(&format!("fs.oss.{key}")).map(str::to_owned);
    let endpoint = get("endpoint").ok_or_else(|| Error::invalid("oss:// needs the option 'fs.oss.endpoint'"))?;
    let secure = boolean("fs.oss.connection.secure.enabled", get("connection.secure.enabled").as_deref())?;
    let endpoint = url("fs.oss.endpoint", &endpoint, secure)?;
    let (id, secret) = (get("accessKeyId"), get("accessKeySecret"));
    check_pair(["fs.oss.accessKeyId", "fs.oss.accessKeySecret"], &id, &secret)?;
    Ok(vec![
        ("bucket", Some(bucket.to_owned())),
        ("addressing_style", is_address(&endpoint).then(|| "path".to_owned())),
        ("endpoint", Some(text(&endpoint))),
        ("access_key_id", id),
        ("access_key_secret", secret),
        ("security_token", get("securityToken")),
        ("server_side_encryption", get("server-side-encryption-algorithm")),
    ])
}

fn gcs(bucket: &str, settings: &Settings) -> Config {
    let auth = |key: &str| {
        settings.get(&format!("fs.gs.auth.{key}")).or_else(|| settings.get(&format!("google.cloud.auth.{key}")))
    };
    let anonymous = auth("type").is_some_and(|kind| kind.eq_ignore_ascii_case("UNAUTHENTICATED"));
    vec![
        ("bucket", Some(bucket.to_owned())),
        ("endpoint", settings.get("fs.gs.storage.root.url").map(|url| url.trim_end_matches('/').to_owned())),
        ("credential_path", auth("service.account.json.keyfile").map(str::to_owned)),
        ("skip_signature", on(anonymous)),
        ("disable_vm_metadata", on(anonymous)),
    ]
}

fn azure(authority: &str, settings: &Settings) -> Result<Config> {
    let Some((container, host)) = authority.split_once('@') else {
        return Err(Error::invalid("an Azure location is written abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH"));
    };
    let (account, blob_host) = (host.split('.').next().unwrap_or(host), host.replacen(".dfs.", ".blob.", 1));
    let get = |key: &str| {
        let names =
            [format!("fs.azure.{key}.{host}"), format!("fs.azure.{key}.{blob_host}"), format!("fs.azure.{key}")];
        names.iter().find_map(|name| settings.get(name)).map(str::to_owned)
    };
    if get("account.oauth2.client.secret").is_some() {
        return Err(Error::unsupported(
            "'fs.azure.account.oauth2.client.secret' is not supported; set the environment variables \
             AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET",
        ));
    }
    let token = get(&format!("sas.{container}")).or_else(|| get("sas.fixed.token"));
    Ok(vec![
        ("container", Some(container.to_owned())),
        ("endpoint", Some(text(&url("fs.azure.endpoint", &get("endpoint").unwrap_or(blob_host.clone()), None)?))),
        ("account_name", Some(account.to_owned())),
        ("account_key", get("account.key")),
        ("sas_token", token.map(|token| token.trim_start_matches('?').to_owned())),
    ])
}

fn on(is_on: bool) -> Option<String> {
    is_on.then(|| "true".to_owned())
}

fn boolean(key: &str, value: Option<&str>) -> Result<Option<bool>> {
    let parsed = value.map(|value| value.to_ascii_lowercase().parse()).transpose();
    parsed.map_err(|_| Error::invalid(format!("option '{key}' must be true or false")))
}

fn url(key: &str, endpoint: &str, secure: Option<bool>) -> Result<reqwest::Url> {
    let scheme = if secure == Some(false) { "http" } else { "https" };
    let whole = if endpoint.contains("://") { endpoint.to_owned() } else { format!("{scheme}://{endpoint}") };
    let is_plain = |url: &reqwest::Url| matches!(url.scheme(), "http" | "https") && url.password().is_none();
    let url = reqwest::Url::parse(&whole).ok().filter(is_plain);
    url.ok_or_else(|| Error::invalid(format!("option '{key}' must be a host or an http(s) URL, without a password")))
}

fn text(url: &reqwest::Url) -> String {
    url.as_str().trim_end_matches('/').to_owned()
}

/// Whether a bucket's name cannot go in front of the host.
fn is_address(url: &reqwest::Url) -> bool {
    url.domain().is_none_or(|domain| domain == "localhost")
}

/// With half a pair, the credential chain would go on to some other identity.
fn check_pair([first, second]: [&str; 2], id: &Option<String>, secret: &Option<String>) -> Result<()> {
    if id.is_some() == secret.is_some() {
        return Ok(());
    }
    Err(Error::invalid(format!("set both '{first}' and '{second}', or neither")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::Options;

    fn setting(root: &str, options: &[(&str, &str)], key: &str) -> Option<String> {
        let options = Options(options.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect());
        let service = Service::of(root, &Settings::load(&options).unwrap()).unwrap();
        service.config.into_iter().find(|(name, _)| *name == key).unwrap().1
    }

    #[test]
    fn the_narrowest_setting_wins() {
        let mut options = vec![("s3.endpoint", "paimon.example"), ("hadoop.fs.s3a.endpoint", "hadoop.example")];
        assert_eq!(setting("s3a://b", &options, "endpoint").unwrap(), "https://paimon.example");
        options.push(("hadoop.fs.s3a.bucket.b.endpoint", "http://bucket.example:9000/"));
        assert_eq!(setting("s3a://b", &options, "endpoint").unwrap(), "http://bucket.example:9000");
        assert_eq!(setting("s3a://other", &options, "endpoint").unwrap(), "https://paimon.example");
    }

    #[test]
    fn endpoints_give_regions_and_accounts() {
        for host in ["s3.eu-west-1.amazonaws.com", "s3-eu-west-1.amazonaws.com", "s3.dualstack.eu-west-1.amazonaws.com"]
        {
            assert_eq!(setting("s3://b", &[("s3.endpoint", host)], "region").unwrap(), "eu-west-1");
        }
        let (root, key) =
            ("abfss://c@me.dfs.core.windows.net", [("fs.azure.account.key.me.blob.core.windows.net", "k")]);
        assert_eq!(setting(root, &key, "endpoint").unwrap(), "https://me.blob.core.windows.net");
        assert_eq!(setting(root, &key, "account_key").unwrap(), "k");
    }
}
