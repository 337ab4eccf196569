//! One list, a page at a time.

use taintctl_core::api::Kind;
use taintctl_core::api::Object;
use taintctl_core::api::intern::Interner;
use taintctl_core::ops::Refusal;
use taintctl_manifest::{Page, decode_items, decode_page, peek_next_page};
use tokio::task::{JoinSet, yield_now};

use crate::api::{Api, Reply};
use crate::discovery::Discovery;
use crate::error::Error;
use crate::query::{Query, escaped};
use crate::unreadable::Unreadables;

const PAGE_SIZE: usize = 500;

/// Whether an error on a list's first page is waited out. One on a later page always is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FirstPage {
    Retried,
    /// The caller tries again by itself.
    Once,
}

/// The objects, and the version to watch them from. There is none if the pages are not all of one moment.
type Listed<T> = (Vec<T>, Option<String>);

/// It fails if an object would be left out.
pub(crate) async fn list<T: TryFrom<Object>>(
    api: &Api,
    query: &Query,
    interner: &Interner,
    first_page: FirstPage,
) -> Result<Listed<T>, Error> {
    let mut all = Vec::new();
    let read = |reply: &Reply| decode_page(interner, &reply.body, |object| all.extend(T::try_from(object).ok()));
    let last = each_page(api, query, first_page, read).await?;
    Ok((all, last.resource_version))
}

/// The objects that cannot be decoded go to `unreadables`.
pub(crate) async fn list_leniently<T: TryFrom<Object>>(
    api: &Api,
    query: &Query,
    interner: &Interner,
    unreadables: &Unreadables,
    first_page: FirstPage,
) -> Result<Listed<T>, Error> {
    let (mut all, mut unreadable) = (Vec::new(), Vec::new());
    let last = each_page(api, query, first_page, |reply| {
        decode_items(interner, &reply.body, |item| {
            all.extend(item.object.and_then(|object| T::try_from(object).ok()));
            unreadable.extend(item.unreadable);
        })
    })
    .await?;
    unreadables.listed(query.kind, unreadable);
    Ok((all, last.resource_version))
}

/// One try, which the server answers from its watch cache once that has come to `version`.
pub(crate) async fn list_from_cache<T: TryFrom<Object>>(
    api: &Api,
    query: &Query,
    interner: &Interner,
    version: &str,
) -> Result<Listed<T>, Error> {
    let path = api.list_path(query, &format!("resourceVersionMatch=NotOlderThan&resourceVersion={}", escaped(version)));
    let reply = api.get_list(query.kind, &path).await?;
    let mut all = Vec::new();
    let page = decode_page(interner, &reply.body, |object| all.extend(T::try_from(object).ok()));
    Ok((all, page.map_err(|cause| unreadable(query, cause))?.resource_version))
}

fn unreadable(query: &Query, cause: String) -> Error {
    Error::Unreadable { what: query.kind.resource().to_owned(), cause }
}

/// Hands each page to `read`, and returns the last. It has no version if the pages are not all of one moment.
pub(crate) async fn each_page(
    api: &Api,
    query: &Query,
    first_page: FirstPage,
    mut read: impl FnMut(&Reply) -> Result<Page, String>,
) -> Result<Page, Error> {
    let ask = |token: &str| {
        let path = api.list_path(query, &format!("limit={PAGE_SIZE}&continue={}", escaped(token)));
        let (api, kind, is_retried) = (api.clone(), query.kind, first_page == FirstPage::Retried || !token.is_empty());
        async move { api.retrying(|error| is_retried && error.is_transient(), || get_page(&api, kind, &path)).await }
    };
    let (mut token, mut is_consistent) = (String::new(), true);
    let mut asked_ahead = JoinSet::new();
    loop {
        let answer = match asked_ahead.join_next().await {
            Some(joined) => joined.expect("the request is never aborted"),
            None => ask(&token).await,
        };
        let reply = match answer {
            Err(Error::Refused(refusal))
                if let Some(fresh) =
                    refusal.next_page.clone().filter(|it| refusal.code == Refusal::GONE && *it != token) =>
            {
                (token, is_consistent) = (fresh, false);
                continue;
            }
            other => other?,
        };
        // The server gathers the next page while this one is decoded. The request goes out as this task yields.
        if let Some(next) = peek_next_page(&reply.body) {
            asked_ahead.spawn(ask(&next));
            yield_now().await;
        }
        let page = read(&reply).map_err(|cause| unreadable(query, cause))?;
        match page.next {
            Some(next) => token = next,
            None => return Ok(Page { resource_version: page.resource_version.filter(|_| is_consistent), ..page }),
        }
    }
}

/// One try. A kind that is not installed gives an error for which `is_not_found` holds.
async fn get_page(api: &Api, kind: Kind, path: &str) -> Result<Reply, Error> {
    match api.get_list(kind, path).await {
        Err(Error::Refused(refusal))
            if kind.may_be_absent()
                && refusal.code == Refusal::NOT_FOUND
                && !Discovery::new(api).serves(kind).await? =>
        {
            Err(Refusal { resource: kind.resource().to_owned(), ..*refusal }.into())
        }
        other => other,
    }
}
