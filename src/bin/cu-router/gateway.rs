//! What would silently break or open a gateway, in Envoy Gateway's manifests.

use crate::document::Node;
use crate::finding::Finding;

pub fn check(_documents: &[Node]) -> Vec<Finding> {
    Vec::new()
}
