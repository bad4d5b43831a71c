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
    http: Vec<Exchange>,
    sql: Vec<SqlExchange>,
    tcp: Vec<TcpExchange>,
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
    fn is_for_the_same_call(&self, other: &Self) -> bool;

    fn fault(&self) -> Option<&'static str>;
}

/// These take over from earlier entries for the same calls.
fn put<E: Entry>(script: &mut Vec<E>, entries: &[E], pointer: &str) -> Result<(), Problem> {
    if let Some((index, fault)) = entries.iter().enumerate().find_map(|(index, entry)| Some((index, entry.fault()?))) {
        return Err(Problem::new(format!("{pointer}/{index}"), fault));
    }
    script.retain(|old| !entries.iter().any(|new| new.is_for_the_same_call(old)));
    script.splice(..0, entries.iter().cloned());
    Ok(())
}

/// The first that fits answers. It is used up unless it is the last for its call.
fn take<E: Entry>(script: &mut Vec<E>, fits: impl Fn(&E) -> bool) -> Option<E> {
    let place = script.iter().position(fits)?;
    let is_last = !script[place + 1..].iter().any(|later| later.is_for_the_same_call(&script[place]));
    Some(if is_last { script[place].clone() } else { script.remove(place) })
}

impl Replies {
    pub fn put(&mut self, exchanges: &Exchanges<'_>) -> Result<(), Problem> {
        put(&mut self.http, exchanges.http, "/http")?;
        put(&mut self.sql, exchanges.sql, "/sql")?;
        put(&mut self.tcp, exchanges.tcp, "/tcp")
    }

    /// Most servers answer a second DELETE with 404, which is where plugins most often slip.
    pub fn forget_deleted(&mut self) -> Result<(), Problem> {
        let gone = |request| Exchange { request, status: Some(404), ..Exchange::default() };
        put(&mut self.http, &self.deleted.drain(..).map(gone).collect::<Vec<_>>(), "/http")
    }

    pub fn http(&mut self, request: String) -> Result<HttpResponse, CallError> {
        let Some(exchange) = take(&mut self.http, |exchange| fits(&exchange.request, &request)) else {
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
        let Some(exchange) = take(&mut self.sql, |exchange| fits(&on_one_line(&exchange.statement), &text)) else {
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
        match (take(&mut self.tcp, is_for_it), sent) {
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
