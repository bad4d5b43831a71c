//! The servers that need little more than to be started.

use serde_json::Value;

use super::Authority;
use super::launch::{Launch, debian_libraries, installed, json};

pub struct Vault(Launch);

impl Vault {
    pub async fn start() -> Self {
        let mut launch = Launch::new();
        let address = format!("-dev-listen-address={}", launch.address());
        launch.start(&["vault", "server", "-dev", &address, "-dev-root-token-id=root", "-dev-no-store-token"]).await;
        crate::until("Vault has its mounts", async || {
            launch.log().contains("Development mode should NOT").then_some(())
        })
        .await;
        Self(launch)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.address())
    }

    /// As root. `None` on a 404.
    pub async fn call(&self, method: &str, path: &str, body: Value) -> Option<Value> {
        json(self.0.http(method, &format!("/v1/{path}")).header("x-vault-token", "root"), body).await
    }
}

pub struct Gitea {
    launch: Launch,
    /// An administrator's.
    pub token: String,
}

impl Gitea {
    pub async fn start() -> Self {
        let mut launch = Launch::unprivileged();
        let (port, folder) = (launch.port, launch.path(""));
        let user = launch.run(&["id", "-un"]).await.unwrap();
        launch = launch.with("USER", &user);
        let settings = format!(
            "RUN_USER = {user}\n[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\n\
             DISABLE_SSH = true\nOFFLINE_MODE = true\n[database]\nDB_TYPE = sqlite3\nLOG_SQL = false\n[security]\nINSTALL_LOCK = true\n\
             [cron.update_checker]\nENABLED = false\n"
        );
        let gitea = ["gitea", "-w", &folder, "-c", &launch.write("app.ini", &settings)];
        let run =
            async |line: &str| launch.run(&[&gitea[..], &line.split(' ').collect::<Vec<_>>()].concat()).await.unwrap();
        run("migrate").await;
        run("admin user create --admin --username keeper --random-password --must-change-password=false --email keeper@example.com").await;
        let token = run("admin user generate-access-token --raw --username keeper --scopes all").await;
        launch.start(&[&gitea[..], &["web"]].concat()).await;
        launch.answers("/api/healthz").await;
        Self { launch, token }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.launch.address())
    }

    pub async fn call(&self, method: &str, path: &str, body: Value) -> Option<Value> {
        json(self.launch.http(method, &format!("/api/v1/{path}")).bearer_auth(&self.token), body).await
    }
}

pub struct PowerDns(Launch);

impl PowerDns {
    pub const KEY: &str = "p0werdns-api-key";

    pub async fn start() -> Self {
        let (mut launch, [dns]) = (Launch::debian(), crate::free_ports());
        let schema = format!(".read {}", installed("debian/usr/share/pdns-backend-sqlite3/schema/schema.sqlite3.sql"));
        launch.run(&[&installed("debian/usr/bin/sqlite3"), "zones", &schema]).await.unwrap();
        let line = format!(
            "{} --no-config --module-dir={}/pdns --launch=gsqlite3 --gsqlite3-database={} --local-address=127.0.0.1 --local-port={dns} \
             --socket-dir={} --security-poll-suffix= --disable-syslog --api=yes --api-key={} --webserver=yes --webserver-address=127.0.0.1 --webserver-port={}",
            installed("debian/usr/sbin/pdns_server"),
            debian_libraries(),
            launch.path("zones"),
            launch.path(""),
            Self::KEY,
            launch.port
        );
        launch.start(&line.split(' ').collect::<Vec<_>>()).await;
        Self(launch)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.address())
    }

    pub async fn call(&self, method: &str, path: &str, body: Value) -> Option<Value> {
        json(self.0.http(method, &format!("/api/v1/servers/localhost/{path}")).header("x-api-key", Self::KEY), body)
            .await
    }
}

/// oidc-provider, whose API under `/v1/` takes the tokens that it issues for the scope `cleanup`.
pub struct OAuth2Server(Launch);

impl OAuth2Server {
    pub async fn start(clients: Value) -> Self {
        let mut launch = Launch::new();
        launch
            .start(&["node", &installed("npm/oauth2-server.mjs"), &launch.port.to_string(), &clients.to_string()])
            .await;
        Self(launch)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.address())
    }

    /// The count of `logins`, the `tokens`, and what was `deleted` as `CLIENT PATH`.
    pub async fn record(&self) -> Value {
        json(self.0.http("GET", "/record"), Value::Null).await.unwrap()
    }

    pub async fn revoke_all(&self) {
        json(self.0.http("POST", "/revoke"), Value::Null).await.unwrap();
    }
}

/// Answers 204 to whoever has a certificate of the authority.
pub struct Nginx(Launch);

impl Nginx {
    pub async fn start(authority: &Authority) -> Self {
        let (mut launch, [cert, key]) = (Launch::new(), authority.issue("nginx"));
        let [cert, key, ca] =
            [("cert", cert), ("key", key), ("ca", authority.pem())].map(|(name, pem)| launch.write(name, &pem));
        let (folder, address) = (launch.path(""), launch.address());
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|name| format!("{name}_temp_path {folder};"))
            .concat();
        let settings = format!(
            "daemon off; master_process off; user root root; pid {folder}pid; events {{}}
             http {{ {temporary} log_format who '$connection $ssl_client_s_dn $request_uri'; access_log {folder}access who;
               server {{ listen {address} ssl; ssl_certificate {cert}; ssl_certificate_key {key};
                 ssl_client_certificate {ca}; ssl_verify_client on; location / {{ return 204; }} }} }}"
        );
        launch.start(&["nginx", "-e", "stderr", "-c", &launch.write("nginx.conf", &settings)]).await;
        Self(launch)
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.0.address())
    }

    /// For each request, the number of its connection, its certificate's subject and its path.
    pub fn requests(&self) -> Vec<[String; 3]> {
        let log = std::fs::read_to_string(self.0.path("access")).unwrap();
        log.lines().filter_map(|line| line.split(' ').map(str::to_owned).collect::<Vec<_>>().try_into().ok()).collect()
    }
}

pub struct Valkey {
    launch: Launch,
    /// It wants a certificate of the authority.
    pub tls_address: String,
}

impl Valkey {
    pub async fn start(authority: &Authority) -> Self {
        let (mut launch, [cert, key], [tls]) = (Launch::new(), authority.issue("valkey"), crate::free_ports());
        let [cert, key, ca] =
            [("cert", cert), ("key", key), ("ca", authority.pem())].map(|(name, pem)| launch.write(name, &pem));
        let line = format!(
            "valkey-server --bind 127.0.0.1 --port {} --tls-port {tls} --tls-cert-file {cert} --tls-key-file {key} --tls-ca-cert-file {ca}",
            launch.port
        );
        launch.start(&line.split(' ').collect::<Vec<_>>()).await;
        Self { launch, tls_address: format!("127.0.0.1:{tls}") }
    }

    pub fn address(&self) -> String {
        self.launch.address()
    }

    pub async fn run(&self, line: &str) -> String {
        self.launch
            .run(&format!("valkey-cli -p {} {line}", self.launch.port).split(' ').collect::<Vec<_>>())
            .await
            .unwrap()
    }
}
