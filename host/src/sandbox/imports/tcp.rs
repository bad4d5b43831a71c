//! The interface `tcp`. The sockets are behind the grants, and the guest holds only their numbers.

use std::time::Duration;

use wasmtime::Result;
use wasmtime::component::Resource;

use super::calls::{TcpAction, TcpRequest};
use super::state::{Reply, State};
use crate::sandbox::bindings::epilogue::plugin::tcp::{self, Connection};

impl State {
    async fn call_tcp(&mut self, connection: u32, action: TcpAction) -> Reply<Vec<u8>> {
        let reply = self.begin_call("a TCP connection")?.tcp(TcpRequest { connection, action }).await;
        self.end_call(reply)
    }
}

impl tcp::Host for State {
    async fn connect(&mut self, address: String) -> Reply<Resource<Connection>> {
        // Through the table, so that the limit on handles covers closed connections too.
        let handle = self.handles.push(())?;
        let number = handle.rep();
        let connected = self.call_tcp(number, TcpAction::Connect { address }).await?;
        if connected.is_err() {
            self.handles.delete(handle)?;
        }
        Ok(connected.map(|_| Resource::new_own(number)))
    }
}

impl tcp::HostConnection for State {
    async fn send(&mut self, connection: Resource<Connection>, data: Vec<u8>) -> Reply<()> {
        Ok(self.call_tcp(connection.rep(), TcpAction::Send { data }).await?.map(drop))
    }

    async fn receive(
        &mut self,
        connection: Resource<Connection>,
        most: u32,
        timeout_ms: Option<u32>,
    ) -> Reply<Vec<u8>> {
        let timeout = timeout_ms.map(|millis| Duration::from_millis(millis.into()));
        self.call_tcp(connection.rep(), TcpAction::Receive { most: most as usize, timeout }).await
    }

    async fn close(&mut self, connection: Resource<Connection>) -> Result<()> {
        self.call_tcp(connection.rep(), TcpAction::Close).await.map(drop)
    }

    async fn drop(&mut self, connection: Resource<Connection>) -> Result<()> {
        self.handles.delete(Resource::<()>::new_own(connection.rep()))?;
        self.close(connection).await
    }
}
