//! The stand-in service, units and Envoy launcher that the demo, the tests and the benchmark share.
