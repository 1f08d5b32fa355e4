//! The build strips some of the module's exports, so it must notice when one comes into use.

#[test]
fn a_callback_whose_export_is_stripped_is_found_at_any_depth() {
    let adapter = tempfile::tempdir().unwrap();
    std::fs::create_dir(adapter.path().join("stream")).unwrap();
    std::fs::write(adapter.path().join("mod.rs"), "fn on_tick(&mut self) {}").unwrap();
    assert_eq!(xtask::stripped_callbacks_in(adapter.path()), [""; 0]);

    std::fs::write(adapter.path().join("stream/log.rs"), "fn on_log(&mut self) {}").unwrap();

    assert_eq!(xtask::stripped_callbacks_in(adapter.path()), ["on_log"]);
}
