//! An Envoy filter that authorizes a request, caches the verdict and routes to the address it names.
