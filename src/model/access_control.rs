//! The access-control service, and what passes between it and the filter.

pub struct AccessControl {
    pub cluster: String,
    pub path_prefix: String,
    pub authority: Option<String>,
    pub request_headers: Vec<String>,
    pub credential_params: Vec<String>,
    pub target_header: String,
    pub identity_headers: Vec<String>,
    /// Which of `identity_headers` names the user.
    pub user_header: Option<usize>,
    /// The answer's headers that any rule takes a tag from.
    pub tag_headers: Vec<String>,
}
