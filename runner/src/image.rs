//! Which image an attempt runs on.

use images::Image;

use crate::error::{Result, invalid};
use crate::{Control, Runner};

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
        control.cancel.check()?;
        match name {
            "host" => self.image(None),
            _ => Err(invalid(format!("environment.image: this runner does not offer {name:?}"))),
        }
    }
}
