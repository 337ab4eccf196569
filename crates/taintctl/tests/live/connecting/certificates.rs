//! Certificates that Go and rustls judge differently.

use super::*;

#[test]
fn it_trusts_the_certificates_that_kubectl_trusts_and_no_others() {
    let (site, mut surprises) = (site(), Surprises::default());
    let ask = |server: &Identity, trusted: &str, flags| {
        let proxy = Proxy::presenting(server, &site.plane, |_| Fault::None);
        let cluster = json!({"certificate-authority": site.plane.write("trusted.crt", trusted)});
        site.ask_both(&proxy.reroute(site.kubeconfig("trusting", cluster, json!({"token": "admin"}))), flags)
    };
    for flaw in [Flaw::None, Flaw::Expired, Flaw::OtherName, Flaw::OnlyForClients] {
        for (kind, server) in [("self-signed", Authority::self_signed(flaw)), ("leaf", site.authority.server(flaw))] {
            let both = ask(&server, &server.certificate, "");
            surprises.expect(&format!("{kind}, flaw {flaw:?}"), matches!(flaw, Flaw::None), &both);
        }
    }

    let (trusted, old) = (Authority::self_signed(Flaw::None), site.authority.version_1("127.0.0.1"));
    let impostor = Identity { certificate: trusted.certificate.clone(), ..Authority::self_signed(Flaw::None) };
    let refused = [
        (&Authority::self_signed(Flaw::None), &trusted.certificate, "marked as an authority"),
        (&site.authority.server(Flaw::None), &trusted.certificate, "unknown authority"),
        (&impostor, &trusted.certificate, "BadSignature"),
        (&old, &old.authority, "X.509 v1"),
    ];
    for (server, trusted, words) in refused {
        let both = ask(server, trusted, "");
        surprises.expect(words, false, &both);
        surprises.0.extend((!both[1].stderr.contains(words)).then(|| format!("no {words:?} in {}", both[1].stderr)));
    }
    surprises.expect("v1 unverified", true, &ask(&old, &old.authority, "--insecure-skip-tls-verify"));

    let carol = site.authority.version_1("carol");
    let user = json!({"client-certificate-data": BASE64_STANDARD.encode(carol.certificate), "client-key-data": BASE64_STANDARD.encode(carol.key)});
    surprises.expect("v1 client", true, &site.ask_both(&site.kubeconfig("v1", json!({}), user), ""));
    surprises.assert_none();
}
