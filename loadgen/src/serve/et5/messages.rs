//! The messages of ET's demo. The gate looks after RpcId, Error and Message, and fields that the
//! demo does not read are left out.

use waypost::gate::Refusal;
use waypost::gate::Status;
use waypost::gate::et5::{self, Packet};

/// Declares prost messages with their opcodes, and the replies of those that reach an actor.
macro_rules! packets {
    ($($opcode:literal $name:ident { $($fields:tt)* } $(-> $reply:ty)?;)*) => {$(
        #[derive(prost::Message)]
        pub struct $name { $($fields)* }

        impl Packet for $name {
            const OPCODE: u16 = $opcode;
        }

        $(impl waypost::Message for $name {
            type Reply = $reply;
        })?
    )*};
}

pub type Outcome<T> = Result<T, Refusal>;

packets! {
    101 TestRequest {} -> Outcome<TestResponse>;
    102 TestResponse { #[prost(string, tag = "1")] pub response: String };
    103 Transfer { #[prost(int32, tag = "1")] pub map_index: i32 } -> Outcome<Transferred>;
    104 Transferred {};
    105 EnterMap {} -> Outcome<EnteredMap>;
    107 UnitInfo {
        #[prost(int64, tag = "1")] pub unit_id: i64,
        #[prost(float, tag = "2")] pub x: f32,
        #[prost(float, tag = "3")] pub y: f32,
        #[prost(float, tag = "4")] pub z: f32,
    };
    108 CreateUnits { #[prost(message, repeated, tag = "1")] pub units: Vec<UnitInfo> };
    109 ClickMap {
        #[prost(float, tag = "1")] pub x: f32,
        #[prost(float, tag = "2")] pub y: f32,
        #[prost(float, tag = "3")] pub z: f32,
    } -> ();
    110 PathfindingResult {
        #[prost(int64, tag = "1")] pub id: i64,
        #[prost(float, tag = "2")] pub x: f32,
        #[prost(float, tag = "3")] pub y: f32,
        #[prost(float, tag = "4")] pub z: f32,
        #[prost(float, repeated, tag = "5")] pub xs: Vec<f32>,
        #[prost(float, repeated, tag = "6")] pub ys: Vec<f32>,
        #[prost(float, repeated, tag = "7")] pub zs: Vec<f32>,
    };
    111 Ping {};
    112 Pong {};
    113 Benchmark {};
    114 Reload {};
    115 Reloaded {};
    10001 RealmLogin {};
    10002 Ticket {
        #[prost(string, tag = "1")] pub address: String,
        #[prost(int64, tag = "2")] pub key: i64,
    };
    10003 GateLogin { #[prost(int64, tag = "1")] pub key: i64 };
    10004 LoggedIn { #[prost(int64, tag = "1")] pub player_id: i64 };
    10005 Greeting { #[prost(string, tag = "1")] pub info: String };
    10006 TestActorRequest {} -> Outcome<TestActorResponse>;
    10007 TestActorResponse { #[prost(string, tag = "1")] pub info: String };
    10008 PlayerInfo { #[prost(int32, tag = "90")] pub rpc_id: i32 };
    10009 AskPlayerInfo {};
    10010 PlayerInfos {
        #[prost(message, optional, tag = "1")] pub one: Option<PlayerInfo>,
        #[prost(message, repeated, tag = "2")] pub many: Vec<PlayerInfo>,
        #[prost(string, repeated, tag = "3")] pub strings: Vec<String>,
        #[prost(int32, repeated, tag = "4")] pub int32s: Vec<i32>,
        #[prost(int64, repeated, tag = "5")] pub int64s: Vec<i64>,
    };
}

#[derive(prost::Message)]
pub struct EnteredMap {
    #[prost(int64, tag = "1")]
    pub unit_id: i64,
}

impl Packet for EnteredMap {
    const OPCODE: u16 = 106;

    /// ET handles this request at its gate, where any failure, a missing login too, is the handler's.
    fn error_code(_: Status) -> i32 {
        et5::error_code(Status::HandlerFailed)
    }
}
