//! `s3-bucket` beside boto3's batch delete, on one MinIO.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use epilogue_tests::servers::Minio;
use serde_json::json;

use super::PEAK;
use crate::arena::{Arena, OBJECTS, Phase};
use crate::contender::{Contender, Running, python_peer, write_spec};
use crate::results::Results;
use crate::{Options, store, usage};

pub const FEW: usize = 10_000;
pub const MANY: usize = 100_000;
pub const SECONDS: &str = "seconds";
const BUCKET: &str = "bench";

pub fn case(keys: usize) -> String {
    format!("A bucket of {keys} keys")
}

pub async fn run(options: &Options, results: &mut Results) -> Result<()> {
    let (arena, minio) = (Arena::start().await?, Minio::start(&[]).await);
    let aws = json!({"region": Minio::REGION, "service": "s3", "accessKeyId": Minio::KEY_ID, "secretAccessKey": Minio::SECRET_KEY});
    let spec = json!({
        "plugin": "s3-bucket",
        "config": {"endpoint": minio.url, "bucket": BUCKET},
        "allow": {"http": [{"url": minio.url, "methods": ["GET", "POST", "DELETE"], "auth": {"aws": aws}}]},
    });
    write_spec(&arena, "bench", spec, "!held")?;
    for keys in [FEW, MANY] {
        for round in options.rounds(2) {
            for contender in options.lineup(&[Contender::Epilogue, Contender::Boto3], round) {
                minio.make_bucket(BUCKET).await;
                minio.fill(BUCKET, options.count(keys)).await;
                let measured = if contender == Contender::Boto3 { by_boto3(&minio)? } else { by_host(&arena).await? };
                ensure!(!minio.has_bucket(BUCKET).await, "{contender} left the bucket");
                results.add(&case(keys), contender, &measured);
            }
        }
    }
    Ok(())
}

async fn by_host(arena: &Arena) -> Result<Vec<(&'static str, f64)>> {
    arena.seed(&arena.mould(Phase::Protected).await?, 0..1).await?;
    let host = Running::host(arena)?;
    host.logs(1, "listed").await?;
    let started = Instant::now();
    arena.api.call("DELETE", &format!("{OBJECTS}/{}", store::name(0)), None).await?;
    host.logs(1, "cleaned up").await?;
    host.sees_through(arena.gone(0..1)).await?;
    Ok(vec![(SECONDS, started.elapsed().as_secs_f64()), (PEAK, usage::peak(&host.process)?)])
}

fn by_boto3(minio: &Minio) -> Result<Vec<(&'static str, f64)>> {
    let [python, peer] = python_peer("boto3_peer.py")?;
    let settings = [
        ("AWS_ACCESS_KEY_ID", Minio::KEY_ID),
        ("AWS_SECRET_ACCESS_KEY", Minio::SECRET_KEY),
        ("AWS_DEFAULT_REGION", Minio::REGION),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ];
    let ran = Command::new(python).env_clear().envs(settings).args([&peer, &minio.url, BUCKET]).output()?;
    ensure!(ran.status.success(), "boto3 failed:\n{}", String::from_utf8_lossy(&ran.stderr));
    Ok(vec![(SECONDS, String::from_utf8(ran.stdout)?.trim().parse()?)])
}
