# Keeps Envoy 1.36 and 1.37 from crashing when their first Wasm filter arrives by xDS. On a CPU with
# protection keys (`pku`), V8 must start before Envoy's worker threads do, so this loads a module that
# does nothing while Envoy starts. Copy it into your bootstrap, or have Envoy merge it:
#
#     envoy -c BOOTSTRAP --config-yaml "$(cat envoy/start-v8.yaml)"

bootstrap_extensions:
  - name: envoy.bootstrap.wasm
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.wasm.v3.WasmService
      singleton: true
      config:
        name: start-v8
        vm_config:
          vm_id: start-v8
          runtime: envoy.wasm.runtime.v8
          # (module
          #   (memory (export "memory") 1)
          #   (func (export "proxy_abi_version_0_2_1"))
          #   (func (export "malloc") (param i32) (result i32) i32.const 0))
          code:
            local:
              inline_bytes: AGFzbQEAAAABCQJgAABgAX8BfwMDAgABBQMBAAEHLQMGbWVtb3J5AgAXcHJveHlfYWJpX3ZlcnNpb25fMF8yXzEAAAZtYWxsb2MAAQoJAgIACwQAQQAL
