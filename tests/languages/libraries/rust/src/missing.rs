//! These fail, and the reason says what to do instead.

// `make lint` fails if clippy.toml stops refusing one of them.
#![deny(unfulfilled_lint_expectations)]

use std::time::{Duration, SystemTime};

use epilogue_sdk::Result;

pub fn attempt(name: &str) -> Result<String> {
    Ok(match name {
        "file" => std::fs::read_to_string("settings.json")?,
        "socket" => format!(
            "{:?}",
            std::net::TcpStream::connect("127.0.0.1:1").expect("it connects")
        ),
        #[expect(clippy::disallowed_methods)]
        "thread" => format!("{:?}", std::thread::spawn(|| ())),
        #[expect(clippy::disallowed_methods)]
        "time" => format!("{:?}", SystemTime::now()),
        #[expect(clippy::disallowed_methods)]
        "sleep" => {
            std::thread::sleep(Duration::from_millis(1));
            "slept".to_owned()
        }
        // What an interpreter does with a handle that it got during its build.
        "stale" => unsafe { wasip2::io::poll::Pollable::from_handle(8) }
            .ready()
            .to_string(),
        _ => print(),
    })
}

#[expect(clippy::disallowed_macros)]
fn print() -> String {
    println!("nobody sees this");
    "printed".to_owned()
}
