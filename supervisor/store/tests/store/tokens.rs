use runnerd_store::{Error, Role};

use crate::place::Place;

both!(a_token_works_until_it_is_revoked_and_is_never_stored);

fn a_token_works_until_it_is_revoked_and_is_never_stored(place: &Place) {
    let store = place.open();
    let secret = store.create_token("plane", Role::Dispatch, "root").unwrap();
    assert!(matches!(store.create_token("plane", Role::Admin, "root"), Err(Error::Conflict(_))));
    assert!(matches!(store.create_token("two words", Role::Admin, "root"), Err(Error::Invalid(_))));
    assert_eq!(place.open().authenticate(&secret).unwrap().unwrap().role, Role::Dispatch);
    assert_eq!(store.authenticate(&secret[1..]).unwrap(), None);
    assert!(!place.holds(&secret));

    store.revoke_token("plane", "root").unwrap();
    assert_eq!(store.authenticate(&secret).unwrap(), None);
    assert!(matches!(store.revoke_token("plane", "root"), Err(Error::NotFound(_))));
    assert_eq!(place.audited(), ["root token_created", "root token_revoked"]);
}
