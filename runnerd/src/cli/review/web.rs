//! `runnerd console`.

use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use attempt::Needs;
use axum::response::Redirect;
use axum::routing::get;
use console::{Console, Viewer};
use store::Role;
use tokio::net::TcpListener;

use super::output::note;
use crate::cli::terminal::print;
use crate::cli::{Context, DONE, actor, bad_input};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Allow no change to memory or claims
    #[arg(long)]
    read_only: bool,
}

pub(super) fn main(context: &Context, args: &Args) -> Result<ExitCode> {
    // First, since a low port takes root.
    let listener =
        std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).map_err(|cause| {
            bad_input(format!(
                "cannot listen on port {}: {cause}; name another with --port",
                args.port
            ))
        })?;
    listener.set_nonblocking(true)?;
    let runner = super::open(context, Needs::default())?;
    let role = if args.read_only { Role::Review } else { Role::Admin };
    let (console, link) =
        Console::for_one(api::RunnerView::of(Arc::new(runner)), Viewer { name: actor(), role });
    let pages = console.into_router().route("/", get(async || Redirect::to("/console")));
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::from_std(listener)?;
        print(format!("http://{}{link}\n", listener.local_addr()?))?;
        note("Whoever has this link is signed in as you, until you press Ctrl-C.");
        axum::serve(listener, pages).await?;
        DONE
    })
}
