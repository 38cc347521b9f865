//! The list of repositories.

use std::collections::BTreeMap;

use evidence::terminal_line;
use maud::html;
use search::{Index, RepoSummary};
use store::{Repo, Status};

use super::PAGE_SIZE;
use crate::context::Context;
use crate::failure::Result;
use crate::layout::{Page, Section};
use crate::params::{link, repo_url};
use crate::parts::*;

const PATH: &str = "/console/repos";

/// Those with attempts, memory or claims, by name.
pub(super) fn known(context: &Context, index: &Index) -> Result<Vec<(Repo, Option<RepoSummary>)>> {
    let mut used: BTreeMap<_, _> =
        index.repos()?.into_iter().map(|repo| (repo.id.clone(), repo)).collect();
    let stored = context.model().store()?.repos()?;
    let mut repos: Vec<_> = stored.into_iter().map(|repo| (used.remove(&repo.id), repo)).collect();
    repos.extend(
        used.into_iter().map(|(id, used)| (Some(used.clone()), Repo { id, name: used.name })),
    );
    repos.sort_by(|(_, one), (_, other)| one.name.cmp(&other.name));
    Ok(repos.into_iter().map(|(used, repo)| (repo, used)).collect())
}

pub(crate) fn list(context: &Context) -> Result<Page> {
    let (params, store) = (&context.params, context.model().store()?);
    let mut repos = known(context, &context.index()?)?;
    let words = params.text("q").trim().to_lowercase();
    repos.retain(|(repo, _)| repo.name.to_lowercase().contains(&words));
    let start = params.number::<usize>("after")?.unwrap_or(0).min(repos.len());
    let body = html! {
        (heading("Repositories", "The policy, memory and claims that agents work under.", html! {}))
        .card {
            (filter_form(PATH, params, text_filter(params, "q", "Name")))
            @if repos.is_empty() { (empty("No repository matches.")) } @else {
                .scroll { table.rows {
                    thead { tr {
                        th { "Repository" } th.num { "Attempts" } th.num { "Memory" } th.num { "Claims held" }
                        th.num { "Last attempt (UTC)" }
                    } }
                    tbody { @for (repo, used) in repos.iter().skip(start).take(PAGE_SIZE) {
                        @let claims = store.claims().list(&repo.id, None)?;
                        @let count = |status| claims.iter().filter(|claim| claim.status == status).count() as u64;
                        tr {
                            td.wide { .cell {
                                a.main href=(repo_url(&repo.id)) title=(terminal_line(&repo.name)) { (line(&repo.name)) }
                                @if count(Status::Suggested) > 0 {
                                    (tag(Tone::Info, &format!("{} to review", evidence::wording::count(count(Status::Suggested), "claim"))))
                                }
                            } }
                            td.num { a href=(link("/console", &[("repo", &repo.id)])) {
                                (number(used.as_ref().map_or(0, |used| used.attempts)))
                            } }
                            td.num { (size(store.memories().info(&repo.id)?.map_or(0, |info| info.size.into()))) }
                            td.num { (number(count(Status::Held))) }
                            td.num { @if let Some(used) = used { (time(used.last_started)) } }
                        }
                    } }
                } }
            }
            (pager(PATH, params, Some(start + PAGE_SIZE).filter(|&next| next < repos.len())))
        }
    };
    Ok(Page::new(Section::Repos, "Repositories", body))
}
