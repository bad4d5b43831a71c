//! Signs a request for AWS, in place of whatever the plugin's own SDK has signed.

use std::time::SystemTime;

use aws_credential_types::Credentials as Keys;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, UriPathNormalizationMode,
    sign,
};
use aws_sigv4::sign::v4::SigningParams;
use http::HeaderName;
use percent_encoding::percent_decode_str;

use super::header_value;
use crate::capability::http::request::remove_parameters;
use crate::capability::redact::Redactor;
use crate::rule::grant::Aws;
use crate::sandbox::CallError;
use crate::text;

const CONTENT_HASH: &str = "x-amz-content-sha256";
const HEADERS: [&str; 4] = ["authorization", "x-amz-date", "x-amz-security-token", CONTENT_HASH];
#[rustfmt::skip]
const PARAMETERS: [&str; 7] = [
    "x-amz-algorithm", "x-amz-credential", "x-amz-date", "x-amz-expires", "x-amz-security-token", "x-amz-signature",
    "x-amz-signedheaders",
];

pub struct Signer {
    region: String,
    service: String,
    keys: Keys,
}

impl Signer {
    pub fn new(aws: &Aws, keys: Keys) -> Self {
        Self { region: aws.region.clone(), service: aws.service.clone(), keys }
    }

    pub fn sign(&self, request: &mut reqwest::Request, time: SystemTime) -> Result<(), CallError> {
        // This value tells the server how the body is framed.
        let has_trailer =
            request.headers().get(CONTENT_HASH).is_some_and(|hash| hash == "STREAMING-UNSIGNED-PAYLOAD-TRAILER");
        HEADERS.iter().for_each(|name| _ = request.headers_mut().remove(*name));
        remove_parameters(request.url_mut(), |name| PARAMETERS.iter().any(|ours| ours.eq_ignore_ascii_case(name)));
        let mut settings = SigningSettings::default();
        if self.service.starts_with("s3") || self.service == "aoss" {
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        }
        if self.service.starts_with("s3") {
            settings.percent_encoding_mode = PercentEncodingMode::Single;
            settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
            let path = as_s3_spells(request.url().path());
            request.url_mut().set_path(&path);
        }

        let failed =
            |error: &dyn std::error::Error| CallError::invalid(text::line(format!("cannot sign the request: {error}")));
        let identity = self.keys.clone().into();
        let params = SigningParams::builder().identity(&identity).region(&self.region).name(&self.service).time(time);
        let params = params.settings(settings).build().map_err(|error| failed(&error))?.into();
        let headers = request
            .headers()
            .iter()
            .filter_map(|(name, value)| Some((name.as_str(), str::from_utf8(value.as_bytes()).ok()?)));
        let body = match request.body().and_then(reqwest::Body::as_bytes) {
            _ if has_trailer => SignableBody::StreamingUnsignedPayloadTrailer,
            bytes => SignableBody::Bytes(bytes.unwrap_or_default()),
        };
        let signable =
            SignableRequest::new(request.method().as_str(), &request.url()[..url::Position::AfterQuery], headers, body);
        let (signed, _) =
            signable.and_then(|signable| sign(signable, &params)).map_err(|error| failed(&error))?.into_parts();
        for (name, value) in signed.headers() {
            let name = HeaderName::try_from(name).map_err(|error| failed(&error))?;
            request.headers_mut().insert(&name, header_value(&name, value)?);
        }
        Ok(())
    }

    /// Errors quote the key's id. Other replies keep it, since with MinIO it is a user name, which keys may well contain.
    pub fn mask_key_id(&self, error: Vec<u8>) -> Vec<u8> {
        let mut redactor = Redactor::default();
        redactor.hide(self.keys.access_key_id());
        redactor.clean(error)
    }
}

/// S3 decodes a path, and checks the signature against its own encoding of that.
fn as_s3_spells(path: &str) -> String {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    decoded.split('/').map(|segment| text::url_encoded(segment).to_string()).collect::<Vec<_>>().join("/")
}
