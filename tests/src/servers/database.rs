//! PostgreSQL, MariaDB and MySQL, with TLS and passwords, and their own clients to look into them.

use super::Authority;
use super::launch::{Launch, debian_libraries, installed};
use crate::until;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Engine {
    Postgres,
    MariaDb,
    MySql,
}

pub struct Database {
    pub engine: Engine,
    /// It has issued the server's certificate.
    pub authority: Authority,
    launch: Launch,
}

impl Database {
    /// A user who may do anything.
    pub const USER: &str = "cleaner";
    pub const PASSWORD: &str = "d4tabase p@ss/word";

    pub async fn start(engine: Engine) -> Self {
        let launch = match engine {
            Engine::Postgres => Launch::unprivileged(),
            Engine::MariaDb => Launch::debian(),
            Engine::MySql => Launch::new(),
        };
        let mut database = Self { engine, authority: Authority::default(), launch };
        let [cert, key] = database.authority.issue("database");
        let files = [database.launch.write("cert.pem", &cert), database.launch.write("key.pem", &key)];
        match engine {
            Engine::Postgres => database.start_postgres(&files).await,
            _ => database.start_mysql(&files).await,
        }
        until("the database is up", async || database.attempt("postgres", "SELECT 1").await.ok()).await;
        database.add_user(Self::USER, Self::PASSWORD).await;
        let all =
            if engine == Engine::Postgres { "ALTER ROLE cleaner SUPERUSER" } else { "GRANT ALL ON *.* TO cleaner" };
        database.sql(all).await;
        database
    }

    async fn start_postgres(&mut self, [cert, key]: &[String; 2]) {
        let initdb = [
            "initdb",
            "-D",
            "data",
            "-U",
            "postgres",
            "-E",
            "UTF8",
            "--no-sync",
            "--auth-local=trust",
            "--auth-host=scram-sha-256",
        ];
        self.launch.run(&initdb).await.unwrap();
        let line = format!(
            "postgres -D data -h 127.0.0.1 -p {} -k {} --fsync=off --dynamic_shared_memory_type=mmap --log_connections=on \
             --ssl=on --ssl_cert_file={cert} --ssl_key_file={key}",
            self.launch.port,
            self.launch.path("")
        );
        self.launch.start(&line.split(' ').collect::<Vec<_>>()).await;
    }

    async fn start_mysql(&mut self, [cert, key]: &[String; 2]) {
        let (data, socket) = (self.launch.path("data"), self.launch.path("socket"));
        let user = if rustix::process::geteuid().is_root() { " --user=root" } else { "" };
        let common = format!("--no-defaults --datadir={data} --innodb-use-native-aio=0{user}");
        let (prepare, server) = if self.engine == Engine::MariaDb {
            let base = installed("debian/usr");
            let more = "--auth-root-authentication-method=normal --skip-test-db";
            (
                format!("{base}/bin/mariadb-install-db {common} --basedir={base} {more}"),
                format!("{base}/sbin/mariadbd {common} --basedir={base} --character-set-server=utf8mb4"),
            )
        } else {
            let server = format!("{} {common}", installed("mysql/bin/mysqld"));
            (format!("{server} --initialize-insecure"), format!("{server} --mysqlx=OFF"))
        };
        self.launch.run(&prepare.split(' ').collect::<Vec<_>>()).await.unwrap();
        let port = self.launch.port;
        let line = format!(
            "{server} --socket={socket} --bind-address=127.0.0.1 --port={port} --ssl-cert={cert} --ssl-key={key}"
        );
        self.launch.start(&line.split(' ').collect::<Vec<_>>()).await;
    }

    pub fn address(&self) -> String {
        self.launch.address()
    }

    /// As a grant names it.
    pub fn driver(&self) -> &'static str {
        if self.engine == Engine::Postgres { "postgres" } else { "mysql" }
    }

    pub fn quote(&self, name: &str) -> String {
        let quote = if self.engine == Engine::Postgres { "\"" } else { "`" };
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }

    pub async fn add_user(&self, name: &str, password: &str) {
        let with = if self.engine == Engine::Postgres { "PASSWORD" } else { "IDENTIFIED BY" };
        self.sql(&format!("CREATE USER {} {with} '{password}'", self.quote(name))).await;
    }

    /// Runs it as the administrator, and returns a line for each row.
    pub async fn sql(&self, statement: &str) -> Vec<String> {
        self.sql_in("postgres", statement).await
    }

    /// The database counts only for PostgreSQL.
    pub async fn sql_in(&self, database: &str, statement: &str) -> Vec<String> {
        let output = self.attempt(database, statement).await.unwrap_or_else(|error| panic!("{statement}: {error}"));
        output.lines().map(str::to_owned).collect()
    }

    pub async fn databases(&self) -> Vec<String> {
        self.sql(if self.engine == Engine::Postgres { "SELECT datname FROM pg_database" } else { "SHOW DATABASES" })
            .await
    }

    pub async fn users(&self) -> Vec<String> {
        self.sql(if self.engine == Engine::Postgres {
            "SELECT rolname FROM pg_roles"
        } else {
            "SELECT user FROM mysql.user"
        })
        .await
    }

    /// For each of the user's connections, the statement that it is running, or `-`.
    pub async fn sessions(&self) -> Vec<String> {
        self.sql(match self.engine {
            Engine::Postgres => "SELECT CASE state WHEN 'active' THEN query ELSE '-' END FROM pg_stat_activity WHERE usename = 'cleaner'",
            _ => "SELECT COALESCE(info, '-') FROM information_schema.processlist WHERE user = 'cleaner'",
        })
        .await
    }

    pub fn log(&self) -> String {
        self.launch.log()
    }

    async fn attempt(&self, database: &str, statement: &str) -> Result<String, String> {
        let (folder, port, socket) = (self.launch.path(""), self.launch.port.to_string(), self.launch.path("socket"));
        if self.engine == Engine::Postgres {
            return self
                .launch
                .run(&["psql", "-XAtq", "-h", &folder, "-p", &port, "-U", "postgres", "-d", database, "-c", statement])
                .await;
        }
        let (libraries, client) =
            (format!("LD_LIBRARY_PATH={}", debian_libraries()), installed("debian/usr/bin/mariadb"));
        let plugins = format!("--plugin-dir={}/libmariadb3/plugin", debian_libraries());
        let flags = [
            "--no-defaults",
            &plugins,
            "--default-character-set=utf8mb4",
            "-NBr",
            "-u",
            "root",
            "-S",
            &socket,
            "-e",
            statement,
        ];
        self.launch.run(&[&[&*libraries, &*client], &flags[..]].concat()).await
    }
}
