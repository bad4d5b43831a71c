//! The replies that a case scripts, and which of them answers a call.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::format::{Exchange, Exchanges, SqlExchange, TcpExchange, fits};
use crate::capability::{ServerError, SqlReply, Statement, on_one_line};
use crate::document::Problem;
use crate::sandbox::{CallError, HttpResponse};

const UNSCRIPTED: &str = "the case has no reply to this request";

#[derive(Default)]
pub struct Replies {
    http: Script<Exchange>,
    sql: Script<SqlExchange>,
    tcp: Script<TcpExchange>,
    /// The DELETE requests that have succeeded.
    deleted: Vec<String>,
    /// For each call that had no reply, what to add to the case.
    pub unscripted: Vec<String>,
}

/// What a scripted server has sent, and the plugin has yet to receive.
#[derive(Default)]
pub struct Inbox {
    pub bytes: Vec<u8>,
    pub is_closed: bool,
}

trait Entry: Clone {
    fn call(&self) -> String;

    fn is_for_the_same_call(&self, other: &Self) -> bool;

    fn fault(&self) -> Option<&'static str>;
}

/// The entries for one protocol.
#[derive(Default)]
struct Script<E> {
    /// Each with its JSON pointer, if the case wrote it.
    entries: Vec<(E, Option<String>)>,
    /// The pointers of those that have answered nothing, with the calls that they are for.
    unused: Vec<(String, String)>,
}

impl<E: Entry> Script<E> {
    /// These take over from earlier entries for the same calls. `parent` is the pointer to what has their `field`.
    fn put(&mut self, entries: &[E], parent: Option<&str>, field: &str) -> Result<(), Problem> {
        if let Some((index, fault)) =
            entries.iter().enumerate().find_map(|(index, entry)| Some((index, entry.fault()?)))
        {
            return Err(Problem::new(format!("/{field}/{index}"), fault));
        }
        self.entries.retain(|(old, _)| !entries.iter().any(|new| new.is_for_the_same_call(old)));
        let pointers = (0..entries.len()).map(|index| parent.map(|parent| format!("{parent}/{field}/{index}")));
        self.unused.extend(pointers.clone().flatten().zip(entries.iter().map(E::call)));
        self.entries.splice(..0, entries.iter().cloned().zip(pointers));
        Ok(())
    }

    /// The first that fits answers. It is used up unless it is the last for its call.
    fn take(&mut self, fits: impl Fn(&E) -> bool) -> Option<E> {
        let place = self.entries.iter().position(|(entry, _)| fits(entry))?;
        let (entry, pointer) = self.entries[place].clone();
        self.unused.retain(|(unused, _)| Some(unused) != pointer.as_ref());
        if self.entries[place + 1..].iter().any(|(later, _)| later.is_for_the_same_call(&entry)) {
            self.entries.remove(place);
        }
        Some(entry)
    }
}

impl Replies {
    /// `pointer` is the part of the case that has them. A problem's pointer starts there.
    pub fn put(&mut self, exchanges: &Exchanges<'_>, pointer: &str) -> Result<(), Problem> {
        self.http.put(exchanges.http, Some(pointer), "http")?;
        self.sql.put(exchanges.sql, Some(pointer), "sql")?;
        self.tcp.put(exchanges.tcp, Some(pointer), "tcp")
    }

    pub fn unused(&self) -> Vec<Problem> {
        let unused = self.http.unused.iter().chain(&self.sql.unused).chain(&self.tcp.unused);
        unused.map(|(pointer, call)| Problem::new(pointer, format!("no call used this reply to {call}"))).collect()
    }

    /// Most servers answer a second DELETE with 404, which is where plugins most often slip.
    pub fn forget_deleted(&mut self) -> Result<(), Problem> {
        let gone = |request| Exchange { request, status: Some(404), ..Exchange::default() };
        self.http.put(&self.deleted.drain(..).map(gone).collect::<Vec<_>>(), None, "http")
    }

