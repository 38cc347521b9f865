use runnerd_store::{Error, Role};

use crate::place::Place;

both!(a_token_works_until_it_is_revoked_and_is_never_stored);

fn a_token_works_until_it_is_revoked_and_is_never_stored(place: &Place) {
    let store = place.open();
    let secret = store
        .api_tokens()
        .create(runnerd_store::Token::new("plane", Role::Dispatch), "root")
        .unwrap();
    assert!(matches!(
        store.api_tokens().create(runnerd_store::Token::new("plane", Role::Admin), "root"),
        Err(Error::Conflict(_))
    ));
    assert!(matches!(
        store.api_tokens().create(runnerd_store::Token::new("two words", Role::Admin), "root"),
        Err(Error::Invalid(_))
    ));
    assert_eq!(
        place.open().api_tokens().authenticate(&secret).unwrap().unwrap().role,
        Role::Dispatch
    );
    assert_eq!(store.api_tokens().authenticate(&secret[1..]).unwrap(), None);
    assert!(!place.holds(&secret));

    store.api_tokens().revoke("plane", "root").unwrap();
    assert_eq!(store.api_tokens().authenticate(&secret).unwrap(), None);
    assert!(matches!(store.api_tokens().revoke("plane", "root"), Err(Error::NotFound(_))));
    assert_eq!(place.audited(), ["root token_created", "root token_revoked"]);
}
