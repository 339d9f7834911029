//! Has an ordinary keeper carry out a run's orders, and joins its process to the link.

use std::fs;
use std::io;
use std::net::TcpListener;
use std::time::SystemTime;

use brood_child_host::os::proxy_socket::{self, Target};
use brood_protocol::keeper::{FileHistory, Orders, Report};
use brood_protocol::link::{CallNumber, Codec, FromChild};
use futures_util::{StreamExt, TryStreamExt};
use tokio::io::{AsyncWriteExt, copy, copy_bidirectional, split};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::codec::{FramedRead, FramedWrite};

use crate::base::places::{Places, create_directory};
use crate::cluster::channel::Channel;
use crate::cluster::link::{Link, Substream};
use crate::cluster::tunnels;
use crate::config::Config;
use crate::launcher::{Launched, Launcher, Placement, Stream};
use crate::network::ProxySocket;
use crate::policy::confinement::environment;
use crate::policy::runners;

pub struct Process {
    pub launcher: Launcher,
    pub link: Link,
    pub config: Config,
}

impl Process {
    /// Passes a keeper's reports on, until it is gone or the supervisor says to stop it. `outputs`
    /// is told of each call that ends.
    pub async fn keep(
        self,
        mut control: Channel<Orders>,
        mut child: Substream,
        outputs: mpsc::UnboundedSender<CallNumber>,
    ) -> io::Result<()> {
        let (orders, mut tasks) = (control.receive().await?, JoinSet::new());
        let is_agent = matches!(orders, Orders::Agent(_));
        let Launched { link: mut host, mut keeper } = match self.launch(orders, &mut tasks).await {
            Ok(launched) => launched,
            Err(error) => {
                control.send(Report::Failed(error.to_string())).await?;
                return control.send(Report::Clean).await;
            }
        };
        tasks.spawn(async move {
            match is_agent {
                true => drop(copy_bidirectional(&mut child, &mut host).await),
                false => relay_frames(child, host, outputs).await,
            }
        });
        loop {
            let report = tokio::select! {
                report = keeper.report() => report,
                _ = control.receive() => None,
            };
            let Some(report) = report else { break };
            control.send(report).await?;
        }
        for report in keeper.stop().await {
            control.send(report).await?;
        }
        control.finish().await;
        // The process's last words may still be on their way.
        tasks.join_all().await;
        Ok(())
    }

    async fn launch(&self, mut orders: Orders, tasks: &mut JoinSet<()>) -> io::Result<Launched> {
        let sandbox = orders.sandbox_mut().ok_or(io::ErrorKind::Unsupported)?;
        let confinement = &sandbox.confinement;
        create_directory(&confinement.scratch.with_file_name("")).map_err(io::Error::other)?;
        // The session's directory may hold no tracked file.
        fs::create_dir_all(&confinement.cwd)?;
        sandbox.environment = environment::of(confinement, &self.config);

        let (ours, theirs) = proxy_socket::pair()?;
        let (socket, link) = (ProxySocket::from_std(ours.into())?, self.link.clone());
        let (proxy, held) = match (sandbox.has_proxy, sandbox.gateway) {
            (true, _) => (Some(theirs), None),
            // No warden leads such an agent's connections to its gateway, so its address is served here.
            (false, Some(gateway)) => {
                let listener = TcpListener::bind(gateway)?.into();
                proxy_socket::hand_over(&theirs, listener, &Target::Gateway)?;
                (None, Some(theirs))
            }
            (false, None) => (None, None),
        };
        tasks.spawn(async move {
            tunnels::send(socket, link).await;
            drop(held);
        });

        if let Orders::Run(run) = &mut orders {
            // Every file has just been written, which is no change that the model has missed.
            run.files = FileHistory { began: SystemTime::now(), seen: Vec::new() };
        } else if let Orders::Agent(agent) = &mut orders {
            let command = agent.command.program.to_string_lossy();
            let places = Places::from_environment().map_err(io::Error::other)?;
            let missing = || io::Error::other(format!("the cluster's image has no `{command}`"));
            let program = runners::program(&command, &places).ok_or_else(missing)?;
            runners::point_at(agent, &program);
        }
        self.launcher.start(orders, proxy).await.map_err(io::Error::other)
    }
}

async fn relay_frames(
    supervisor: Substream,
    host: Box<dyn Stream>,
    outputs: mpsc::UnboundedSender<CallNumber>,
) {
    let ((mut from_supervisor, to_supervisor), (from_host, mut to_host)) =
        (split(supervisor), split(host));
    let down = async {
        copy(&mut from_supervisor, &mut to_host).await.ok();
        to_host.shutdown().await.ok();
    };
    let frames = FramedRead::new(from_host, Codec::<FromChild>::default()).inspect_ok(|frame| {
        if let FromChild::Output(call, _) = frame {
            outputs.send(*call).ok();
        }
    });
    let up = frames.forward(FramedWrite::new(to_supervisor, Codec::<()>::default()));
    tokio::join!(down, up).1.ok();
}
