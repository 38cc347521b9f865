//! The repositories that anything is stored for.

use std::collections::BTreeMap;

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
        for (id, name) in self.repo_names()? {
            if self.claims().any(&id)? || self.memories().info(&id)?.is_some() {
                repos.push(Repo { id, name });
            }
        }
        repos.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(repos)
    }

    /// By id, of all that have ever been remembered.
    pub fn repo_names(&self) -> Result<BTreeMap<String, String>> {
        let mut names = BTreeMap::new();
        for key in self.records.all_keys(Table::Repos)? {
            names.extend(self.records.get(Table::Repos, &key)?.map(|it: Repo| (it.id, it.name)));
        }
        Ok(names)
    }

    /// Keeps a repository's name, also when nothing else is stored for it.
    pub fn remember(&self, repo: &Repo) -> Result<()> {
        self.records.update(Table::Repos, &hashed(&repo.id), |stored| {
            *stored = Some(repo.clone());
            Ok(())
        })
    }
}
