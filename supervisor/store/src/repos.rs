//! The repositories that anything is stored for.

use serde::{Deserialize, Serialize};

use crate::backend::Table;
use crate::names::hashed;
use crate::{Result, Store};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Repo {
    /// The same for every spelling of one repository.
    pub id: String,
    /// For listings. The latest spelling is kept.
    pub name: String,
}

impl Store {
    /// Those with memory or claims, by name.
    pub fn repos(&self) -> Result<Vec<Repo>> {
        let mut repos = Vec::new();
        for key in self.records.all_keys(Table::Repos)? {
            let Some(repo) = self.records.get::<Repo>(Table::Repos, &key)? else { continue };
            if self.claims().any(&repo.id)? || self.memories().info(&repo.id)?.is_some() {
                repos.push(repo);
            }
        }
        repos.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(repos)
    }

    pub(crate) fn remember(&self, repo: &Repo) -> Result<()> {
        self.records.update(Table::Repos, &hashed(&repo.id), |stored| {
            *stored = Some(repo.clone());
            Ok(())
        })
    }
}
