//! Which image an attempt runs on.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use images::{Image, Progress, PullOptions};

use crate::error::{Context, Result, failed, invalid};
use crate::{Control, Runner};

const CANCEL_CHECK: Duration = Duration::from_millis(50);

impl Runner {
    /// The host's files, or the stored image that a caller names.
    pub(crate) fn image(&self, name: Option<&str>) -> Result<Image> {
        match name {
            None | Some("host") => Ok(Image::host()?),
            Some(name) => Ok(self.state().images()?.open(name)?),
        }
    }

    /// The image that a baseline names, if the operator offers it to repositories.
    pub(crate) fn declared_image(&self, name: &str, control: &Control) -> Result<Image> {
        if name == "host" {
            return self.image(None);
        }
        if !self.config().images.offer.iter().any(|offer| offer.covers(name)) {
            return Err(invalid(format!(
                "environment.image: this runner does not offer {name:?} to repositories; ask its \
                 operator to add it to images.offer, or name another image"
            )));
        }
        // Anyone may publish under a bare name in the default registry, so none is pulled.
        match (self.state().images()?.open(name), images::registry_of(name)) {
            (Err(images::Error::NoSuchImage(_)), Some(registry)) => {
                self.pull(name, registry, control)
            }
            (Err(error @ images::Error::NoSuchImage(_)), None) => {
                Err(invalid(format!("environment.image: {error}")))
            }
            (opened, _) => Ok(opened?),
        }
    }

    /// Pulls on a thread of its own, which a cancel need not wait for: a registry can be silent for
    /// a minute. The thread gives up at its next read.
    fn pull(&self, reference: &str, registry: &str, control: &Control) -> Result<Image> {
        let (store, network, watch) =
            (self.images_to_add_to()?, self.config().network(), control.watch());
        let options = PullOptions {
            ca_file: network.ca_file,
            proxy: network.proxy,
            cancel: watch.cancel,
            ..self.config().images.pull_options(registry)?
        };
        control.report(&format!("Pulling {reference}"));
        let (reference, (sender, pulled)) = (reference.to_owned(), mpsc::channel());
        let pull = move || {
            let mut last = None;
            let mut report = |Progress { step, .. }| {
                if let Some(show) = watch.progress.as_ref().filter(|_| last != Some(step)) {
                    show(&format!("Pulling {reference}: {step}"));
                }
                last = Some(step);
            };
            let _ = sender.send(store.open_or_pull(&reference, &options, &mut report));
        };
        std::thread::Builder::new().spawn(pull).context("start a thread")?;
        loop {
            let result = pulled.recv_timeout(CANCEL_CHECK);
            control.cancel.check()?;
            match result {
                Ok(Ok(image)) => return Ok(image),
                Ok(Err(cause)) => {
                    return Err(failed(format!(
                        "environment.image: {cause}. The settings for this pull are in \
                         [images.registries.{registry:?}]"
                    )));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(failed("the pull stopped")),
            }
        }
    }
}