    pub fn http(&mut self, request: String) -> Result<HttpResponse, CallError> {
        let Some(exchange) = self.http.take(|exchange| fits(&exchange.request, &request)) else {
            self.unscripted.push(format!("http: - {{request: {request:?}, status: 200}}"));
            return Err(CallError::unavailable(UNSCRIPTED));
        };
        if let Some(why) = exchange.error {
            return Err(CallError::unavailable(format!(
                "{} failed: {why}",
                request.split('?').next().unwrap_or_default()
            )));
        }
        let status = exchange.status.unwrap_or(200);
        if request.starts_with("DELETE ") && (200..300).contains(&status) {
            self.deleted.push(request);
        }
        let mut headers: Vec<_> =
            exchange.headers.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value)).collect();
        let body = match exchange.body {
            Value::Null => String::new(),
            Value::String(text) => text,
            json => {
                if headers.iter().all(|(name, _)| name != "content-type") {
                    headers.push(("content-type".to_owned(), "application/json".to_owned()));
                }
                json.to_string()
            }
        };
        Ok(HttpResponse { status, headers, body: body.into() })
    }

    pub fn sql(&mut self, statement: &Statement) -> Result<SqlReply, CallError> {
        let text = on_one_line(&statement.text);
        let Some(exchange) = self.sql.take(|exchange| fits(&on_one_line(&exchange.statement), &text)) else {
            self.unscripted.push(format!("sql: - {{statement: {}, count: 0}}", Value::from(text)));
            return Err(CallError::unavailable(UNSCRIPTED));
        };
        let count = exchange.count.unwrap_or(exchange.rows.len() as u64);
        match (exchange.sqlstate, exchange.error) {
            (Some(sqlstate), message) => Ok(SqlReply::Error(ServerError::new(&sqlstate, message.unwrap_or_default()))),
            (None, Some(why)) => Err(CallError::unavailable(why)),
            (None, None) if statement.count_only => Ok(SqlReply::count(count)),
            (None, None) => {
                let rows: Vec<_> = exchange.rows.into_iter().map(|row| Value::from(row).to_string()).collect();
                Ok(SqlReply::Rows { columns: exchange.columns, rows: rows.join(","), count })
            }
        }
    }

    /// With nothing `sent`, it is the connect, which needs no entry.
    pub fn tcp(&mut self, address: &str, sent: Option<&str>, inbox: &mut Inbox) -> Result<(), String> {
        let is_for_it = |exchange: &TcpExchange| {
            fits(&exchange.address, address)
                && exchange
                    .send
                    .as_ref()
                    .zip(sent)
                    .map_or(exchange.send.as_deref() == sent, |(send, sent)| fits(send, sent.trim()))
        };
        match (self.tcp.take(is_for_it), sent) {
            (Some(TcpExchange { error: Some(why), .. }), _) => Err(why),
            (Some(exchange), _) => {
                inbox.bytes.extend(
                    exchange.reply.bytes().chain(BASE64_STANDARD.decode(&exchange.reply_base64).unwrap_or_default()),
                );
                inbox.is_closed |= exchange.close;
                Ok(())
            }
            (None, None) => Ok(()),
            (None, Some(sent)) => {
                self.unscripted
                    .push(format!("tcp: - {{address: {address:?}, send: {}, reply: TEXT}}", Value::from(sent)));
                Err(UNSCRIPTED.to_owned())
            }
        }
    }
}

impl Entry for Exchange {
    fn call(&self) -> String {
        self.request.clone()
    }

    fn is_for_the_same_call(&self, other: &Self) -> bool {
        self.request == other.request
    }

    fn fault(&self) -> Option<&'static str> {
        match (self.status, &self.error) {
            _ if !self.request.contains([' ', '*']) => Some("write the request as METHOD URL"),
            (Some(_), Some(_)) => Some("give a status or an error, not both"),
            (Some(status), None) if !(200..600).contains(&status) => Some("the status must be from 200 to 599"),
            _ => None,
        }
    }
}

impl Entry for SqlExchange {
    fn call(&self) -> String {
        on_one_line(&self.statement)
    }

    fn is_for_the_same_call(&self, other: &Self) -> bool {
        on_one_line(&self.statement) == on_one_line(&other.statement)
    }

    fn fault(&self) -> Option<&'static str> {
        if (self.sqlstate.is_some() || self.error.is_some()) && (self.count.is_some() || !self.rows.is_empty()) {
            return Some("give a result or an error, not both");
        }
        self.sqlstate.as_ref().filter(|code| code.len() != 5).map(|_| "a sqlstate has five characters, such as 42501")
    }
}

impl Entry for TcpExchange {
    fn call(&self) -> String {
        format!("{} at {}", self.send.as_deref().unwrap_or("a connect").trim(), self.address)
    }

    fn is_for_the_same_call(&self, other: &Self) -> bool {
        (&self.address, &self.send) == (&other.address, &other.send)
    }

    fn fault(&self) -> Option<&'static str> {
        let given = [!self.reply.is_empty(), !self.reply_base64.is_empty(), self.error.is_some()];
        if given.into_iter().filter(|is_given| *is_given).count() > 1 {
            return Some("give at most one of reply, replyBase64 and error");
        }
        BASE64_STANDARD.decode(&self.reply_base64).err().map(|_| "replyBase64 is not base64")
    }
}
