//! The `oidc` auth provider.

use super::*;

/// An issuer that takes each refresh token once, and only from a client that names itself in the form.
fn issuer(plane: &ControlPlane, refreshes: Arc<Mutex<usize>>) -> Proxy {
    Proxy::start(plane, move |request| {
        let mut count = refreshes.lock().unwrap();
        let form = String::from_utf8_lossy(&request.body);
        let (code, body) = if request.method == "GET" {
            let host =
                request.headers.iter().find_map(|line| Some(line.to_lowercase().strip_prefix("host: ")?.to_owned()));
            (200, json!({"token_endpoint": format!("https://{}/token", host.unwrap())}))
        } else if form.contains(&format!("refresh_token=hidden%2B{count}")) && form.contains("client_id=cli") {
            *count += 1;
            (
                200,
                json!({"access_token": "x", "id_token": id_token(FAR_OFF), "refresh_token": format!("hidden+{count}")}),
            )
        } else {
            (400, json!({"error": "invalid_grant"}))
        };
        Fault::Answer { code, headers: vec!["Content-Type: application/json".to_owned()], body: body.to_string() }
    })
}

#[test]
fn kubectl_and_taintctl_take_turns_to_refresh_an_id_token() {
    let (site, refreshes) = (site(), Arc::<Mutex<usize>>::default());
    let issuer = issuer(&site.plane, Arc::clone(&refreshes));
    let mut url = Value::Null;
    edit(&issuer.reroute(site.plane.kubeconfig("admin")), |it| url = it["clusters"][0]["cluster"]["server"].clone());
    let config = json!({
        "idp-issuer-url": url,
        "idp-certificate-authority": site.plane.folder().join("ca.crt"),
        "client-id": "cli",
        "id-token": id_token(1),
        "refresh-token": "hidden+0",
    });
    let user = json!({"auth-provider": {"name": "oidc", "config": config}});
    let kubeconfig = site.kubeconfig("oidc", json!({}), user.clone());
    let expire = || {
        let text = std::fs::read_to_string(&kubeconfig).unwrap();
        std::fs::write(&kubeconfig, text.replace(&id_token(FAR_OFF), &id_token(1))).unwrap();
    };
    let [mut theirs, mut ours] = site.both(&kubeconfig, "");
    let refreshes_after = |command: &mut Command| {
        assert_eq!(run(command, b"").ended(0, &[]).stderr, "");
        *refreshes.lock().unwrap()
    };
    assert_eq!([refreshes_after(&mut ours), refreshes_after(&mut ours), refreshes_after(&mut theirs)], [1; 3]);
    expire();
    assert_eq!([refreshes_after(&mut theirs), refreshes_after(&mut ours)], [2; 2]);

    expire();
    site.plane.write("oidc.kubeconfig.lock", "");
    run(&mut ours, b"").ended(0, &["cannot save the new OIDC tokens", "oidc.kubeconfig.lock"]);
    let spent = run(&mut ours, b"");
    assert!(!spent.ended(2, &["cannot be refreshed", "400", "log in again"]).stderr.contains("hidden"));
}
