# Keeps Envoy 1.36 and 1.37 from crashing when they get their first Wasm filter. On a CPU with protection keys (`pku`),
# V8 must start before Envoy's worker threads do, so this loads a module that does nothing while Envoy starts.
#
#   kubectl -n NAMESPACE apply -f start-v8.yaml
#   kubectl -n NAMESPACE patch gateway GATEWAY --type merge -p \
#     '{"spec": {"infrastructure": {"parametersRef": {"group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "name": "start-v8"}}}}'
#
# If the Gateway or its GatewayClass already names an EnvoyProxy, copy `bootstrap` into that one instead.
# Either way, Envoy Gateway replaces the proxy pods.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata:
  name: start-v8
spec:
  bootstrap:
    type: Merge
    value: |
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
