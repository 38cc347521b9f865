//! The list of repositories.

use evidence::terminal_line;
use maud::{Markup, html};
use search::{Index, RepoSummary};
use store::{Repo, Status};

use super::PAGE_SIZE;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::layout::{Page, Section};
use crate::params::{link, repo_url};
use crate::parts::*;
use crate::submission::{Answer, done};

const PATH: &str = "/console/repos";

/// Those that have had attempts, memory or claims, by name.
pub(super) fn known(context: &Context, index: &Index) -> Result<Vec<(Repo, Option<RepoSummary>)>> {
    let (mut names, mut repos) = (context.store()?.repo_names()?, Vec::new());
    for used in index.repos()? {
        let name = names.remove(&used.id).unwrap_or(used.name.clone());
        repos.push((Repo { id: used.id.clone(), name }, Some(used)));
    }
    repos.extend(names.into_iter().map(|(id, name)| (Repo { id, name }, None)));
    repos.sort_by(|(one, _), (other, _)| one.name.cmp(&other.name));
    Ok(repos)
}

/// Gives a page to a repository that no attempt has run on.
pub(crate) fn open(context: &Context) -> Answer {
    context.require_editor()?;
    let repo = match context.model().repo(context.params.text("repo").trim()) {
        Ok(repo) => repo,
        Err(why) => {
            let refused = Failure::invalid(why);
            return Ok(Err(page(
                context,
                error_banner(format!("Nothing was added: {}.", refused.message)),
            )?
            .with_status(refused.status)));
        }
    };
    context.store()?.remember(&repo)?;
    done(repo_url(&repo.id), format!("{} is now listed. You can add claims and notes.", repo.name))
}

pub(crate) fn list(context: &Context) -> Result<Page> {
    page(context, html! {})
}

fn page(context: &Context, refusal: Markup) -> Result<Page> {
    let (params, store, (index, gaps)) = (&context.params, context.store()?, context.index()?);
    let mut repos = known(context, &index)?;
    let adder = html! { @if context.may_edit() {
        form.actions method="post" action=(PATH) {
            (context.form_fields())
            input name="repo" value=(params.text("repo")) placeholder="URL or absolute path" aria-label="Repository to add" required;
            button { "Add" }
        }
    } };
    let params = &params.without("repo").without("nonce");
    let words = params.text("q").trim().to_lowercase();
    repos.retain(|(repo, _)| repo.name.to_lowercase().contains(&words));
    let start = params.number::<usize>("after")?.unwrap_or(0).min(repos.len());
    let body = html! {
        (heading("Repositories", "The policy, memory and claims that agents work under.", adder))
        (refusal) (context.warnings(&index, gaps, &[])?)
        .card {
            (filter_form(PATH, params, text_filter(params, "q", "Name")))
            @if repos.is_empty() { (empty("No repository matches.")) } @else {
                .scroll { table.rows.stacks {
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
                            td.num data-label="Attempts" { a href=(link("/console", &[("repo", &repo.id)])) {
                                (number(used.as_ref().map_or(0, |used| used.attempts)))
                            } }
                            td.num data-label="Memory" { (size(store.memories().info(&repo.id)?.map_or(0, |info| info.size.into()))) }
                            td.num data-label="Claims held" { (number(count(Status::Held))) }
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
