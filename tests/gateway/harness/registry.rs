//! A real registry, on the cluster's loopback.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::json;
use testbed::envoy::Process;
use testbed::{tool, until};

use super::programs::PROGRAMS;

const ADDRESS: &str = "127.0.0.1:5000";

pub struct Registry {
    dir: PathBuf,
    server: Option<Process>,
    /// What `just push` would print.
    pub image: String,
}

impl Registry {
    pub async fn start(dir: &Path) -> Self {
        let settings = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": dir.join("registry")}},
            "http": {"addr": ADDRESS},
        });
        fs::write(dir.join("registry.yml"), settings.to_string()).unwrap();
        let mut registry = Self { dir: dir.into(), server: None, image: String::new() };
        registry.restart().await;
        let mut crane = Command::new("crane");
        crane.arg("push").arg(&PROGRAMS.image).arg(format!("{ADDRESS}/cu-router:built"));
        registry.image = tool::run(&mut crane).trim().into();
        registry
    }

    pub fn stop(&mut self) {
        self.server = None;
    }

    pub async fn restart(&mut self) {
        let mut command = Command::new("docker-registry");
        command.args(["serve", "registry.yml"]).current_dir(&self.dir);
        self.server = Some(Process::spawn(command.stdout(Stdio::null()).stderr(Stdio::null())));
        until("the registry listens", async || std::net::TcpStream::connect(ADDRESS).is_ok()).await;
    }

    /// An image whose module does the same with other bytes, so that Envoy must fetch it anew.
    pub fn push_another(&self, tag: &str) -> String {
        let inside =
            |line: &str| tool::run(Command::new("sh").args(["-ec", line]).current_dir(&self.dir));
        inside(&format!("crane export {} - | tar --extract plugin.wasm", self.image));
        let module = self.dir.join("plugin.wasm");
        let length = u8::try_from(tag.len()).unwrap();
        let custom_section = [&[0, length + 1, length], tag.as_bytes()].concat();
        fs::write(&module, [fs::read(&module).unwrap(), custom_section].concat()).unwrap();
        inside("tar --create --file layer.tar plugin.wasm");
        let append =
            format!("crane append --new_layer layer.tar --new_tag {ADDRESS}/cu-router:{tag}");
        inside(&append).trim().into()
    }

    /// Of the module that [`Self::push_another`] last pushed.
    pub fn latest_module_sha256(&self) -> String {
        testbed::unit::sha256(&fs::read(self.dir.join("plugin.wasm")).unwrap())
    }

    /// A reference that this registry does not hold.
    pub fn missing_image(&self) -> String {
        format!("{ADDRESS}/cu-router:missing")
    }
}
