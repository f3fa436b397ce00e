//! TLS with a private authority, logins, and a broker that says no.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;

use levee_tests::{Folder, Mosquitto, Outcome, Process, reserve_port};

use crate::rig::Rig;

const MAKE_CERTIFICATES: &str = r#"
    key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
    for ca in ca other-ca; do openssl req -x509 $key -subj /CN=$ca -keyout $ca.key -out $ca.pem; done
    issue() {
        openssl req -x509 $key -subj /CN=$1 -keyout $1.key -out $1.pem -CA $2.pem -CAkey $2.key \
            -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
    }
    issue broker ca; issue gateway ca; issue stranger other-ca
    mosquitto_passwd -c -b passwords test hunter2
"#;

/// The access list of the deployment guide.
const ACCESS: &str = "topic readwrite #\nuser test\ntopic read plant/#\ntopic readwrite levee/test/#\n";

#[test]
#[ignore = "needs mosquitto"]
fn it_works_over_mutual_tls_with_least_privilege_and_explains_each_failure() {
    let (folder, port) = (Folder::with_model(), reserve_port());
    Outcome::of(Command::new("sh").args(["-ec", MAKE_CERTIFICATES]).current_dir(folder.path(""))).succeeds();
    folder.write("access", ACCESS);
    folder.write("right", "hunter2\n");
    folder.write("wrong", "hunter3\n");
    let at = folder.path("").display().to_string();
    let broker = Mosquitto::with_config(&format!(
        "allow_anonymous true\npassword_file {at}passwords\nacl_file {at}access\nlistener {port} 127.0.0.1\n\
         cafile {at}ca.pem\ncertfile {at}broker.pem\nkeyfile {at}broker.key\nrequire_certificate true"
    ));
    let mut rig = Rig::around(folder, broker);
    let configure = |rig: &Rig, host: &str, authority: &str, client: &str, password: &str| {
        let certificate = format!("broker.cert_file = '{client}.pem'\nbroker.key_file = '{client}.key'");
        let certificate = if client.is_empty() { "" } else { &certificate };
        let login = format!("broker.username = 'test'\nbroker.password_file = '{password}'");
        rig.configure(
            &format!("mqtts://{host}:{port}"),
            &format!("broker.ca_file = '{authority}.pem'\n{login}\n{certificate}"),
        );
    };
    for (host, authority, client, password, explanation) in [
        ("127.0.0.1", "other-ca", "gateway", "right", "not signed by an authority that we trust"),
        ("localhost", "ca", "gateway", "right", "is for another name"),
        ("127.0.0.1", "ca", "", "right", "asks for a client certificate"),
        ("127.0.0.1", "ca", "stranger", "right", "does not accept our client certificate"),
        ("127.0.0.1", "ca", "gateway", "wrong", "refuses the login"),
    ] {
        configure(&rig, host, authority, client, password);
        let output = rig.folder.levee_agent(["check", "--connect", "--config", "agent.toml"]).fails(1, explanation);
        assert!(!output.stderr.contains("hunter"));
    }
    configure(&rig, "127.0.0.1", "ca", "gateway", "right");
    let agent = rig.start(rig.command().env("LEVEE_LOG", "trace"));
    rig.hose.publish("plant/large", vec![b' '; 500_000]);
    rig.assert_scoring();
    assert!(!agent.log().contains("hunter"));
}

/// Mosquitto grants any subscription and then filters in silence, so this broker is a script.
#[test]
fn a_refused_subscription_is_blind_and_never_online() {
    let (folder, listener) = (Folder::with_model(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("mqtt://{}", listener.local_addr().unwrap());
    let flags = ["run", "--model", "plant.onnx", "--state-dir", "state", "--topic", "plant/#", "--broker", &url];
    let agent = Process::spawn(folder.command("levee-agent").args(flags));
    let (mut socket, mut packet, mut rest) = (listener.accept().unwrap().0, [0; 1024], Vec::new());
    assert!(socket.read(&mut packet).unwrap() > 0);
    socket.write_all(&[0x20, 2, 0, 0]).unwrap();
    assert!(socket.read(&mut packet).unwrap() > 0);
    socket.write_all(&[0x90, 3, packet[2], packet[3], 0x80]).unwrap();
    while !String::from_utf8_lossy(&rest).contains("the broker refuses the subscription") {
        let length = socket.read(&mut packet).unwrap();
        assert!(length > 0, "the agent hung up");
        rest.extend(&packet[..length]);
    }
    let published = String::from_utf8_lossy(&rest);
    assert!(published.contains(r#""state":"blind""#) && !published.contains("online"), "{published}");
    agent.wait_for_log("refuses the subscription to plant/#");
}

/// As Mosquitto's manual has it: without extensions, so X.509 v1 and for no host.
const MAKE_PLAIN_CERTIFICATES: &str = r#"
    openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.key -out ca.pem
    for name in broker gateway; do
        openssl req -newkey rsa:2048 -nodes -subj /CN=$name -keyout $name.key -out $name.csr
        openssl x509 -req -in $name.csr -CA ca.pem -CAkey ca.key -CAcreateserial -out $name.pem
    done
"#;

#[test]
#[ignore = "needs mosquitto"]
fn a_certificate_that_no_authority_can_vouch_for_is_trusted_only_when_pinned() {
    let folder = Folder::with_model();
    Outcome::of(Command::new("sh").args(["-ec", MAKE_PLAIN_CERTIFICATES]).current_dir(folder.path(""))).succeeds();
    let at = folder.path("").display().to_string();
    // The authority's own certificate stands for one that is self-signed.
    for name in ["broker", "ca"] {
        let port = reserve_port();
        let _broker = Mosquitto::with_config(&format!(
            "allow_anonymous true\nlistener {port} 127.0.0.1\ncafile {at}ca.pem\ncertfile {at}{name}.pem\n\
             keyfile {at}{name}.key\nrequire_certificate true"
        ));
        let url = format!("mqtts://127.0.0.1:{port}");
        let check = |trust: &str, file: &str| {
            let basics = ["check", "--connect", "--model", "plant.onnx", "--topic", "#", "--state-dir", "state"];
            let tls = ["--broker", &url, "--cert-file", "gateway.pem", "--key-file", "gateway.key", trust, file];
            folder.levee_agent(basics.into_iter().chain(tls))
        };
        assert!(!check("--ca-file", "ca.pem").fails(1, "as pin_file").stderr.contains("check the port"));
        check("--pin-file", "gateway.pem").fails(1, "not the one in pin_file");
        check("--pin-file", &format!("{name}.pem")).succeeds();
    }
}
