//! Objects from the API server, for a caller that keeps them itself.

use taintctl_core::api::intern::Interner;
use taintctl_core::api::{Kind, Object, Unreadable};

use crate::convert::Context;
use crate::decode::{Decoder, Found, Next};
use crate::json::{TypeName, head};
use crate::reader::Page;
use crate::salvage::Salvaged;
use crate::scan::scan;
use crate::snapshot::ListMeta;

/// One object as far as it can be read. An unreadable pod has both fields.
pub struct Item {
    pub object: Option<Object>,
    pub unreadable: Option<Unreadable>,
}

impl Item {
    fn of(found: Found) -> Option<Self> {
        match found {
            Found::Object(object, _) => Some(Self { object: Some(*object), unreadable: None }),
            Found::Salvaged(salvaged) => {
                let Salvaged { unreadable, part } = *salvaged;
                Some(Self { object: part.map(|(object, _)| object), unreadable: Some(unreadable) })
            }
            _ => None,
        }
    }

    /// For a caller that must not take an object which is left out for one that does not exist.
    pub fn required(self) -> Result<Object, String> {
        self.object
            .ok_or_else(|| self.unreadable.map(|it| format!("{}: {}", it.as_ref(), it.cause)).unwrap_or_default())
    }
}

/// One object of a known kind, such as that of a watch event.
pub fn decode_item(interner: &Interner, kind: Kind, json: &str) -> Result<Item, String> {
    let list = TypeName { api_version: kind.api_version().to_owned(), kind: format!("{kind}List") };
    let item = match Decoder::new(&Context::of_api(interner), Some(&list)).next(json.trim_start(), 1, &mut Some(kind)) {
        Ok(Next::Object(found, _)) => Item::of(found),
        _ => None,
    };
    item.ok_or_else(|| format!("it is not a {kind}"))
}

pub fn decode_object(interner: &Interner, kind: Kind, json: &str) -> Result<Object, String> {
    decode_item(interner, kind, json)?.required()
}

/// The token of the next page, if the list gives it before its items, as the API server does.
pub fn peek_next_page(json: &[u8]) -> Option<String> {
    Page::from(ListMeta::of(head(str::from_utf8(json).ok()?).ok()?.metadata)).next
}

/// One page of a list.
pub fn decode_items(interner: &Interner, json: &[u8], mut each: impl FnMut(Item)) -> Result<Page, String> {
    let mut page = None;
    let scanned = scan(json, &Context::of_api(interner), |found| match found {
        Found::List(metadata, _) => page = Some(ListMeta::of(metadata.as_deref()).into()),
        other => Item::of(other).into_iter().for_each(&mut each),
    });
    scanned.map_err(|fault| fault.cause)?;
    page.ok_or_else(|| "it is not a list".to_owned())
}

/// The same, but it fails if an object would be left out.
pub fn decode_page(interner: &Interner, json: &[u8], mut each: impl FnMut(Object)) -> Result<Page, String> {
    let mut first_fault = None;
    let page = decode_items(interner, json, |item| match item.required() {
        Ok(object) => each(object),
        Err(cause) => _ = first_fault.get_or_insert(cause),
    });
    first_fault.map_or(page, Err)
}
