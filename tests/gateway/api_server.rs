//! A real kube-apiserver on loopback, with the CRDs of the folder in `$CRDS`.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;
use testbed::envoy::Process;
use testbed::tool::{self, free_address};
use testbed::until;

pub struct ApiServer {
    _processes: [Process; 2],
    dir: TempDir,
}

impl ApiServer {
    pub async fn start() -> Self {
        let crds =
            std::env::var("CRDS").expect("$CRDS, a folder of CRDs: run `just test-gateway CRDS`");
        let dir = TempDir::new().unwrap();
        let token = tool::run(Command::new("openssl").args(["rand", "-hex", "16"]));
        let token = token.trim();
        let store = format!("http://{}", free_address());
        let address = free_address();
        fs::write(dir.path().join("tokens.csv"), format!("{token},tests,tests,system:masters"))
            .unwrap();
        let kubeconfig = json!({
            "clusters": [{"name": "it", "cluster": {
                "server": format!("https://{address}"),
                "certificate-authority": "certs/apiserver.crt",
            }}],
            "users": [{"name": "it", "user": {"token": token}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it", "namespace": "texera"}}],
            "current-context": "it",
        });
        fs::write(dir.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
        tool::run(
            Command::new("openssl").args(["genrsa", "-out", "accounts.key"]).current_dir(&dir),
        );

        let etcd = format!(
            "etcd --unsafe-no-fsync --listen-client-urls {store} --advertise-client-urls {store} \
             --listen-peer-urls http://127.0.0.1:0"
        );
        let api = format!(
            "kube-apiserver --etcd-servers {store} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 \
             --secure-port {} --cert-dir certs --token-auth-file tokens.csv --authorization-mode RBAC \
             --endpoint-reconciler-type none --service-account-issuer tests \
             --service-account-key-file accounts.key --service-account-signing-key-file accounts.key",
            address.port()
        );
        let server = Self { _processes: [etcd, api].map(|line| spawn(dir.path(), &line)), dir };

        let ready = async || server.kubectl(&["get", "--raw", "/readyz"]).is_ok();
        until("the API server is ready", ready).await;
        server.kubectl(&["create", "--filename", &crds]).unwrap();
        server.kubectl(&["create", "namespace", "texera"]).unwrap();
        let established = ["wait", "--for=condition=Established", "--timeout=60s", "crd", "--all"];
        until("the CRDs are established", async || server.kubectl(&established).is_ok()).await;
        server
    }

    /// Runs kubectl or helm against this server, and no other.
    pub fn client(&self, command: &mut Command) -> Result<String, String> {
        command.arg("--kubeconfig").arg(self.dir.path().join("kubeconfig"));
        tool::attempt(command.env("KUBECACHEDIR", self.dir.path()))
    }

    pub fn kubectl(&self, args: &[&str]) -> Result<String, String> {
        self.client(Command::new("kubectl").args(args))
    }

    /// `dry_run` is `server` or `none`. An unknown field is an error.
    pub fn apply(&self, yaml: &str, dry_run: &str) -> Result<String, String> {
        let file = self.dir.path().join("manifests.yaml");
        fs::write(&file, yaml).unwrap();
        let mut kubectl = Command::new("kubectl");
        kubectl.args([
            "apply",
            "--server-side",
            "--validate=strict",
            &format!("--dry-run={dry_run}"),
        ]);
        self.client(kubectl.arg("--filename").arg(file))
    }
}

fn spawn(dir: &Path, line: &str) -> Process {
    let mut words = line.split_whitespace();
    let log = File::options().create(true).append(true).open(dir.join("log")).unwrap();
    Process::spawn(Command::new(words.next().unwrap()).args(words).current_dir(dir).stderr(log))
}

impl Drop for ApiServer {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.dir.path().join("log")).unwrap_or_default();
            log.lines().rev().take(10).for_each(|line| eprintln!("{line}"));
        }
    }
}
