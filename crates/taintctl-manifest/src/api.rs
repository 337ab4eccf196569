//! Objects from the API server, for a caller that keeps them itself.

use taintctl_core::api::intern::Interner;
use taintctl_core::api::{Kind, Object};

use crate::convert::{Context, Converter};
use crate::decode::{Decoder, Found, Next};
use crate::fault::Fault;
use crate::json::TypeName;
use crate::kinds;
use crate::reader::Page;
use crate::scan::scan;
use crate::snapshot::ListMeta;

fn context(interner: &Interner) -> Context<'_> {
    Context { interner, file: 0, default_namespace: "default", keeps_json: false }
}

/// One object of a known kind, such as that of a watch event.
pub fn decode_object(interner: &Interner, kind: Kind, json: &str) -> Result<Object, String> {
    let list = TypeName { api_version: kind.api_version().to_owned(), kind: format!("{kind}List") };
    match Decoder::new(&context(interner), Some(&list)).next(json.trim_start(), 1, &mut Some(kind)) {
        Ok(Next::Object(Found::Object(object, _), _)) => Ok(*object),
        Ok(Next::Object(Found::Faulty(fault), _)) => Err(fault.cause),
        _ => Err(format!("it is not a {kind}")),
    }
}

/// An object on its way through admission, which may have no name or namespace yet.
pub fn decode_proposal(kind: Kind, namespace: &str, json: &str) -> Result<Object, String> {
    let (decoded, _) = kinds::decode(kind, json).map_err(|error| Fault::from_json(&error, 1).cause)?;
    let interner = Interner::default();
    let context = Context { default_namespace: namespace, ..context(&interner) };
    decoded.convert(&Converter::new(&context, kind, json, 1)).map_err(|fault| fault.cause)
}

/// One page of a list.
pub fn decode_page(interner: &Interner, json: &[u8], mut each: impl FnMut(Object)) -> Result<Page, String> {
    let (mut page, mut first_fault) = (None, None);
    let scanned = scan(json, &context(interner), |found| match found {
        Found::Object(object, _) => each(*object),
        Found::List(metadata) => page = Some(ListMeta::of(metadata.as_deref()).into()),
        Found::Faulty(fault) => _ = first_fault.get_or_insert(fault),
        _ => {}
    });
    match first_fault.or(scanned.err()) {
        Some(fault) => Err(fault.cause),
        None => page.ok_or_else(|| "it is not a list".to_owned()),
    }
}
