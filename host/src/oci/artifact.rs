//! The CNCF Wasm artifact format: a manifest, a config, and one layer that is the file itself.

use std::sync::Arc;

use bytes::Bytes;
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest};
use serde_json::{Value, json};
use wasmparser::{Parser, Payload};

use super::digest_of;
use crate::rule::{Size, address};

const WASM_LAYER: &str = "application/wasm";
const WASM_CONFIG: &str = "application/vnd.wasm.config.v0+json";
/// Some readers require a time. A fixed one gives a file the same digest at each push.
const CREATED: &str = "1970-01-01T00:00:00Z";

pub struct Artifact {
    pub manifest: Vec<u8>,
    pub blobs: [Bytes; 2],
}

impl Artifact {
    pub fn new(name: &str, wasm: Arc<[u8]>) -> Result<Self, String> {
        let descriptor =
            |media_type, blob: &[u8]| json!({"mediaType": media_type, "digest": digest_of(blob), "size": blob.len()});
        let mut layer = descriptor(WASM_LAYER, &wasm);
        layer["annotations"] = json!({"org.opencontainers.image.title": name});
        // The format has no other word than wasip1 for a core module.
        let mut config =
            json!({"created": CREATED, "architecture": "wasm", "os": "wasip1", "layerDigests": [layer["digest"]]});
        if Parser::is_component(&wasm) {
            config["os"] = "wasip2".into();
            config["component"] = interfaces(&wasm).map_err(|error| format!("is damaged WebAssembly: {error}"))?;
        }
        let config = Bytes::from(config.to_string());
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": OCI_IMAGE_MEDIA_TYPE,
            "config": descriptor(WASM_CONFIG, &config),
            "layers": [layer],
        });
        Ok(Self { manifest: manifest.to_string().into_bytes(), blobs: [Bytes::from_owner(wasm), config] })
    }
}

/// The imports and exports of the outermost component.
fn interfaces(component: &[u8]) -> wasmparser::Result<Value> {
    let (mut imports, mut exports, mut depth) = (Vec::new(), Vec::new(), 0);
    for payload in Parser::new(0).parse_all(component) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                for import in section {
                    imports.push(import?.name.name);
                }
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                for export in section {
                    exports.push(export?.name.name);
                }
            }
            _ => {}
        }
    }
    Ok(json!({"imports": imports, "exports": exports}))
}

pub fn wasm_layer(manifest: &[u8], max_bytes: u64) -> Result<OciDescriptor, String> {
    let not_wasm = |why: String| format!("is not a Wasm artifact: {why}");
    let manifest: OciImageManifest = serde_json::from_slice(manifest)
        .map_err(|_| not_wasm("the digest is not that of a manifest with layers; it may be an index's".to_owned()))?;
    let layers: Vec<_> = manifest.layers.into_iter().filter(|layer| layer.media_type == WASM_LAYER).collect();
    let [layer] = <[_; 1]>::try_from(layers)
        .map_err(|layers| not_wasm(format!("it needs one layer of type {WASM_LAYER}, and has {}", layers.len())))?;
    if !address::is_digest(&layer.digest) {
        return Err(not_wasm("its layer has no sha256 digest".to_owned()));
    }
    if !u64::try_from(layer.size).is_ok_and(|size| size <= max_bytes) {
        return Err(format!("is larger than the limit of {}", Size(max_bytes)));
    }
    Ok(layer)
}
