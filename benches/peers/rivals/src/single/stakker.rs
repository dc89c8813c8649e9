//! A message is a closure in the one queue that all actors share, and a reply is another.

use super::System;
use kit::Pace;
use kit::tokens::{Station, Token};
use kit::tree::{Leaves, Total};
use stakker::{Actor, ActorOwn, CX, Ret, Stakker};
use stakker::{actor, call, query, ret, ret_nop, ret_some_do, ret_some_to};
use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

thread_local! {
    static DIRECTORY: Cell<&'static [ActorOwn<Post>]> = const { Cell::new(&[]) };
}

struct Post(Station);

fn forward(token: Token) {
    let to = &DIRECTORY.get()[token.to as usize];
    call!([to], pass(token));
}

impl Post {
    fn init(_: CX![], id: u32) -> Option<Self> {
        Some(Self(Station::new(id)))
    }

    fn pass(&mut self, _: CX![], token: Token) {
        if let Some(token) = self.0.pass(token) {
            forward(token);
        }
    }

    fn step(&mut self, _: CX![], number: u64) {
        self.0.step(number);
    }

    fn answer(&mut self, _: CX![], number: u64, reply: Ret<u32>) {
        ret!([reply], self.0.step(number));
    }

    fn seen(&self, _: CX![]) -> u32 {
        self.0.seen
    }
}

struct Caller {
    to: Actor<Post>,
    numbers: Range<u64>,
}

impl Caller {
    fn init(_: CX![], to: Actor<Post>) -> Option<Self> {
        Some(Self { to, numbers: 0..0 })
    }

    fn begin(&mut self, cx: CX![], numbers: Range<u64>) {
        self.numbers = numbers;
        self.next(cx, 0);
    }

    fn next(&mut self, cx: CX![], _: u32) {
        if let Some(number) = self.numbers.next() {
            call!([self.to], answer(number, ret_some_to!([cx], next() as (u32))));
        }
    }
}

pub struct Posts(Stakker);

impl Posts {
    fn run(&mut self) {
        self.0.run(self.0.now(), false);
    }
}

impl System for Posts {
    const NAME: &str = "stakker";

    fn start(actors: u32) -> Self {
        let mut posts = Self(Stakker::new(Instant::now()));
        let stakker = &mut posts.0;
        let all = (0..actors).map(|id| actor!(stakker, Post::init(id), ret_nop!()));
        DIRECTORY.set(all.collect::<Vec<_>>().leak());
        posts.run();
        posts
    }

    fn pass(&mut self, tokens: Vec<Token>) {
        tokens.into_iter().for_each(forward);
        self.run();
    }

    fn census(&mut self) -> u64 {
        let stakker = &mut self.0;
        let seen = |post: &ActorOwn<Post>| u64::from(query!([post, stakker], seen()).unwrap());
        DIRECTORY.get().iter().map(seen).sum()
    }

    fn stream(&mut self, pace: &mut Pace) -> u32 {
        let to = &DIRECTORY.get()[0];
        for batch in pace {
            batch.for_each(|number| call!([to], step(number)));
            self.run();
        }
        self.census() as u32
    }

    fn call(&mut self, pace: &mut Pace) -> u32 {
        let (stakker, to) = (&mut self.0, Actor::clone(&DIRECTORY.get()[0]));
        let caller = actor!(stakker, Caller::init(to), ret_nop!());
        for batch in pace {
            call!([caller], begin(batch));
            self.run();
        }
        self.census() as u32
    }
}

pub fn tree(leaves: Leaves) -> u64 {
    let (mut stakker, sum) = (Stakker::new(Instant::now()), Rc::new(Cell::new(0)));
    let (stakker, result) = (&mut stakker, sum.clone());
    let parent = ret_some_do!(move |sum: u64| result.set(sum));
    let _root = actor!(stakker, Branch::init(leaves, parent), ret_nop!());
    stakker.run(Instant::now(), false);
    sum.get()
}

struct Branch {
    total: Total,
    parent: Option<Ret<u64>>,
    /// They stop when these are dropped.
    _children: Vec<ActorOwn<Branch>>,
}

impl Branch {
    fn init(cx: CX![], leaves: Leaves, parent: Ret<u64>) -> Option<Self> {
        if let Some(number) = leaves.number() {
            ret!([parent], number);
            cx.stop();
            return None;
        }
        let start = |leaves| {
            let parent = ret_some_to!([cx], add() as (u64));
            actor!(cx, Branch::init(leaves, parent), ret_nop!())
        };
        let _children = leaves.children().map(start).collect();
        Some(Self { total: Total::default(), parent: Some(parent), _children })
    }

    fn add(&mut self, cx: CX![], part: u64) {
        if let Some(sum) = self.total.add(part) {
            self.parent.take().unwrap().ret(sum);
            cx.stop();
        }
    }
}
