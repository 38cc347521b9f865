//! An attempt's artifacts. Raster images are shown, and a browser only saves the rest.

use axum::extract::Path;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use evidence::{ARTIFACTS, Receipt, download_name, wording};
use maud::{Markup, html};

use super::{MAX_ROWS, find, more};
use crate::context::{Context, Reply};
use crate::failure::Failure;
use crate::params::attempt_url;
use crate::parts::*;

/// By the name alone. Under such a type and `nosniff`, a browser runs nothing, whatever the bytes are.
fn image_type(path: &str) -> Option<&'static str> {
    match &*path.rsplit_once('.')?.1.to_ascii_lowercase() {
        "png" => Some("image/png"),
        "jpg" | "jpeg" => Some("image/jpeg"),
        "gif" => Some("image/gif"),
        "webp" => Some("image/webp"),
        _ => None,
    }
}

/// `number` is its place in the receipt's list.
pub(crate) async fn download(
    context: Context,
    Path((id, number)): Path<(String, usize)>,
) -> Response {
    let file = move |context: &Context| {
        let (dir, missing) =
            (find(context, &id)?, || Failure::not_found("There is no such artifact."));
        let all = dir.receipt()?.artifacts.unwrap_or_default().files;
        let path = &all.get(number).ok_or_else(missing)?.path;
        let bytes = dir.file(&format!("{ARTIFACTS}{path}"), context.model().keys()?.data_key())?;
        let (kind, how) = image_type(path)
            .map_or(("application/octet-stream", "attachment"), |kind| (kind, "inline"));
        let headers = [
            (CONTENT_TYPE, kind.to_owned()),
            (CONTENT_DISPOSITION, format!("{how}; filename=\"{}\"", download_name(path))),
        ];
        Ok(Reply::Other((headers, bytes.ok_or_else(missing)?).into_response()))
    };
    context.answer(file).await
}

pub(super) fn section(receipt: &Receipt) -> Markup {
    let Some(all) = &receipt.artifacts else { return html! {} };
    let url = |number: usize| format!("{}/artifacts/{number}", attempt_url(&receipt.attempt));
    let shown = || all.files.iter().enumerate().take(MAX_ROWS);
    let body = html! {
        .scroll.tall tabindex="0" { table.stacks { tbody {
            @for file in &all.withheld {
                tr.denied { td.mono.wrap { (line(&file.path)) } td.wrap { "Withheld: " (line(&file.why)) } }
            }
            @for (number, file) in shown() {
                tr { td.mono.wrap { a href=(url(number)) { (line(&file.path)) } } td.num { (size(file.bytes)) } }
            }
        } } }
        (more(all.files.len()))
        @for (number, file) in shown().filter(|(_, file)| image_type(&file.path).is_some()) {
            figure.artifact {
                img src=(url(number)) alt="" loading="lazy";
                figcaption.mono.muted { (line(&file.path)) }
            }
        }
    };
    let aside = html! {
        @if all.withheld_count > 0 { span.tag.warn { (all.withheld_count) " withheld" } }
        span.muted { (wording::artifacts(all)) }
    };
    panel("artifacts", "Artifacts", aside, body)
}
